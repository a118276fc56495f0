/* The app of an emulated device, with the test in the server's place. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "dataplane/wire/codec.h"
#include "tools/emulator/emulated_device.h"

#define WORK_MS 1000
#define WORK_SCALE 1.5
#define LEASE_MS 9000

struct fixture {
	struct muster_session session;
	struct behaviour behaviour;
	struct emulated_device device;
	int64_t now;
	struct wire_request request;
};

static int64_t fixed_work(void *context, const struct muster_task *task)
{
	(void)context;
	(void)task;
	return WORK_MS;
}

static void start(struct fixture *fixture, struct behaviour behaviour, int64_t leaves_at)
{
	*fixture = (struct fixture){.behaviour = behaviour};
	fixture->behaviour.work_ms = fixed_work;
	device_init(&fixture->device.machine, &fixture->session, NULL, &(struct device_id){{7}}, 1);
	emulated_device_start(&fixture->device, &fixture->behaviour, 7, WORK_SCALE, leaves_at);
}

static int64_t due(const struct fixture *fixture)
{
	return emulated_device_due(&fixture->device, fixture->now);
}

/* Moves the clock on to the next request, which must be of this type, and answers it. */
static void exchange(struct fixture *fixture, enum wire_type expected, enum wire_type type,
                     struct wire_reply reply)
{
	if (due(fixture) > fixture->now)
		fixture->now = due(fixture);
	assert_true(fixture->now != MUSTER_NEVER);
	emulated_device_next_request(&fixture->device, fixture->now, &(struct wire_profile){0},
	                             &fixture->request);
	assert_int_equal(fixture->request.header.type, expected);
	reply.header.type = type;
	emulated_device_take_reply(&fixture->device, fixture->now, &reply);
}

static void get_offer(struct fixture *fixture)
{
	uint8_t offer[64] = {0};
	uint8_t *ticket;
	uint8_t *end = wire_offer_item_write(
		offer, &(struct wire_offer_item){.job = 1, .constraint = {offer, 0}}, &ticket);

	exchange(fixture, WIRE_CHECKIN, WIRE_OFFER,
	         (struct wire_reply){.items = {offer, end - offer}});
}

static void take_task(struct fixture *fixture)
{
	struct wire_bytes empty = {(const uint8_t *)"", 0};

	get_offer(fixture);
	exchange(fixture, WIRE_ACCEPT, WIRE_ASSIGN,
	         (struct wire_reply){.assign.time_left_ms = LEASE_MS,
	                             .endpoint = empty,
	                             .payload = empty,
	                             .proof = empty});
}

static void finish_task(struct fixture *fixture)
{
	exchange(fixture, WIRE_REPORT, WIRE_OK, (struct wire_reply){0});
}

static void it_works_reports_rests_and_joins_again(void **state)
{
	struct fixture *fixture = *state;

	start(fixture, (struct behaviour){.rest_ms = 40}, MUSTER_NEVER);
	take_task(fixture);
	finish_task(fixture);
	assert_int_equal(fixture->now, 1500);
	assert_int_equal(fixture->request.report.took_ms, 1500);
	assert_false(fixture->request.report.failed);
	take_task(fixture);
	assert_int_equal(fixture->now, 1540);
}

static void it_fails_its_share_of_tasks(void **state)
{
	struct fixture *fixture = *state;
	unsigned failed = 0;

	start(fixture, (struct behaviour){.failure = 0.25}, MUSTER_NEVER);
	for (int i = 0; i < 1000; i++) {
		take_task(fixture);
		finish_task(fixture);
		failed += fixture->request.report.failed;
	}
	assert_in_range(failed, 200, 300);
}

static void a_dropout_is_gone_for_good(void **state)
{
	start(*state, (struct behaviour){.dropout = 1}, MUSTER_NEVER);
	take_task(*state);
	assert_int_equal(due(*state), MUSTER_NEVER);
}

