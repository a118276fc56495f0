/* The result that a report carries, and asking whether the work counts. */
#include <errno.h>

#include "tests/tools/libmuster/script.h"

static void each_repeat_of_a_report_has_the_result_and_the_next_task_none(void **state)
{
	struct script *script = *state;
	uint8_t result[MUSTER_RESULT_MAX + 1] = {0xff, 0, 7};

	assert_int_equal(muster_device_set_result(script->device, result, 1), -EINVAL);
	reach_task(script, 0);
	assert_int_equal(muster_device_set_result(script->device, result, MUSTER_RESULT_MAX), 0);
	assert_int_equal(muster_device_set_result(script->device, result, sizeof(result)), -E2BIG);
	result[2] = 8;
	muster_device_report(script->device, script->now, MUSTER_FAILED);
	for (int repeat = 0; repeat < 2; repeat++) {
		expect_request(script, WIRE_REPORT);
		assert_int_equal(script->request.result.size, MUSTER_RESULT_MAX);
		assert_memory_equal(script->request.result.data, "\xff\0\7", 4);
	}
	assert_int_equal(reply_ok(script, 0), MUSTER_EVENT_REPORTED);

	muster_device_join(script->device, script->now);
	script->now += 60000; /* the next task has the same lease */
	reach_task(script, 0);
	muster_device_report(script->device, script->now, MUSTER_DONE);
	expect_request(script, WIRE_REPORT);
	assert_int_equal(script->request.result.size, 0);
}

static enum muster_event answer(struct script *script, enum gone_reason reason,
                                enum report_state report)
{
	expect_request(script, WIRE_PING);
	assert_memory_equal(&script->request.lease, &LEASE, MUSTER_LEASE_SIZE);
	return reply_with(script, WIRE_GONE,
	                  (struct wire_reply){.gone = {reason}, .report_state = report});
}

static void it_asks_until_it_is_decided_whether_its_work_counts(void **state)
{
	static const struct {
		enum gone_reason reason;
		enum report_state report;
		enum muster_event event;
	} rows[] = {
		{GONE_REPORTED, REPORT_COUNTED, MUSTER_EVENT_COUNTED},
		{GONE_REPORTED, REPORT_DISCARDED, MUSTER_EVENT_NOT_COUNTED},
		{GONE_FAILED, REPORT_UNKNOWN, MUSTER_EVENT_NOT_COUNTED},
		{GONE_REPORTED, REPORT_UNKNOWN, MUSTER_EVENT_LOST},
		{GONE_UNKNOWN, REPORT_UNKNOWN, MUSTER_EVENT_LOST},
	};
	struct script *script = *state;

	reach_task(script, 0);
	assert_int_equal(muster_device_ask_counted(script->device, script->now), -EINVAL);
	muster_device_report(script->device, script->now, MUSTER_DONE);
	expect_request(script, WIRE_REPORT);
	reply_ok(script, 0);
	for (size_t i = 0; i < sizeof(rows) / sizeof(rows[0]); i++) {
		assert_int_equal(muster_device_ask_counted(script->device, script->now), 0);
		for (int asked = 0; asked < 60; asked++)
			assert_int_equal(answer(script, GONE_REPORTED, REPORT_PENDING),
			                 MUSTER_EVENT_PROGRESS);
		assert_in_range(script->pause, 5000, 15000);
		assert_int_equal(answer(script, rows[i].reason, rows[i].report), rows[i].event);
		expect_idle(script);
	}
	muster_device_ask_counted(script->device, script->now);
	assert_int_equal(muster_device_join(script->device, script->now), 0);
	expect_request(script, WIRE_CHECKIN);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		script_test(each_repeat_of_a_report_has_the_result_and_the_next_task_none),
		script_test(it_asks_until_it_is_decided_whether_its_work_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
