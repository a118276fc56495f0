/* From stored records back to a running core. */
#include "sched/core/configure.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/model/keys.h"
#include "sched/core/lifecycle/leases.h"
#include "sched/core/revocations.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/state.h"
#include "sched/view/view.h"

static bool restore_round(struct core *core, const struct round_record *record, GError **error)
{
	struct job *job = job_by_id(core, record->job);

	if (job == NULL || record->demand == 0 ||
	    (record->state == ROUND_OPEN && (job->open != NULL || job->record.finished != 0)))
		return refuse(error, PROBLEM_FAILED,
		              "the stored round %u of job %u does not fit its job", record->number,
		              record->job);
	round_restore(core, job, record);
	return true;
}

static bool restore_lease(struct core *core, const struct lease_record *record, GError **error)
{
	struct job *job = job_by_id(core, record->job);
	struct round *round = job != NULL ? job_find_round(job, record->round) : NULL;

	if (round == NULL || record->seat >= ROUND_SEATS_MAX || record->state == LEASE_BINDING ||
	    record->value_count != core->server.attributes.count ||
	    (record->state < LEASE_REPORTED && round_is_closed(round)))
		return refuse(error, PROBLEM_FAILED,
		              "the stored lease %" G_GUINT64_FORMAT " does not fit its round",
		              record->token.serial);
	lease_restore(core, round, record);
	return true;
}

bool core_restore(struct core *core, const struct change *record, GError **error)
{
	switch (record->kind) {
	case RECORD_SERVER:
		core->server = *record->server;
		core_set_time(core, core->server.clock);
		return true;
	case RECORD_JOB:
		return job_restore(core, record->job, error) != NULL;
	case RECORD_ROUND:
		return restore_round(core, record->round, error);
	case RECORD_LEASE:
		return restore_lease(core, record->lease, error);
	case RECORD_REVOCATION:
		revocation_restore(core, record->revocation);
		return true;
	}
	return refuse(error, PROBLEM_FAILED, "a stored record is of no known kind");
}

bool core_start(struct core *core, GError **error)
{
	configure_attributes(core);
	EACH_JOB(job, core, kept) {
		for (GList *link = job->rounds.head; link != NULL; link = link->next) {
			round_resume(core, link->data);
			job_note_timing(job, link->data);
		}
	}
	if (!configure_jobs(core, error))
		return false;
	core->stored_next_lease = core->server.next_lease;
	keys_start(core);
	core_grant_grace(core);
	return true;
}