static void one_that_comes_back_does_so_after_its_lease(void **state)
{
	struct fixture *fixture = *state;

	start(fixture, (struct behaviour){.dropout = 1, .comes_back = true}, MUSTER_NEVER);
	take_task(fixture);
	take_task(fixture);
	assert_in_range(fixture->now, LEASE_MS + 1, 2 * LEASE_MS);
}

static void it_waits_only_within_its_stay(void **state)
{
	start(*state, (struct behaviour){0}, 100);
	exchange(*state, WIRE_CHECKIN, WIRE_WAIT, (struct wire_reply){.wait.delay_ms = 99});
	exchange(*state, WIRE_CHECKIN, WIRE_WAIT, (struct wire_reply){.wait.delay_ms = 1});
	assert_int_equal(due(*state), MUSTER_NEVER);
}

static void it_finishes_a_task_that_outlasts_its_stay(void **state)
{
	start(*state, (struct behaviour){0}, 0);
	take_task(*state);
	finish_task(*state);
	assert_int_equal(due(*state), MUSTER_NEVER);
}

static void start_unruly(struct fixture *fixture, enum conduct conduct, struct habits habits)
{
	start(fixture, (struct behaviour){.habits = habits}, MUSTER_NEVER);
	fixture->device.conduct = conduct;
}

static void get_wait(struct fixture *fixture, uint32_t delay_ms)
{
	exchange(fixture, WIRE_CHECKIN, WIRE_WAIT, (struct wire_reply){.wait.delay_ms = delay_ms});
}

static void on_a_timer_it_ignores_wait_and_claims_to_stay(void **state)
{
	struct fixture *fixture = *state;
	int64_t shortest = INT64_MAX;
	int64_t longest = 0;

	start_unruly(fixture, CONDUCT_TIMERS, (struct habits){.timer = {30000, 60000}});
	for (int i = 0; i < 200; i++) {
		get_wait(fixture, i % 2 == 0 ? 500 : 500000);
		assert_int_equal(fixture->request.checkin.stay_ms, STAY_UNLIMITED);
		shortest = MIN(shortest, due(fixture) - fixture->now);
		longest = MAX(longest, due(fixture) - fixture->now);
	}
	assert_in_range(shortest, 30000, 32000);
	assert_in_range(longest, 58000, 60000);
}

static void on_a_timer_it_sees_a_search_through_and_sleeps_after_a_task(void **state)
{
	struct fixture *fixture = *state;

	start_unruly(fixture, CONDUCT_TIMERS, (struct habits){.timer = {30000, 30000}});
	exchange(fixture, WIRE_CHECKIN, WIRE_RETRY, (struct wire_reply){0});
	get_offer(fixture);
	exchange(fixture, WIRE_ACCEPT, WIRE_GONE, (struct wire_reply){0});
	take_task(fixture);
	assert_in_range(fixture->now, 1, 200);
	finish_task(fixture);
	assert_int_equal(due(fixture), fixture->now + 30000);
}

static void a_loop_keeps_its_rate_and_never_accepts(void **state)
{
	struct fixture *fixture = *state;
	static const unsigned rates[] = {3, 300, 10000};

	for (size_t i = 0; i < G_N_ELEMENTS(rates); i++) {
		unsigned checkins = 0;

		start_unruly(fixture, CONDUCT_LOOP, (struct habits){.loop_rate = rates[i]});
		for (; due(fixture) < 2000; checkins += 2) {
			get_offer(fixture);
			get_wait(fixture, 5000);
		}
		assert_in_range(checkins, 2 * rates[i], 2 * rates[i] + 2);
	}
}

static void a_greedy_one_loops_and_accepts(void **state)
{
	struct fixture *fixture = *state;

	start_unruly(fixture, CONDUCT_GREEDY, (struct habits){.loop_rate = 100});
	get_wait(fixture, 5000);
	take_task(fixture);
	assert_int_equal(fixture->now, 10);
}

