/* Offer budgets, and the estimates behind them, among devices that loop, vanish and repeat. */
#include "tests/sched/core/rig.h"

#define WANTED_MS 500
#define ROUND_TRIP_MS 10

struct crowd {
	uint32_t honest;
	uint32_t loopers; /* each checks in `loops` times a millisecond, and never accepts */
	uint32_t loops;
	uint32_t vanishers; /* each keeps time until it gets an offer, and is then gone */
	bool roams;         /* a looper's check-ins go to each worker in turn */
	bool is_greedy;     /* loopers do accept */
	uint32_t seats;
};

/* Phones that keep time come first. Each is in the list of the millisecond when it next acts. */
struct world {
	struct rig *rig;
	struct crowd crowd;
	GRand *random;
	GSList *due[2 * WANTED_MS];
};

struct filling {
	int64_t fill_ms;
	double share;
	uint32_t loopers_seated;
};

static void schedule(struct world *world, struct phone *phone, int64_t delay)
{
	GSList **list = &world->due[(world->rig->now + delay) % G_N_ELEMENTS(world->due)];

	*list = g_slist_prepend(*list, phone);
}

static void keep_time(struct world *world, struct phone *phone)
{
	if (phone->state != UNSEATED)
		return;
	if (phone->offer.job != 0) {
		send_accept(world->rig, phone);
		phone->offer.job = 0;
	} else if (check_in(world->rig, phone) != 0) {
		if (phone->number >= world->crowd.vanishers)
			schedule(world, phone, ROUND_TRIP_MS);
		return;
	}
	schedule(world, phone, g_rand_int_range(world->random, WANTED_MS / 2, 3 * WANTED_MS / 2));
}

static struct phone *looper(const struct world *world, uint32_t number)
{
	return phone_at(world->rig, world->crowd.vanishers + world->crowd.honest + number);
}

static void loop(struct world *world, struct phone *phone)
{
	phone->worker = (phone->worker + world->crowd.roams) % RIG_WORKERS;
	if (phone->state == UNSEATED && check_in(world->rig, phone) != 0 && world->crowd.is_greedy)
		send_accept(world->rig, phone);
}

/* The loopers come first after each turn of the control loop, as they would win any race. */
static void live_a_millisecond(struct world *world)
{
	GSList *due = g_steal_pointer(&world->due[world->rig->now % G_N_ELEMENTS(world->due)]);

	for (uint32_t i = 0; i < world->crowd.loopers * world->crowd.loops; i++)
		loop(world, looper(world, i % world->crowd.loopers));
	for (GSList *each = due; each != NULL; each = each->next)
		keep_time(world, each->data);
	g_slist_free(due);
	pass(world->rig, 1);
}

/* A round opens on a server that has been idle, and gets ten seconds to fill. */
static struct filling fill_round(struct crowd crowd)
{
	void *state;

	rig_setup(&state);

	struct rig *rig = start(&state, MODE_ONLINE, "['fifo']");
	struct world world = {rig, crowd, g_rand_new_with_seed(1), {NULL}};
	struct filling filling = {0};

	add_phones(rig, crowd.vanishers + crowd.honest + crowd.loopers, 4, 4);
	for (uint32_t i = 0; i < crowd.vanishers + crowd.honest; i++) {
		phone_at(rig, i)->worker = i % RIG_WORKERS;
		schedule(&world, phone_at(rig, i), g_rand_int_range(world.random, 0, WANTED_MS));
	}
	for (int ms = 0; ms < 50; ms++)
		live_a_millisecond(&world);

	struct job *job = open_job(rig, "'demand': %u", crowd.seats);

	for (; round_free(job->open) > 0 && filling.fill_ms < 10 * SECOND; filling.fill_ms++)
		live_a_millisecond(&world);
	for (uint32_t i = 0; i < crowd.loopers; i++)
		filling.loopers_seated += looper(&world, i)->state == WORKING;
	/* Offers that are on their way are answered, and the rest written off. */
	for (int ms = 0; ms <= ROUND_TRIP_MS; ms++)
		live_a_millisecond(&world);
	pass(rig, 4 * SECOND);
	filling.share = job->budget.share;
	for (size_t i = 0; i < G_N_ELEMENTS(world.due); i++)
		g_slist_free(world.due[i]);
	g_rand_free(world.random);
	rig_teardown(&state);
	return filling;
}

static struct filling assert_fills_as_fast(struct crowd crowd)
{
	struct filling alone = fill_round(
		(struct crowd){.honest = crowd.honest + crowd.vanishers, .seats = crowd.seats});
	struct filling among = fill_round(crowd);

	print_message("%ld ms alone, %ld ms among them; share %.3f\n", alone.fill_ms, among.fill_ms,
	              among.share);
	assert_in_range(among.fill_ms, 1, alone.fill_ms * 21 / 20 + 1);
	/* A looper counts as two devices at each worker that it reaches. */
	assert_true(among.share > (crowd.roams ? 0.85 : 0.95));
	return among;
}

