/* What policies say of a job: its scores, the devices that it may use, and how many. */
#include "sched/core/rank/rank.h"
#include "sched/spec/attributes.h"

void ranker_log_failure(struct ranker *ranker)
{
	g_autoptr(GError) error = NULL;

	if (stack_take_failure(ranker->stack, &error))
		return;
	/* A policy that fails does so at every tick, and once is enough to say it. */
	if (ranker->error == NULL)
		g_warning("%s; what it last said still stands", error->message);
	g_free(ranker->error);
	ranker->error = g_strdup(error->message);
	ranker->error_time = ranker->model->now;
	ranker->model->totals.policy_errors++;
}

void job_notify(struct ranker *ranker, struct job *job, enum job_news news)
{
	if (job->tenant != NULL)
		tenant_count(ranker->model, job);
	job_count_usage(ranker->model, job);
	stack_tell(ranker->stack, news, job_info(ranker->model, job));
}

void job_rescore(struct ranker *ranker, struct job *job)
{
	stack_score_job(ranker->stack, &job->info, job->rank->scores);
	stack_score_tenant(ranker->stack, job->tenant->name, job->tenant->scores);
	ranker->has_new_scores = true;
}

static bool is_on_list(const struct job *job, enum job_list list)
{
	return (job->lists >> list & 1) != 0;
}

static void add_to_list(struct ranker *ranker, enum job_list list, struct job *job)
{
	job->lists |= 1U << list;
	g_ptr_array_add(ranker->lists[list], job);
}

static void join_lists(struct ranker *ranker, struct job *job)
{
	if (job->open != NULL && !is_on_list(job, LIST_OPEN)) {
		add_to_list(ranker, LIST_OPEN, job);
		ranker->model->dirty.plan = true;
	}
	if (job->info.partial > 0 && !is_on_list(job, LIST_PARTIAL))
		add_to_list(ranker, LIST_PARTIAL, job);
}

void job_list_drop(struct ranker *ranker, enum job_list list, guint index)
{
	struct job *job = g_ptr_array_remove_index_fast(ranker->lists[list], index);

	job->lists &= ~(1U << list);
}

void job_mark_dirty(struct model *model, struct job *job)
{
	if (job->is_dirty)
		return;
	job->is_dirty = true;
	g_ptr_array_add(model->dirty.jobs, job);
}

void job_reassess(struct ranker *ranker, struct job *job)
{
	assert(job->rank != NULL);
	job_notify(ranker, job, JOB_CHANGED);
	job_rescore(ranker, job);
}

void job_changed(struct ranker *ranker, struct job *job)
{
	job_reassess(ranker, job);
	join_lists(ranker, job);
	job_mark_dirty(ranker->model, job);
}

static void set_devices(struct job_rank *rank, struct device_set *devices)
{
	if (rank->devices != rank->eligible)
		device_set_free(rank->devices);
	rank->devices = devices;
}

void job_rank_free(struct job_rank *rank)
{
	if (rank == NULL)
		return;
	for (unsigned i = 0; i < rank->policy_count; i++) {
		g_free(rank->results[i].data);
		g_free(rank->results[i].narrowing);
		device_set_free(rank->results[i].narrowed);
	}
	set_devices(rank, NULL);
	device_set_free(rank->eligible);
	g_free(rank);
}

/* Leaves `devices` NULL if it fails. */
static bool intersect(struct device_set **devices, const struct device_set *with, GError **error)
{
	struct device_set *both = device_set_intersect(*devices, with, error);

	device_set_free(*devices);
	*devices = both;
	return both != NULL;
}

bool job_narrow(struct ranker *ranker, struct job *job, GError **error)
{
	struct job_rank *rank = job->rank;
	struct device_set *devices = device_set_all(rank->runtimes);

	if (!intersect(&devices, rank->eligible, error))
		return false;
	for (unsigned i = 0; i < rank->policy_count; i++) {
		const struct device_set *narrowed = rank->results[i].narrowed;

		if (narrowed != NULL && !intersect(&devices, narrowed, error))
			return false;
	}
	set_devices(rank, devices);
	ranker->model->dirty.plan |= is_on_list(job, LIST_OPEN);
	return true;
}