static void a_broken_one_fails_at_once(void **state)
{
	struct fixture *fixture = *state;

	start_unruly(fixture, CONDUCT_FAIL, (struct habits){0});
	take_task(fixture);
	finish_task(fixture);
	assert_int_equal(fixture->now, 0);
	assert_true(fixture->request.report.failed);
}

static void one_that_vanishes_obeys_until_it_has_an_offer(void **state)
{
	struct fixture *fixture = *state;

	start_unruly(fixture, CONDUCT_VANISH, (struct habits){.absence = 60000});
	get_wait(fixture, 500);
	get_offer(fixture);
	get_wait(fixture, 500);
	assert_int_equal(fixture->now, 60500);
}

static void a_liar_falsifies_its_numbers_its_speed_and_its_time(void **state)
{
	struct fixture *fixture = *state;
	const double honest[] = {4, NAN, 7, 8};
	struct wire_profile profile = {.value_count = 4, .values = honest};
	double claimed[WIRE_VALUES_MAX];

	start_unruly(fixture, CONDUCT_LIE, (struct habits){0});
	fixture->session.attributes = (struct attribute_list){
		.count = 3, .types = {ATTRIBUTE_NUMBER, ATTRIBUTE_NUMBER, ATTRIBUTE_TAGS}};
	emulated_device_claim(&fixture->device, &profile, claimed);
	assert_ptr_equal(profile.values, claimed);
	assert_true(fabs(claimed[0]) == 1e308 && isnan(claimed[1]));
	assert_memory_equal(claimed + 2, honest + 2, 2 * sizeof(double));

	take_task(fixture);

	float speed = fixture->request.profile.speed;

	assert_true(speed > 0 && fabsf(log10f(speed)) > 20);
	finish_task(fixture);
	assert_int_equal(fixture->now, 1500);
	assert_int_equal(fixture->request.report.took_ms, speed > 1 ? 1 : UINT32_MAX);
}

static void it_keeps_the_same_hours_every_day(void **state)
{
	struct fixture *fixture = *state;
	const struct habits habits = {.fleet = 10, .presence = 0.25, .day = 100000};
	struct hours hours = habits_hours(&habits, 0, 7);
	int64_t first = hours.start + habits.day;

	start(fixture, (struct behaviour){.habits = habits}, MUSTER_NEVER);
	emulated_device_switch_on(&fixture->device, first - 1);
	for (int day = 0; day < 3; day++) {
		int64_t start = first + day * habits.day;

		get_wait(fixture, hours.length - 1);
		assert_int_equal(fixture->now, start);
		assert_int_equal(fixture->request.checkin.stay_ms, hours.length);
		take_task(fixture);
		finish_task(fixture);
		assert_int_equal(fixture->now, start + hours.length + 1499);
		assert_int_equal(fixture->request.report.stay_ms, 0);
	}
}

static int setup(void **state)
{
	*state = test_calloc(1, sizeof(struct fixture));
	return 0;
}

static int teardown(void **state)
{
	device_clear(&((struct fixture *)*state)->device.machine);
	test_free(*state);
	return 0;
}

#define device_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		device_test(it_works_reports_rests_and_joins_again),
		device_test(it_fails_its_share_of_tasks),
		device_test(a_dropout_is_gone_for_good),
		device_test(one_that_comes_back_does_so_after_its_lease),
		device_test(it_waits_only_within_its_stay),
		device_test(it_finishes_a_task_that_outlasts_its_stay),
		device_test(on_a_timer_it_ignores_wait_and_claims_to_stay),
		device_test(on_a_timer_it_sees_a_search_through_and_sleeps_after_a_task),
		device_test(a_loop_keeps_its_rate_and_never_accepts),
		device_test(a_greedy_one_loops_and_accepts),
		device_test(a_broken_one_fails_at_once),
		device_test(one_that_vanishes_obeys_until_it_has_an_offer),
		device_test(a_liar_falsifies_its_numbers_its_speed_and_its_time),
		device_test(it_keeps_the_same_hours_every_day),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
