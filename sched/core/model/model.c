/* Makes, finds and frees the model's jobs and rounds. */
#include "sched/core/model/model.h"

/* More than a lease with every attribute takes in the device table, with a history. The rest is
 * for leases that are kept only to be read, and for what is retired. */
#define LEASE_TABLE_BYTES 512

void model_init(struct model *model, struct shm *shm, const struct settings *settings,
                const uint8_t seed[CORE_SEED_SIZE])
{
	*model = (struct model){
		.shm = shm,
		.settings = settings_copy(settings),
		.now = 1,
		.timers.before = timer_is_due_before,
		.server = {.next_job = 1, .next_lease = 1, .attributes = settings->attributes},
		.slice = SLICE_ITEMS,
		.slice_left = SLICE_ITEMS,
		.dirty = {.plan = true, .plan_unseen = true, .jobs = g_ptr_array_new()},
		.jobs = g_hash_table_new(NULL, NULL),
		.job_names = g_hash_table_new(g_str_hash, g_str_equal),
		.former_listings = g_array_new(FALSE, FALSE, sizeof(struct former_listing)),
		.former_attributes = g_ptr_array_new_with_free_func(g_free),
		.revocations = g_sequence_new(g_free),
		.leases_max = region_cap(shm->region, ARENA_DEVICES) / LEASE_TABLE_BYTES,
	};
	memcpy(model->keys.seed, seed, CORE_SEED_SIZE);
	journal_init(model);
	series_init(model);
	audit_init(&model->audit);
	tenants_init(model);
	usage_reset(model);
}

/* No worker is left. */
static gboolean free_round(void *number G_GNUC_UNUSED, void *value, void *region)
{
	struct round *round = value;

	while (!g_queue_is_empty(&round->bindings))
		region_free(region, ARENA_DEVICES,
		            lease_memory(g_queue_pop_head_link(&round->bindings)->data));
	for (struct lease *lease = LIST_FIRST(&round->superseded), *next; lease != NULL;
	     lease = next) {
		next = LIST_NEXT(lease, superseded);
		region_free(region, ARENA_DEVICES, lease);
	}
	for (uint32_t seat = 0; seat < round->seats_made; seat++)
		region_free(region, ARENA_DEVICES, round_lease(round, seat));
	g_ptr_array_set_free_func(round->blocks, seat_block_free);
	g_ptr_array_set_free_func(round->gangs, g_free);
	g_ptr_array_unref(round->blocks);
	g_ptr_array_unref(round->gangs);
	feed_restart(&round->feed, 0);
	briefings_free(round);
	input_free(round->input);
	g_free(round);
	return FALSE;
}

static void job_free_memory(struct job *job)
{
	input_free(job->staged);
	g_clear_pointer(&job->claims, g_array_unref);
	g_clear_pointer(&job->times.timings, g_array_unref);
	g_tree_unref(job->rounds);
	job_spec_free(job->record.spec);
	g_free(job);
}

void model_free(struct model *model)
{
	journal_free(model);
	while (!g_queue_is_empty(&model->kept)) {
		struct job *job = g_queue_pop_head_link(&model->kept)->data;

		g_tree_foreach(job->rounds, free_round, model->shm->region);
		region_free(model->shm->region, ARENA_PLANS, job->listing);
		job_free_memory(job);
	}
	for (guint i = 0; i < model->former_listings->len; i++)
		region_free(
			model->shm->region, ARENA_PLANS,
			g_array_index(model->former_listings, struct former_listing, i).listing);
	g_array_unref(model->former_listings);
	pqueue_free(&model->timers);
	series_free(model);
	audit_free(&model->audit);
	g_ptr_array_unref(model->dirty.jobs);
	g_sequence_free(model->revocations);
	g_ptr_array_unref(model->former_attributes);
	tenants_free(model);
	g_hash_table_unref(model->job_names);
	g_hash_table_unref(model->jobs);
	settings_clear(&model->settings);
}

bool model_check_upgraded(const struct model *model, const char *what, GError **error)
{
	return !model->keeps_old_format ||
	       refuse(error, PROBLEM_CONFLICT,
	              "%s needs every node of the cluster to be newer than release 0.1.0; "
	              "`musterctl cluster` shows their versions",
	              what);
}

