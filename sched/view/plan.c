/* The plan as JSON. Its pages run through the open jobs, and then through each group's jobs. */
#include "sched/view/common.h"

#define PLANNED_JOB_WORK 4000
#define GROUP_WORK 2000
#define MEMBER_WORK 400

/* A policy may replace its groups between two slices. */
struct group_copy {
	char *condition;
	GArray *jobs; /* ids */
};

struct plan_view {
	struct ranking ranking;
	GArray *copies;    /* of the groups; NULL until the ranking is made */
	uint64_t position; /* of the next item, among the jobs and the groups' jobs together */
	guint group;       /* the first that does not end before it */
	uint64_t group_start;
	json_t *groups;
	json_t *last_group; /* the view of `group`, if that has begun */
};

static void clear_group_copy(void *item)
{
	struct group_copy *copy = item;

	g_free(copy->condition);
	g_array_unref(copy->jobs);
}

static void plan_view_free(void *state)
{
	struct plan_view *view = state;

	ranking_clear(&view->ranking);
	g_clear_pointer(&view->copies, g_array_unref);
	json_decref(view->groups);
	g_free(view);
}

static void copy_group(struct plan_view *view, const char *condition, GArray *jobs)
{
	struct group_copy copy = {g_strdup(condition), g_array_ref(jobs)};

	g_array_append_val(view->copies, copy);
}

static void begin_lists(struct plan_view *view, const struct core *core, struct page page)
{
	const struct policy *owner = groups_owner(&core->ranker);

	view->copies = g_array_new(FALSE, FALSE, sizeof(struct group_copy));
	g_array_set_clear_func(view->copies, clear_group_copy);
	for (guint i = 0; owner != NULL && i < owner->groups->len; i++) {
		const struct group *group = owner->groups->pdata[i];

		copy_group(view, group->condition, group->jobs);
	}
	/* Offline, a stack that publishes none has one group for all devices. */
	if (owner == NULL && is_offline(&core->model) && view->ranking.ids->len > 0)
		copy_group(view, "*", view->ranking.ids);
	view->position = page.from;
	view->group_start = view->ranking.ids->len;
	view->groups = json_array();
}

static void list_job(struct view_progress *progress, struct core *core)
{
	const struct plan_view *view = progress->state;
	struct job *job = ranking_job(&view->ranking, &core->model, view->position);

	view_count_items(progress, 1, PLANNED_JOB_WORK);
	if (job == NULL)
		return;

	json_t *object = json_pack("{sI ss sI}", "job", (json_int_t)job->record.id, "name",
	                           job->info.name, "round", (json_int_t)job->open->record.number);

	json_object_update_new(object, view_scores(core, job));
	json_object_set_new(object, "condition", json_string(job->info.public_constraint));
	view_put_count(object, "free", round_free(job->open));
	view_put_count(object, "budget", job->listing->budget);
	json_array_append_new(view_items(progress), object);
}

/* The group that the position lies in, or NULL past the last. An empty one takes a position too. */
static const struct group_copy *find_group(struct plan_view *view)
{
	for (; view->group < view->copies->len; view->group++) {
		const struct group_copy *copy =
			&g_array_index(view->copies, struct group_copy, view->group);
		uint64_t end = view->group_start + MAX(copy->jobs->len, 1);

		if (view->position < end)
			return copy;
		view->group_start = end;
		view->last_group = NULL;
	}
	return NULL;
}

static void list_member(struct view_progress *progress, const struct core *core,
                        const struct group_copy *copy)
{
	struct plan_view *view = progress->state;
	uint64_t member = view->position - view->group_start;

	if (view->last_group == NULL) {
		view->last_group = json_pack("{sI ss s[] s[]}", "index", (json_int_t)view->group,
		                             "condition", copy->condition, "jobs", "names");
		json_array_append_new(view->groups, view->last_group);
		view_count_items(progress, 1, GROUP_WORK);
	}
	view_count_items(progress, 1, MEMBER_WORK);
	if (member == copy->jobs->len)
		return;

	const struct job *job =
		job_by_id(&core->model, g_array_index(copy->jobs, uint32_t, member));

	if (job == NULL || job_is_finished(job))
		return;
	json_array_append_new(json_object_get(view->last_group, "jobs"),
	                      json_integer(job->record.id));
	json_array_append_new(json_object_get(view->last_group, "names"),
	                      json_string(job->info.name));
}

static json_t *view_policies(const struct stack *stack)
{
	json_t *names = json_array();

	/* All but the last, which is shim. */
	for (unsigned i = 0; i + 1 < stack->count; i++)
		json_array_append_new(names, json_string(stack->policies[i].definition.hooks.name));
	return names;
}

static json_t *finish(struct view_progress *progress, const struct core *core, bool has_more)
{
	struct plan_view *view = progress->state;
	json_t *object = view_settings(core);

	json_object_set_new(object, "policies", view_policies(core->ranker.stack));
	view_put_count(object, "version", core->model.totals.plans);
	json_object_set_new(object, "error", json_pack("s?", core->ranker.error));
	json_object_set_new(object, "jobs", view_take_items(progress));
	json_object_set_new(object, "groups", g_steal_pointer(&view->groups));
	json_object_set_new(object, "next",
	                    has_more ? json_integer((json_int_t)view->position) : json_null());
	return object;
}

json_t *view_plan(struct view_progress *progress, struct core *core, struct page page)
{
	struct plan_view *view = view_state(progress, sizeof(*view), plan_view_free);

	if (!ranking_make(&view->ranking, progress, core))
		return NULL;
	if (view->copies == NULL)
		begin_lists(view, core, page);
	for (; progress->work_left > 0; view->position++) {
		bool is_job = view->position < view->ranking.ids->len;
		const struct group_copy *copy = is_job ? NULL : find_group(view);
		bool has_more = is_job || copy != NULL;

		if (!has_more || view->position - page.from == page.limit)
			return finish(progress, core, has_more);
		if (is_job)
			list_job(progress, core);
		else
			list_member(progress, core, copy);
	}
	return NULL;
}
