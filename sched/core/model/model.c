/* Makes, finds and frees the model's jobs, tenants and rounds. */
#include "sched/core/model/model.h"
#include "sched/spec/attributes.h"

/* Twice what a lease takes in the device table, which leaves space for entries that are retired. */
#define LEASE_TABLE_BYTES 256

void model_init(struct model *model, struct shm *shm, const struct settings *settings,
                const uint8_t seed[CORE_SEED_SIZE])
{
	*model = (struct model){
		.shm = shm,
		.settings = settings_copy(settings),
		.now = 1,
		.timers.before = timer_is_due_before,
		.server = {.next_job = 1, .next_lease = 1, .attributes = settings->attributes},
		.journal = g_array_new(FALSE, FALSE, sizeof(struct change)),
		.dirty = {.plan = true,
	                  .plan_unseen = true,
	                  .jobs = g_ptr_array_new(),
	                  .devices = g_ptr_array_new()},
		.jobs = g_hash_table_new(NULL, NULL),
		.job_names = g_hash_table_new(g_str_hash, g_str_equal),
		.tenants = g_hash_table_new_full(g_str_hash, g_str_equal, NULL, g_free),
		.devices = devices_create(),
		.revocations = g_sequence_new(g_free),
		.leases_max = region_cap(shm->region, ARENA_DEVICES) / LEASE_TABLE_BYTES,
	};
	memcpy(model->keys.seed, seed, CORE_SEED_SIZE);
}

void round_free_memory(struct round *round)
{
	while (!g_queue_is_empty(&round->leases))
		lease_remove(g_queue_peek_head(&round->leases));
	while (!g_queue_is_empty(&round->bindings))
		lease_remove(g_queue_peek_head(&round->bindings));
	round_clear_seats(round);
	g_ptr_array_unref(round->gangs);
	g_free(round);
}

static void job_free_memory(struct job *job)
{
	g_queue_clear_full(&job->rounds, (GDestroyNotify)round_free_memory);
	job_spec_free(job->record.spec);
	g_free(job);
}

void model_free(struct model *model)
{
	while (!g_queue_is_empty(&model->kept)) {
		struct job *job = g_queue_pop_head_link(&model->kept)->data;

		region_free(model->shm->region, ARENA_PLANS, job->listing);
		job_free_memory(job);
	}
	pqueue_free(&model->timers);
	g_array_unref(model->journal);
	g_ptr_array_unref(model->dirty.devices);
	g_ptr_array_unref(model->dirty.jobs);
	g_sequence_free(model->revocations);
	g_hash_table_unref(model->devices);
	g_hash_table_unref(model->tenants);
	g_hash_table_unref(model->job_names);
	g_hash_table_unref(model->jobs);
	settings_clear(&model->settings);
}

struct job *job_by_id(const struct model *model, uint32_t id)
{
	return g_hash_table_lookup(model->jobs, GUINT_TO_POINTER(id));
}

struct job *job_by_name(const struct model *model, const char *name)
{
	return g_hash_table_lookup(model->job_names, name);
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
	return listing;
}

static void join_tenant(struct model *model, struct job *job)
{
	const char *name = job->record.spec->tenant;
	struct tenant *tenant = g_hash_table_lookup(model->tenants, name);

	if (tenant == NULL) {
		tenant = g_new0(struct tenant, 1);
		g_strlcpy(tenant->name, name, sizeof(tenant->name));
		g_hash_table_insert(model->tenants, tenant->name, tenant);
	}
	tenant->jobs++;
	job->tenant = tenant;
}

struct job *job_add(struct model *model, const struct job_record *record, GError **error)
{
	struct listing *listing = make_listing(model, record, error);

	if (listing == NULL) {
		job_spec_free(record->spec);
		return NULL;
	}

	struct job *job = g_new(struct job, 1);

