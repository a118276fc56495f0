#include "sched/core/plan/planner.h"

#include "sched/core/rank/groups.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/model/keys.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"

/* A plan of this many terms takes about a millisecond to build. */
#define HURRIED_TERMS_MAX 1024

/* Past this many, jobs are served as if no further group listed them. */
#define GROUP_TERMS_MAX JOB_TERMS_MAX

struct draft {
	struct entry entry;
	struct device_set *shared; /* with its group; NULL for the job's general entry */
};

void planner_init(struct planner *planner)
{
	*planner = (struct planner){
		.stale = true,
		.entries = g_array_new(FALSE, FALSE, sizeof(struct entry)),
		.boxes = g_array_new(FALSE, FALSE, sizeof(struct box)),
	};
}

void planner_free(struct core *core)
{
	struct planner *planner = &core->planner;

	if (!planner->published)
		plan_free(core->shm->region, planner->plan);
	g_array_unref(planner->entries);
	g_array_unref(planner->boxes);
	g_free(planner->term_entries);
}

void planner_invalidate(struct core *core)
{
	core->planner.stale = true;
}

void planner_hurry(struct core *core)
{
	core->planner.hurried = true;
}

bool planner_is_hurried(const struct core *core)
{
	const struct planner *planner = &core->planner;

	return planner->hurried && core->active.length <= HURRIED_TERMS_MAX &&
	       (planner->plan == NULL || planner->plan->term_count <= HURRIED_TERMS_MAX);
}

bool planner_is_published(const struct core *core)
{
	return core->planner.published;
}

bool planner_fits_settings(const struct core *core)
{
	const struct plan *plan = core->planner.plan;

	return plan != NULL && plan->rules.room == core->room &&
	       plan->rules.attributes.id == core->settings.attributes.id;
}

const struct entry *planner_entry_for(const struct planner *planner, const struct job *job,
                                      const struct device_profile *profile)
{
	const struct entry *entry = job->entries;

	for (; entry->next != NULL; entry = entry->next)
		if (match_run_holds(planner->plan->index, entry->start, entry->end, profile))
			return entry;
	return entry;
}

static bool is_in_order(const struct planner *planner)
{
	const struct entry *ahead = NULL;

	for (guint i = 0; i < planner->entries->len; i++) {
		const struct entry *entry = &g_array_index(planner->entries, struct entry, i);

		if (entry->job->open == NULL)
			continue;
		if (ahead != NULL && entry_ranks_before(entry, ahead))
			return false;
		ahead = entry;
	}
	return true;
}

static void draft_groups(const struct core *core, const struct policy *owner, GArray *drafts)
{
	uint32_t terms = 0;

	for (uint32_t number = 0; number < owner->groups->len; number++) {
		const struct group *group = owner->groups->pdata[number];

		for (uint32_t i = 0; i < group->jobs->len && terms < GROUP_TERMS_MAX; i++) {
			struct job *job = job_by_id(core, g_array_index(group->jobs, uint32_t, i));
			struct draft draft = {.entry = {.job = job,
			                                .owner = owner->place,
			                                .group = number,
			                                .position = i}};

			if (job == NULL || job->open == NULL)
				continue;
			draft.shared =
				device_set_intersect(group->devices, job->standing->devices, NULL);
			if (draft.shared == NULL || draft.shared->count == 0) {
				g_free(draft.shared);
				continue;
			}
			terms += draft.shared->count;
			g_array_append_val(drafts, draft);
		}
	}
}

static int better_first(const void *a, const void *b)
{
	return entry_ranks_before(a, b) ? -1 : 1;
}

static void clear_draft(void *draft)
{
	g_free(((struct draft *)draft)->shared);
}

