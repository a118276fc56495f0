/* Where an update meets offers, reports and failures that are under way. */
#include "tests/sched/core/rig.h"

#define PRIVATE "'private_constraint': {'dataset_size': 100}"

static struct job *first_job(const struct rig *rig)
{
	return job_by_id(&rig->core->model, 1);
}

static void fail_once(struct rig *rig, size_t index)
{
	pass(rig, FIRST_REST_MS << STRIKES_MAX);
	assert_int_equal(report_failure(rig, seat_phone(rig, index)), WIRE_OK);
}

static void max_failures_counts_a_device_once(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	open_job(rig, "'demand': 1, 'auto': true, 'reuse': true, 'max_failures': 2");
	add_phones(rig, 2, 1, 1);
	for (int resumed = 0; resumed < 2; resumed++) {
		fail_once(rig, 0);
		fail_once(rig, 0);
		/* Its tombstones go meanwhile. */
		core_end_round(rig->core, first_job(rig)->open);
		pass(rig, 100 * SECOND);
		restart(rig);
		fail_once(rig, 0);
		assert_int_equal(first_job(rig)->record.failures, 1);
		fail_once(rig, 1);
		assert_true(job_is_paused(first_job(rig)));
		change_job(rig, first_job(rig), "'paused': false");
	}
	assert_int_equal(g_hash_table_size(rig->core->model.series_names), 0);

	core_finish_job(rig->core, first_job(rig));
	settle(rig);
	assert_int_equal(count_stored(rig, RECORD_SERIES), 0);
	assert_int_equal(count_stored(rig, RECORD_PARTICIPANTS), 0);
	assert_int_equal(series_table_bytes(rig->shm->series), 0);
}

static void with_no_memory_for_devices_each_failure_counts(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'reuse': true, 'max_failures': 2");

	rig->core->model.settings.series.max_memory = 1;
	add_phones(rig, 1, 1, 1);
	fail_once(rig, 0);
	fail_once(rig, 0);
	assert_true(job_is_paused(job));
}

static void assert_told(struct rig *rig, struct phone *phone, enum report_state expected)
{
	ping(rig, phone);
	assert_int_equal(phone->report_state, expected);
}

static void reports_that_close_a_round_are_never_told_as_discarded(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 9, 'confirm': 'owner'");

	add_phones(rig, 9, 1, 1);
	for (int i = 0; i < 9; i++)
		report(rig, seat_phone(rig, i));
	assert_told(rig, phone_at(rig, 8), REPORT_PENDING);
	rig->core->model.slice = 1;
	change_job(rig, job, "'confirm': 'device'");
	assert_null(job->open);
	assert_told(rig, phone_at(rig, 8), REPORT_COUNTED);
}

static void a_closed_round_keeps_its_confirm(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2, 'confirm': 'owner', 'auto': true");

	add_phones(rig, 2, 1, 1);
	/* The old format has no place for what `confirm` was. */
	for (int i = 0; i < 2; i++) {
		core_keep_old_format(rig->core, i == 0);
		report(rig, seat_phone(rig, i));
		core_end_round(rig->core, job->open);
		settle(rig);
	}
	change_job(rig, job, "'confirm': 'device'");
	for (int life = 0; life < 2; life++) {
		assert_told(rig, phone_at(rig, 0), REPORT_UNKNOWN);
		assert_told(rig, phone_at(rig, 1), REPORT_DISCARDED);
		restart(rig);
	}
}

static void an_offer_of_a_former_constraint_takes_no_new_binding(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "[]");
	struct job *job = open_job(rig, "'demand': 9");
	struct phone *phone = add_phones(rig, 1, 1, 1);

	check_in(rig, phone);
	tick(rig);
	assert_int_equal(check_in(rig, phone), 1);
	pass(rig, 1);
	change_job(rig, job, PRIVATE);
	tick(rig);
	assert_int_equal(job->open->bindings.length, 1);
	assert_int_equal(accept_offer(rig, phone), WIRE_GONE);
	visit(rig, phone);
	assert_int_equal(phone->state, WORKING);
}

static void an_offer_during_the_commit_of_a_constraint_takes_no_seat(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 9");
	struct phone *prompt = add_phones(rig, 1, 1, 1);
	struct phone *slow = add_phones(rig, 1, 1, 1);

	assert_true(try_update(rig, job, PRIVATE));
	turn_decide(&rig->turn);
	turn_seal(&rig->turn);
	rig->now += 100;
	assert_int_equal(check_in(rig, slow), 1);
	assert_int_equal(check_in(rig, prompt), 1);
	send_accept(rig, prompt);
	rig->now += 100;
	assert_true(turn_settle(&rig->turn, NULL));
	settle(rig);
	assert_int_equal(prompt->reply, WIRE_GONE);
	assert_int_equal(accept_offer(rig, slow), WIRE_GONE);
	visit(rig, slow);
	assert_int_equal(slow->state, WORKING);
}

static void a_shrunken_round_waits_for_the_seats_that_have_not_failed(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 4, 'max_attempts': 1, 'skip_failed': true");
	const struct round *round = job->open;

	add_phones(rig, 4, 1, 1);
	gather(rig);
	report_failure(rig, phone_at(rig, 0));
	report_failure(rig, phone_at(rig, 1));
	change_job(rig, job, "'demand': 2");
	report(rig, phone_at(rig, 2));
	assert_false(round_is_closed(round));
	report(rig, phone_at(rig, 3));
	assert_true(round->record.state == ROUND_DONE && round->record.reported == 2);
}

static void a_round_stays_filled_unless_its_size_changes(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1");

	add_phones(rig, 1, 1, 1);
	fail_once(rig, 0);
	change_job(rig, job, "'priority': 1");
	assert_int_not_equal(job->open->record.filled, 0);
	change_job(rig, job, "'demand': 2");
	assert_int_equal(job->open->record.filled, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(max_failures_counts_a_device_once),
		rig_test(with_no_memory_for_devices_each_failure_counts),
		rig_test(reports_that_close_a_round_are_never_told_as_discarded),
		rig_test(a_closed_round_keeps_its_confirm),
		rig_test(an_offer_of_a_former_constraint_takes_no_new_binding),
		rig_test(an_offer_during_the_commit_of_a_constraint_takes_no_seat),
		rig_test(a_shrunken_round_waits_for_the_seats_that_have_not_failed),
		rig_test(a_round_stays_filled_unless_its_size_changes),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