	*job = (struct job){.record = *record, .listing = listing, .budget = BUDGET_INITIAL};
	job->kept_node.data = job->unfinished_node.data = job->active_node.data = job;
	if (listing->constraint_size > 0)
		job->constraint_hash = XXH3_64bits(listing->text, listing->constraint_size) | 1;
	g_queue_push_tail_link(&model->kept, &job->kept_node);
	g_hash_table_insert(model->jobs, GUINT_TO_POINTER(record->id), job);
	g_hash_table_insert(model->job_names, record->spec->name, job);
	if (!job_is_finished(job)) {
		join_tenant(model, job);
		g_queue_push_tail_link(&model->unfinished, &job->unfinished_node);
	}
	return job;
}

void job_retire(struct model *model, struct job *job)
{
	assert(job->open == NULL && job->tenant != NULL && job->tenant->jobs > 0);
	g_queue_unlink(&model->unfinished, &job->unfinished_node);
	if (--job->tenant->jobs == 0)
		g_hash_table_remove(model->tenants, job->tenant->name);
	job->tenant = NULL;
}

void job_remove(struct model *model, struct job *job)
{
	/* Nothing may point at it any more. */
	assert(job->tenant == NULL && job->rank == NULL && job->choices == NULL && !job->is_dirty);
	assert(job->rounds.length == 0);
	assert(!timer_is_set(&job->pruning) && !timer_is_set(&job->backoff));
	g_queue_unlink(&model->kept, &job->kept_node);
	g_hash_table_remove(model->jobs, GUINT_TO_POINTER(job->record.id));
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
}

struct round *round_add(struct model *model, struct job *job, const struct round_record *record)
{
	struct round *round = g_new(struct round, 1);

	*round = (struct round){
		.record = *record,
		.job = job,
		.opening_tick = model->ticks,
		.gangs = g_ptr_array_new_with_free_func(g_free),
	};
	round_set_demand(round, record->demand);
	g_queue_push_tail(&job->rounds, round);
	if (!round_is_closed(round)) {
		assert(job->open == NULL && !job_is_finished(job));
		job->open = round;
		g_queue_push_tail_link(&model->active, &job->active_node);
	}
	return round;
}

int64_t round_waited(const struct round *round, int64_t now)
{
	const struct round_record *record = &round->record;

	if (record->filled != 0)
		return record->filled - record->opened;
	return (record->closed != 0 ? record->closed : now) - record->opened;
}

/* `sources` has the old position of each attribute, or -1. */
static void reorder(double *to, const double *from, const int *sources, uint32_t count,
                    double missing)
{
	for (uint32_t i = 0; i < count; i++)
		to[i] = sources[i] >= 0 ? from[sources[i]] : missing;
}

static void reorder_leases(struct model *model, struct round *round, const int *sources)
{
	uint32_t count = model->settings.attributes.count;

	assert(round->bindings.length == 0);
	for (GList *node = round->leases.head; node != NULL; node = node->next) {
		struct lease *lease = node->data;
		double *values = g_new(double, count);

		reorder(values, lease->record.values, sources, count, VALUE_MISSING);
		g_free(lease->record.values);
		lease->record.values = values;
		lease->record.value_count = count;
		journal_write(model, &lease->mark, RECORD_LEASE, &lease->record);
	}
}

void model_reorder_attributes(struct model *model)
{
	const struct attribute_list *attributes = &model->settings.attributes;
	int sources[DEVICE_ATTRIBUTES_MAX] = {0};

	if (attributes->id == model->server.attributes.id)
		return;
	for (uint32_t i = 0; i < attributes->count; i++)
		sources[i] = attribute_list_find(&model->server.attributes, attributes->names[i]);
	EACH_JOB(job, model, kept) {
		double usage[DEVICE_ATTRIBUTES_MAX] = {0};

		reorder(usage, job->usage, sources, attributes->count, 0);
		memcpy(job->usage, usage, sizeof(usage));
		for (GList *node = job->rounds.head; node != NULL; node = node->next)
			reorder_leases(model, node->data, sources);
	}
	model->server.attributes = *attributes;
	journal_server(model);
}
