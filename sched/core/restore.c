/* From stored records back to a running core. A store may be damaged, so each record is checked. */
#include "sched/core/state.h"

/* A lease's bucket of the device table is seldom in the cache. So leases wait in batches, and the
 * buckets of one are fetched together while the one before is restored. */
#define LEASES_AHEAD 16

struct waiting_leases {
	size_t added;
	size_t restored;
	struct waiting_lease {
		struct lease_record record;
		double values[LEASE_VALUES_MAX];
		uint8_t result[REPORT_RESULT_MAX];
	} each[2 * LEASES_AHEAD];
};

/* A lease has so many bits for each of its times, and for those with a timeout added. */
static bool is_time(int64_t time)
{
	return time >= 0 && time <= LEASE_TIME_MAX / 2;
}

static struct waiting_lease *waiting_at(struct waiting_leases *waiting, size_t number)
{
	return &waiting->each[number % G_N_ELEMENTS(waiting->each)];
}

/* Serials count up from here, and must never come round to 0. */
static bool is_serial(uint64_t serial)
{
	return serial > 0 && serial <= INT64_MAX;
}

static bool refuse_memory(GError **error)
{
	return refuse(error, PROBLEM_LIMIT, "the device table has no space for all that is stored");
}

static bool restore_server(struct core *core, const struct server_record *record, GError **error)
{
	if (!is_time(record->clock))
		return refuse(error, PROBLEM_FAILED, "the stored clock is out of range");
	if (!is_time(record->ticket_key_since) || !is_serial(record->next_lease) ||
	    record->next_job == 0)
		return refuse(error, PROBLEM_FAILED, "the stored record of the server is damaged");
	core->model.server = *record;
	core_set_time(core, record->clock);
	return true;
}

static bool restore_job(struct model *model, const struct job_record *record, GError **error)
{
	if (record->id == 0 || record->id >= model->server.next_job ||
	    !is_time(record->registered) || !is_time(record->finished) ||
	    record->waited < -LEASE_TIME_MAX || record->waited > LEASE_TIME_MAX ||
	    !is_time(record->paused) || !is_time(record->forgotten) ||
	    (record->deleted ? record->finished == 0
	                     : job_by_name(model, record->spec->name) != NULL)) {
		job_spec_free(record->spec);
		return refuse(error, PROBLEM_FAILED, "the stored job %u is damaged", record->id);
	}

	struct job *job = job_add(model, record, error);

	if (job == NULL)
		return false;
	job_info_init(job);
	return true;
}

static bool restore_round(struct model *model, const struct round_record *record, GError **error)
{
	struct job *job = job_by_id(model, record->job);

	if (job == NULL || record->number == 0 || record->number > job->record.rounds_opened ||
	    record->demand == 0 || !is_time(record->opened) || !is_time(record->quorum_met) ||
	    !is_time(record->filled) || !is_time(record->closed) || !is_time(record->paused_for) ||
	    job_find_round(job, record->number) != NULL ||
	    (record->state == ROUND_OPEN && (job->open != NULL || job_is_finished(job))))
		return refuse(error, PROBLEM_FAILED,
		              "the stored round %u of job %u does not fit its job", record->number,
		              record->job);

	struct round *round = round_add(model, job, record);

	if (round_is_closed(round))
		round_show_closed(model, round);
	return true;
}

/* Whether the other members of a held or running lease agree with that state. Its round may have
 * closed since it was stored. */
static bool can_be_live(const struct lease_record *record)
{
	return record->reason == GONE_UNKNOWN && !record->confirmed && !record->is_set_aside &&
	       (record->state == LEASE_HELD) == (record->started == 0);
}

static bool is_whole(const struct lease_record *record)
{
	return is_serial(record->token.serial) && record->seat < ROUND_SEATS_MAX &&
	       record->state != LEASE_BINDING && record->state <= LEASE_ENDED &&
	       record->reason <= GONE_PREEMPTED && record->result.size <= REPORT_RESULT_MAX &&
	       (!record->is_set_aside || record->reason != GONE_UNKNOWN) &&
	       record->value_count <= LEASE_VALUES_MAX && is_time(record->accepted) &&
	       is_time(record->started) && is_time(record->ended) &&
	       (record->state >= LEASE_REPORTED || can_be_live(record));
}

/* Whether an earlier lease still has the same seat, or the same device. */
static bool is_second_lease(const struct model *model, const struct lease_record *record,
                            const struct round *round)
{
	return lease_holds_seat(round_lease(round, record->seat)) ||
	       device_holding(shm_find_device(model->shm, &record->device)) != NULL;
}

/* No lease holds a seat in a gang that is set aside, and none follows one that was. */
static bool fits_seat(const struct lease_record *record, const struct round *round)
{
	const struct lease *former = round_lease(round, record->seat);
	uint32_t size = round_spec(round)->gang_size;
	const struct gang *gang = record->seat / size < round->gangs->len
	                                  ? round->gangs->pdata[record->seat / size]
	                                  : NULL;

	if (round->record.has_payloads && record->seat >= round->seats)
		return false;
	if (former != NULL && lease_is_set_aside(former))
		return false;
	if (gang == NULL)
		return true;
	if (gang->has_failed)
		return record->reason != GONE_UNKNOWN && !record->is_set_aside;
	return !record->is_set_aside || gang->taken == 0;
}