static GArray *draft_entries(const struct core *core)
{
	const struct policy *owner = groups_owner(core);
	GArray *drafts = g_array_sized_new(FALSE, FALSE, sizeof(struct draft), core->active.length);

	g_array_set_clear_func(drafts, clear_draft);
	if (owner != NULL)
		draft_groups(core, owner, drafts);
	EACH_JOB(job, core, active) {
		struct draft draft = {.entry = {.job = job,
		                                .owner = owner != NULL ? owner->place : STACK_MAX,
		                                .group = NO_GROUP}};

		g_array_append_val(drafts, draft);
	}
	g_array_sort(drafts, better_first);
	return drafts;
}

static struct plan_rules present_rules(const struct core *core)
{
	const struct settings *settings = &core->settings;
	struct plan_rules rules = {
		.attributes = settings->attributes,
		.runtime_count = core->runtimes.count,
		.ticket_key_number = core->server.ticket_key_number,
		.fleet_keys = settings->fleet_keys,
		.clock_epoch = settings->fleet_keys.count > 0 ? keys_clock_epoch(core) : 0,
		.offer_ttl_ms = (uint32_t)settings->offer_ttl,
		.offer_budget = settings->offer_budget,
		.room = core->room,
		.waiting_ttl_ms = (uint32_t)settings->waiting_room.ttl,
	};

	memcpy(rules.runtimes, core->runtimes.codes, sizeof(rules.runtimes));
	memcpy(rules.ticket_keys, core->server.ticket_keys, sizeof(rules.ticket_keys));
	return rules;
}

/* Gives each draft its terms. */
static struct plan *build_plan(struct core *core, GArray *drafts)
{
	GArray *boxes = g_array_sized_new(FALSE, FALSE, sizeof(struct box), drafts->len);
	struct plan_rules rules = present_rules(core);

	for (guint i = 0; i < drafts->len; i++) {
		struct draft *draft = &g_array_index(drafts, struct draft, i);
		const struct device_set *devices =
			draft->shared != NULL ? draft->shared : draft->entry.job->standing->devices;

		draft->entry.start = boxes->len;
		g_array_append_vals(boxes, devices->boxes, devices->count);
		draft->entry.end = boxes->len;
	}

	struct plan *plan =
		plan_create(core->shm->region, &rules, (const void *)boxes->data, boxes->len);

	g_array_unref(plan != NULL ? core->planner.boxes : boxes);
	if (plan != NULL)
		core->planner.boxes = boxes;
	return plan;
}

static void adopt(struct core *core, struct plan *plan, const GArray *drafts)
{
	struct planner *planner = &core->planner;

	if (!planner->published)
		plan_free(core->shm->region, planner->plan);
	planner->plan = plan;
	planner->published = planner->stale = false;
	for (guint i = 0; i < planner->entries->len; i++)
		g_array_index(planner->entries, struct entry, i).job->entries = NULL;
	g_array_set_size(planner->entries, drafts->len);
	planner->term_entries = g_renew(uint32_t, planner->term_entries, plan->term_count);

	for (guint i = drafts->len; i-- > 0;) {
		struct entry *entry = &g_array_index(planner->entries, struct entry, i);

		*entry = g_array_index(drafts, struct draft, i).entry;
		entry->next = entry->job->entries;
		entry->job->entries = entry;
		for (uint32_t term = entry->start; term < entry->end; term++) {
			plan->terms[term] =
				(struct plan_term){entry->job->listing, entry->start, entry->end};
			planner->term_entries[term] = i;
		}
	}
}

void planner_update(struct core *core)
{
	struct planner *planner = &core->planner;

	planner->hurried = false;
	if ((!planner->stale && is_in_order(planner)) || !shm_takes_plan(core->shm))
		return;

	GArray *drafts = draft_entries(core);
	struct plan *plan = build_plan(core, drafts);

	if (plan != NULL)
		adopt(core, plan, drafts);
	else if (!planner->failing)
		g_warning("there is no memory for a new plan; the old one keeps serving");
	planner->failing = plan == NULL;
	g_array_unref(drafts);
}
