/* Views that grow are made in slices, between which the core may change. */
#include "tests/sched/core/rig.h"

#define JOBS 20000

/* A view of all the jobs takes ten times as many, or more. */
#define SLICE_ALLOCATIONS_MAX 30000

static size_t allocations;

static void *count_and_allocate(size_t size)
{
	allocations++;
	return malloc(size);
}

enum kind {
	PLAN,
	JOB_LIST,
	ROUND_LIST,
	EXPLANATION,
	LONGEST_WAIT,
};

struct request {
	enum kind kind;
	struct page page;
	struct job *job;
	struct job_filter filter;
	struct view_progress progress;
	unsigned slices;
};

static json_t *make_view(struct core *core, struct request *request)
{
	struct view_progress *progress = &request->progress;

	switch (request->kind) {
	case PLAN:
		return view_plan(progress, core, request->page);
	case JOB_LIST:
		return view_jobs(progress, core, request->filter, request->page);
	case ROUND_LIST:
		return view_rounds(progress, core, request->job, request->page);
	case EXPLANATION:
		return view_explanation(progress, core, request->job);
	default:
		return view_longest_wait(progress, core);
	}
}

static json_t *slice(struct rig *rig, struct request *request)
{
	allocations = 0;
	request->slices++;
	request->progress.work_left = VIEW_SLICE_WORK;

	json_t *view = make_view(rig->core, request);

	assert_in_range(allocations, 0, SLICE_ALLOCATIONS_MAX);
	if (view != NULL)
		view_progress_clear(&request->progress);
	return view;
}

static json_t *finish(struct rig *rig, struct request *request)
{
	json_t *view = NULL;

	while (view == NULL)
		view = slice(rig, request);
	return view;
}

static json_int_t number_at(const json_t *view, const char *list, size_t index, const char *key)
{
	return json_integer_value(
		json_object_get(json_array_get(json_object_get(view, list), index), key));
}

static size_t length_of(const json_t *view, const char *list)
{
	return json_array_size(json_object_get(view, list));
}

/* The later a job comes, the higher its priority. */
static struct rig *start_with_jobs(void **state, enum mode mode, int count)
{
	struct rig *rig = start(state, mode, "['priority']");

	for (int i = 1; i <= count; i++)
		assert_non_null(try_submit(rig, "'demand': 1, 'auto': true, 'priority': %d", i));
	settle(rig);
	return rig;
}

static void the_plan_is_whole_and_in_order(void **state)
{
	struct rig *rig = start_with_jobs(state, MODE_OFFLINE, JOBS);
	json_auto_t *plan = finish(rig, &(struct request){PLAN, .page = WHOLE_LIST});
	json_t *members =
		json_object_get(json_array_get(json_object_get(plan, "groups"), 0), "jobs");

	assert_int_equal(length_of(plan, "jobs"), JOBS);
	assert_int_equal(json_array_size(members), JOBS);
	for (size_t i = 0; i < JOBS; i++) {
		assert_int_equal(number_at(plan, "jobs", i, "job"), JOBS - i);
		assert_int_equal(json_integer_value(json_array_get(members, i)), JOBS - i);
	}
	assert_true(json_is_null(json_object_get(plan, "next")));
}

static void pages_run_through_the_jobs_and_then_the_groups(void **state)
{
	struct rig *rig = start(state, MODE_OFFLINE, "['external']");

	for (int i = 0; i < 3; i++)
		open_job(rig, "'demand': 1");
	assert_true(try_instruct(rig, "{\"groups\": [{\"jobs\": [\"job3\", \"job1\"]}, "
	                              "{\"jobs\": []}, {\"jobs\": [\"job2\"]}]}"));

	json_auto_t *first = finish(rig, &(struct request){PLAN, .page = {0, 4}});
	json_auto_t *second = finish(rig, &(struct request){PLAN, .page = {4, 3}});
	json_auto_t *beyond = finish(rig, &(struct request){PLAN, .page = {7, 1}});
	json_auto_t *begun =
		parse("[{'index': 0, 'condition': '*', 'jobs': [3], 'names': ['job3']}]");
	json_auto_t *rest =
		parse("[{'index': 0, 'condition': '*', 'jobs': [1], 'names': ['job1']},"
	              " {'index': 1, 'condition': '*', 'jobs': [], 'names': []},"
	              " {'index': 2, 'condition': '*', 'jobs': [2], 'names': ['job2']}]");

	assert_int_equal(length_of(first, "jobs"), 3);
	assert_true(json_equal(json_object_get(first, "groups"), begun));
	assert_int_equal(json_integer_value(json_object_get(first, "next")), 4);
	assert_int_equal(length_of(second, "jobs"), 0);
	assert_true(json_equal(json_object_get(second, "groups"), rest));
	assert_true(json_is_null(json_object_get(second, "next")));
	assert_int_equal(length_of(beyond, "jobs") + length_of(beyond, "groups"), 0);
}

/* After each slice the job that a walk would go on from is finished and pruned, another comes, and
 * once the policies are replaced. Returns the view, and how many of the first jobs went. */
static json_t *finish_amid_changes(struct rig *rig, struct request *request, size_t *gone)
{
	json_t *view;

	rig->settings.keep.jobs = rig->settings.keep.seats = 1;
	for (*gone = 0; (view = slice(rig, request)) == NULL;) {
		struct job *next = job_by_id(&rig->core->model, (uint32_t)request->progress.next);

		if (next != NULL && next != request->job && next->record.id <= JOBS) {
			core_finish_job(rig->core, next);
			++*gone;
		}
		if (request->slices == 1)
			assert_true(try_reload(rig, "['priority', 'srsf', 'drf']"));
		open_job(rig, "'demand': 1, 'priority': -1");
		rig->now += 61 * SECOND;
		settle(rig);
	}
	return view;
}

