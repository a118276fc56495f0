/* Offline mode against online, with phones that come back when asked and phones that do not. */
#include "tests/sched/core/rig.h"

/* Long enough for every phone to have checked in twice. */
#define WARM_UP (125 * SECOND)

/* What libmuster waits after GONE. */
#define MISSED_PAUSE_MS 100

enum habit {
	OBEYS,
	SLEEPS, /* for 30 to 60 s, whatever it is told */
	NAPS,   /* for 12 to 20 s, so it is always in the waiting room */
	LOOPS,
};

struct alarm {
	struct pqueue_node node;
	int64_t due;
	struct phone *phone;
	enum habit habit;
};

/* Phones that act by themselves, until they have a seat. */
struct town {
	struct rig *rig;
	GRand *random;
	struct pqueue alarms;
	uint32_t refusals;
};

static struct alarm *alarm_of(const struct pqueue_node *node)
{
	assert(node != NULL);
	return CONTAINER_OF(node, struct alarm, node);
}

static bool rings_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	return alarm_of(a)->due != alarm_of(b)->due
	               ? alarm_of(a)->due < alarm_of(b)->due
	               : alarm_of(a)->phone->number < alarm_of(b)->phone->number;
}

static struct town town_start(enum mode mode, const char *policies)
{
	void *state;

	rig_setup(&state);
	return (struct town){.rig = start(&state, mode, policies),
	                     .random = g_rand_new_with_seed(1),
	                     .alarms.before = rings_before};
}

static void town_stop(struct town *town)
{
	void *state = town->rig;

	for (uint32_t place = 1; place <= town->alarms.count; place++)
		g_free(alarm_of(town->alarms.nodes[place]));
	pqueue_free(&town->alarms);
	g_rand_free(town->random);
	rig_teardown(&state);
}

static int64_t pause_of(struct town *town, const struct alarm *alarm)
{
	switch (alarm->habit) {
	case SLEEPS:
		return g_rand_int_range(town->random, 30 * SECOND, 60 * SECOND);
	case NAPS:
		return g_rand_int_range(town->random, 12 * SECOND, 20 * SECOND);
	case LOOPS:
		return 5;
	default:
		return MAX(alarm->phone->delay_ms, 1);
	}
}

static struct phone *move_in(struct town *town, size_t count, enum habit habit, double ram)
{
	struct phone *first = add_phones(town->rig, count, 1, ram);
	int32_t spread = habit == SLEEPS ? 45 * SECOND : habit == NAPS ? 16 * SECOND : 5 * SECOND;

	for (size_t i = 0; i < count; i++) {
		struct alarm *alarm = g_new(struct alarm, 1);

		*alarm = (struct alarm){.due = town->rig->now +
		                               g_rand_int_range(town->random, 0, spread),
		                        .phone = phone_at(town->rig, first->number + i),
		                        .habit = habit};
		alarm->phone->worker = alarm->phone->number % RIG_WORKERS;
		pqueue_put(&town->alarms, &alarm->node);
	}
	return first;
}

/* A phone with a seat works until its round closes. */
static void ring(struct town *town, struct alarm *alarm)
{
	struct rig *rig = town->rig;
	struct phone *phone = alarm->phone;
	int64_t pause;

	if (alarm->due > rig->now)
		pass(rig, alarm->due - rig->now);
	visit(rig, phone);
	if (phone->state != UNSEATED) {
		pause = phone->state == HOLDING ? 200 : 20 * SECOND;
	} else if (phone->reply == WIRE_GONE) {
		pause = MISSED_PAUSE_MS;
		town->refusals++;
	} else {
		pause = pause_of(town, alarm);
	}
	alarm->due = rig->now + pause;
	pqueue_put(&town->alarms, &alarm->node);
}

static void live(struct town *town, int64_t length)
{
	int64_t until = town->rig->now + length;
	struct alarm *next;

	while ((next = alarm_of(pqueue_first(&town->alarms)))->due <= until)
		ring(town, next);
	pass(town->rig, until - town->rig->now);
}