struct job *job_by_id(const struct model *model, uint32_t id)
{
	struct job *job = model->newest_jobs[id % NEWEST_JOBS];

	if (job != NULL && job->record.id == id)
		return job;
	return g_hash_table_lookup(model->jobs, GUINT_TO_POINTER(id));
}

static struct listing *make_listing(struct model *model, const struct job_record *record,
                                    GError **error)
{
	const struct job_spec *spec = record->spec;
	g_autoptr(GBytes) constraint = condition_code(spec->private_constraint, error);

	if (constraint == NULL)
		return NULL;

	gsize code_size;
	const void *code = g_bytes_get_data(constraint, &code_size);
	size_t endpoint_size = strlen(spec->endpoint);
	size_t payload_size = strlen(spec->payload);
	size_t size = sizeof(struct listing) + code_size + endpoint_size + payload_size;
	struct listing *listing =
		region_alloc(model->shm->region, ARENA_PLANS, size, alignof(struct listing));

	if (listing == NULL) {
		refuse(error, PROBLEM_LIMIT, "the plan has no space for another job");
		return NULL;
	}
	listing->job = record->id;
	listing->constraint_size = (uint16_t)code_size;
	listing->endpoint_size = (uint16_t)endpoint_size;
	listing->payload_size = (uint16_t)payload_size;
	listing->heartbeat_ms = (uint32_t)MIN(spec->heartbeat_timeout, UINT32_MAX);
	listing->gang_size = spec->gang_size;
	memcpy(listing->key, record->key, sizeof(listing->key));
	if (code_size > 0)
		memcpy(listing->text, code, code_size);
	memcpy(listing->text + code_size, spec->endpoint, endpoint_size);
	memcpy(listing->text + code_size + endpoint_size, spec->payload, payload_size);
	listing->digest = XXH3_64bits(listing, size);
	return listing;
}

static void set_listing(struct job *job, struct listing *listing)
{
	job->listing = listing;
	job->constraint_hash = listing->constraint_size > 0
	                               ? XXH3_64bits(listing->text, listing->constraint_size) | 1
	                               : 0;
}

struct listing *job_make_listing(struct model *model, const struct job *job, struct job_spec *spec,
                                 GError **error)
{
	struct job_record record = job->record;

	record.spec = spec;
	return make_listing(model, &record, error);
}

bool job_replace_listing(struct model *model, struct job *job, struct listing *listing)
{
	struct former_listing former = {job->listing, job->open};

	if (listings_are_alike(listing, job->listing)) {
		region_free(model->shm->region, ARENA_PLANS, listing);
		return false;
	}
	listing->revision = former.listing->revision + 1;
	listing->budget = former.listing->budget;
	g_array_append_val(model->former_listings, former);
	set_listing(job, listing);
	model->dirty.plan = true;
	return true;
}

struct job_spec *job_swap_spec(struct model *model, struct job *job, struct job_spec *spec)
{
	struct job_spec *former = job->record.spec;

	assert(!job->record.deleted && strcmp(spec->name, former->name) == 0);
	job->record.spec = spec;
	g_hash_table_replace(model->job_names, spec->name, job);
	return former;
}

static int by_number(const void *a, const void *b)
{
	return (GPOINTER_TO_UINT(a) > GPOINTER_TO_UINT(b)) -
	       (GPOINTER_TO_UINT(a) < GPOINTER_TO_UINT(b));
}

struct job *job_add(struct model *model, const struct job_record *record, GError **error)
{
	struct listing *listing = make_listing(model, record, error);

	if (listing == NULL) {
		job_spec_free(record->spec);
		return NULL;
	}

	struct job *job = g_new(struct job, 1);

	*job = (struct job){
		.record = *record, .rounds = g_tree_new(by_number), .budget = BUDGET_INITIAL};
	job->kept_node.data = job->unfinished_node.data = job->active_node.data = job;
	set_listing(job, listing);
	g_queue_push_tail_link(&model->kept, &job->kept_node);
	g_hash_table_insert(model->jobs, GUINT_TO_POINTER(record->id), job);
	model->newest_jobs[record->id % NEWEST_JOBS] = job;
	if (!record->deleted)
		g_hash_table_insert(model->job_names, record->spec->name, job);
	if (!job_is_finished(job)) {
		tenant_join(model, job);
		g_queue_push_tail_link(&model->unfinished, &job->unfinished_node);
	}
	return job;
}

