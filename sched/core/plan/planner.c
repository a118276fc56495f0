/* Puts the open rounds in order, as choices, and builds the plan from their boxes. */
#include "sched/core/plan/planner.h"

/* A plan of this many boxes takes about a millisecond to build. */
#define URGENT_BOXES_MAX 1024

/* Past this many boxes, jobs are served as if no further group listed them. */
#define GROUP_BOXES_MAX JOB_BOXES_MAX

/* A choice of the plan that is being built. */
struct draft {
	struct choice choice;
	struct device_set
		*shared; /* the job's devices that are its group's too; NULL without one */
};

void planner_init(struct planner *planner, struct ranker *ranker)
{
	*planner = (struct planner){
		.model = ranker->model,
		.fleet = ranker->fleet,
		.ranker = ranker,
		.choices = g_array_new(FALSE, FALSE, sizeof(struct choice)),
		.boxes = g_array_new(FALSE, FALSE, sizeof(struct box)),
	};
}

static void free_unseen_plan(struct planner *planner)
{
	if (planner->model->dirty.plan_unseen)
		plan_free(planner->model->shm->region, planner->plan);
}

void planner_free(struct planner *planner)
{
	free_unseen_plan(planner);
	g_array_unref(planner->choices);
	g_array_unref(planner->boxes);
	g_free(planner->box_choices);
}

bool planner_is_urgent(const struct planner *planner)
{
	const struct model *model = planner->model;

	return model->dirty.owner_waits && model->active.length <= URGENT_BOXES_MAX &&
	       planner->boxes->len <= URGENT_BOXES_MAX;
}

bool planner_fits_settings(const struct planner *planner)
{
	const struct plan *plan = planner->plan;

	return plan != NULL && plan->rules.room == planner->fleet->presence.room &&
	       plan->rules.attributes.id == planner->model->settings.attributes.id;
}

const struct choice *planner_choice_for(const struct planner *planner, const struct job *job,
                                        const struct device_profile *profile)
{
	const struct choice *choice = job->choices;

	for (; choice->next != NULL; choice = choice->next)
		if (match_run_holds(planner->plan->index, choice->start, choice->end, profile))
			return choice;
	return choice;
}

static bool is_in_order(const struct planner *planner)
{
	const struct choice *ahead = NULL;

	for (guint i = 0; i < planner->choices->len; i++) {
		const struct choice *choice = &g_array_index(planner->choices, struct choice, i);

		if (choice->job->open == NULL)
			continue;
		if (ahead != NULL && choice_ranks_before(choice, ahead))
			return false;
		ahead = choice;
	}
	return true;
}

static void draft_groups(const struct model *model, const struct policy *owner, GArray *drafts)
{
	uint32_t boxes = 0;

	for (uint32_t number = 0; number < owner->groups->len; number++) {
		const struct group *group = owner->groups->pdata[number];

		for (uint32_t i = 0; i < group->jobs->len && boxes < GROUP_BOXES_MAX; i++) {
			struct job *job = job_by_id(model, g_array_index(group->jobs, uint32_t, i));
			struct draft draft = {.choice = {.job = job,
			                                 .owner = owner->index,
			                                 .group = number,
			                                 .position = i}};

			if (job == NULL || job->open == NULL)
				continue;
			draft.shared =
				device_set_intersect(group->devices, job->rank->devices, NULL);
			if (draft.shared == NULL || draft.shared->count == 0) {
				g_free(draft.shared);
				continue;
			}
			boxes += draft.shared->count;
			g_array_append_val(drafts, draft);
		}
	}
}

static int better_first(const void *a, const void *b)
{
	return choice_ranks_before(a, b) ? -1 : 1;
}

static void clear_draft(void *draft)
{
	g_free(((struct draft *)draft)->shared);
}