/* From now until the job's round is full. */
static int64_t fill(struct town *town, const struct job *job)
{
	int64_t began = town->rig->now;

	while (!round_is_filled(job->open)) {
		assert_in_range(town->rig->now - began, 0, 300 * SECOND);
		ring(town, alarm_of(pqueue_first(&town->alarms)));
	}
	return town->rig->now - began;
}

struct trial {
	const char *policies;
	enum habit habit;
	size_t phones;
	const char *job;
};

/* Summed over three rounds, each on a fleet that has settled again. */
static int64_t time_to_fill(enum mode mode, struct trial trial)
{
	struct town town = town_start(mode, trial.policies);
	struct job *job = try_submit(town.rig, "%s", trial.job);
	int64_t total = 0;

	move_in(&town, trial.phones, trial.habit, 4);
	live(&town, trial.habit == OBEYS ? 10 * SECOND : WARM_UP);
	for (int i = 0; i < 3; i++) {
		struct round *round = open_round(town.rig, job);

		total += fill(&town, job);
		core_end_round(town.rig->core, round);
		live(&town, 9 * SECOND);
	}
	town_stop(&town);
	return total;
}

static void assert_as_fast_as_online(struct trial trial, double ratio)
{
	int64_t online = time_to_fill(MODE_ONLINE, trial);
	int64_t offline = time_to_fill(MODE_OFFLINE, trial);

	print_message("%s %s: %ld ms online, %ld offline\n", trial.policies, trial.job, online / 3,
	              offline / 3);
	assert_in_range(offline, 1, (int64_t)(ratio * (double)online));
}

static void sleepers_fill_a_round_as_fast_as_online(void **state G_GNUC_UNUSED)
{
	assert_as_fast_as_online((struct trial){"[]", SLEEPS, 1000, "'demand': 100"}, 1.2);
	assert_as_fast_as_online((struct trial){"['drf']", NAPS, 500, "'demand': 60"}, 1.2);
	assert_as_fast_as_online(
		(struct trial){"['gang']", SLEEPS, 1000, "'demand': 96, 'gang_size': 8"}, 1.2);
}

static void obedient_phones_fill_a_round_within_twice_online(void **state G_GNUC_UNUSED)
{
	assert_as_fast_as_online((struct trial){"[]", OBEYS, 1000, "'demand': 40"}, 2);
	assert_as_fast_as_online(
		(struct trial){"['drf', 'gang']", OBEYS, 1000, "'demand': 120, 'gang_size': 8"}, 2);
}

/* Every phone is bound to one of the two jobs. */
static int64_t time_beside_a_larger_job(enum mode mode, const char *policies, const char *keys)
{
	struct town town = town_start(mode, policies);

	move_in(&town, 500, OBEYS, 4);
	live(&town, 10 * SECOND);

	struct job *small = open_job(town.rig, "'demand': 40, 'tenant': 'a'%s", keys);

	open_job(town.rig, "'demand': 5000, 'tenant': 'b'");

	int64_t took = fill(&town, small);

	town_stop(&town);
	return took;
}

static void a_phone_that_is_bound_to_a_later_job_stands_in(void **state G_GNUC_UNUSED)
{
	static const char *const cases[][2] = {
		{"[]", ""}, {"['drf']", ""}, {"[]", ", 'private_constraint': {'photos': 9}"}};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++)
		assert_in_range(
			time_beside_a_larger_job(MODE_OFFLINE, cases[i][0], cases[i][1]), 1,
			2 * time_beside_a_larger_job(MODE_ONLINE, cases[i][0], cases[i][1]));
}

