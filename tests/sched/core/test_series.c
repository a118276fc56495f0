#include "tests/sched/core/rig.h"

#define BOTH_MODES(test)                                      \
	static void test##_online(void **state)               \
	{                                                     \
		test(start(state, MODE_ONLINE, "['gang']"));  \
	}                                                     \
	static void test##_offline(void **state)              \
	{                                                     \
		test(start(state, MODE_OFFLINE, "['gang']")); \
	}

static struct job *named(const struct rig *rig, const char *name)
{
	return core_find_job(rig->core, name);
}

/* Whoever can serves the job's open round, which then ends. Returns how many did. */
static uint32_t serve(struct rig *rig, struct job *job)
{
	gather(rig);

	uint32_t count = working_for(rig, job);

	while (working_for(rig, job) > 0)
		report(rig, worker_of(rig, job));
	if (job->open != NULL)
		core_end_round(rig->core, job->open);
	settle(rig);
	return count;
}

static void three_times_ten_rounds_apart_over_several_jobs(struct rig *rig)
{
	g_autoptr(GString) served = g_string_new(NULL);

	add_phones(rig, 1, 1, 1);
	for (int number = 1; number <= 40; number++) {
		struct job *job = open_job(rig,
		                           "'name': 'j%d', 'demand': 1, 'series': 's', "
		                           "'max_participation': 3, 'min_separation': 10",
		                           number);

		if (serve(rig, job) > 0)
			g_string_append_printf(served, " %d", number);
		core_finish_job(rig->core, job);
		settle(rig);
		if (number % 7 == 1)
			restart(rig);
	}
	assert_string_equal(served->str, " 1 12 23");
}
BOTH_MODES(three_times_ten_rounds_apart_over_several_jobs)

static void evaluation_leaves_out_those_that_trained(struct rig *rig)
{
	add_phones(rig, 5, 1, 1);
	assert_int_equal(serve(rig, open_job(rig, "'name': 'a', 'demand': 3, 'series': 'train'")),
	                 3);
	assert_int_equal(serve(rig, open_job(rig, "'name': 'b', 'demand': 5, 'exclude': 'train'")),
	                 2);
	restart(rig);
	open_round(rig, named(rig, "b"));
	assert_int_equal(serve(rig, named(rig, "b")), 2);
}
BOTH_MODES(evaluation_leaves_out_those_that_trained)

static void jobs_of_a_series_share_a_cooldown(struct rig *rig)
{
	add_phones(rig, 1, 1, 1);
	assert_int_equal(
		serve(rig,
	              open_job(rig, "'name': 'a', 'demand': 1, 'series': 's', 'cooldown': 100")),
		1);
	restart(rig);
	assert_int_equal(serve(rig, open_job(rig, "'name': 'b', 'demand': 1, 'series': 's'")), 0);
	assert_int_equal(
		serve(rig, open_job(rig, "'name': 'c', 'demand': 1, 'series': 's', 'tenant': 't'")),
		1);
	pass(rig, 100 * SECOND);
	open_round(rig, named(rig, "b"));
	assert_int_equal(serve(rig, named(rig, "b")), 1);
}
BOTH_MODES(jobs_of_a_series_share_a_cooldown)

static void a_device_that_was_only_held_has_not_served(struct rig *rig)
{
	struct job *job =
		open_job(rig, "'name': 'a', 'demand': 2, 'gang_size': 2, 'max_participation': 1");

	add_phones(rig, 1, 1, 1);
	assert_int_equal(serve(rig, job), 0);
	assert_int_equal(core_find_series(rig->core, "default", "a")->served, 0);
	add_phones(rig, 1, 1, 1);
	restart(rig);
	open_round(rig, named(rig, "a"));
	gather(rig);
	assert_int_equal(serve(rig, named(rig, "a")), 2);
	assert_int_equal(core_find_series(rig->core, "default", "a")->served, 2);
}
BOTH_MODES(a_device_that_was_only_held_has_not_served)

static void workers_offer_nothing_that_history_refuses(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);
	struct job *job = open_job(rig, "'name': 'a', 'demand': 1, 'max_participation': 1");

	visit(rig, phone);
	assert_int_equal(accept_offer(rig, phone), WIRE_ASSIGN);
	report_failure(rig, phone);
	core_end_round(rig->core, job->open);
	/* Without a tombstone, its check-in is one for the fast path. */
	pass(rig, 70 * SECOND);
	assert_int_equal(rig->core->model.tombstones, 0);
	open_round(rig, job);
	assert_int_equal(check_in(rig, phone), 0);
	assert_int_equal(check_in(rig, add_phones(rig, 1, 1, 1)), job->record.id);
}

static void the_core_refuses_an_offer_that_history_has_overtaken(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct phone *phone = add_phones(rig, 1, 1, 1);
	struct job *trained = try_submit(rig, "'name': 'a', 'demand': 1, 'series': 's'");
	struct job *judged = open_job(rig, "'name': 'b', 'demand': 1, 'exclude': 's'");

	assert_int_equal(check_in(rig, phone), judged->record.id);

	struct kept_offer early = phone->offer;

	open_round(rig, trained);
	assert_int_equal(check_in(rig, phone), trained->record.id);
	accept_offer(rig, phone);
	report(rig, phone);
	phone->offer = early;
	assert_int_equal(accept_offer(rig, phone), WIRE_GONE);
	assert_int_equal(phone->reason, GONE_SERVED);
}