static void a_job_that_stays_open_is_in_the_plan_once(void **state)
{
	struct rig *rig = start_with_jobs(state, MODE_ONLINE, JOBS);
	size_t gone;
	json_auto_t *plan =
		finish_amid_changes(rig, &(struct request){PLAN, .page = WHOLE_LIST}, &gone);

	assert_true(gone > 0);
	assert_int_equal(length_of(plan, "jobs"), JOBS - gone);
	for (size_t i = 1; i < JOBS - gone; i++)
		assert_true(number_at(plan, "jobs", i, "job") <
		            number_at(plan, "jobs", i - 1, "job"));
}

static void a_list_goes_on_past_jobs_that_were_pruned(void **state)
{
	struct rig *rig = start_with_jobs(state, MODE_ONLINE, JOBS);
	size_t gone;
	json_auto_t *page = finish_amid_changes(
		rig, &(struct request){JOB_LIST, .page = {5, 3000}, .filter.state = "active"},
		&gone);

	assert_true(rig->core->model.kept.length - rig->core->model.unfinished.length < gone);
	assert_int_equal(length_of(page, "jobs"), 3000);
	assert_int_equal(number_at(page, "jobs", 0, "id"), 5);
	assert_int_equal(number_at(page, "jobs", 2999, "id"), 5 + 2999 + gone);
	assert_int_equal(json_integer_value(json_object_get(page, "next")), 5 + 3000 + gone);
}

static void looking_for_what_is_rare_takes_slices_too(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");

	for (int i = 0; i < 4 * JOBS; i++)
		assert_non_null(try_submit(rig, "'demand': 1"));
	open_job(rig, "'demand': 1");
	pass(rig, 2 * SECOND);

	struct request list = {JOB_LIST, .page = {0, 10}, .filter.state = "active"};
	struct request wait = {.kind = LONGEST_WAIT};
	json_auto_t *page = finish(rig, &list);
	json_auto_t *seconds = finish(rig, &wait);

	assert_int_equal(length_of(page, "jobs"), 1);
	assert_true(json_number_value(seconds) == 2);
	assert_true(list.slices > 2 && wait.slices > 2);
}

static void an_explanation_weighs_every_rival(void **state)
{
	struct rig *rig = start_with_jobs(state, MODE_ONLINE, JOBS);
	struct request request = {EXPLANATION, .job = core_find_job(rig->core, "job1")};
	json_auto_t *view = finish(rig, &request);
	g_autofree char *text = json_dumps(view, 0);

	assert_true(request.slices > 10);
	assert_int_equal(length_of(view, "ahead"), 100);
	assert_non_null(strstr(text, "job20000, job19999, job19998 and 19996 more"));

	assert_null(slice(rig, &request));
	core_finish_job(rig->core, request.job);

	json_auto_t *later = slice(rig, &request);

	assert_true(json_is_false(json_object_get(later, "waiting")));
}

static void rounds_come_whole_or_in_pages(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct job *job = open_job(rig, "'demand': 1");

	for (int i = 1; i < 1000; i++) {
		core_end_round(rig->core, job->open);
		open_round(rig, job);
	}

	struct request whole = {ROUND_LIST, WHOLE_LIST, .job = job};
	json_auto_t *all = finish(rig, &whole);
	json_auto_t *page = finish(rig, &(struct request){ROUND_LIST, {100, 800}, .job = job});

	assert_true(whole.slices > 1);
	assert_int_equal(length_of(all, "rounds"), 1000);
	for (size_t i = 0; i < 1000; i++)
		assert_int_equal(number_at(all, "rounds", i, "number"), i + 1);
	assert_int_equal(length_of(page, "rounds"), 800);
	assert_int_equal(number_at(page, "rounds", 0, "number"), 100);
	assert_int_equal(json_integer_value(json_object_get(page, "next")), 900);
}

static void one_response_reads_only_so_many_changes(void **state)
{
	struct rig *rig = start(state, MODE_ONLINE, "[]");
	struct round *round = open_job(rig, "'demand': 10000")->open;

	add_phones(rig, 10000, 1, 1);
	for (size_t i = 0; i < 10000; i++)
		visit(rig, phone_at(rig, i));

	struct cursor after = {keys_feed_epoch(&rig->core->model), feed_end(&round->feed)};

	for (int i = 0; i < 70000; i++)
		feed_add(round, 7);

	json_auto_t *changes = view_changes(rig->core, round, after, 1000);

	assert_int_equal(length_of(changes, "seats"), 1);
	assert_true(json_is_true(json_object_get(changes, "more")));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		rig_test(the_plan_is_whole_and_in_order),
		rig_test(pages_run_through_the_jobs_and_then_the_groups),
		rig_test(a_job_that_stays_open_is_in_the_plan_once),
		rig_test(a_list_goes_on_past_jobs_that_were_pruned),
		rig_test(looking_for_what_is_rare_takes_slices_too),
		rig_test(an_explanation_weighs_every_rival),
		rig_test(rounds_come_whole_or_in_pages),
		rig_test(one_response_reads_only_so_many_changes),
	};

	json_set_alloc_funcs(count_and_allocate, free);
	return cmocka_run_group_tests(tests, NULL, NULL);
}