static void shares_are_exact_whenever_phones_come(void **state G_GNUC_UNUSED)
{
	for (enum habit habit = OBEYS; habit <= NAPS; habit++) {
		struct town town =
			town_start(MODE_OFFLINE, "[{'name': 'drf', 'weights': {'c': 2}}]");
		struct job *jobs[3];

		move_in(&town, 400, habit, 4);
		live(&town, habit == OBEYS ? 10 * SECOND : WARM_UP);
		for (int i = 0; i < 3; i++)
			jobs[i] = open_job(town.rig, "'demand': 400, 'tenant': '%c'", 'a' + i);
		live(&town, habit == OBEYS ? 8 * SECOND : 61 * SECOND);
		assert_int_equal(working_for(town.rig, jobs[0]), 100);
		assert_int_equal(working_for(town.rig, jobs[1]), 100);
		assert_int_equal(working_for(town.rig, jobs[2]), 200);
		assert_in_range(town.refusals, 0, 400);
		town_stop(&town);
	}
}

static double ram_of(const struct rig *rig, const struct job *job)
{
	double sum = 0;

	for (size_t i = 0; i < rig->phones->len; i++)
		if (phone_at(rig, i)->state == WORKING &&
		    phone_at(rig, i)->seat.job == job->record.id)
			sum += phone_at(rig, i)->values[RAM];
	return sum;
}

static void shares_are_exact_though_phones_differ(void **state G_GNUC_UNUSED)
{
	for (enum habit habit = OBEYS; habit <= NAPS; habit++) {
		struct town town =
			town_start(MODE_OFFLINE, "[{'name': 'drf', 'resources': ['ram']}]");

		move_in(&town, 200, habit, 2);
		move_in(&town, 200, habit, 16);
		live(&town, habit == OBEYS ? 10 * SECOND : WARM_UP);

		struct job *first = open_job(town.rig, "'demand': 400, 'tenant': 'a'");
		struct job *second = open_job(town.rig, "'demand': 400, 'tenant': 'b'");

		live(&town, habit == OBEYS ? 8 * SECOND : 61 * SECOND);
		assert_true(ram_of(town.rig, first) + ram_of(town.rig, second) == 3600);
		assert_true(fabs(ram_of(town.rig, first) - ram_of(town.rig, second)) <= 16);
		town_stop(&town);
	}
}

static void a_stand_in_takes_no_more_than_the_policies_admit(void **state G_GNUC_UNUSED)
{
	struct town town = town_start(MODE_OFFLINE, "['drf']");

	move_in(&town, 500, OBEYS, 4);
	live(&town, 10 * SECOND);

	struct job *job = open_job(town.rig, "'demand': 500, 'resources': {'ram': 50}");

	live(&town, SECOND);
	assert_int_equal(working_for(town.rig, job), 40);
	assert_int_equal(round_in_use(job->open), 40);
	town_stop(&town);
}

static void scarce_phones_are_kept_for_the_job_that_needs_them(void **state G_GNUC_UNUSED)
{
	static const char *const stacks[] = {"['irs']", "['thrift']", "['external']"};

	for (size_t i = 0; i < 2 * G_N_ELEMENTS(stacks); i++) {
		struct town town = town_start(MODE_OFFLINE, stacks[i / 2]);
		enum habit habit = i % 2 == 0 ? OBEYS : SLEEPS;

		move_in(&town, 360, habit, 4);
		move_in(&town, 40, habit, 16);
		live(&town, habit == OBEYS ? 10 * SECOND : WARM_UP);

		struct job *common = try_submit(town.rig, "'demand': 200, 'total_round': 1");
		struct job *rare = try_submit(town.rig, "'demand': 40, 'total_round': 1, "
		                                        "'public_constraint': '@ram:[8 +inf]'");

		if (i / 2 == 2)
			assert_true(try_instruct(town.rig, "{'groups': [{'condition': "
			                                   "'@ram:[8 +inf]', 'jobs': ['job2']}]}"));
		open_round(town.rig, rare);
		tick(town.rig);
		open_round(town.rig, common);
		assert_in_range(fill(&town, common), 1, habit == OBEYS ? 4 * SECOND : 30 * SECOND);
		live(&town, habit == OBEYS ? 8 * SECOND : 61 * SECOND);
		assert_int_equal(working_for(town.rig, rare), 40);
		town_stop(&town);
	}
}

