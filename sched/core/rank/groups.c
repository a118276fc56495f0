/* The job groups that policies publish. The planner makes a choice of each job in each group. */
#include "sched/core/rank/rank.h"

static void group_free(void *item)
{
	struct group *group = item;

	g_free(group->condition);
	g_free(group->devices);
	g_array_unref(group->jobs);
	g_free(group);
}

static bool list_jobs(const struct model *model, struct group *group,
                      const struct muster_group *given, GError **error)
{
	if (given->jobs == NULL && given->job_count > 0)
		return refuse(error, PROBLEM_INVALID, "its list of jobs is missing");
	for (size_t i = 0; i < given->job_count; i++) {
		uint32_t id = given->jobs[i];
		const struct job *job = job_by_id(model, id);

		if (job == NULL && (id == 0 || id >= model->server.next_job))
			return refuse(error, PROBLEM_INVALID, "there is no job with the id %u", id);
		if (job != NULL && !job_is_finished(job))
			g_array_append_val(group->jobs, id);
	}
	return true;
}

/* `former` is the group that this one replaces. If its condition is the same, that is not parsed.
 */
static bool read_group(const struct model *model, struct group *group,
                       const struct muster_group *given, const struct group *former, GError **error)
{
	group->condition = g_strdup(given->condition);
	group->jobs = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	if (former != NULL && g_strcmp0(former->condition, given->condition) == 0)
		group->devices = g_memdup2(former->devices,
		                           sizeof(struct device_set) +
		                                   former->devices->count * sizeof(struct box));
	else
		group->devices = devices_meeting(model, given->condition, error);
	return group->devices != NULL && list_jobs(model, group, given, error);
}

static bool is_same(const struct group *group, const struct group *former)
{
	const GArray *jobs = group->jobs;

	return former != NULL && strcmp(group->condition, former->condition) == 0 &&
	       jobs->len == former->jobs->len &&
	       (jobs->len == 0 ||
	        memcmp(jobs->data, former->jobs->data, jobs->len * sizeof(uint32_t)) == 0);
}

bool groups_replace(struct model *model, struct policy *policy, const struct muster_group *given,
                    size_t count, GError **error)
{
	if (given == NULL && count > 0)
		return refuse(error, PROBLEM_INVALID, "the list of groups is missing");

	g_autoptr(GPtrArray) groups = g_ptr_array_new_with_free_func(group_free);
	size_t former_count = policy->groups != NULL ? policy->groups->len : 0;
	bool same = count == former_count;

	for (size_t i = 0; i < count; i++) {
		const struct group *former = i < former_count ? policy->groups->pdata[i] : NULL;
		struct group *group = g_new0(struct group, 1);

		g_ptr_array_add(groups, group);
		if (!read_group(model, group, &given[i], former, error)) {
			g_prefix_error(error, "group %zu: ", i + 1);
			return false;
		}
		same = same && is_same(group, former);
	}
	if (same)
		return true;
	g_clear_pointer(&policy->groups, g_ptr_array_unref);
	policy->groups = count > 0 ? g_ptr_array_ref(groups) : NULL;
	model->dirty.plan = true;
	return true;
}

const struct policy *groups_owner(const struct ranker *ranker)
{
	for (unsigned i = 0; i < ranker->stack->count; i++)
		if (ranker->stack->policies[i].groups != NULL)
			return &ranker->stack->policies[i];
	return NULL;
}
