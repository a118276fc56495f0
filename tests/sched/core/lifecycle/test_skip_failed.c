/* Seats that use up their attempts are set aside. */
#include "tests/sched/core/rig.h"

static struct round *first_round(const struct rig *rig)
{
	return job_find_round(core_find_job(rig->core, "job1"), 1);
}

static void the_round_is_done_when_the_other_seats_are(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['fifo']");

	add_phones(rig, 4, 8, 8);
	open_job(rig, "'demand': 3, 'max_attempts': 2, 'skip_failed': true, 'exec_timeout': 5");
	report_failure(rig, seat_phone(rig, 0));
	assert_seat(first_round(rig), 0, "'state': 'free'");
	seat_phone(rig, 1);
	pass(rig, 5 * SECOND);
	for (int starts = 0; starts < 2; starts++, restart(rig)) {
		assert_seat(first_round(rig), 0,
		            "'state': 'failed', 'attempt': 2, 'reason': 'expired'");
		assert_int_equal(round_free(first_round(rig)), 2);
	}
	assert_int_equal(seat_phone(rig, 2)->seat.seat, 1);
	assert_int_equal(seat_phone(rig, 3)->seat.seat, 2);
	assert_true(round_is_filled(first_round(rig)));
	report(rig, phone_at(rig, 2));
	assert_int_equal(first_round(rig)->record.state, ROUND_OPEN);
	report(rig, phone_at(rig, 3));
	restart(rig);
	assert_int_equal(first_round(rig)->record.state, ROUND_DONE);
	assert_int_equal(first_round(rig)->record.failed, 1);
	assert_seat(first_round(rig), 0, "'state': 'failed'");
}

static void a_spare_seat_makes_up_for_one(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 3, 8, 8);
	open_job(rig, "'demand': 2, 'over_selection': 1.5, 'max_attempts': 1, 'skip_failed': true");
	report_failure(rig, seat_phone(rig, 0));
	report(rig, seat_phone(rig, 1));
	assert_int_equal(first_round(rig)->record.state, ROUND_OPEN);
	report(rig, seat_phone(rig, 2));
	assert_int_equal(first_round(rig)->record.state, ROUND_DONE);
}

static void it_counts_as_taken_but_not_as_a_result(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['fifo']");

	add_phones(rig, 2, 8, 8);
	open_job(rig, "'demand': 4, 'quorum': 0.5, 'sched_timeout': 5, 'deadline': 10, "
	              "'max_attempts': 1, 'skip_failed': true");
	report_failure(rig, seat_phone(rig, 0));
	report(rig, seat_phone(rig, 1));
	pass(rig, 10 * SECOND);
	assert_int_equal(first_round(rig)->record.failure, FAILURE_DEADLINE);
}

static void a_gang_is_set_aside_whole(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['gang', 'fifo']");

	add_phones(rig, 3, 8, 8);
	open_job(rig, "'demand': 6, 'gang_size': 3, 'max_attempts': 1, 'skip_failed': true");
	gather(rig);
	report(rig, phone_at(rig, 2));
	report_failure(rig, phone_at(rig, 1));
	assert_int_equal(ping(rig, phone_at(rig, 0)), WIRE_GONE);
	assert_int_equal(phone_at(rig, 0)->reason, GONE_GANG_RELEASED);
	for (int starts = 0; starts < 2; starts++, restart(rig)) {
		assert_int_equal(first_round(rig)->failed, 3);
		assert_seat(first_round(rig), 0, "'state': 'failed', 'reason': 'gang_released'");
		assert_seat(first_round(rig), 1, "'state': 'failed', 'reason': 'failed'");
		assert_seat(first_round(rig), 2, "'state': 'failed'");
	}
	add_phones(rig, 1, 8, 8);
	gather(rig);
	for (uint32_t rank = 0; rank < 3; rank++) {
		struct phone *phone = worker_of(rig, first_round(rig)->job);

		assert_int_equal(phone->seat.gang, 1);
		report(rig, phone);
	}
	assert_int_equal(first_round(rig)->record.state, ROUND_DONE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(the_round_is_done_when_the_other_seats_are),
		rig_test(a_spare_seat_makes_up_for_one),
		rig_test(it_counts_as_taken_but_not_as_a_result),
		rig_test(a_gang_is_set_aside_whole),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