/* The phone checks in, and again as it is asked to. It has no worker but the first. */
static struct phone *add_punctual(struct rig *rig, double ram)
{
	struct phone *phone = add_phones(rig, 1, 1, ram);

	check_in(rig, phone);
	pass(rig, phone->delay_ms);
	check_in(rig, phone);
	return phone;
}

/* The job ahead is bound a phone that the one behind cannot use. Then comes one that both can. */
static uint32_t job_of_the_newcomer(void **state, bool is_punctual)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");

	if (is_punctual)
		add_punctual(rig, 4);
	else
		check_in(rig, add_phones(rig, 1, 1, 4));

	struct job *ahead = open_job(rig, "'demand': 1");

	open_job(rig, "'demand': 1, 'public_constraint': '@ram:[8 +inf]'");
	tick(rig);
	assert_int_equal(ahead->open->bindings.length, 1);

	struct phone *scarce = add_phones(rig, 1, 1, 16);

	visit(rig, scarce);
	visit(rig, scarce);
	assert_int_equal(scarce->state, WORKING);
	return scarce->seat.job;
}

static void a_scarce_phone_does_not_displace_one_that_will_come(void **state)
{
	assert_int_equal(job_of_the_newcomer(state, true), 2);
}

static void it_does_displace_one_that_may_not(void **state)
{
	assert_int_equal(job_of_the_newcomer(state, false), 1);
}

static void the_binding_that_is_due_last_is_displaced(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *last = add_phones(rig, 6, 1, 1);

	for (size_t i = 0; i < 6; i++) {
		check_in(rig, phone_at(rig, i));
		last = phone_at(rig, i)->delay_ms > last->delay_ms ? phone_at(rig, i) : last;
	}

	struct job *job = open_job(rig, "'demand': 6");

	tick(rig);
	visit(rig, add_phones(rig, 1, 1, 1));
	assert_int_equal(working_for(rig, job), 1);
	assert_int_equal(job->open->bindings.length, 5);
	for (const GList *node = job->open->bindings.head; node != NULL; node = node->next)
		assert_int_not_equal(((struct lease *)node->data)->shared.device.bytes[0],
		                     last->number);
}

static void a_phone_that_came_late_is_not_bound_until_it_comes_on_time(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);
	pass(rig, 15 * SECOND);
	check_in(rig, phone);

	struct job *job = open_job(rig, "'demand': 1");

	pass(rig, SECOND);
	assert_int_equal(job->open->bindings.length, 0);
	core_end_round(rig->core, job->open);
	pass(rig, phone->delay_ms - SECOND);
	check_in(rig, phone);
	open_round(rig, job);
	tick(rig);
	assert_int_equal(job->open->bindings.length, 1);
}

static void a_binding_lapses_soon_after_its_phone_was_due(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *phone = add_punctual(rig, 1);
	struct job *job = open_job(rig, "'demand': 1");

	pass(rig, phone->delay_ms + SECOND);
	assert_int_equal(job->open->bindings.length, 1);
	pass(rig, 2 * SECOND);
	assert_int_equal(job->open->bindings.length, 0);
}

static void a_looping_phone_wins_few_rounds(void **state G_GNUC_UNUSED)
{
	struct town town = town_start(MODE_OFFLINE, "[]");
	struct phone *looper = move_in(&town, 1, LOOPS, 4);
	uint32_t wins = 0;

	move_in(&town, 400, OBEYS, 4);
	live(&town, 8 * SECOND);
	for (int i = 0; i < 20; i++) {
		struct job *job = open_job(town.rig, "'demand': 8");

		fill(&town, job);
		wins += looper->state == WORKING && looper->seat.job == job->record.id;
		core_finish_job(town.rig->core, job);
		/* It notices that at once. */
		for (uint32_t place = 1; place <= town.alarms.count; place++) {
			struct alarm *alarm = alarm_of(town.alarms.nodes[place]);

			if (alarm->phone == looper) {
				alarm->due = town.rig->now;
				pqueue_put(&town.alarms, &alarm->node);
				break;
			}
		}
		live(&town, SECOND);
	}
	assert_in_range(wins, 0, 4);
	town_stop(&town);
}

