#include "sched/core/rank/rank.h"

#include "sched/core/lifecycle/jobs.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/model/seats.h"
#include "sched/core/state.h"
#include "sched/spec/attributes.h"

void job_describe(struct job *job)
{
	const struct job_spec *spec = job->record.spec;

	job->view = (struct muster_job){
		.id = job->record.id,
		.name = spec->name,
		.tenant = spec->tenant,
		.endpoint = spec->endpoint,
		.payload = spec->payload,
		.runtime = spec->runtime != NULL ? spec->runtime : "",
		.public_constraint = condition_text(spec->public_constraint),
		.private_constraint = condition_text(spec->private_constraint),
		.priority = spec->priority,
		.weight = spec->weight,
		.demand = spec->demand,
		.total_round = spec->total_round,
		.gang_size = spec->gang_size,
		.concurrency = spec->concurrency,
		.registered = in_seconds(job->record.registered),
		.last_wait = NAN,
		.last_response = NAN,
		.usage = job->usage,
	};
	job->usual_seats = (uint32_t)job_spec_seats(spec, spec->demand);
}

static void view_open_round(struct muster_job *view, const struct round *round)
{
	view->round = round->record.number;
	view->round_opened = in_seconds(round->record.opened);
	view->round_demand = round->record.demand;
	view->seats = round->seats;
	view->allocated = round_allocated(round);
	view->binding = round_binding(round);
	view->held = round->held;
	view->running = round->running;
	view->reported = round->reported;
	view->free = round_free(round);
	view->partial = round_partial(round);
	view->incomplete = round->tasks - MIN(round->counted, round->tasks);
	view->total = view->allocated + view->binding - round->counted;
	view->in_use = round_in_use(round);
}

static void view_no_round(struct muster_job *view, uint32_t seats)
{
	view->round_opened = NAN;
	view->seats = seats;
	view->round = view->allocated = view->binding = view->held = view->running = 0;
	view->reported = view->free = view->partial = view->incomplete = view->total = 0;
	view->in_use = view->round_demand = 0;
}

static void estimate(struct muster_job *view)
{
	double done = view->rounds_done;
	double allocated = (double)view->allocated_total;

	if (view->total_round > 0) {
		double left = view->total_round - done;

		view->total_rounds = view->total_round;
		view->total_demand = allocated + left * view->seats;
		view->remaining_time = done > 0 ? view->age / done * left : NAN;
	} else {
		view->total_rounds = 2 * done;
		view->total_demand = 2 * allocated;
		view->remaining_time = 2 * view->age;
	}
	view->remaining_demand = view->total_demand - allocated;
}

const struct muster_job *job_view(const struct core *core, struct job *job)
{
	const struct job_record *record = &job->record;
	struct muster_job *view = &job->view;
	bool charges = job->standing != NULL && record->spec->resource_count > 0;

	view->resources = charges ? job->standing->resources : NULL;
	view->age = in_seconds((record->finished != 0 ? record->finished : core->now) -
	                       record->registered);
	view->waited = in_seconds(record->waited +
	                          (job->open != NULL ? round_waited(job->open, core->now) : 0));
	view->rounds_done = record->rounds_done;
	view->allocated_total = record->allocated_total;
	if (job->open != NULL)
		view_open_round(view, job->open);
	else
		view_no_round(view, job->usual_seats);
	/* Rounding must not outlive the seats. */
	if (view->in_use == 0)
		memset(job->usage, 0, sizeof(job->usage));
	estimate(view);
	return view;
}

void job_tell(struct core *core, struct job *job, enum job_news news)
{
	stack_tell(core->stack, news, job_view(core, job));
}

void job_rescore(struct core *core, struct job *job)
{
	stack_score_job(core->stack, &job->view, job->standing->scores);
	stack_score_tenant(core->stack, job->tenant->name, job->tenant->scores);
}

void job_changed(struct core *core, struct job *job)
{
	job_tell(core, job, JOB_CHANGED);
	job_rescore(core, job);
	if (!job->unpublished) {
		job->unpublished = true;
		g_ptr_array_add(core->unpublished_jobs, job);
	}
}

void standing_free(struct standing *standing)
{
	if (standing == NULL)
		return;
	for (unsigned i = 0; i < standing->opinion_count; i++) {
		g_free(standing->opinions[i].data);
		g_free(standing->opinions[i].narrowing);
		g_free(standing->opinions[i].narrowed);
	}
	g_free(standing->eligible);
	g_free(standing->devices);
	g_free(standing);
}

static bool confine(struct device_set **devices, const struct device_set *to, GError **error)
{
	struct device_set *both = device_set_intersect(*devices, to, error);

	g_free(*devices);
	*devices = both;
	return both != NULL;
}

