/* From stored records back to a running core. A store may be damaged, so each record is checked. */
#include "sched/core/state.h"

static bool restore_job(struct model *model, const struct job_record *record, GError **error)
{
	struct job *job = job_add(model, record, error);

	if (job == NULL)
		return false;
	job_info_init(job);
	if (job_is_finished(job))
		job_schedule_pruning(model, job);
	return true;
}

static bool restore_round(struct model *model, const struct round_record *record, GError **error)
{
	struct job *job = job_by_id(model, record->job);

	if (job == NULL || record->demand == 0 ||
	    (record->state == ROUND_OPEN && (job->open != NULL || job_is_finished(job))))
		return refuse(error, PROBLEM_FAILED,
		              "the stored round %u of job %u does not fit its job", record->number,
		              record->job);
	round_add(model, job, record);
	return true;
}

/* Whether the other members of a held or running lease agree with that state. */
static bool can_be_live(const struct lease_record *record, const struct round *round)
{
	return !round_is_closed(round) && record->reason == GONE_UNKNOWN && !record->confirmed &&
	       (record->state == LEASE_HELD) == (record->started == 0);
}

static bool fits_round(const struct model *model, const struct lease_record *record,
                       const struct round *round)
{
	return round != NULL && record->seat < ROUND_SEATS_MAX && record->state != LEASE_BINDING &&
	       record->value_count == model->server.attributes.count &&
	       (record->state >= LEASE_REPORTED || can_be_live(record, round));
}

/* Whether an earlier lease still has the same seat, or the same device. */
static bool is_second_lease(const struct model *model, const struct lease_record *record,
                            const struct round *round)
{
	const struct seat *seat = round_seat(round, record->seat);
	uint64_t hash = hash_of_device(model, &record->device);

	return (seat != NULL && lease_holds_seat(seat->lease)) ||
	       device_holding(device_find(model, &record->device, hash)) != NULL;
}

static bool restore_lease(struct core *core, const struct lease_record *record, GError **error)
{
	struct job *job = job_by_id(&core->model, record->job);
	struct round *round = job != NULL ? job_find_round(job, record->round) : NULL;

	if (!fits_round(&core->model, record, round) ||
	    is_second_lease(&core->model, record, round))
		return refuse(error, PROBLEM_FAILED,
		              "the stored lease %" G_GUINT64_FORMAT " does not fit its round",
		              record->token.serial);
	lease_restore(&core->life, round, record);
	return true;
}

bool core_restore(struct core *core, const struct change *record, GError **error)
{
	assert(core->model.ticks == 0);
	switch (record->kind) {
	case RECORD_SERVER:
		core->model.server = *record->server;
		core_set_time(core, record->server->clock);
		return true;
	case RECORD_JOB:
		return restore_job(&core->model, record->job, error);
	case RECORD_ROUND:
		return restore_round(&core->model, record->round, error);
	case RECORD_LEASE:
		return restore_lease(core, record->lease, error);
	case RECORD_REVOCATION:
		revocation_add(&core->model, &record->revocation->device);
		return true;
	case RECORD_ATTRIBUTES:
		break;
	}
	return refuse(error, PROBLEM_FAILED, "a stored record is of no known kind");
}

bool core_start(struct core *core, GError **error)
{
	struct model *model = &core->model;

	model_reorder_attributes(model);
	EACH_JOB(job, model, kept)
		for (GList *node = job->rounds.head; node != NULL; node = node->next)
			round_resume(model, node->data);
	if (!ranker_register_jobs(&core->ranker, error))
		return false;
	core->committed_next_lease = model->server.next_lease;
	keys_renew(model);
	core_grant_grace(core);
	return true;
}