static void a_phone_that_reports_stays_and_leaves_is_not_bound(void **state)
{
	((struct rig *)*state)->settings.waiting_room.capacity = RIG_WORKERS;

	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 8);

	open_job(rig, "'demand': 1");
	gather(rig);
	assert_int_equal(report(rig, phone), WIRE_OK);
	assert_int_equal(leave(rig, phone), WIRE_OK);
	/* This takes the slot that says that it left. A cluster's leader never has that slot. */
	check_in(rig, add_phones(rig, 1, 1, 1));

	struct job *next = open_job(rig, "'demand': 1, 'public_constraint': '@ram:[8 +inf]'");

	pass(rig, SECOND);
	assert_int_equal(next->open->bindings.length, 0);
}

static void nobody_stands_in_while_a_cluster_has_released_nodes(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");

	core_keep_old_format(rig->core, true);
	open_job(rig, "'demand': 2");
	assert_int_equal(check_in(rig, add_phones(rig, 1, 1, 1)), 0);
	core_keep_old_format(rig->core, false);
	tick(rig);
	assert_int_equal(check_in(rig, add_phones(rig, 1, 1, 1)), 1);
}

static void without_stand_ins_a_late_accept_displaces_no_binding(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");

	core_keep_old_format(rig->core, true);

	struct job *job = open_job(rig, "'demand': 1");
	struct phone *passer_by = add_phones(rig, 1, 1, 1);

	passer_by->stay_ms = 0;
	assert_int_equal(check_in(rig, passer_by), 1);
	check_in(rig, add_phones(rig, 1, 1, 1));
	tick(rig);
	assert_int_equal(job->open->bindings.length, 1);
	assert_int_equal(accept_offer(rig, passer_by), WIRE_GONE);
	assert_int_equal(job->open->bindings.length, 1);
}

static void a_loaded_policy_that_judges_turns_has_one_for_every_seat(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[{'load': '" PUPPETS "/punch.so'}]");
	struct job *job = open_job(rig, "'demand': 1");

	visit(rig, add_phones(rig, 1, 1, 1));
	assert_int_equal(working_for(rig, job), 0);
	tick(rig);
	assert_int_equal(rig->core->model.totals.cycles, 1);
	visit(rig, add_phones(rig, 1, 1, 1));
	assert_int_equal(phone_at(rig, 1)->state, WORKING);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(sleepers_fill_a_round_as_fast_as_online),
		cmocka_unit_test(obedient_phones_fill_a_round_within_twice_online),
		cmocka_unit_test(a_phone_that_is_bound_to_a_later_job_stands_in),
		cmocka_unit_test(shares_are_exact_whenever_phones_come),
		cmocka_unit_test(shares_are_exact_though_phones_differ),
		cmocka_unit_test(a_stand_in_takes_no_more_than_the_policies_admit),
		cmocka_unit_test(scarce_phones_are_kept_for_the_job_that_needs_them),
		cmocka_unit_test(a_looping_phone_wins_few_rounds),
		rig_test(a_scarce_phone_does_not_displace_one_that_will_come),
		rig_test(it_does_displace_one_that_may_not),
		rig_test(the_binding_that_is_due_last_is_displaced),
		rig_test(a_phone_that_came_late_is_not_bound_until_it_comes_on_time),
		rig_test(a_binding_lapses_soon_after_its_phone_was_due),
		rig_test(a_phone_that_reports_stays_and_leaves_is_not_bound),
		rig_test(a_loaded_policy_that_judges_turns_has_one_for_every_seat),
		rig_test(nobody_stands_in_while_a_cluster_has_released_nodes),
		rig_test(without_stand_ins_a_late_accept_displaces_no_binding),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