static GArray *draft_choices(const struct planner *planner)
{
	const struct model *model = planner->model;
	const struct policy *owner = groups_owner(planner->ranker);
	GArray *drafts =
		g_array_sized_new(FALSE, FALSE, sizeof(struct draft), model->active.length);

	g_array_set_clear_func(drafts, clear_draft);
	if (owner != NULL)
		draft_groups(model, owner, drafts);
	EACH_JOB(job, model, active) {
		struct draft draft = {.choice = {.job = job,
		                                 .owner = owner != NULL ? owner->index : STACK_MAX,
		                                 .group = NO_GROUP}};

		g_array_append_val(drafts, draft);
	}
	g_array_sort(drafts, better_first);
	return drafts;
}

static struct plan_rules present_rules(const struct planner *planner)
{
	const struct model *model = planner->model;
	const struct settings *settings = &model->settings;
	struct plan_rules rules = {
		.attributes = settings->attributes,
		.runtime_count = planner->ranker->runtimes.count,
		.ticket_key_number = model->server.ticket_key_number,
		.fleet_keys = settings->fleet_keys,
		.clock_epoch = settings->fleet_keys.count > 0 ? keys_clock_epoch(model) : 0,
		.offer_ttl_ms = (uint32_t)settings->offer_ttl,
		.offer_budget = settings->offer_budget,
		.room = planner->fleet->presence.room,
		.waiting_ttl_ms = (uint32_t)settings->waiting_room.ttl,
	};

	memcpy(rules.runtimes, planner->ranker->runtimes.codes, sizeof(rules.runtimes));
	memcpy(rules.ticket_keys, model->server.ticket_keys, sizeof(rules.ticket_keys));
	return rules;
}

/* Gives each draft its boxes. Returns NULL if there is no memory for the plan. */
static struct plan *build_plan(struct planner *planner, GArray *drafts)
{
	GArray *boxes = g_array_sized_new(FALSE, FALSE, sizeof(struct box), drafts->len);
	struct plan_rules rules = present_rules(planner);

	for (guint i = 0; i < drafts->len; i++) {
		struct draft *draft = &g_array_index(drafts, struct draft, i);
		const struct device_set *devices =
			draft->shared != NULL ? draft->shared : draft->choice.job->rank->devices;

		draft->choice.start = boxes->len;
		g_array_append_vals(boxes, devices->boxes, devices->count);
		draft->choice.end = boxes->len;
	}

	struct plan *plan = plan_create(planner->model->shm->region, &rules,
	                                (const void *)boxes->data, boxes->len);

	g_array_unref(plan != NULL ? planner->boxes : boxes);
	if (plan != NULL)
		planner->boxes = boxes;
	return plan;
}

static void adopt(struct planner *planner, struct plan *plan, const GArray *drafts)
{
	free_unseen_plan(planner);
	planner->plan = plan;
	planner->model->dirty.plan = false;
	planner->model->dirty.plan_unseen = true;
	for (guint i = 0; i < planner->choices->len; i++)
		g_array_index(planner->choices, struct choice, i).job->choices = NULL;
	g_array_set_size(planner->choices, drafts->len);
	planner->box_choices = g_renew(uint32_t, planner->box_choices, plan->box_count);

	for (guint i = drafts->len; i-- > 0;) {
		struct choice *choice = &g_array_index(planner->choices, struct choice, i);

		*choice = g_array_index(drafts, struct draft, i).choice;
		choice->next = choice->job->choices;
		choice->job->choices = choice;
		for (uint32_t box = choice->start; box < choice->end; box++) {
			plan->choice_of[box] = (struct plan_choice){choice->job->listing,
			                                            choice->start, choice->end};
			planner->box_choices[box] = i;
		}
	}
}

void planner_update(struct planner *planner)
{
	struct model *model = planner->model;

	model->dirty.owner_waits = false;
	if ((!model->dirty.plan && is_in_order(planner)) || !shm_takes_plan(model->shm))
		return;

	GArray *drafts = draft_choices(planner);
	struct plan *plan = build_plan(planner, drafts);

	if (plan != NULL)
		adopt(planner, plan, drafts);
	else if (!planner->is_failing)
		g_warning("there is no memory for a new plan; the old one keeps serving");
	planner->is_failing = plan == NULL;
	g_array_unref(drafts);
}
