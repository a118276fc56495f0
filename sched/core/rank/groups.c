/* The job groups that policies publish. The planner makes a choice of each job in each group. */
#include "sched/core/rank/rank.h"

/* For the slicer: making a group, beside parsing its condition. */
#define GROUP_WORK 1000

static void group_free(void *item)
{
	struct group *group = item;

	g_free(group->condition);
	device_set_free(group->devices);
	g_array_unref(group->jobs);
	g_free(group);
}

GPtrArray *groups_create(void)
{
	return g_ptr_array_new_with_free_func(group_free);
}

static bool list_jobs(struct ranker *ranker, struct group *group, const struct muster_group *given,
                      GError **error)
{
	const struct model *model = ranker->model;

	if (given->jobs == NULL && given->job_count > 0)
		return refuse(error, PROBLEM_INVALID, "its list of jobs is missing");
	for (size_t i = 0; i < given->job_count; i++) {
		uint32_t id = given->jobs[i];
		const struct job *job = job_by_id(model, id);

		if (job == NULL && (id == 0 || id >= model->server.next_job))
			return refuse(error, PROBLEM_INVALID, "there is no job with the id %u", id);
		if (job != NULL && !job_is_finished(job))
			g_array_append_val(group->jobs, id);
		if (!ranker_pause(ranker, JOB_WORK))
			return false;
	}
	return true;
}

/* `parsed` has device sets by condition. Groups are reordered far more often than they are new. */
static bool read_group(struct ranker *ranker, struct group *group, const struct muster_group *given,
                       GHashTable *parsed, GError **error)
{
	const struct device_set *known =
		given->condition != NULL ? g_hash_table_lookup(parsed, given->condition) : NULL;

	group->condition = g_strdup(given->condition);
	group->jobs = g_array_new(FALSE, FALSE, sizeof(uint32_t));
	if (known != NULL) {
		group->devices = device_set_copy(known);
	} else {
		group->devices = devices_meeting(ranker->model, given->condition, error);
		if (group->devices == NULL)
			return false;
		slicer_count(&ranker->model->slicer, parse_work(given->condition));
		g_hash_table_insert(parsed, group->condition, group->devices);
	}
	return list_jobs(ranker, group, given, error);
}

static bool is_same(const struct group *group, const struct group *former)
{
	const GArray *jobs = group->jobs;

	return former != NULL && strcmp(group->condition, former->condition) == 0 &&
	       jobs->len == former->jobs->len &&
	       (jobs->len == 0 ||
	        memcmp(jobs->data, former->jobs->data, jobs->len * sizeof(uint32_t)) == 0);
}

/* Only the tick may take the groups apart. Outside it, a paused tick may hold them too. */
static void groups_release(struct ranker *ranker, GPtrArray *groups)
{
	if (groups == NULL)
		return;
	while (ranker->model->slicer.state == SLICER_RUNNING && groups->len > 0 &&
	       ranker_pause(ranker, JOB_WORK))
		g_ptr_array_remove_index(groups, groups->len - 1);
	g_ptr_array_unref(groups);
}

bool groups_replace(struct ranker *ranker, struct policy *policy, const struct muster_group *given,
                    size_t count, GError **error)
{
	if (given == NULL && count > 0)
		return refuse(error, PROBLEM_INVALID, "the list of groups is missing");

	GPtrArray *groups = count > 0 ? groups_create() : NULL;
	/* Held, since another of the policy's hooks may replace them during a pause. */
	GPtrArray *formers = policy->groups != NULL ? g_ptr_array_ref(policy->groups) : NULL;
	size_t former_count = formers != NULL ? formers->len : 0;
	bool same = count == former_count;
	bool good = true;
	g_autoptr(GHashTable) parsed = g_hash_table_new(g_str_hash, g_str_equal);

	for (size_t i = 0; count > 0 && i < former_count && ranker_pause(ranker, JOB_WORK); i++) {
		const struct group *former = formers->pdata[i];

		g_hash_table_insert(parsed, former->condition, former->devices);
	}
	for (size_t i = 0; i < count && good; i++) {
		const struct group *former = i < former_count ? formers->pdata[i] : NULL;
		struct group *group = g_new0(struct group, 1);

		g_ptr_array_add(groups, group);
		good = read_group(ranker, group, &given[i], parsed, error) &&
		       ranker_pause(ranker, GROUP_WORK);
		if (!good)
			g_prefix_error(error, "group %zu: ", i + 1);
		same = same && good && is_same(group, former);
	}
	same = same && formers == policy->groups;
	g_clear_pointer(&formers, g_ptr_array_unref);
	if (good && !same) {
		GPtrArray *replaced = policy->groups;

		policy->groups = groups;
		groups = replaced;
		ranker->model->dirty.plan = true;
	}
	groups_release(ranker, groups);
	return good;
}

const struct policy *groups_owner(const struct ranker *ranker)
{
	for (unsigned i = 0; i < ranker->stack->count; i++)
		if (ranker->stack->policies[i].groups != NULL)
			return &ranker->stack->policies[i];
	return NULL;
}
