/*
 * Who serves is a fair draw among like devices. Every bound is two-sided, and most are at four
 * standard deviations. MUSTER_LONG=1 runs each case for 1,000 rounds, and prints its figures.
 */
#include <stdio.h>

#include "tests/sched/core/population.h"

#define ROUNDS 1000
#define DEVIATIONS 4

/* Until then the fleet is not in its stride. */
#define WARM_UP_ROUNDS 10

struct trial {
	uint32_t devices;
	uint32_t seats;
	uint32_t rounds;
	int64_t work_ms;
	int64_t spread_ms;
	int64_t owner_ms; /* how long the owner takes to open the next round; 0: `auto` */
	bool has_looper;  /* device 0 */
	const char *keys;
};

struct tally {
	uint32_t rounds;
	uint32_t *served; /* by device, as is `last_round` */
	uint32_t *last_round;
	double seats;
	double repeats;
	double round_ms; /* the mean */
	double chi_square;
	uint32_t looper;
};

static bool is_long(void)
{
	return g_strcmp0(g_getenv("MUSTER_LONG"), "1") == 0;
}

static void count_task(void *context, uint32_t device, const struct muster_task *task)
{
	struct tally *tally = context;

	if (task->round > WARM_UP_ROUNDS) {
		tally->seats++;
		tally->served[device]++;
		tally->repeats += tally->last_round[device] == task->round - 1;
	}
	tally->last_round[device] = task->round;
}

static void run_rounds(struct population *population, struct job *job, const struct trial *trial,
                       uint32_t until)
{
	int64_t limit = population->rig->now + 20 * SECOND * until;

	while (job->record.rounds_done < until) {
		assert_true(population->rig->now < limit);
		if (job->open == NULL) {
			population_run(population, trial->owner_ms);
			open_round(population->rig, job);
		}
		population_step(population);
	}
}

static struct tally run_trial(enum mode mode, struct trial trial)
{
	void *state;
	struct population population;
	struct tally tally = {.rounds = is_long() ? ROUNDS : trial.rounds,
	                      .served = g_new0(uint32_t, trial.devices),
	                      .last_round = g_new0(uint32_t, trial.devices)};

	rig_setup(&state);
	((struct rig *)state)->settings.waiting_room.capacity = 4 * (size_t)trial.devices + 1024;

	struct rig *rig = start(&state, mode, "['priority', 'gang']");
	struct job *job = open_job(rig, "'demand': %u, 'auto': %s, %s", trial.seats,
	                           trial.owner_ms > 0 ? "false" : "true",
	                           trial.keys != NULL ? trial.keys : "'priority': 0");

	population_init(&population, rig, trial.devices);
	population.work_ms = trial.work_ms;
	population.spread_ms = trial.spread_ms;
	population.assigned = count_task;
	population.context = &tally;
	population.each[0].loops = trial.has_looper;
	run_rounds(&population, job, &trial, WARM_UP_ROUNDS);

	int64_t began = rig->now;

	run_rounds(&population, job, &trial, WARM_UP_ROUNDS + tally.rounds);
	tally.round_ms = (double)(rig->now - began) / tally.rounds;

	/* A device serves once in a round at most, so its count is binomial. */
	double mean = tally.seats / trial.devices;

	for (uint32_t device = 0; device < trial.devices; device++)
		tally.chi_square +=
			pow(tally.served[device] - mean, 2) / (mean * (1 - mean / tally.rounds));
	tally.looper = tally.served[0];
	if (is_long())
		printf("%s, %u of %u, tasks %d+%d ms, owner %d ms: chi-square %.0f, %.0f repeats "
		       "for %.0f, device 0 served %u for %.0f, %.0f ms a round\n",
		       mode_name(mode), trial.seats, trial.devices, (int)trial.work_ms,
		       (int)trial.spread_ms, (int)trial.owner_ms, tally.chi_square, tally.repeats,
		       tally.seats * mean / tally.rounds, tally.looper, mean, tally.round_ms);
	g_clear_pointer(&tally.served, g_free);
	g_clear_pointer(&tally.last_round, g_free);
	population_free(&population);
	rig_teardown(&state);
	return tally;
}

static void assert_near(const char *what, double seen, double mean, double variance)
{
	if (fabs(seen - mean) > DEVIATIONS * sqrt(variance))
		fail_msg("%s: %.3f, where chance gives %.3f +- %.3f", what, seen, mean,
		         sqrt(variance));
}

static void assert_fair(void **state, struct trial trial)
{
	struct tally tally = run_trial(*(enum mode *)*state, trial);
	double chance = tally.seats / tally.rounds / trial.devices;
	double freedom = trial.devices - 1;

	/* Two rounds' overlap is hypergeometric. */
	assert_near("twice in a row", tally.repeats, tally.seats * chance,
	            tally.seats * chance * (1 - chance) * (1 - chance) * trial.devices / freedom);
	/* Its cube root is close to normal (Wilson and Hilferty). */
	assert_near("the cube root of chi-square", cbrt(tally.chi_square / trial.devices),
	            1 - 2 / (9 * freedom), 2 / (9 * freedom));
}

static void eight_of_400_for_1000_rounds(void **state)
{
	assert_fair(state, (struct trial){400, 8, ROUNDS, .work_ms = 200});
}

