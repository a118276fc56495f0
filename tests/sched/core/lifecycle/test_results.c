/* What a device sends with its report, and whether its work counts. */
#include "tests/sched/core/rig.h"

#define BYTES(text) ((struct wire_bytes){(const uint8_t *)(text), sizeof(text) - 1})

static struct round *first_round(const struct rig *rig)
{
	return job_find_round(core_find_job(rig->core, "job1"), 1);
}

static void a_result_is_shown_and_stored_whatever_its_bytes(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 4, 8, 8);
	open_job(rig, "'demand': 4");
	gather(rig);
	phone_at(rig, 0)->result = BYTES("loss=0.25 é");
	phone_at(rig, 1)->result = BYTES("a\0\xff");
	phone_at(rig, 3)->result = BYTES("out of memory");
	for (size_t i = 0; i < 3; i++)
		assert_int_equal(report(rig, phone_at(rig, i)), WIRE_OK);
	assert_int_equal(report_failure(rig, phone_at(rig, 3)), WIRE_OK);

	/* A repeat changes nothing. */
	phone_at(rig, 0)->result = phone_at(rig, 2)->result = BYTES("other");
	assert_int_equal(report(rig, phone_at(rig, 0)), WIRE_OK);
	assert_int_equal(report(rig, phone_at(rig, 2)), WIRE_OK);
	for (int starts = 0; starts < 2; starts++, restart(rig)) {
		assert_seat(first_round(rig), 0, "'result': 'loss=0.25 é', 'result_base64': null");
		assert_seat(first_round(rig), 1,
		            "'result': 'a\\ufffd\\ufffd', 'result_base64': 'YQD/'");
		assert_seat(first_round(rig), 2, "'state': 'reported', 'result': null");
		assert_seat(first_round(rig), 3,
		            "'state': 'free', 'reason': 'failed', 'result': 'out of memory'");
	}
}

static void the_next_attempt_has_its_own_result(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 2, 8, 8)->result = BYTES("out of memory");
	open_job(rig, "'demand': 1");
	report_failure(rig, seat_phone(rig, 0));
	report(rig, seat_phone(rig, 1));
	for (int starts = 0; starts < 2; starts++, restart(rig))
		assert_seat(first_round(rig), 0, "'attempt': 2, 'reason': null, 'result': null");
	assert_null(round_block(first_round(rig), 0)->results[0]);
}

static void a_round_without_results_has_no_memory_for_them(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 1, 8, 8);
	open_job(rig, "'demand': 1");
	report(rig, seat_phone(rig, 0));
	assert_null(round_block(first_round(rig), 0)->results);
}

static void a_result_that_comes_after_the_confirmation_is_kept(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 1, 8, 8)->result = BYTES("42");
	open_job(rig, "'demand': 1, 'confirm': 'owner'");
	seat_phone(rig, 0);
	assert_true(core_confirm_seat(rig->core, first_round(rig), 0, 0, false, NULL));
	settle(rig);
	assert_int_equal(report(rig, phone_at(rig, 0)), WIRE_OK);
	restart(rig);
	assert_seat(first_round(rig), 0, "'confirmed': true, 'result': '42'");
}

static enum report_state ask(struct rig *rig, size_t phone)
{
	assert_int_equal(ping(rig, phone_at(rig, phone)), WIRE_GONE);
	assert_int_equal(phone_at(rig, phone)->reason, GONE_REPORTED);
	return phone_at(rig, phone)->report_state;
}

static void a_device_learns_whether_its_work_counts(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 4, 8, 8);
	open_job(rig, "'demand': 1, 'over_selection': 3, 'confirm': 'owner'");
	open_job(rig, "'demand': 1");
	for (size_t i = 0; i < 4; i++)
		report(rig, seat_phone(rig, i));
	assert_int_equal(ask(rig, 3), REPORT_COUNTED);
	assert_true(core_confirm_seat(rig->core, first_round(rig), 0, 0, true, NULL));
	settle(rig);
	assert_int_equal(ask(rig, 0), REPORT_DISCARDED);
	assert_int_equal(ask(rig, 1), REPORT_PENDING);
	assert_true(core_confirm_seat(rig->core, first_round(rig), 1, 0, false, NULL));
	settle(rig);
	for (int starts = 0; starts < 2; starts++, restart(rig)) {
		assert_int_equal(ask(rig, 0), REPORT_DISCARDED);
		assert_int_equal(ask(rig, 1), REPORT_COUNTED);
		assert_int_equal(ask(rig, 2), REPORT_DISCARDED);
	}
}

static void a_change_of_confirm_holds_for_the_open_round_alone(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");
	struct job *job = open_job(rig, "'demand': 2, 'auto': true");

	add_phones(rig, 3, 8, 8);
	for (size_t i = 0; i < 3; i++)
		report(rig, seat_phone(rig, i));
	change_job(rig, job, "'confirm': 'owner'");
	for (int starts = 0; starts < 2; starts++, restart(rig)) {
		assert_int_equal(ask(rig, 0), REPORT_COUNTED);
		assert_int_equal(ask(rig, 2), REPORT_PENDING);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_result_is_shown_and_stored_whatever_its_bytes),
		rig_test(the_next_attempt_has_its_own_result),
		rig_test(a_round_without_results_has_no_memory_for_them),
		rig_test(a_result_that_comes_after_the_confirmation_is_kept),
		rig_test(a_change_of_confirm_holds_for_the_open_round_alone),
		rig_test(a_device_learns_whether_its_work_counts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