/* Puts the job's `resources` into the order of the server's numeric attributes. */
static bool order_resources(const struct attribute_list *attributes, struct job *job,
                            GError **error)
{
	const struct job_spec *spec = job->record.spec;

	for (uint32_t i = 0; i < spec->resource_count; i++) {
		const struct job_resource *resource = &spec->resources[i];
		int position = attribute_list_find(attributes, resource->name);

		if (position < 0)
			return refuse(error, PROBLEM_INVALID,
			              "resources: %s is not among the server's attributes",
			              resource->name);
		if (attributes->types[position] != ATTRIBUTE_NUMBER)
			return refuse(
				error, PROBLEM_INVALID,
				"resources: %s has the type %s, and only a number can be charged",
				resource->name, attribute_type_names[attributes->types[position]]);

		const struct attribute_list numbers = attribute_list_numbers(attributes);

		job->rank->resources[attribute_list_find(&numbers, resource->name)] =
			resource->amount;
	}
	return true;
}

static struct job_rank *rank_create(const struct stack *stack, struct device_set *eligible)
{
	struct job_rank *rank =
		g_malloc0(sizeof(*rank) + stack->count * sizeof(struct policy_result));

	rank->devices = rank->eligible = eligible;
	rank->policy_count = stack->count;
	for (unsigned i = 0; i < stack->count; i++)
		rank->results[i].data =
			g_malloc0(stack->policies[i].definition.hooks.job_data_size);
	return rank;
}

static struct device_set *eligible_devices(const struct condition *condition,
                                           const struct attribute_list *attributes, GError **error)
{
	device_set_auto_t *devices = condition_expand(condition, attributes, error);

	if (devices == NULL || (attribute_list_is_typed(attributes) &&
	                        !condition_check_settled(condition, attributes, error)))
		return NULL;
	return g_steal_pointer(&devices);
}

/* Counts the set even if it is too much, since take_rank() follows a refusal. */
static bool count_in_plan(struct ranker *ranker, const struct device_set *eligible, GError **error)
{
	ranker->boxes += eligible->count;
	ranker->hashes += device_set_hashes(eligible);
	if (ranker->boxes <= JOB_BOXES_MAX && ranker->hashes <= JOB_HASHES_MAX)
		return true;
	return refuse(
		error, PROBLEM_LIMIT, "the plan is full: all jobs' conditions together may have %s",
		ranker->boxes > JOB_BOXES_MAX ? G_STRINGIFY(JOB_BOXES_MAX) " alternatives"
					      : G_STRINGIFY(JOB_HASHES_MAX) " texts and tags");
}

/* The settings' part of registering. The job may have a rank even if this fails. */
static bool give_rank(struct ranker *ranker, struct job *job, GError **error)
{
	const struct job_spec *spec = job->record.spec;
	const struct attribute_list *attributes = &ranker->model->settings.attributes;

	assert(job->rank == NULL && !job_is_finished(job));
	if (spec->gang_size > 1 && !ranker->stack->serves_gangs)
		return refuse(error, PROBLEM_INVALID,
		              "gang_size %u needs the policy `gang` among the server's `policies`",
		              spec->gang_size);

	struct device_set *eligible = eligible_devices(spec->public_constraint, attributes, error);

	if (eligible == NULL) {
		g_prefix_error(error, "public_constraint: ");
		return false;
	}
	job->rank = rank_create(ranker->stack, eligible);
	job->rank->draws = keys_draw_range(ranker->model, spec);
	if (!count_in_plan(ranker, eligible, error))
		return false;
	if (!order_resources(attributes, job, error))
		return false;
	for (uint32_t i = 0; i < attributes->number_count; i++)
		if (job->rank->resources[i] > ranker->fleet->largest_charges[i])
			ranker->charges_due = 0;
	return true;
}