static void one_device_that_loops_does_not_slow_a_round(void **state G_GNUC_UNUSED)
{
	struct crowd crowd = {.honest = 200, .loopers = 1, .loops = 10, .seats = 150};

	assert_fills_as_fast(crowd);
}

static void nor_does_one_that_reaches_every_worker(void **state G_GNUC_UNUSED)
{
	assert_fills_as_fast((struct crowd){
		.honest = 200, .loopers = 1, .loops = 10, .roams = true, .seats = 150});
}

static void loopers_do_not_win_the_race_for_a_small_budget(void **state G_GNUC_UNUSED)
{
	struct crowd crowd = {.honest = 20000, .loopers = 200, .loops = 1, .seats = 50};

	/* By chance they may get more than the few spare offers, and that costs a round trip. */
	assert_in_range(fill_round(crowd).fill_ms, 1, 2 * (ROUND_TRIP_MS + 2));
}

static void a_large_round_fills_as_fast_among_loopers(void **state G_GNUC_UNUSED)
{
	assert_fills_as_fast(
		(struct crowd){.honest = 20000, .loopers = 200, .loops = 1, .seats = 4000});
}

static void and_among_devices_that_vanish_after_an_offer(void **state G_GNUC_UNUSED)
{
	assert_fills_as_fast((struct crowd){.honest = 20000, .vanishers = 200, .seats = 4000});
}

static void loopers_that_accept_get_few_of_the_seats_that_others_want(void **state G_GNUC_UNUSED)
{
	struct crowd crowd = {
		.honest = 20000, .loopers = 200, .loops = 1, .is_greedy = true, .seats = 200};

	assert_in_range(assert_fills_as_fast(crowd).loopers_seated, 0, 20);
}

static void a_looper_gets_at_once_a_seat_that_nobody_else_wants(void **state G_GNUC_UNUSED)
{
	struct crowd crowd = {.loopers = 5, .loops = 10, .is_greedy = true, .seats = 5};

	assert_int_equal(fill_round(crowd).fill_ms, 1);
}

static void a_looper_alone_does_not_swell_a_budget(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct phone *phone = add_phones(rig, 1, 4, 4);
	struct job *job = open_job(rig, "'demand': 10");

	for (int i = 0; i < 3000; i++, pass(rig, 10))
		assert_int_not_equal(check_in(rig, phone), 0);
	assert_in_range(job->listing->budget, 1, 50);
}

/* A phone with an offer for a round that has filled since, by phones that answered at once. */
static struct phone *too_late(struct rig *rig, struct job **job)
{
	struct phone *late = add_phones(rig, 101, 4, 4);

	*job = open_job(rig, "'demand': 100");
	assert_int_not_equal(check_in(rig, late), 0);
	for (size_t i = 1; i <= 100; i++)
		seat_phone(rig, i);
	return late;
}

static void an_accept_counts_once_however_often_it_comes(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct job *job;
	struct phone *late = too_late(rig, &job);

	for (int i = 0; i < 50; i++, pass(rig, 100))
		assert_int_equal(accept_offer(rig, late), WIRE_GONE);
	assert_int_equal(job->budget.all_taken, 101);
	assert_in_range(job->budget.period, 100, 101);

	change_job(rig, job, "'demand': 101");
	seat_phone(rig, 0);
	assert_int_equal(job->budget.all_taken, 102);
}

static void one_slow_accept_hardly_lengthens_the_wait_for_all_offers(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct job *job;
	struct phone *late = too_late(rig, &job);

	pass(rig, 9 * SECOND);
	assert_int_equal(accept_offer(rig, late), WIRE_GONE);
	assert_in_range(job->budget.period, 101, 151);
}

static void a_looper_is_one_device_to_pacing_and_to_the_supply(void **state)
{
	((struct rig *)*state)->settings.pacing.rate = 10;

	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct phone *phone = add_phones(rig, 10, 4, 4);

	gather(rig);
	for (int i = 0; i < 20000; i++) {
		phone->worker = i % RIG_WORKERS;
		check_in(rig, phone);
		if (i % 100 == 0)
			pass(rig, 10);
	}
	assert_int_equal(rig->core->planner.plan->wanted_delay_ms, SECOND);
	assert_true(supply_estimate(rig->core->fleet.supply, NULL).rate <= 10.0 / 2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(one_device_that_loops_does_not_slow_a_round),
		cmocka_unit_test(nor_does_one_that_reaches_every_worker),
		cmocka_unit_test(loopers_do_not_win_the_race_for_a_small_budget),
		cmocka_unit_test(a_large_round_fills_as_fast_among_loopers),
		cmocka_unit_test(and_among_devices_that_vanish_after_an_offer),
		cmocka_unit_test(loopers_that_accept_get_few_of_the_seats_that_others_want),
		cmocka_unit_test(a_looper_gets_at_once_a_seat_that_nobody_else_wants),
		rig_test(a_looper_alone_does_not_swell_a_budget),
		rig_test(an_accept_counts_once_however_often_it_comes),
		rig_test(one_slow_accept_hardly_lengthens_the_wait_for_all_offers),
		rig_test(a_looper_is_one_device_to_pacing_and_to_the_supply),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
