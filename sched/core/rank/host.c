#include "sched/core/rank/host.h"

#include "sched/core/rank/groups.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/model/seats.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"
#include "sched/view/view.h"

static struct core *core_of(struct muster_host *host)
{
	return policy_of(host)->stack->owner;
}

/* Returns whether there was no error. */
static bool report(struct muster_host *host, GError *error)
{
	if (error == NULL)
		return true;
	host->fail(host, "%s", error->message);
	g_error_free(error);
	return false;
}

/* By its id, since the policy may hand back a copy. NULL unless it stands before this stack. */
static struct job *standing_job(struct muster_host *host, const struct muster_job *view)
{
	const struct core *core = core_of(host);
	struct job *job = view != NULL ? job_by_id(core, view->id) : NULL;

	if (job == NULL || job->standing == NULL || policy_of(host)->stack != core->stack)
		return NULL;
	return job;
}

static double now(struct muster_host *host)
{
	return in_seconds(core_of(host)->now);
}

static double draw(struct muster_host *host)
{
	return g_rand_double(core_of(host)->policy_random);
}

static const struct muster_job *next_job(struct muster_host *host, const struct muster_job *after)
{
	struct core *core = core_of(host);
	struct job *job = after != NULL ? job_by_id(core, after->id) : NULL;

	if (after == NULL)
		job = job_at(core->unfinished.head);
	else if (job != NULL)
		job = job_at(job->unfinished_link.next);
	/* A new stack meets the jobs in order, and is shown none before its time. */
	return job != NULL && job->standing != NULL ? job_view(core, job) : NULL;
}

static const struct muster_job *find_job(struct muster_host *host, const char *name)
{
	struct job *job = name != NULL ? core_find_job(core_of(host), name) : NULL;

	return job != NULL ? job_view(core_of(host), job) : NULL;
}

static void *job_data(struct muster_host *host, const struct muster_job *view)
{
	struct job *job = standing_job(host, view);

	return job != NULL ? job->standing->opinions[policy_of(host)->place].data : NULL;
}

static size_t task_ages(struct muster_host *host, const struct muster_job *view, double *ages,
                        size_t room)
{
	const struct job *job = standing_job(host, view);
	const struct round *round = job != NULL ? job->open : NULL;
	size_t count = 0;

	if (round == NULL || round->running == 0 || room == 0)
		return 0;

	uint32_t stride = (round->running + room - 1) / room;
	uint32_t end = round->gangs->len * job->view.gang_size;

	for (uint32_t number = 0; number < end && count < room; number += stride) {
		const struct lease *lease = round_seat(round, number)->lease;

		if (lease != NULL && lease->record.state == LEASE_RUNNING)
			ages[count++] = in_seconds(core_of(host)->now - lease->record.started);
	}
	return count;
}

static const struct muster_fleet *fleet(struct muster_host *host)
{
	return survey_fleet(core_of(host));
}

static const struct muster_sample *sample(struct muster_host *host)
{
	return survey_sample(core_of(host));
}

static const uint64_t *select_members(struct muster_host *host, const char *condition)
{
	GError *error = NULL;
	const struct selection *selection = survey_select(core_of(host), condition, &error);

	return report(host, error) ? selection->members : NULL;
}

static const struct muster_supply *supply(struct muster_host *host, const char *condition)
{
	GError *error = NULL;
	const struct selection *selection = survey_select(core_of(host), condition, &error);

	return report(host, error) ? &selection->supply : NULL;
}

static struct job *job_to_limit(struct muster_host *host, const struct muster_job *view)
{
	struct job *job = standing_job(host, view);

	if (job == NULL)
		host->fail(host, "it set a limit on a job that is unknown or has finished");
	return job;
}

static bool narrow(struct muster_host *host, const struct muster_job *view, const char *condition)
{
	struct job *job = job_to_limit(host, view);

	if (job == NULL)
		return false;

	struct opinion *opinion = &job->standing->opinions[policy_of(host)->place];
	struct device_set *former = opinion->narrowed;
	GError *error = NULL;

	if (g_strcmp0(opinion->narrowing, condition) == 0)
		return true;
	opinion->narrowed =
		condition != NULL ? devices_meeting(core_of(host), condition, &error) : NULL;
	if (error != NULL || !job_narrow(core_of(host), job, &error)) {
		g_free(opinion->narrowed);
		opinion->narrowed = former;
		g_prefix_error(&error, "narrowing %s: ", view->name);
		return report(host, error);
	}
	g_free(former);
	g_free(opinion->narrowing);
	opinion->narrowing = g_strdup(condition);
	return true;
}

/* PLAN_RUNTIMES_MAX if there is none. A bit changes hands only as a last resort, since waiting
 * devices keep its old meaning until they next check in. */
static uint32_t bit_for_runtime(struct core *core, uint32_t code)
{
	struct runtimes *runtimes = &core->runtimes;
	uint64_t needed = 0;

	for (uint32_t bit = 0; bit < runtimes->count; bit++)
		if (runtimes->codes[bit] == code)
			return bit;
	if (runtimes->count < PLAN_RUNTIMES_MAX)
		return runtimes->count++;
	EACH_JOB(job, core, unfinished)
		needed |= job->standing != NULL ? job->standing->runtimes : 0;
	return needed == UINT64_MAX ? PLAN_RUNTIMES_MAX : (uint32_t)__builtin_ctzll(~needed);
}

static bool require_runtime(struct muster_host *host, const struct muster_job *view,
                            const char *runtime)
{
	struct core *core = core_of(host);
	struct job *job = job_to_limit(host, view);
	GError *error = NULL;

	if (runtime == NULL)
		runtime = "";
	if (job == NULL || !job_name_check(runtime, &error)) {
		report(host, error);
		return false;
	}

	uint32_t bit = bit_for_runtime(core, runtime_code(runtime));

	if (bit == PLAN_RUNTIMES_MAX) {
		host->fail(host,
		           "unfinished jobs need %d different runtimes already, which is the limit",
		           PLAN_RUNTIMES_MAX);
		return false;
	}
	/* Workers learn of it at once, so that waiting devices have the bit when a round opens. */
	if (core->runtimes.codes[bit] != runtime_code(runtime))
		planner_invalidate(core);
	core->runtimes.codes[bit] = runtime_code(runtime);
	job->standing->runtimes |= UINT64_C(1) << bit;
	job_narrow(core, job, &error);
	return report(host, error);
}

static bool publish_groups(struct muster_host *host, const struct muster_group *groups,
                           size_t count)
{
	GError *error = NULL;

	groups_replace(core_of(host), policy_of(host), groups, count, &error);
	return report(host, error);
}

struct muster_host host_services(struct core *core)
{
	for (int i = 0; i < DEVICE_ATTRIBUTES_MAX; i++)
		core->attribute_names[i] = core->settings.attributes.names[i];
	return (struct muster_host){
		.size = sizeof(struct muster_host),
		.offline = core->settings.mode == MODE_OFFLINE,
		.attribute_count = core->settings.attributes.count,
		.attributes = core->attribute_names,
		.now = now,
		.random = draw,
		.next_job = next_job,
		.find_job = find_job,
		.job_data = job_data,
		.task_ages = task_ages,
		.fleet = fleet,
		.sample = sample,
		.select = select_members,
		.supply = supply,
		.narrow = narrow,
		.require_runtime = require_runtime,
		.publish_groups = publish_groups,
	};
}