static bool refuse_lease(uint64_t serial, GError **error)
{
	return refuse(error, PROBLEM_FAILED,
	              "the stored lease %" G_GUINT64_FORMAT " does not fit its round", serial);
}

static bool restore_lease(struct core *core, const struct lease_record *record, GError **error)
{
	struct model *model = &core->model;
	struct job *job = job_by_id(model, record->job);
	struct round *round = job != NULL ? job_find_round(job, record->round) : NULL;

	if (round == NULL || is_second_lease(model, record, round) || !fits_seat(record, round))
		return refuse_lease(record->token.serial, error);
	return lease_restore(&core->life, round, record,
	                     !round_is_closed(round) ||
	                             round_tombstones_expire(model, round) > model->now) ||
	       refuse_memory(error);
}

/* Restores the oldest of the leases that wait, until at most so many are left. */
static bool restore_waiting_leases(struct core *core, unsigned most, GError **error)
{
	struct waiting_leases *waiting = core->waiting_leases;

	while (waiting->added - waiting->restored > most)
		if (!restore_lease(core, &waiting_at(waiting, waiting->restored++)->record, error))
			return false;
	return true;
}

static bool queue_lease(struct core *core, const struct lease_record *record, GError **error)
{
	if (!is_whole(record))
		return refuse_lease(record->token.serial, error);
	core->model.server.next_lease =
		MAX(core->model.server.next_lease, record->token.serial + 1);
	if (core->waiting_leases == NULL)
		core->waiting_leases = g_new0(struct waiting_leases, 1);

	struct waiting_leases *waiting = core->waiting_leases;
	struct waiting_lease *copy = waiting_at(waiting, waiting->added++);

	copy->record = *record;
	copy->record.values = copy->values;
	for (uint32_t i = 0; i < record->value_count; i++)
		copy->values[i] = record->values[i];
	if (record->result.size > 0)
		copy->record.result.bytes =
			memcpy(copy->result, record->result.bytes, record->result.size);
	if (waiting->added % LEASES_AHEAD != 0)
		return true;

	uint64_t hashes[LEASES_AHEAD];

	for (size_t i = 0; i < LEASES_AHEAD; i++)
		hashes[i] = hash_of_device(
			&core->model, &waiting_at(waiting, waiting->added - 1 - i)->record.device);
	for (size_t i = 0; i < LEASES_AHEAD; i++)
		device_table_probe(core->model.shm->devices, hashes[i]);
	return restore_waiting_leases(core, LEASES_AHEAD, error);
}

static bool finish_leases(struct core *core, GError **error)
{
	bool fit = core->waiting_leases == NULL || restore_waiting_leases(core, 0, error);

	g_clear_pointer(&core->waiting_leases, g_free);
	return fit;
}

static bool restore_revocation(struct model *model, const struct device_id *id, GError **error)
{
	if (revocation_add(model, id) == NULL)
		return refuse_memory(error);
	device_table_show_revocation(model->shm->devices, id);
	return true;
}

static bool restore_series(struct model *model, const struct series_record *record, GError **error)
{
	if (record->id == 0 ||
	    (!record->deleted && series_by_name(model, record->tenant, record->name) != NULL))
		return refuse(error, PROBLEM_FAILED, "the stored series %u is damaged", record->id);
	series_add(model, record);
	return true;
}

static bool refuse_input(uint32_t job, uint32_t round, GError **error)
{
	return refuse(error, PROBLEM_FAILED,
	              "the stored payloads of round %u of job %u are damaged", round, job);
}

static bool can_brief(const struct briefing_record *record)
{
	return record->endpoint.size <= JOB_ENDPOINT_MAX &&
	       record->payload.size <= JOB_PAYLOAD_MAX && is_time(record->exec_timeout) &&
	       is_time(record->heartbeat_timeout);
}

static bool restore_part(struct model *model, const struct change *record, GError **error)
{
	struct job *job = job_by_id(model, record->part->job);
	struct round *round = job != NULL ? job_find_round(job, record->part->round) : NULL;

	/* The server stopped while it stored these, so their round never opened. */
	if (job != NULL && record->kind == RECORD_INPUT &&
	    record->part->round > job->record.rounds_opened) {
		journal_erase(model, &(struct journal_mark){0}, RECORD_INPUT, record->input);
		return true;
	}
	if (round != NULL && record->kind == RECORD_BRIEFING && can_brief(record->briefing)) {
		briefings_restore(model, round, record->briefing);
		return true;
	}
	return (round != NULL && record->kind == RECORD_INPUT &&
	        input_restore(round, record->input)) ||
	       refuse_input(record->part->job, record->part->round, error);
}

