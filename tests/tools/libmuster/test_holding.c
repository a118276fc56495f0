/* The state machine, from the answer to its ACCEPT on. */
#include "tests/tools/libmuster/script.h"

static void expect_lease(struct script *script, enum wire_type type, struct lease_token lease)
{
	expect_request(script, type);
	assert_memory_equal(&script->request.lease, &lease, sizeof(lease));
}

static void a_task_has_all_that_assign_said(void **state)
{
	struct script *script = *state;
	const struct muster_task *task;

	assert_null(muster_device_task(script->device));
	reach_task(script, 30000);
	task = muster_device_task(script->device);
	assert_memory_equal(task->lease, &LEASE, MUSTER_LEASE_SIZE);
	assert_true(task->job == 1 && task->round == 3 && task->seat == 9 && task->attempt == 5);
	assert_true(task->gang == 2 && task->rank == 1 && task->gang_size == 4);
	assert_int_equal(task->heartbeat_timeout, 30000);
	assert_int_equal(task->deadline, script->now + 600000);
	assert_string_equal(task->endpoint, "example.org:8443");
	assert_int_equal(task->payload_size, 3);
	assert_memory_equal(task->payload, "a\0b", 4);
	assert_string_equal(task->proof, "01ab");
	assert_int_equal(reply_assign(script, 1, 0), MUSTER_EVENT_IGNORED);
}

static void a_member_holds_until_its_gang_is_whole_or_released(void **state)
{
	struct script *script = *state;

	reach_accept(script);
	reply_hold(script, 250);
	assert_int_equal(muster_device_state(script->device), MUSTER_HELD);
	expect_lease(script, WIRE_PING, LEASE);
	assert_int_equal(script->pause, 250);
	assert_int_equal(reply_gone(script, GONE_GANG_RELEASED), MUSTER_EVENT_MISSED);

	reach_accept(script);
	reply_hold(script, 250);
	expect_lease(script, WIRE_PING, LEASE);
	assert_int_equal(reply_assign(script, 1000, 0), MUSTER_EVENT_ASSIGNED);
}

static void it_keeps_its_heartbeat_through_silence_and_wait(void **state)
{
	struct script *script = *state;

	reach_task(script, 4000);
	for (int i = 0; i < 300; i++) {
		expect_lease(script, WIRE_PING, LEASE);
		assert_in_range(script->pause, 1, 1501);
		if (i % 20 == 0)
			assert_int_equal(reply_assign(script, 600000, 4000), MUSTER_EVENT_PROGRESS);
		else if (i % 20 == 10)
			reply_wait(script, 60000, WAIT_BUSY);
	}
}

static void it_learns_soon_after_the_deadline_that_the_task_is_lost(void **state)
{
	struct script *script = *state;

	reach_task(script, 0);
	expect_request(script, WIRE_PING);
	assert_in_range(script->pause, 15000, 45001);
	reply_assign(script, 2000, 0);
	expect_request(script, WIRE_PING);
	assert_in_range(script->pause, 2001, 2500);
	assert_int_equal(reply_gone(script, GONE_EXPIRED), MUSTER_EVENT_LOST);
	assert_string_equal(muster_device_reason(script->device), "expired");
	expect_idle(script);
}

static void a_report_is_repeated_unchanged_until_it_is_stored(void **state)
{
	struct script *script = *state;

	reach_task(script, 0);
	expect_request(script, WIRE_PING);

	int64_t took = script->pause;

	assert_int_equal(muster_device_report(script->device, script->now, MUSTER_FAILED), 0);
	/* A late answer to the PING. */
	assert_int_equal(reply_gone(script, GONE_FAILED), MUSTER_EVENT_IGNORED);
	for (int i = 0; i < 4; i++) {
		expect_lease(script, WIRE_REPORT, LEASE);
		assert_int_equal(script->request.report.took_ms, took);
		assert_int_equal(script->request.report.failed, 1);
		if (i == 1)
			reply_wait(script, 100, WAIT_BUSY);
	}
	assert_int_equal(reply_ok(script, 0), MUSTER_EVENT_REPORTED);
	assert_int_equal(reply_ok(script, 0), MUSTER_EVENT_IGNORED);
	expect_idle(script);
}