bool job_narrow(struct core *core, struct job *job, GError **error)
{
	struct standing *standing = job->standing;
	struct device_set *devices = device_set_all(standing->runtimes);

	if (!confine(&devices, standing->eligible, error))
		return false;
	for (unsigned i = 0; i < standing->opinion_count; i++) {
		const struct device_set *narrowed = standing->opinions[i].narrowed;

		if (narrowed != NULL && !confine(&devices, narrowed, error))
			return false;
	}
	g_free(standing->devices);
	standing->devices = devices;
	if (job->entries != NULL)
		planner_invalidate(core);
	return true;
}

static bool place_resources(const struct core *core, const struct job_spec *spec, double *resources,
                            GError **error)
{
	for (uint32_t i = 0; i < spec->resource_count; i++) {
		const struct job_resource *resource = &spec->resources[i];
		int position = attribute_list_find(&core->settings.attributes, resource->name);

		if (position < 0)
			return refuse(error, PROBLEM_INVALID,
			              "resources: %s is not among the server's attributes",
			              resource->name);
		resources[position] = resource->amount;
	}
	return true;
}

static struct standing *standing_create(const struct core *core, const struct job_spec *spec,
                                        GError **error)
{
	const struct stack *stack = core->stack;
	struct device_set *eligible =
		condition_expand(spec->public_constraint, &core->settings.attributes, error);

	if (eligible == NULL) {
		g_prefix_error(error, "public_constraint: ");
		return NULL;
	}

	struct standing *standing =
		g_malloc0(sizeof(*standing) + stack->count * sizeof(struct opinion));

	standing->eligible = eligible;
	standing->opinion_count = stack->count;
	for (unsigned i = 0; i < stack->count; i++)
		standing->opinions[i].data =
			g_malloc0(stack->policies[i].definition.hooks.job_data_size);
	return standing;
}

bool job_take_standing(struct core *core, struct job *job, GError **error)
{
	const struct job_spec *spec = job->record.spec;

	if (spec->gang_size > 1 && !core->stack->serves_gangs)
		return refuse(error, PROBLEM_INVALID,
		              "gang_size %u needs the policy `gang` among the server's `policies`",
		              spec->gang_size);
	job->standing = standing_create(core, spec, error);
	if (job->standing == NULL)
		return false;
	core->terms += job->standing->eligible->count;
	if (core->terms > JOB_TERMS_MAX)
		return refuse(
			error, PROBLEM_LIMIT,
			"the plan is full: all jobs' conditions together may have %d alternatives",
			JOB_TERMS_MAX);
	if (!place_resources(core, spec, job->standing->resources, error) ||
	    !job_narrow(core, job, error))
		return false;
	job_tell(core, job, JOB_REGISTERED);
	if (!stack_take_failure(core->stack, error))
		return false;
	if (job->open != NULL)
		job_tell(core, job, JOB_ROUND_OPENED);
	job_tell(core, job, JOB_CHANGED);
	job_rescore(core, job);
	return stack_take_failure(core->stack, error);
}

void standing_log_failure(struct core *core)
{
	GError *error = NULL;

	if (stack_take_failure(core->stack, &error))
		return;
	/* A policy that fails does so at every tick, and once is enough to say it. */
	if (core->policy_error == NULL)
		g_warning("%s; what it last said still stands", error->message);
	g_free(core->policy_error);
	core->policy_error = g_strdup(error->message);
	core->policy_error_time = core->now;
	core->totals.policy_errors++;
	g_error_free(error);
}

bool entry_ranks_before(const struct entry *a, const struct entry *b)
{
	const struct job *first = a->job;
	const struct job *second = b->job;

	for (unsigned i = 0; i < first->standing->opinion_count; i++) {
		if (i == a->owner && a->group != b->group)
			return a->group < b->group;
		if (i == a->owner && a->position != b->position)
			return a->position < b->position;
		if (first->tenant->scores[i] != second->tenant->scores[i])
			return first->tenant->scores[i] > second->tenant->scores[i];
		if (first->standing->scores[i] != second->standing->scores[i])
			return first->standing->scores[i] > second->standing->scores[i];
	}
	/* Ids are given in order of registration, so this is `fifo` and the last tie-break at once.
	 */
	return first->record.id < second->record.id;
}

bool job_ranks_before(const struct job *a, const struct job *b)
{
	const struct entry first = {.job = (struct job *)a, .owner = STACK_MAX};
	const struct entry second = {.job = (struct job *)b, .owner = STACK_MAX};

	return entry_ranks_before(&first, &second);
}

static int better_first(const void *a, const void *b)
{
	return job_ranks_before(*(struct job *const *)a, *(struct job *const *)b) ? -1 : 1;
}

GPtrArray *jobs_by_rank(const struct core *core)
{
	GPtrArray *jobs = g_ptr_array_sized_new(core->active.length);

	EACH_JOB(job, core, active)
		g_ptr_array_add(jobs, job);
	g_ptr_array_sort(jobs, better_first);
	return jobs;
}
