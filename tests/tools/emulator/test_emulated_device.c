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

static void take_task(struct fixture *fixture)
{
	uint8_t offer[64] = {0};
	uint8_t *ticket;
	uint8_t *end = wire_offer_item_write(
		offer, &(struct wire_offer_item){.job = 1, .constraint = {offer, 0}}, &ticket);
	struct wire_bytes empty = {offer, 0};

	exchange(fixture, WIRE_CHECKIN, WIRE_OFFER,
	         (struct wire_reply){.items = {offer, end - offer}});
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
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
