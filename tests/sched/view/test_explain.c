/* What `job explain` says. */
#include "tests/sched/core/rig.h"

static void it_names_the_clause_that_excludes_most(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job =
		open_job(rig, "'demand': 1, 'public_constraint': '@cpu_f:[5 +inf] @ram:[8 +inf]'");
	struct job *wasm = open_job(rig, "'demand': 1, 'runtime': 'wasm'");

	assert_reason(rig, job, "no_devices", "No device has checked in");
	add_phones(rig, 9, 5, 1);
	add_phones(rig, 1, 1, 8);
	gather(rig);
	assert_true(isnan(
		assert_reason(rig, job, "no_device_fits", "@ram:[8 +inf] excludes most: 90%")));
	assert_reason(rig, wasm, "no_device_fits", "runtime wasm");
}

static void a_full_server_gives_no_seat_until_tombstones_pass(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *first = open_job(rig, "'demand': 3");
	struct job *second = open_job(rig, "'demand': 3");

	assert_true(rig->core->model.leases_max >= 10000000);
	rig->core->model.leases_max = 4;
	add_phones(rig, 9, 1, 1);
	gather(rig);
	gather(rig);
	assert_int_equal(working_for(rig, first) + working_for(rig, second), 4);
	assert_reason(rig, second, "server_full", "4 leases");

	core_finish_job(rig->core, first);
	pass(rig, 61 * SECOND);
	gather(rig);
	assert_int_equal(working_for(rig, second), 3);
}

static void it_names_a_pause_and_max_failures(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 2, 'max_failures': 1, 'paused': true");

	assert_true(isnan(assert_reason(rig, job, "paused", "musterctl job resume job1")));
	change_job(rig, job, "'paused': false");
	visit(rig, add_phones(rig, 1, 1, 1));
	report_failure(rig, phone_at(rig, 0));
	assert_reason(rig, job, "max_failures",
	              "1 device has reported failure, and its max_failures is 1");
}

static void it_names_the_rest_under_cooldown_and_counts_no_supply(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1, 'auto': true, 'cooldown': '1h'");
	struct phone *phone = add_phones(rig, 1, 1, 1);
	struct view_progress progress = {.work_left = INT64_MAX};

	visit(rig, phone);
	report(rig, phone);
	pass(rig, 10 * SECOND);
	gather(rig);

	double wait =
		assert_reason(rig, job, "cooldown", "About 1 of the devices that fit must rest");
	json_auto_t *view = view_explanation(&progress, rig->core, job);

	assert_float_equal(wait, 3590, 5);
	assert_reason(rig, job, "short_of_devices", "0 are free, 1 may not serve it");
	assert_float_equal(
		json_number_value(json_object_get(json_object_get(view, "supply"), "devices")), 0,
		0);
	view_progress_clear(&progress);
}

static void a_rollout_that_has_reached_everyone_has_no_end_in_sight(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 200, 'auto': true, 'max_participation': 1");

	for (int i = 0; i < 200; i++) {
		visit(rig, add_phones(rig, 1, 1, 1));
		report(rig, phone_at(rig, i));
	}
	pass(rig, SECOND);
	gather(rig);
	assert_true(isnan(assert_reason(rig, job, "max_participation", "about 200 of")));
	assert_reason(rig, job, "short_of_devices", "200 may not serve it, and 0 arrive");

	/* Once new devices come, their pace gives the wait: 100 more, at 10 a second. */
	for (int i = 200; i < 300; i++) {
		visit(rig, add_phones(rig, 1, 1, 1));
		pass(rig, SECOND / 10);
	}
	assert_in_range(assert_reason(rig, job, "max_participation", "only 1 time"), 9, 13);
}

static void a_high_rate_is_written_out(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	add_phones(rig, 200, 1, 1);
	gather(rig);
	assert_reason(rig, open_job(rig, "'demand': 999"), "short_of_devices", "and 200 arrive");
}

