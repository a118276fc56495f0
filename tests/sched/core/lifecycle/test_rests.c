/* A device that keeps losing its seats rests, and the seats go to others. */
#include "tests/sched/core/rig.h"

#define STEP_MS 100
#define PHONES_MAX 8
#define LOSSES_MAX 64
#define FARM "'reuse': true, 'max_attempts': 3"

enum fault {
	FAILS,
	LEAVES,
	FALLS_SILENT,
};

/* Every phone visits in every step. The first `broken` lose each task at once. */
struct farm {
	struct rig *rig;
	unsigned broken;
	enum fault fault;
	int64_t work_ms;
	bool has_bad_seat; /* every phone fails seat 0 */

	int64_t began[PHONES_MAX];
	uint64_t lease[PHONES_MAX];
	uint32_t worst_attempt;
	unsigned losses; /* of phone 0, at these times */
	int64_t lost_at[LOSSES_MAX];
};

static void work(struct farm *farm, struct phone *phone)
{
	struct rig *rig = farm->rig;
	bool is_broken = phone->number < farm->broken;

	if (farm->lease[phone->number] != phone->lease.serial) {
		farm->lease[phone->number] = phone->lease.serial;
		farm->began[phone->number] = rig->now;
		farm->worst_attempt = MAX(farm->worst_attempt, phone->seat.attempt);
		if (is_broken && phone->number == 0 && farm->losses < LOSSES_MAX)
			farm->lost_at[farm->losses++] = rig->now;
	}
	if (is_broken && farm->fault == FALLS_SILENT)
		phone->state = UNSEATED;
	else if (is_broken && farm->fault == LEAVES)
		leave(rig, phone);
	else if (is_broken || (farm->has_bad_seat && phone->seat.seat == 0))
		report_failure(rig, phone);
	else if (rig->now - farm->began[phone->number] >= farm->work_ms)
		report(rig, phone);
}

static void run(struct farm *farm, int64_t ms)
{
	struct rig *rig = farm->rig;

	for (int64_t until = rig->now + ms; rig->now < until; pass(rig, STEP_MS)) {
		for (size_t i = 0; i < rig->phones->len; i++) {
			struct phone *phone = phone_at(rig, i);

			/* It stays away until its lease has lapsed. */
			if (i < farm->broken && farm->fault == FALLS_SILENT &&
			    farm->began[i] != 0 && rig->now <= farm->began[i] + SECOND)
				continue;
			visit(rig, phone);
			if (phone->state == WORKING)
				work(farm, phone);
		}
	}
}

static struct farm start_farm(void **state, enum mode mode, size_t phones, unsigned broken)
{
	struct rig *rig = start(state, mode, "['priority', 'gang']");

	assert_true(phones <= PHONES_MAX);
	add_phones(rig, phones, 1, 1);
	return (struct farm){rig, broken, .work_ms = 10 * SECOND};
}

/* The healthy devices are busy for far longer than the first rests last. */
static void seats_go_to_others(struct farm farm, enum fault fault)
{
	struct job *job = open_job(farm.rig, "'demand': 12, 'heartbeat_timeout': 1, " FARM);
	struct round *round = job->open;

	farm.fault = fault;
	run(&farm, 65 * SECOND);
	assert_int_equal(round->record.state, ROUND_DONE);
	assert_true(farm.losses >= 2);
	assert_int_equal(farm.worst_attempt, 2);
}

static void a_device_that_fails_burns_no_seat_online(void **state)
{
	seats_go_to_others(start_farm(state, MODE_ONLINE, 3, 1), FAILS);
}

static void a_device_that_fails_burns_no_seat_offline(void **state)
{
	seats_go_to_others(start_farm(state, MODE_OFFLINE, 3, 1), FAILS);
}

static void nor_does_one_that_leaves(void **state)
{
	seats_go_to_others(start_farm(state, MODE_ONLINE, 3, 1), LEAVES);
}

static void nor_one_that_falls_silent(void **state)
{
	seats_go_to_others(start_farm(state, MODE_OFFLINE, 3, 1), FALLS_SILENT);
}

static void assert_rests(const struct farm *farm, const int *seconds, unsigned count)
{
	assert_int_equal(farm->losses, count + 1);
	for (unsigned i = 0; i < count; i++)
		assert_in_range(farm->lost_at[i + 1] - farm->lost_at[i], seconds[i] * SECOND,
		                seconds[i] * SECOND + 2 * STEP_MS);
}

static void the_rest_doubles_up_to_a_cap_until_a_success(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 1, 1);

	open_job(farm.rig, "'demand': 100, 'reuse': true");
	run(&farm, 130 * SECOND);
	assert_rests(&farm, (int[]){1, 2, 4, 8, 16, 32, 32, 32}, 8);

	farm = (struct farm){.rig = farm.rig};
	run(&farm, 31 * SECOND);
	farm.broken = 1;
	run(&farm, 4 * SECOND);
	assert_rests(&farm, (int[]){1, 2}, 2);
}

static void it_rests_across_rounds_without_reuse(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 1, 1);

	open_job(farm.rig, "'demand': 1, 'auto': true, 'max_attempts': 1");
	run(&farm, 20 * SECOND);
	assert_rests(&farm, (int[]){1, 2, 4, 8}, 4);
}

