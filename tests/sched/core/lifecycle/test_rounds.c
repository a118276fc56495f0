/* Rounds and jobs: their timeouts, their owners' commands, estimates, pruning and restarts. */
#include "sched/spec/attributes.h"
#include "tests/sched/core/rig.h"

static void report_some(struct rig *rig, const struct job *job, int count)
{
	while (count-- > 0)
		assert_int_equal(report(rig, worker_of(rig, job)), WIRE_OK);
}

static void assert_estimate(struct rig *rig, struct job *job, const char *expected)
{
	json_t *view = view_job(rig->core, job);
	json_t *wanted = parse("%s", expected);

	if (!json_equal(json_object_get(view, "estimate"), wanted))
		fail_msg("%s", json_dumps(json_object_get(view, "estimate"), 0));
	json_decref(view);
	json_decref(wanted);
}

static struct job *do_two_rounds_in_40_seconds(struct rig *rig, const char *keys)
{
	struct job *job = open_job(rig, "'demand': 5, 'auto': true %s", keys);

	add_phones(rig, 5, 1, 1);
	for (int round = 0; round < 2; round++) {
		gather(rig);
		report_some(rig, job, 5);
	}
	gather(rig);
	pass(rig, job->record.registered + 40 * SECOND - rig->now);
	return job;
}

static void estimates_with_total_round(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	assert_estimate(rig, do_two_rounds_in_40_seconds(rig, ", 'total_round': 10"),
	                "{'total_rounds': 10, 'total_demand': 50, 'remaining_demand': 40, "
	                "'remaining_time': 160}");
}

static void estimates_without_total_round(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	assert_estimate(rig, do_two_rounds_in_40_seconds(rig, ""),
	                "{'total_rounds': 4, 'total_demand': 20, 'remaining_demand': 10, "
	                "'remaining_time': 80}");
}

static bool has_time_left(struct rig *rig, struct job *job)
{
	json_auto_t *view = view_job(rig->core, job);

	return json_is_number(json_object_get(json_object_get(view, "estimate"), "remaining_time"));
}

static void time_left_is_unknown_while_a_job_gets_nothing(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'auto': true, 'sched_timeout': 100");

	assert_false(has_time_left(rig, job));
	add_phones(rig, 1, 1, 1);
	gather(rig);
	assert_true(has_time_left(rig, job));
	pass(rig, 20 * SECOND);
	report_some(rig, job, 1);

	/* A wait that is shorter than its rounds have been is no sign of trouble. */
	pass(rig, 10 * SECOND);
	assert_true(has_time_left(rig, job));
	pass(rig, 20 * SECOND);
	assert_false(has_time_left(rig, job));

	/* A new round after one that found nobody is no progress. */
	pass(rig, 75 * SECOND);
	assert_int_equal(job->open->record.number, 3);
	assert_false(has_time_left(rig, job));
	gather(rig);
	assert_true(has_time_left(rig, job));
}

static void time_left_is_unknown_once_a_round_has_stalled_halfway(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2");

	add_phones(rig, 1, 1, 1);
	gather(rig);
	report_some(rig, job, 1);
	pass(rig, 5 * SECOND);
	assert_true(has_time_left(rig, job));
	pass(rig, 60 * SECOND);
	assert_false(has_time_left(rig, job));
}

static void a_new_job_has_estimates_and_is_served(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "['srsf']");
	struct job *known = open_job(rig, "'demand': 2, 'total_round': 3");
	struct job *unknown = open_job(rig, "'demand': 2");

	assert_estimate(rig, known,
	                "{'total_rounds': 3, 'total_demand': 6, 'remaining_demand': 6, "
	                "'remaining_time': null}");
	add_phones(rig, 3, 1, 1);
	gather(rig);
	assert_int_equal(working_for(rig, unknown), 2);
	assert_int_equal(working_for(rig, known), 1);
}