static void it_names_the_jobs_ahead_and_foresees_the_wait(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = NULL;
	double expected = 0;

	for (int second = 0; job == NULL || !round_is_filled(job->open); second++) {
		if (second == 200) {
			open_job(rig, "'demand': 150, 'exec_timeout': '9h'");
			open_job(rig, "'demand': 999, 'public_constraint': '@ram:[99 +inf]'");
			job = open_job(rig, "'demand': 100, 'exec_timeout': '9h', "
			                    "'public_constraint': '@ram:[0 9]'");
			expected = assert_reason(rig, job, "jobs_ahead",
			                         "about 150 of the same devices: job1.");
		}
		visit(rig, add_phones(rig, 1, 1, 1));
		pass(rig, SECOND);
	}
	assert_in_range(expected, 0.8 * job->info.waited, 1.2 * job->info.waited);
	assert_reason(rig, job, "filled", "100 run");
}

static void under_groups_who_is_ahead_follows_the_groups(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['external']");
	struct job *older = open_job(rig, "'demand': 5");

	open_job(rig, "'demand': 5");
	assert_true(try_instruct(rig, "{'groups': [{'jobs': ['job2']}]}"));
	add_phones(rig, 1, 1, 1);
	gather(rig);
	assert_reason(rig, older, "jobs_ahead", "job2");
}

static void it_tells_of_an_incomplete_gang(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['gang']");
	struct job *job = open_job(rig, "'demand': 4, 'gang_size': 4");

	add_phones(rig, 3, 1, 1);
	gather(rig);
	assert_reason(rig, job, "incomplete_gang", "3 of its 4");
	pass(rig, rig->settings.hold_timeout);
	assert_reason(rig, job, "resting", "did not come together");
}

static void it_tells_of_shares_and_limits(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['drf']");
	struct job *greedy = open_job(rig, "'demand': 9, 'resources': {'ram': 5}");
	struct job *modest = open_job(rig, "'demand': 9, 'concurrency': 1");

	add_phones(rig, 10, 1, 1);
	gather(rig);
	assert_reason(rig, greedy, "policy", "share is 100%");
	assert_reason(rig, modest, "concurrency", "its concurrency is 1");
	assert_reason(rig, try_submit(rig, "'demand': 1"), "no_round", "no open round");
}

static void it_tells_of_a_private_constraint(struct rig *rig)
{
	struct job *job = open_job(rig, "'demand': 20, 'private_constraint': {'photos': 9}");

	for (int i = 0; i < 100; i++)
		add_phones(rig, 1, 1, 1)->picky = i > 1;
	for (int i = 0; i < 80; i++)
		gather(rig);
	assert_reason(rig, job, "private_constraint", "@photos:[9 +inf]: 2 of ");

	job = open_job(rig, "'demand': 1, 'private_constraint': {'videos': 9}");
	for (int i = 0; i < 50; i++)
		gather(rig);
	assert_true(isnan(assert_reason(rig, job, "private_constraint", ": 0 of ")));
}

static void it_tells_of_a_private_constraint_online(void **state)
{
	it_tells_of_a_private_constraint(start(state, MODE_ONLINE, "[]"));
}

static void it_tells_of_a_private_constraint_offline(void **state)
{
	it_tells_of_a_private_constraint(start(state, MODE_OFFLINE, "[]"));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(it_names_the_clause_that_excludes_most),
		rig_test(a_full_server_gives_no_seat_until_tombstones_pass),
		rig_test(it_names_a_pause_and_max_failures),
		rig_test(it_names_the_rest_under_cooldown_and_counts_no_supply),
		rig_test(a_rollout_that_has_reached_everyone_has_no_end_in_sight),
		rig_test(a_high_rate_is_written_out),
		rig_test(it_names_the_jobs_ahead_and_foresees_the_wait),
		rig_test(under_groups_who_is_ahead_follows_the_groups),
		rig_test(it_tells_of_an_incomplete_gang),
		rig_test(it_tells_of_shares_and_limits),
		rig_test(it_tells_of_a_private_constraint_online),
		rig_test(it_tells_of_a_private_constraint_offline),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