static void tell_state(struct ranker *ranker, struct job *job)
{
	if (job->open != NULL)
		job_notify(ranker, job, JOB_ROUND_OPENED);
	job_notify(ranker, job, JOB_CHANGED);
	job_rescore(ranker, job);
	join_lists(ranker, job);
}

/* Returns whether every policy has taken the job. */
static bool introduce(struct ranker *ranker, struct job *job, GError **error)
{
	job_notify(ranker, job, JOB_REGISTERED);
	return stack_take_failure(ranker->stack, error);
}

bool job_register(struct ranker *ranker, struct job *job, GError **error)
{
	if (!give_rank(ranker, job, error) || !introduce(ranker, job, error))
		return false;
	tell_state(ranker, job);
	return stack_take_failure(ranker->stack, error);
}

/* Returns the rank, or NULL if the job had none. */
static struct job_rank *take_rank(struct ranker *ranker, struct job *job)
{
	uint32_t boxes = job->rank != NULL ? job->rank->eligible->count : 0;

	assert(ranker->boxes >= boxes);
	ranker->boxes -= boxes;
	ranker->hashes -= job->rank != NULL ? device_set_hashes(job->rank->eligible) : 0;
	job->info.resources = NULL;
	return g_steal_pointer(&job->rank);
}

void job_unregister(struct ranker *ranker, struct job *job)
{
	if (job->rank != NULL)
		job_notify(ranker, job, JOB_FINISHED);
	job_rank_free(take_rank(ranker, job));
}

/* Policies count on a job's round having closed before it finishes, so it is hidden from them. */
static void tell_end(struct ranker *ranker, struct job *job, bool has_told_state)
{
	struct round *open = g_steal_pointer(&job->open);

	if (has_told_state)
		job_notify(ranker, job, JOB_CHANGED);
	job_notify(ranker, job, JOB_FINISHED);
	job->open = open;
}

static void set_spec(struct ranker *ranker, struct job *job, struct job_spec *spec)
{
	job_swap_spec(ranker->model, job, spec);
	job_info_describe(job);
}

/* Leaves the job as it was, so that the policies hear nothing of what the settings refuse. */
static bool fits_settings(struct ranker *ranker, struct job *job, struct job_spec *spec,
                          GError **error)
{
	uint32_t boxes = ranker->boxes;
	size_t hashes = ranker->hashes;
	struct job_rank *rank = take_rank(ranker, job);
	struct job_spec *own = job_swap_spec(ranker->model, job, spec);
	bool fits = give_rank(ranker, job, error);

	job_rank_free(take_rank(ranker, job));
	job_swap_spec(ranker->model, job, own);
	job->rank = rank;
	ranker->boxes = boxes;
	ranker->hashes = hashes;
	job_info(ranker->model, job);
	return fits;
}

static void renew_rank(struct ranker *ranker, struct job *job, struct job_spec *spec)
{
	struct job_rank *former = take_rank(ranker, job);

	set_spec(ranker, job, spec);

	bool fits = give_rank(ranker, job, NULL);

	assert(fits);
	for (unsigned i = 0; i < former->policy_count; i++) {
		const struct muster_policy *hooks = &ranker->stack->policies[i].definition.hooks;
		void *data = job->rank->results[i].data;

		if ((hooks->flags & MUSTER_KEEPS_JOB_DATA) != 0 && data != NULL)
			memcpy(data, former->results[i].data, hooks->job_data_size);
	}
	job_rank_free(former);
}

bool job_reregister(struct ranker *ranker, struct job *job, struct job_spec *spec, GError **error)
{
	struct job_spec *own = job->record.spec;

	if (!fits_settings(ranker, job, spec, error))
		return false;
	tell_end(ranker, job, true);
	renew_rank(ranker, job, spec);
	/* An earlier failure of a policy must not be taken for a refusal of this spec. */
	ranker_log_failure(ranker);

	bool is_taken = introduce(ranker, job, error);

	if (!is_taken) {
		tell_end(ranker, job, false);
		renew_rank(ranker, job, own);
		/* The job cannot be refused any more, so a failure is only logged. */
		job_notify(ranker, job, JOB_REGISTERED);
	}
	tell_state(ranker, job);
	job_mark_dirty(ranker->model, job);
	ranker->model->dirty.plan = true;
	return is_taken;
}

