/* The plan, the counts and the supply as JSON. */
#include "sched/core/rank/groups.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/model/seats.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"
#include "sched/view/view.h"
#include "sched/view/values.h"

static json_t *view_settings(const struct core *core)
{
	const struct settings *settings = &core->settings;
	json_t *attributes = json_array();

	for (uint32_t i = 0; i < settings->attributes.count; i++)
		json_array_append_new(attributes, json_string(settings->attributes.names[i]));
	return json_pack("{ss so}", "mode", settings->mode == MODE_ONLINE ? "online" : "offline",
	                 "attributes", attributes);
}

static json_t *view_policies(const struct stack *stack)
{
	json_t *names = json_array();

	/* All but the last, which is shim. */
	for (unsigned i = 0; i + 1 < stack->count; i++)
		json_array_append_new(names, json_string(stack->policies[i].definition.hooks.name));
	return names;
}

static json_t *view_planned_job(struct core *core, struct job *job)
{
	json_t *object = json_pack("{sI ss sI}", "job", (json_int_t)job->record.id, "name",
	                           job->view.name, "round", (json_int_t)job->open->record.number);

	json_object_update_new(object, view_scores(core, job));
	json_object_set_new(object, "condition", json_string(job->view.public_constraint));
	view_put_count(object, "free", round_free(job->open));
	view_put_count(object, "budget", job->listing->budget);
	return object;
}

static json_t *view_group(const struct core *core, const struct group *group)
{
	json_t *ids = json_array();
	json_t *names = json_array();

	for (guint i = 0; i < group->jobs->len; i++) {
		const struct job *job = job_by_id(core, g_array_index(group->jobs, uint32_t, i));

		if (job == NULL || job->record.finished != 0)
			continue;
		json_array_append_new(ids, json_integer(job->record.id));
		json_array_append_new(names, json_string(job->view.name));
	}
	return json_pack("{ss so so}", "condition", group->condition, "jobs", ids, "names", names);
}

static json_t *view_groups(struct core *core, const GPtrArray *ranked)
{
	const struct policy *owner = groups_owner(core);
	json_t *groups = json_array();

	for (guint i = 0; owner != NULL && i < owner->groups->len; i++)
		json_array_append_new(groups, view_group(core, owner->groups->pdata[i]));
	if (owner != NULL || core->room == NULL || ranked->len == 0)
		return groups;

	/* Offline, a stack that publishes none has one group for all devices. */
	g_autoptr(GArray) ids = g_array_new(FALSE, FALSE, sizeof(uint32_t));

	for (guint i = 0; i < ranked->len; i++)
		g_array_append_val(ids, ((struct job *)ranked->pdata[i])->record.id);
	json_array_append_new(groups,
	                      view_group(core, &(struct group){.condition = "*", .jobs = ids}));
	return groups;
}

json_t *view_plan(struct core *core)
{
	g_autoptr(GPtrArray) ranked = jobs_by_rank(core);
	json_t *object = view_settings(core);
	json_t *jobs = json_array();

	for (guint i = 0; i < ranked->len; i++)
		json_array_append_new(jobs, view_planned_job(core, ranked->pdata[i]));
	json_object_set_new(object, "policies", view_policies(core->stack));
	view_put_count(object, "version", core->totals.plans);
	json_object_set_new(object, "error", json_pack("s?", core->policy_error));
	json_object_set_new(object, "jobs", jobs);
	json_object_set_new(object, "groups", view_groups(core, ranked));
	return object;
}

static json_t *view_job_counts(const struct core *core)
{
	json_t *object = json_object();

	view_put_count(object, "idle", core->unfinished.length - core->active.length);
	view_put_count(object, "active", core->active.length);
	view_put_count(object, "finished", core->kept.length - core->unfinished.length);
	return object;
}

/* Of the open rounds that have yet to fill. */
static json_t *view_longest_wait(const struct core *core)
{
	int64_t oldest = core->now;

	EACH_JOB(job, core, active)
		if (job->open->record.filled == 0 && !job->open->record.sealed)
			oldest = MIN(oldest, job->open->record.opened);
	return view_seconds(in_seconds(core->now - oldest));
}

const struct histogram *core_fill_times(const struct core *core)
{
	return &core->totals.fill_times;
}

json_t *view_stats(struct core *core)
{
	const struct totals *totals = &core->totals;
	json_t *object = view_settings(core);
	json_t *rounds = json_object();
	json_t *seats = json_object();

	view_put_count(object, "waiting",
	               core->room != NULL
	                       ? waiting_room_count(core->room, core->now) + core->waiting_elsewhere
	                       : 0);
	view_put_count(object, "live_devices",
	               (uint64_t)llround(supply_estimate(core->supply, NULL).live));
	view_put_count(object, "leases", core->leases);
	view_put_count(object, "bindings", core->bindings);
	view_put_count(object, "tombstones", core->tombstones);
	view_put_count(object, "lease_limit", core->leases_max);
	json_object_set_new(object, "longest_wait", view_longest_wait(core));
	json_object_set_new(object, "jobs", view_job_counts(core));
	view_put_count(rounds, "opened", totals->rounds[ROUND_OPEN]);
	view_put_count(rounds, "done", totals->rounds[ROUND_DONE]);
	view_put_count(rounds, "failed", totals->rounds[ROUND_FAILED]);
	view_put_count(rounds, "ended", totals->rounds[ROUND_ENDED]);
	json_object_set_new(object, "rounds", rounds);
	view_put_count(seats, "assigned", totals->assigned);
	view_put_count(seats, "reported", totals->reported);
	view_put_count(seats, "lost", totals->lost);
	json_object_set_new(object, "seats", seats);
	view_put_count(object, "plans", totals->plans);
	view_put_count(object, "policy_errors", totals->policy_errors);
	return object;
}

json_t *view_supply(struct core *core, const char *condition, GError **error)
{
	g_autofree struct device_set *devices = devices_meeting(core, condition, error);

	if (devices == NULL)
		return NULL;

	struct supply_estimate estimate = supply_estimate(core->supply, devices);
	json_t *object = json_pack("{ss}", "condition", condition);

	json_object_update_new(object, view_estimate_of_supply(&estimate));
	view_put_count(object, "sample", supply_estimate(core->supply, NULL).sampled);
	return object;
}