/* For trials in which the repeats are known to be a little off. */
static void assert_roughly_fair(void **state, struct trial trial)
{
	struct tally tally = run_trial(*(enum mode *)*state, trial);
	double expected = tally.seats * tally.seats / tally.rounds / trial.devices;
	double noise = DEVIATIONS * sqrt(expected) / 2;

	assert_in_range(tally.repeats, 0.75 * expected - noise, 1.1 * expected + noise);
}

/* The devices that have missed a round are still in step as the next opens. */
static void with_tasks_shorter_than_a_delay(void **state)
{
	assert_roughly_fair(state, (struct trial){400, 8, 500, .work_ms = 5, .spread_ms = 10});
	assert_roughly_fair(state, (struct trial){40, 20, 100, .work_ms = 50});
	assert_roughly_fair(state, (struct trial){40, 20, 100, .work_ms = 300});
}

static void with_long_and_unequal_tasks(void **state)
{
	assert_fair(state, (struct trial){100, 10, 150, .work_ms = 1000, .spread_ms = 4000});
}

static void twenty_of_40(void **state)
{
	assert_fair(state, (struct trial){40, 20, 200, .work_ms = 1000});
	assert_fair(state, (struct trial){40, 20, 200, .work_ms = 500, .spread_ms = 1000});
}

static void eight_of_4000(void **state)
{
	assert_fair(state, (struct trial){4000, 8, 100, .work_ms = 20});
}

static void when_the_owner_opens_each_round(void **state)
{
	assert_fair(state, (struct trial){100, 10, 200, .work_ms = 700, .owner_ms = 20});
	assert_fair(state, (struct trial){100, 10, 200, 700, 500, .owner_ms = 300});
	assert_fair(state, (struct trial){100, 10, 60, 700, 500, .owner_ms = 12000});
	assert_fair(state, (struct trial){100, 10, 200, 700, 500, .owner_ms = 1500});
}

/* A device that is cut off is still at work as the next round opens. */
static void with_spare_seats_that_are_cut_off(void **state)
{
	assert_roughly_fair(state,
	                    (struct trial){100, 8, 200, 200, .keys = "'over_selection': 1.5"});
}

/* Offline it has two: to be bound, which it learns of before any stand-in comes, and to stand in.
 */
static void a_device_that_loops_has_one_chance_in_a_round(void **state)
{
	enum mode mode = *(enum mode *)*state;
	struct tally tally =
		run_trial(mode, (struct trial){40, 8, 300, 300, 200, .has_looper = true});
	double chance = 8.0 / 40;
	double most = mode == MODE_ONLINE ? chance : 2 * chance;
	double noise = DEVIATIONS * sqrt(tally.rounds * most * (1 - most));

	assert_in_range(tally.looper, tally.rounds * chance - noise, tally.rounds * most + noise);
}

/* The longest that WAIT asks of a device that is wanted, and a tick. */
#define LONGEST_DELAY_MS 850

static void a_fleet_that_is_all_needed_fills_a_round_within_one_delay(void **state)
{
	enum mode mode = *(enum mode *)*state;

	assert_true(run_trial(mode, (struct trial){8, 8, 50, 100, .spread_ms = 100}).round_ms <
	            200 + LONGEST_DELAY_MS);
	assert_true(run_trial(mode, (struct trial){8, 8, 50, 100, .owner_ms = 300}).round_ms <
	            400 + LONGEST_DELAY_MS);
}

static void a_lone_device_goes_straight_into_the_next_round(void **state G_GNUC_UNUSED)
{
	assert_true(run_trial(MODE_ONLINE, (struct trial){1, 1, 50, .work_ms = 100}).round_ms <
	            105);
}

static void a_task_farm_goes_from_seat_to_seat(void **state G_GNUC_UNUSED)
{
	struct trial small = {8, 160, 5, .work_ms = 100, .keys = "'reuse': true"};
	struct trial large = {200, 160, 5, .work_ms = 100,
	                      .keys = "'reuse': true, 'concurrency': 8"};

	assert_true(run_trial(MODE_ONLINE, small).round_ms < 20 * 105 + LONGEST_DELAY_MS / 2.0);
	assert_true(run_trial(MODE_ONLINE, large).round_ms < 20 * 105 + LONGEST_DELAY_MS / 2.0);
}

static enum mode modes[] = {MODE_ONLINE, MODE_OFFLINE};

#define in_both_modes(test)                                        \
	{#test " online", test, .initial_state = &modes[0]},       \
	{                                                          \
#test " offline", test, .initial_state = &modes[1] \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_both_modes(eight_of_400_for_1000_rounds),
		in_both_modes(with_tasks_shorter_than_a_delay),
		in_both_modes(with_long_and_unequal_tasks),
		in_both_modes(twenty_of_40),
		in_both_modes(eight_of_4000),
		in_both_modes(when_the_owner_opens_each_round),
		in_both_modes(with_spare_seats_that_are_cut_off),
		in_both_modes(a_device_that_loops_has_one_chance_in_a_round),
		in_both_modes(a_fleet_that_is_all_needed_fills_a_round_within_one_delay),
		cmocka_unit_test(a_lone_device_goes_straight_into_the_next_round),
		cmocka_unit_test(a_task_farm_goes_from_seat_to_seat),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