/* A cluster's node that is behind gives that lease again. So may a restored store, much later. */
static void a_task_that_was_just_reported_is_not_begun_again(void **state)
{
	struct script *script = *state;

	reach_task(script, 0);
	assert_int_equal(muster_device_report(script->device, script->now, MUSTER_DONE), 0);
	expect_request(script, WIRE_REPORT);
	assert_int_equal(reply_ok(script, 0), MUSTER_EVENT_REPORTED);
	assert_int_equal(muster_device_join(script->device, script->now), 0);
	for (int late = 0; late < 2; late++) {
		expect_request(script, WIRE_CHECKIN);
		reply_offer(script, "y", 0, 0);
		expect_request(script, WIRE_ACCEPT);
		script->now += late * 60000;
		assert_int_equal(reply_assign(script, 600000, 0),
		                 late ? MUSTER_EVENT_ASSIGNED : MUSTER_EVENT_PROGRESS);
	}
}

static void its_speed_follows_what_reports_showed(void **state)
{
	const float shown[] = {2, 0, NAN, 6};
	const float mean[] = {2, 2, 2, 3};
	struct script *script = *state;

	for (size_t i = 0; i < 4; i++) {
		reach_task(script, 0);
		muster_device_report(script->device, script->now, MUSTER_DONE);
		expect_request(script, WIRE_REPORT);
		reply_ok(script, shown[i]);
		assert_int_equal(muster_device_join(script->device, script->now), 0);
		expect_request(script, WIRE_CHECKIN);
		assert_true(script->request.profile.speed == mean[i]);
		script->now += 60000; /* each task has the same lease */
	}
}

static void a_saved_lease_is_resumed_or_lost(void **state)
{
	struct script *script = *state;
	const uint8_t *lease;

	reach_task(script, 0);
	lease = muster_device_task(script->device)->lease;
	expect_request(script, WIRE_PING);
	reply_gone(script, GONE_UNKNOWN);

	assert_int_equal(muster_device_resume(script->device, script->now, lease), 0);
	expect_lease(script, WIRE_PING, LEASE);
	assert_int_equal(reply_gone(script, GONE_SILENT), MUSTER_EVENT_LOST);

	muster_device_resume(script->device, script->now, (const uint8_t *)&LEASE);
	expect_lease(script, WIRE_PING, LEASE);
	assert_int_equal(reply_assign(script, 1000, 0), MUSTER_EVENT_ASSIGNED);
	muster_device_report(script->device, script->now + 500, MUSTER_DONE);
	expect_request(script, WIRE_REPORT);
	assert_int_equal(script->request.report.took_ms, 0);
}

static void leave_names_the_lease_only_if_there_is_one(void **state)
{
	struct script *script = *state;

	reach_task(script, 0);
	muster_device_leave(script->device, script->now);
	expect_lease(script, WIRE_LEAVE, LEASE);
	assert_int_equal(reply_ok(script, 0), MUSTER_EVENT_LEFT);

	muster_device_join(script->device, script->now);
	expect_request(script, WIRE_CHECKIN);
	reply_offer(script, "y", 0, 0);
	muster_device_leave(script->device, script->now);
	expect_lease(script, WIRE_LEAVE, (struct lease_token){0});
	assert_int_equal(reply_gone(script, GONE_UNKNOWN), MUSTER_EVENT_LEFT);
	expect_idle(script);
}

static void a_seat_won_while_leaving_is_given_back(void **state)
{
	struct script *script = *state;

	reach_accept(script);
	muster_device_leave(script->device, script->now);
	expect_request(script, WIRE_ACCEPT);
	assert_int_equal(reply_assign(script, 1000, 0), MUSTER_EVENT_PROGRESS);
	expect_lease(script, WIRE_LEAVE, LEASE);
	assert_int_equal(reply_ok(script, 0), MUSTER_EVENT_LEFT);
}

/* RETRY to an ACCEPT can stand for an ASSIGN that was too long, so the seat may be the device's. */
static void so_is_one_that_retry_had_hidden(void **state)
{
	struct script *script = *state;

	reach_accept(script);
	reply_with(script, WIRE_RETRY, (struct wire_reply){.retry.pad_to = 256});
	muster_device_leave(script->device, script->now);
	expect_request(script, WIRE_ACCEPT);
	reply_hold(script, 100);
	expect_lease(script, WIRE_LEAVE, LEASE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		script_test(a_task_has_all_that_assign_said),
		script_test(a_member_holds_until_its_gang_is_whole_or_released),
		script_test(it_keeps_its_heartbeat_through_silence_and_wait),
		script_test(it_learns_soon_after_the_deadline_that_the_task_is_lost),
		script_test(a_report_is_repeated_unchanged_until_it_is_stored),
		script_test(a_task_that_was_just_reported_is_not_begun_again),
		script_test(its_speed_follows_what_reports_showed),
		script_test(a_saved_lease_is_resumed_or_lost),
		script_test(leave_names_the_lease_only_if_there_is_one),
		script_test(a_seat_won_while_leaving_is_given_back),
		script_test(so_is_one_that_retry_had_hidden),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