static void a_round_short_of_its_quorum_fails_and_does_not_count(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job =
		open_job(rig, "'demand': 5, 'quorum': 0.8, 'sched_timeout': 10, 'total_round': 1");
	struct round *round = job->open;

	add_phones(rig, 3, 1, 1);
	gather(rig);
	pass(rig, 10 * SECOND);
	assert_int_equal(round->record.failure, FAILURE_SCHED_TIMEOUT);
	assert_int_equal(job->record.finished, 0);
	assert_int_equal(ping(rig, phone_at(rig, 0)), WIRE_GONE);
}

static enum round_state at_the_deadline(struct rig *rig, int reports)
{
	struct job *job =
		open_job(rig, "'demand': 5, 'quorum': 0.8, 'sched_timeout': 10, 'deadline': 30");
	struct round *round = job->open;

	pass(rig, 9 * SECOND);
	gather(rig);
	report_some(rig, job, reports);
	pass(rig, 29 * SECOND);
	assert_int_equal(round->record.state, ROUND_OPEN);
	pass(rig, SECOND);
	return round->record.state;
}

static void the_deadline_runs_from_the_quorum(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	add_phones(rig, 4, 1, 1);
	assert_int_equal(at_the_deadline(rig, 4), ROUND_DONE);
	assert_int_equal(at_the_deadline(rig, 3), ROUND_FAILED);
}

static void a_seat_that_keeps_failing_fails_its_round(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'max_attempts': 3");
	struct round *round = job->open;

	add_phones(rig, 5, 1, 1);
	for (uint32_t attempt = 1; attempt <= 3; attempt++) {
		gather(rig);
		assert_int_equal(worker_of(rig, job)->seat.attempt, attempt);
		assert_int_equal(report_failure(rig, worker_of(rig, job)), WIRE_OK);
	}
	assert_int_equal(round->record.failure, FAILURE_MAX_ATTEMPTS);
}

static void a_sealed_round_keeps_its_leases_and_takes_no_more(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 3");
	struct phone *holder = add_phones(rig, 1, 1, 1);
	struct phone *late = add_phones(rig, 1, 1, 1);

	visit(rig, holder);
	check_in(rig, late);
	assert_true(core_seal_round(rig->core, job->open, NULL));
	assert_int_equal(accept_offer(rig, late), WIRE_GONE);
	assert_int_equal(check_in(rig, late), 0);
	assert_int_equal(report(rig, holder), WIRE_OK);
}

static void a_seat_counts_once_its_owner_confirms(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'confirm': 'owner'");
	struct round *round = job->open;

	add_phones(rig, 2, 1, 1);
	gather(rig);
	report_some(rig, job, 1);
	assert_true(core_confirm_seat(rig->core, round, 0, 1, true, NULL));
	gather(rig);
	assert_int_equal(worker_of(rig, job)->seat.attempt, 2);
	report_some(rig, job, 1);
	assert_false(core_confirm_seat(rig->core, round, 0, 1, false, NULL));
	assert_int_equal(round->record.state, ROUND_OPEN);
	assert_true(core_confirm_seat(rig->core, round, 0, 2, false, NULL));
	assert_int_equal(round->record.state, ROUND_DONE);
}

static void what_is_over_leaves_memory_and_the_store(void **state)
{
	((struct rig *)*state)->settings.keep.seats = 100 * SECOND;
	((struct rig *)*state)->settings.keep.jobs = 200 * SECOND;

	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = do_two_rounds_in_40_seconds(rig, ", 'total_round': 2");

	assert_int_equal(g_tree_nnodes(rig->rows), 1 + 1 + 2 + 10);
	pass(rig, 25 * SECOND);
	assert_int_equal(device_table_count(rig->shm->devices), 0);
	pass(rig, 40 * SECOND);
	assert_int_equal(g_tree_nnodes(rig->rows), 1 + 1 + 2);
	assert_ptr_equal(core_find_job(rig->core, "job1"), job);
	pass(rig, 100 * SECOND);
	assert_int_equal(g_tree_nnodes(rig->rows), 1);
	assert_null(core_find_job(rig->core, "job1"));
}