void job_retire(struct model *model, struct job *job)
{
	assert(job->open == NULL);
	input_unstage(model, job);
	g_queue_unlink(&model->unfinished, &job->unfinished_node);
	tenant_leave(model, job);
	g_clear_pointer(&job->times.timings, g_array_unref);
	series_drop_limits(model, job);
	series_drop_failures(model, job);
}

void job_drop_name(struct model *model, struct job *job)
{
	assert(job_is_finished(job) && job_by_name(model, job->record.spec->name) == job);
	g_hash_table_remove(model->job_names, job->record.spec->name);
	job->record.deleted = true;
}

void job_remove(struct model *model, struct job *job)
{
	/* Nothing may point at it any more. */
	assert(job->tenant == NULL && job->rank == NULL && job->choices == NULL && !job->is_dirty);
	assert(g_tree_nnodes(job->rounds) == 0 && job->finished_node.data == NULL);
	assert(!timer_is_set(&job->pruning) && !timer_is_set(&job->backoff));
	timer_cancel(model, &job->reshowing.timer);
	timer_cancel(model, &job->withdrawal);
	timer_cancel(model, &job->review);
	g_queue_unlink(&model->kept, &job->kept_node);
	if (model->newest_jobs[job->record.id % NEWEST_JOBS] == job)
		model->newest_jobs[job->record.id % NEWEST_JOBS] = NULL;
	g_hash_table_remove(model->jobs, GUINT_TO_POINTER(job->record.id));
	if (!job->record.deleted)
		g_hash_table_remove(model->job_names, job->record.spec->name);
	region_retire(model->shm->region, ARENA_PLANS, job->listing);
	job_free_memory(job);
}

void round_set_demand(struct round *round, uint32_t demand)
{
	const struct job_spec *spec = round_spec(round);

	assert(demand > 0);
	round->record.demand = demand;
	round->tasks = (uint32_t)job_spec_tasks(spec, demand);
	round->seats = (uint32_t)job_spec_seats(spec, demand);
	round->quorum = job_spec_quorum(spec, demand);
	/* A spare seat would have no payload. */
	if (round->record.has_payloads)
		round->tasks = round->seats = demand;
}

struct round *round_add(struct model *model, struct job *job, const struct round_record *record)
{
	struct round *round = g_new(struct round, 1);

	*round = (struct round){
		.listing = {.job = record->job, .number = record->number, .listing = job->listing},
		.record = *record,
		.job = job,
		.opening_tick = model->ticks,
		.blocks = g_ptr_array_new(),
		.gangs = g_ptr_array_new(),
	};
	STAILQ_INIT(&round->vacancies);
	round_set_demand(round, record->demand);
	if (record->seats > 0)
		round->seats = record->seats;
	g_tree_insert(job->rounds, GUINT_TO_POINTER(record->number), round);
	if (!round_is_closed(round)) {
		assert(job->open == NULL && !job_is_finished(job));
		job->open = round;
		briefings_renew(model, round);
		g_queue_push_tail_link(&model->active, &job->active_node);
	}
	return round;
}

void round_remove(struct model *model, struct round *round)
{
	assert(round->stage == STAGE_SUMMARY && round->lease_count == 0);
	assert(!timer_is_set(&round->timer) && !timer_is_set(&round->shedding));
	g_tree_remove(round->job->rounds, GUINT_TO_POINTER(round->record.number));
	input_drop(model, round);
	journal_erase(model, &round->mark, RECORD_ROUND, &round->record);
	g_ptr_array_unref(round->blocks);
	g_ptr_array_unref(round->gangs);
	/* A worker may still be reading one of its leases, which point to it. */
	region_defer(model->shm->region, g_free, round);
}

int64_t round_waited(const struct round *round, int64_t now)
{
	const struct round_record *record = &round->record;

	if (record->filled != 0)
		return record->filled - record->opened;
	return (record->closed != 0 ? record->closed : now) - record->opened;
}