static void it_rests_from_every_job_once_it_has_failed_two(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 1, 1);

	for (int i = 0; i < 20; i++)
		open_job(farm.rig, "'demand': 1, 'max_attempts': 1");
	run(&farm, 20 * SECOND);
	assert_rests(&farm, (int[]){0, 2, 4, 8}, 4);
	assert_int_equal(check_in(farm.rig, phone_at(farm.rig, 0)), 0);
}

static void a_restart_keeps_the_rest(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 1, 1);

	open_job(farm.rig, "'demand': 100, 'reuse': true");
	run(&farm, 7 * SECOND + STEP_MS);
	restart(farm.rig);
	run(&farm, 30 * SECOND);
	assert_rests(&farm, (int[]){1, 2, 4, 8, 16}, 5);
}

static void a_restart_keeps_the_seat_for_others(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 3, 1);

	open_job(farm.rig, "'demand': 12, " FARM);
	gather(farm.rig);
	report_failure(farm.rig, phone_at(farm.rig, 0));
	restart(farm.rig);
	run(&farm, 9 * SECOND);
	assert_int_equal(farm.losses, 0);
}

static void a_bad_seat_still_uses_up_its_attempts(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 2, 0);
	struct round *round = open_job(farm.rig, "'demand': 4, " FARM)->open;

	farm.has_bad_seat = true;
	run(&farm, 3 * SECOND);
	assert_int_equal(round->record.failure, FAILURE_MAX_ATTEMPTS);
}

static void a_lone_device_fails_a_round(void **state)
{
	struct farm farm = start_farm(state, MODE_OFFLINE, 1, 1);
	struct round *round = open_job(farm.rig, "'demand': 4, " FARM)->open;

	run(&farm, 4 * SECOND);
	assert_int_equal(round->record.failure, FAILURE_MAX_ATTEMPTS);
}

static void a_lone_device_that_has_failed_once_is_asked_back_to_finish(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 1, 1);
	struct round *round = open_job(farm.rig, "'demand': 4, " FARM)->open;

	run(&farm, STEP_MS);
	assert_int_equal(check_in(farm.rig, phone_at(farm.rig, 0)), 0);
	assert_in_range(phone_at(farm.rig, 0)->delay_ms, 1, SECOND);
	farm.broken = 0;
	farm.work_ms = 0;
	run(&farm, 2 * SECOND);
	assert_int_equal(round->record.state, ROUND_DONE);
}

static void a_seat_is_not_kept_for_good_for_a_device_that_never_takes_it(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 2, 1);
	struct rig *rig = farm.rig;
	struct job *job = open_job(rig, "'demand': 1, " FARM);
	int64_t lost = rig->now;

	check_in(rig, phone_at(rig, 1));
	report_failure(rig, seat_phone(rig, 0));
	while (check_in(rig, phone_at(rig, 0)) == 0 && rig->now < lost + 60 * SECOND) {
		check_in(rig, phone_at(rig, 1));
		pass(rig, SECOND);
		if (rig->now == lost + 10 * SECOND)
			assert_reason(rig, job, "lost_seats", "kept for others");
	}
	assert_in_range(rig->now - lost, 25 * SECOND, 27 * SECOND);
	assert_int_equal(accept_offer(rig, phone_at(rig, 0)), WIRE_ASSIGN);
}

static void jobs_whose_tasks_all_fail_keep_no_device_from_another(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 4, 4);
	struct rig *rig = farm.rig;

	open_job(rig, "'demand': 100, 'reuse': true");
	open_job(rig, "'demand': 100, 'reuse': true");
	run(&farm, 20 * SECOND);

	struct job *good = open_job(rig, "'demand': 4");

	farm.broken = 0;
	run(&farm, STEP_MS);
	assert_int_equal(working_for(rig, good), 4);
}

static void nor_from_the_next_of_their_series(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 4, 4);

	open_job(farm.rig, "'demand': 100, 'reuse': true, 'series': 's', 'cooldown': 2");
	run(&farm, 20 * SECOND);

	struct job *good = open_job(farm.rig, "'demand': 4, 'series': 's'");

	farm.broken = 0;
	run(&farm, STEP_MS);
	assert_int_equal(working_for(farm.rig, good), 4);
}

static void explain_tells_of_the_rest(void **state)
{
	struct farm farm = start_farm(state, MODE_ONLINE, 1, 1);
	struct job *job = open_job(farm.rig, "'demand': 4, 'reuse': true");

	run(&farm, 8 * SECOND);
	assert_reason(farm.rig, job, "lost_seats", "again in 7s");
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_device_that_fails_burns_no_seat_online),
		rig_test(a_device_that_fails_burns_no_seat_offline),
		rig_test(nor_does_one_that_leaves),
		rig_test(nor_one_that_falls_silent),
		rig_test(the_rest_doubles_up_to_a_cap_until_a_success),
		rig_test(it_rests_across_rounds_without_reuse),
		rig_test(it_rests_from_every_job_once_it_has_failed_two),
		rig_test(a_restart_keeps_the_rest),
		rig_test(a_restart_keeps_the_seat_for_others),
		rig_test(a_bad_seat_still_uses_up_its_attempts),
		rig_test(a_lone_device_fails_a_round),
		rig_test(a_lone_device_that_has_failed_once_is_asked_back_to_finish),
		rig_test(a_seat_is_not_kept_for_good_for_a_device_that_never_takes_it),
		rig_test(jobs_whose_tasks_all_fail_keep_no_device_from_another),
		rig_test(nor_from_the_next_of_their_series),
		rig_test(explain_tells_of_the_rest),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