static bool explanation_has(struct rig *rig, struct job *job, const char *key, const char *value)
{
	struct view_progress progress = {.work_left = INT64_MAX};
	json_auto_t *explanation = view_explanation(&progress, rig->core, job);
	g_autofree char *text = json_dumps(explanation, 0);
	g_autofree char *wanted = g_strdelimit(g_strdup_printf("'%s': %s", key, value), "'", '"');

	view_progress_clear(&progress);
	return strstr(text, wanted) != NULL;
}

static void explain_names_each_limit(void **state)
{
	static const char *const rows[][2] = {
		{"'series': 's', 'max_participation': 1", "'max_participation'"},
		{"'series': 's', 'min_separation': 9", "'min_separation'"},
		{"'exclude': 's'", "'exclude'"},
	};
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	add_phones(rig, 3, 1, 1);
	serve(rig, open_job(rig, "'name': 'a', 'demand': 3, 'series': 's'"));
	for (size_t i = 0; i < G_N_ELEMENTS(rows); i++) {
		struct job *job = open_job(rig, "'name': 'j%zu', 'demand': 1, %s", i, rows[i][0]);

		gather(rig);
		for (size_t j = 0; j < G_N_ELEMENTS(rows); j++)
			assert_int_equal(explanation_has(rig, job, "cause", rows[j][1]), i == j);
		assert_true(explanation_has(rig, job, "expected_wait", "null"));
	}
}

static void at_its_cap_a_series_stops_recruiting_and_forgets_nobody(struct rig *rig)
{
	rig->settings.series.max_memory = 4000;
	assert_true(try_reload(rig, "[]"));
	add_phones(rig, 70, 1, 1);

	struct job *job = open_job(rig, "'name': 'a', 'demand': 70, 'max_participation': 1");

	gather(rig);
	gather(rig);
	assert_int_equal(working_for(rig, job), 64);
	assert_true(series_table_bytes(rig->shm->series) <= 4000);
	assert_int_equal(check_in(rig, add_phones(rig, 1, 1, 1)), 0);
	assert_true(explanation_has(rig, job, "cause", "'series_full'"));

	rig->settings.series.max_memory = 1;
	restart(rig);
	assert_int_equal(core_find_series(rig->core, "default", "a")->served, 64);
	rig->settings.series.max_memory = 100000;
	assert_true(try_reload(rig, "[]"));
	tick(rig);
	gather(rig);
	assert_int_equal(working_for(rig, named(rig, "a")), 70);
}
BOTH_MODES(at_its_cap_a_series_stops_recruiting_and_forgets_nobody)

static void a_deleted_series_is_erased_in_slices_across_a_restart(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'name': 'a', 'demand': 100, 'series': 's'");
	struct job *outsider = try_submit(rig, "'name': 'b', 'demand': 1, 'exclude': 's'");
	struct series *series = core_find_series(rig->core, "default", "s");

	add_phones(rig, 100, 1, 1);
	assert_int_equal(serve(rig, job), 100);
	core_finish_job(rig->core, job);
	assert_false(core_delete_series(rig->core, series, NULL));
	core_finish_job(rig->core, outsider);
	settle(rig);

	int rows = g_tree_nnodes(rig->rows);

	rig->core->model.slice = 2;
	assert_true(core_delete_series(rig->core, series, NULL));
	settle(rig);
	assert_int_equal(g_tree_nnodes(rig->rows), rows - 2);
	restart(rig);
	assert_null(core_find_series(rig->core, "default", "s"));
	tick(rig);
	assert_int_equal(g_tree_nnodes(rig->rows), rows - 8);
	assert_int_equal(series_table_bytes(rig->shm->series), 0);
	job = open_job(rig, "'name': 'c', 'demand': 100, 'series': 's', 'max_participation': 1");
	assert_int_equal(serve(rig, job), 100);
}

static void a_history_that_was_not_kept_is_not_pretended(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	open_job(rig, "'name': 'plain', 'demand': 1");
	open_job(rig, "'name': 'theirs', 'demand': 1, 'series': 's', 'tenant': 't'");
	assert_null(try_submit(rig, "'name': 'b', 'demand': 1, 'exclude': 'plain'"));
	assert_error(rig, "has no series plain");
	assert_null(try_submit(rig, "'name': 'b', 'demand': 1, 'exclude': 's', 'series': 'new'"));
	assert_error(rig, "has no series s");
	assert_null(core_find_series(rig->core, "default", "new"));
	assert_null(try_submit(rig, "'name': 'b', 'demand': 1, 'series': 'plain'"));
	assert_error(rig, "keeps no history");
}

#define in_both_modes(test) rig_test(test##_online), rig_test(test##_offline)

int main(void)
{
	const struct CMUnitTest tests[] = {
		in_both_modes(three_times_ten_rounds_apart_over_several_jobs),
		in_both_modes(evaluation_leaves_out_those_that_trained),
		in_both_modes(jobs_of_a_series_share_a_cooldown),
		in_both_modes(a_device_that_was_only_held_has_not_served),
		in_both_modes(at_its_cap_a_series_stops_recruiting_and_forgets_nobody),
		rig_test(workers_offer_nothing_that_history_refuses),
		rig_test(the_core_refuses_an_offer_that_history_has_overtaken),
		rig_test(explain_names_each_limit),
		rig_test(a_deleted_series_is_erased_in_slices_across_a_restart),
		rig_test(a_history_that_was_not_kept_is_not_pretended),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
