#include "sched/core/lifecycle/jobs.h"

#include "sched/core/model/keys.h"
#include "sched/core/lifecycle/pruning.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"
#include "sched/view/view.h"
#include "shm/device_hash.h"

struct job *job_by_id(const struct core *core, uint32_t id)
{
	return g_hash_table_lookup(core->jobs, GUINT_TO_POINTER(id));
}

struct job *core_find_job(const struct core *core, const char *name)
{
	return g_hash_table_lookup(core->job_names, name);
}

struct round *job_find_round(const struct job *job, uint32_t number)
{
	for (const GList *link = job->rounds.tail; link != NULL; link = link->prev)
		if (((struct round *)link->data)->record.number == number)
			return link->data;
	return NULL;
}

void job_store(struct core *core, struct job *job)
{
	journal_write(&core->journal, &job->mark, RECORD_JOB, &job->record);
}

static struct listing *make_listing(struct core *core, const struct job_record *record,
                                    GBytes *constraint)
{
	const struct job_spec *spec = record->spec;
	gsize code_size;
	const void *code = g_bytes_get_data(constraint, &code_size);
	size_t endpoint_size = strlen(spec->endpoint);
	size_t payload_size = strlen(spec->payload);
	size_t size = sizeof(struct listing) + code_size + endpoint_size + payload_size;
	struct listing *listing =
		region_alloc(core->shm->region, ARENA_PLANS, size, alignof(struct listing));

	if (listing == NULL)
		return NULL;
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

static bool list_job(struct core *core, struct job *job, GError **error)
{
	GBytes *constraint = condition_code(job->record.spec->private_constraint, error);

	if (constraint == NULL)
		return false;
	job->listing = make_listing(core, &job->record, constraint);
	g_bytes_unref(constraint);
	if (job->listing == NULL)
		return refuse(error, PROBLEM_LIMIT, "the plan has no room for another job");
	if (job->listing->constraint_size > 0)
		job->constraint_hash =
			XXH3_64bits(job->listing->text, job->listing->constraint_size) | 1;
	return true;
}

static void enrol(struct core *core, struct job *job)
{
	const char *name = job->record.spec->tenant;
	struct tenant *tenant = g_hash_table_lookup(core->tenants, name);

	if (tenant == NULL) {
		tenant = g_new0(struct tenant, 1);
		g_strlcpy(tenant->name, name, sizeof(tenant->name));
		g_hash_table_insert(core->tenants, tenant->name, tenant);
	}
	tenant->jobs++;
	job->tenant = tenant;
	g_queue_push_tail_link(&core->unfinished, &job->unfinished_link);
}

static void retire(struct core *core, struct job *job)
{
	g_queue_unlink(&core->unfinished, &job->unfinished_link);
	if (job->standing != NULL) {
		job_tell(core, job, JOB_FINISHED);
		core->terms -= job->standing->eligible->count;
	}
	g_clear_pointer(&job->standing, standing_free);
	job->view.resources = NULL;
	if (--job->tenant->jobs == 0)
		g_hash_table_remove(core->tenants, job->tenant->name);
	job->tenant = NULL;
	timer_cancel(&core->timers, &job->rest);
}

struct job *job_restore(struct core *core, const struct job_record *record, GError **error)
{
	struct job *job = g_new0(struct job, 1);

	job->record = *record;
	job->kept_link.data = job->unfinished_link.data = job->active_link.data = job;
	if (!list_job(core, job, error)) {
		job_free_memory(job);
		return NULL;
	}
	budget_init(&job->budget);
	job_describe(job);
	g_queue_push_tail_link(&core->kept, &job->kept_link);
	g_hash_table_insert(core->jobs, GUINT_TO_POINTER(record->id), job);
	g_hash_table_insert(core->job_names, record->spec->name, job);
	if (record->finished == 0)
		enrol(core, job);
	else
		job_schedule_pruning(core, job);
	return job;
}

void job_free_memory(struct job *job)
{
	while (!g_queue_is_empty(&job->rounds))
		round_free_memory(g_queue_pop_head(&job->rounds));
	standing_free(job->standing);
	job_spec_free(job->record.spec);
	g_free(job);
}

void job_forget(struct core *core, struct job *job)
{
	g_queue_unlink(&core->kept, &job->kept_link);
	g_hash_table_remove(core->jobs, GUINT_TO_POINTER(job->record.id));
	g_hash_table_remove(core->job_names, job->record.spec->name);
	region_retire(core->shm->region, ARENA_PLANS, job->listing);
	job_free_memory(job);
}

static void finish(struct core *core, struct job *job)
{
	job->record.finished = core->now;
	job_changed(core, job);
	retire(core, job);
	job_store(core, job);
	job_schedule_pruning(core, job);
	planner_invalidate(core);
}

void job_note_timing(struct job *job, const struct round *round)
{
	const struct round_record *record = &round->record;
	int64_t waited = round_waited(round, record->closed);

	if (record->state == ROUND_OPEN || record->state == ROUND_FAILED)
		return;
	job->view.last_wait = in_seconds(waited);
	job->view.last_response = in_seconds(record->closed - record->opened - waited);
}

void job_move_on(struct core *core, struct job *job, const struct round *closed)
{
	struct job_record *record = &job->record;
	const struct job_spec *spec = record->spec;

	record->waited += round_waited(closed, core->now);
	if (closed->record.state != ROUND_FAILED) {
		record->rounds_done++;
		record->allocated_total += closed->record.allocated;
	}
	job_note_timing(job, closed);
	job_store(core, job);
	if (record->finished != 0 ||
	    (spec->total_round > 0 && record->rounds_done >= spec->total_round))
		finish(core, job);
	else if (spec->auto_open)
		round_open(core, job, spec->demand);
	else
		job_changed(core, job);
}

void core_finish_job(struct core *core, struct job *job)
{
	if (job->record.finished != 0)
		return;
	planner_hurry(core);
	job->record.finished = core->now;
	if (job->open != NULL)
		round_close(core, job->open, ROUND_ENDED, FAILURE_NONE);
	else
		finish(core, job);
}

static struct job *resubmit(struct job *job, struct job_spec *spec, GError **error)
{
	bool same = job_spec_equal(job->record.spec, spec);

	if (!same)
		refuse(error, PROBLEM_CONFLICT,
		       "a different job is named %s already%s; choose another name", spec->name,
		       job->record.finished != 0 ? ", and is kept though it has finished" : "");
	job_spec_free(spec);
	return same ? job : NULL;
}

static bool check_room(const struct core *core, GError **error)
{
	if (core->unfinished.length > UNFINISHED_JOBS_MAX)
		return refuse(error, PROBLEM_LIMIT,
		              "there are %d unfinished jobs already; finish some",
		              UNFINISHED_JOBS_MAX);
	return true;
}

struct job *core_submit(struct core *core, struct job_spec *spec, bool *created, GError **error)
{
	struct job *job = core_find_job(core, spec->name);
	struct job_record record = {
		.id = core->server.next_job, .spec = spec, .registered = core->now};

	*created = false;
	if (job != NULL)
		return resubmit(job, spec, error);
	keys_make(core, record.key, sizeof(record.key));
	job = job_restore(core, &record, error);
	if (job == NULL)
		return NULL;
	standing_log_failure(core);
	if (!check_room(core, error) || !job_take_standing(core, job, error)) {
		retire(core, job);
		job_forget(core, job);
		stack_take_failure(core->stack, NULL);
		return NULL;
	}
	core->server.next_job++;
	job_store(core, job);
	planner_hurry(core);
	if (spec->auto_open)
		round_open(core, job, spec->demand);
	*created = true;
	return job;
}