bool core_restore(struct core *core, const struct change *record, GError **error)
{
	assert(core->model.ticks == 0);
	if (record->kind > RECORD_LEASE && !finish_leases(core, error))
		return false;
	switch (record->kind) {
	case RECORD_SERVER:
		return restore_server(core, record->server, error);
	case RECORD_JOB:
		return restore_job(&core->model, record->job, error);
	case RECORD_ROUND:
		return restore_round(&core->model, record->round, error);
	case RECORD_LEASE:
		return queue_lease(core, record->lease, error);
	case RECORD_REVOCATION:
		return restore_revocation(&core->model, &record->revocation->device, error);
	case RECORD_BRIEFING:
	case RECORD_INPUT:
		return restore_part(&core->model, record, error);
	case RECORD_ATTRIBUTES:
		attributes_restore(&core->model, record->attributes);
		return true;
	case RECORD_SERIES:
		return restore_series(&core->model, record->series, error);
	case RECORD_PARTICIPANTS:
		return series_restore_participants(&core->model, record->participants) ||
		       refuse(error, PROBLEM_FAILED,
		              "the stored participants of series %u are damaged, or there is no "
		              "memory for them",
		              (uint32_t)(record->participants->key >> 32));
	case RECORD_AUDIT:
		return audit_restore(&core->model, record->audit) ||
		       refuse(error, PROBLEM_FAILED,
		              "the stored entry %" G_GUINT64_FORMAT
		              " of the audit trail is damaged",
		              record->audit->id);
	}
	return refuse(error, PROBLEM_FAILED, "a stored record is of no known kind");
}

/* The former attribute lists are loaded last, so only now is it known which a lease has. */
static bool resume_round(struct core *core, struct round *round, GError **error)
{
	struct model *model = &core->model;

	EACH_LEASE(lease, round) {
		const struct former_attributes *former = lease_former_attributes(model, lease);
		const struct attribute_list *list =
			former != NULL ? &former->record.attributes : &model->server.attributes;
		uint32_t count = lease->shared.value_count;
		uint32_t series = round->job->limits.series;
		const struct lease *ahead = round_lease(round, lease->shared.seat + LEASES_AHEAD);

		/* Leases lie in the order of their serials, and so mixed with other rounds'. */
		if (ahead != NULL) {
			__builtin_prefetch(ahead);
			__builtin_prefetch(&ahead->shared.seat);
			__builtin_prefetch(ahead->values);
		}
		if (count < list->count ||
		    count > list->count + (attribute_list_has_tags(list) ? DEVICE_TAGS_MAX : 0) ||
		    (series != 0 && lease->state == LEASE_HELD &&
		     series_table_find(model->shm->series, series, &lease->shared.device) ==
		             NO_PARTICIPANT))
			return refuse_lease(lease->shared.token.serial, error);
		attributes_count(model, lease, +1);
		if (lease->reason == GONE_PREEMPTED)
			preemption_restore(&core->placer, lease);
	}
	if (!input_resume(model, round))
		return refuse_input(round->record.job, round->record.number, error);
	round_resume(&core->life, round);
	return true;
}

static int by_finish(const void *a, const void *b)
{
	int64_t first = (*(const struct job *const *)a)->record.finished;
	int64_t second = (*(const struct job *const *)b)->record.finished;

	return (first > second) - (first < second);
}

static bool resume_jobs(struct core *core, GError **error)
{
	g_autoptr(GPtrArray) finished = g_ptr_array_new();

	EACH_JOB(job, &core->model, kept) {
		if (!job_is_finished(job) && !series_set_limits(&core->model, job))
			return refuse(error, PROBLEM_FAILED,
			              "the stored job %s needs a series that is not stored",
			              job->record.spec->name);
		listing_set_limits(job->listing, &job->limits);
		EACH_ROUND(round, job)
			if (!resume_round(core, round, error))
				return false;
		if (!job_is_finished(job))
			continue;
		g_clear_pointer(&job->times.timings, g_array_unref);
		g_ptr_array_add(finished, job);
	}
	g_ptr_array_sort(finished, by_finish);
	for (guint i = 0; i < finished->len; i++)
		job_schedule_pruning(&core->life, finished->pdata[i]);
	return true;
}

bool core_start(struct core *core, GError **error)
{
	struct model *model = &core->model;

	if (!finish_leases(core, error))
		return false;
	core->placer.preemption.first_serial = model->server.next_lease;
	if (!resume_jobs(core, error))
		return false;
	attributes_change(model);
	if (!ranker_register_jobs(&core->ranker, error))
		return false;
	core->committed_next_lease = model->sealed.next_lease = model->server.next_lease;
	preemption_note_no_sample(&core->placer);
	keys_renew(model);
	audit_schedule(model);
	core_grant_grace(core);
	return true;
}

void core_disown_lost(struct core *core, uint64_t first_serial)
{
	struct model *model = &core->model;
	struct server_record *server = &model->server;

	assert(model->ticks == 0);
	if (server->next_lease >= first_serial)
		return;
	server->next_lease = first_serial;
	/* A lost ticket names a job's id and a time, and both will come again. */
	keys_make(model, server->ticket_keys, sizeof(server->ticket_keys));
	journal_server(model);
	model->dirty.plan = true;
}