struct job *job_gang_ahead(const struct model *model, const struct job *job, uint32_t *kept)
{
	struct job *gang = job->gang_ahead != 0 ? job_by_id(model, job->gang_ahead) : NULL;

	*kept = 0;
	if (gang != NULL && gang->open != NULL && !timer_is_set(&gang->backoff) &&
	    gang->counted.spoken_for < gang->gang_share &&
	    gang->counted.leases + gang->counted.free > gang->counted.spoken_for)
		*kept = MIN(gang->gang_share - gang->counted.spoken_for,
		            gang->record.spec->gang_size);
	return *kept > 0 ? gang : NULL;
}

uint32_t job_quota_cap(const struct model *model, const struct job *job)
{
	if (!tenant_is_limited(model, job->tenant))
		return UINT32_MAX;

	int64_t own = job->counted.spoken_for;
	int64_t cap = tenant_room(model, job->tenant) + own;
	uint32_t kept;

	job_gang_ahead(model, job, &kept);
	return (uint32_t)MAX(MAX(cap - kept, MIN(cap, own)), 0);
}

/* `cap` is one more limit on its seats in use. */
static uint32_t seats_within(struct ranker *ranker, struct job *job, uint32_t cap)
{
	const struct round *round = job->open;
	const struct job_spec *spec = job->record.spec;

	if (round == NULL || round_free(round) == 0 || cap <= round_in_use(round) ||
	    !series_has_space(ranker->model, job->limits.series))
		return 0;

	uint32_t policies_cap = stack_cap(ranker->stack, &job->info);

	cap = MIN(cap, policies_cap);
	if (spec->concurrency > 0)
		cap = MIN(cap, spec->concurrency);

	uint32_t most = MIN(round_free(round), excess(cap, round_in_use(round)));
	uint32_t gaps = excess(round->gaps, round_binding(round));

	most = MIN(most, lease_capacity(ranker->model));
	/* Even a job that is backing off replaces the members of a gang that runs. */
	if (most <= gaps || timer_is_set(&job->backoff))
		return MIN(most, gaps);

	/* Beyond the gaps, it takes only as many seats as make whole gangs. */
	uint32_t partial = round_partial(round);
	uint32_t whole = (most - gaps + partial) / spec->gang_size * spec->gang_size;

	return gaps + excess(whole, partial);
}

uint32_t job_seats_allowed(struct ranker *ranker, struct job *job)
{
	return seats_within(ranker, job, UINT32_MAX);
}

static uint32_t seats_within_quota(struct ranker *ranker, struct job *job)
{
	return job->open != NULL ? seats_within(ranker, job, job_quota_cap(ranker->model, job)) : 0;
}

bool job_is_held_by_quota(struct ranker *ranker, struct job *job)
{
	return job->open != NULL && tenant_is_limited(ranker->model, job->tenant) &&
	       seats_within_quota(ranker, job) == 0 && job_seats_allowed(ranker, job) > 0;
}

uint32_t job_seats_wanted(struct ranker *ranker, struct job *job)
{
	uint32_t seats = seats_within_quota(ranker, job);

	return seats > 0 && stack_admits(ranker->stack, &job->info, NULL, 1) ? seats : 0;
}

bool choice_ranks_before(const struct choice *a, const struct choice *b)
{
	struct rank_key first = choice_key(a);
	struct rank_key second = choice_key(b);

	return key_ranks_before(&first, &second);
}

bool job_ranks_before(const struct job *a, const struct job *b)
{
	const struct choice first = {.job = (struct job *)a, .owner = STACK_MAX};
	const struct choice second = {.job = (struct job *)b, .owner = STACK_MAX};

	return choice_ranks_before(&first, &second);
}