static void a_restart_keeps_leases_tombstones_and_tickets(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 3");

	add_phones(rig, 2, 1, 1);
	gather(rig);
	report(rig, phone_at(rig, 0));
	check_in(rig, add_phones(rig, 1, 1, 1));

	json_t *before = view_job(rig->core, job);

	restart(rig);

	json_t *after = view_job(rig->core, core_find_job(rig->core, "job1"));

	assert_true(json_equal(before, after));
	assert_int_equal(check_in(rig, phone_at(rig, 0)), 0);
	assert_int_equal(ping(rig, phone_at(rig, 1)), WIRE_ASSIGN);
	assert_int_equal(accept_offer(rig, phone_at(rig, 2)), WIRE_ASSIGN);
	assert_int_equal(phone_at(rig, 2)->seat.seat, 2);
	json_decref(before);
	json_decref(after);
}

static void a_ticket_outlives_the_rotation_of_its_key(void **state)
{
	((struct rig *)*state)->settings.tick = 10 * SECOND;

	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	open_job(rig, "'demand': 1");
	pass(rig, 3599 * SECOND);
	check_in(rig, phone);
	pass(rig, 2 * SECOND);
	assert_int_equal(plan_current(rig->shm)->rules.ticket_key_number, 1);
	assert_int_equal(accept_offer(rig, phone), WIRE_ASSIGN);
}

static void a_new_attribute_list_keeps_what_holders_were_charged(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2, 'public_constraint': '@ram:[4 +inf]'");

	visit(rig, add_phones(rig, 1, 3, 8));
	attribute_list_init(&rig->settings.attributes);
	attribute_list_add(&rig->settings.attributes, "cpu_f", NULL);
	assert_false(try_reload(rig, "[]"));
	assert_error(rig, "job1");

	attribute_list_init(&rig->settings.attributes);
	attribute_list_add(&rig->settings.attributes, "ram", NULL);
	attribute_list_add(&rig->settings.attributes, "battery", NULL);
	assert_true(try_reload(rig, "[]"));
	assert_true(job->usage[0] == 8 && job->usage[1] == 0);
	restart(rig);
	job = core_find_job(rig->core, "job1");
	assert_true(job->usage[0] == 8 && job->usage[1] == 0);
	assert_int_equal(check_in(rig, add_phones(rig, 1, 3, 8)), 0);
	assert_int_equal(check_in(rig, add_phones(rig, 1, 8, 3)), job->record.id);
}

static void a_feed_stays_small_and_a_late_reader_misses_no_seat(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2, 'reuse': true, 'exec_timeout': '1d'");
	struct phone *steady = add_phones(rig, 1, 1, 1);
	struct phone *flaky = add_phones(rig, 1, 1, 1);

	visit(rig, steady);
	for (int attempt = 0; attempt < 1000; attempt++) {
		visit(rig, flaky);
		assert_int_equal(report_failure(rig, flaky), WIRE_OK);
		rig->now += FIRST_REST_MS << STRIKES_MAX;
		settle(rig);
	}

	json_auto_t *changes = view_changes(rig->core, job->open, (struct cursor){0}, 10);
	json_t *seats = json_object_get(changes, "seats");

	assert_in_range(job->open->feed.listed, 2, 1100);
	assert_int_equal(json_array_size(seats), 2);
	assert_int_equal(json_integer_value(json_object_get(json_array_get(seats, 1), "attempt")),
	                 1000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(a_feed_stays_small_and_a_late_reader_misses_no_seat),
		rig_test(estimates_with_total_round),
		rig_test(estimates_without_total_round),
		rig_test(time_left_is_unknown_while_a_job_gets_nothing),
		rig_test(time_left_is_unknown_once_a_round_has_stalled_halfway),
		rig_test(a_new_job_has_estimates_and_is_served),
		rig_test(a_round_short_of_its_quorum_fails_and_does_not_count),
		rig_test(the_deadline_runs_from_the_quorum),
		rig_test(a_seat_that_keeps_failing_fails_its_round),
		rig_test(a_sealed_round_keeps_its_leases_and_takes_no_more),
		rig_test(a_seat_counts_once_its_owner_confirms),
		rig_test(what_is_over_leaves_memory_and_the_store),
		rig_test(a_restart_keeps_leases_tombstones_and_tickets),
		rig_test(a_ticket_outlives_the_rotation_of_its_key),
		rig_test(a_new_attribute_list_keeps_what_holders_were_charged),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
