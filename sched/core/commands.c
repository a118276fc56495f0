/* What owners ask of the core, about jobs, rounds, seats and devices. */
#include "sched/core/state.h"

struct job *core_find_job(const struct core *core, const char *name)
{
	/* Every command on a job, a round or a seat starts here. */
	assert(on_thread(core->thread));
	return job_by_name(&core->model, name);
}

struct job *core_job_by_id(const struct core *core, uint32_t id)
{
	return job_by_id(&core->model, id);
}

static struct job *resubmit(struct job *job, struct job_spec *spec, GError **error)
{
	spec->paused = false;

	bool same = job_spec_equal(job->record.spec, spec);

	if (!same) {
		refuse(error, PROBLEM_CONFLICT,
		       "a different job is named %s already%s; choose another name, or %s",
		       spec->name,
		       job_is_finished(job) ? ", and is kept though it has finished" : "",
		       job_is_finished(job) ? "free this one with `musterctl job delete`"
		                            : "change that job with `musterctl job apply`");
	}
	job_spec_free(spec);
	return same ? job : NULL;
}

static bool admit(struct core *core, struct job *job, GError **error)
{
	const char *late_key = job_spec_late_key(job->record.spec);

	if (late_key != NULL && !model_check_upgraded(&core->model, late_key, error))
		return false;
	if (core->model.unfinished.length > UNFINISHED_JOBS_MAX)
		return refuse(error, PROBLEM_LIMIT,
		              "there are %d unfinished jobs already; finish some",
		              UNFINISHED_JOBS_MAX);
	return series_check(&core->model, job, job->record.spec, error) &&
	       job_register(&core->ranker, job, error);
}

struct job *core_submit(struct core *core, struct job_spec *spec, bool *created, GError **error)
{
	struct model *model = &core->model;
	struct job *job = core_find_job(core, spec->name);
	struct job_record record = {
		.id = model->server.next_job, .spec = spec, .registered = model->now};

	*created = false;
	/* A job keeps its spelling when a reload makes a version of a number. */
	if ((job == NULL || !job_spec_equal(job->record.spec, spec)) &&
	    !job_spec_settle(spec, &model->settings.attributes, error)) {
		job_spec_free(spec);
		return NULL;
	}
	if (job != NULL)
		return resubmit(job, spec, error);
	if (!tenant_admits(model, spec, NULL, error)) {
		job_spec_free(spec);
		return NULL;
	}
	keys_make(model, record.key, sizeof(record.key));
	job = job_add(model, &record, error);
	if (job == NULL)
		return NULL;
	job_info_init(job);
	/* An earlier failure of a policy must not be taken for a refusal of this job. */
	ranker_log_failure(&core->ranker);
	if (!admit(core, job, error)) {
		job_retire(model, job);
		job_unregister(&core->ranker, job);
		job_remove(model, job);
		stack_take_failure(core->ranker.stack, NULL);
		return NULL;
	}
	model->server.next_job++;
	series_join(model, job);
	series_set_limits(model, job);
	listing_set_limits(job->listing, &job->limits);
	job_set_paused(&core->life, job, spec->paused);
	spec->paused = false;
	journal_job(model, job);
	model->dirty.owner_waits = true;
	if (spec->auto_open)
		round_open(&core->life, job, spec->demand);
	*created = true;
	return job;
}

void core_finish_job(struct core *core, struct job *job)
{
	if (job_is_finished(job))
		return;
	core->model.dirty.owner_waits = true;
	job_finish(&core->life, job);
}

static bool check_demand(const struct job *job, uint32_t demand, GError **error)
{
	if (demand == 0)
		return refuse(error, PROBLEM_INVALID, "demand must be at least 1");
	if (demand > ROUND_SEATS_MAX || job_spec_seats(job->record.spec, demand) > ROUND_SEATS_MAX)
		return refuse(error, PROBLEM_INVALID,
		              "a demand of %u needs more than the %d seats that "
		              "a round may have",
		              demand, ROUND_SEATS_MAX);
	return true;
}

/* Of payloads that have been pruned, only the number is known. */
static bool has_input(const struct round *round, const struct round_input *input)
{
	if (round_input(round) != NULL)
		return round_input_equal(round_input(round), input);
	return round->record.has_payloads && round_input_seats(input) == round->record.demand;
}

static struct round *reopen(struct job *job, uint32_t number, uint32_t demand,
                            const struct round_input *input, GError **error)
{
	struct round *round = job_find_round(job, number);
	const char *name = job->record.spec->name;

	if (round == NULL) {
		refuse(error, PROBLEM_NOT_FOUND, "round %u of %s is no longer kept", number, name);
	} else if (input != NULL && !has_input(round, input)) {
		refuse(error, PROBLEM_CONFLICT,
		       "round %u of %s was opened already, with another payload or endpoint; %s",
		       number, name,
		       job->record.spec->auto_open ? "a job with `auto` opens its rounds itself"
		                                   : "give these to the next round");
	} else if (demand != 0 && demand != round->record.demand) {
		refuse(error, PROBLEM_CONFLICT,
		       "round %u of %s was opened already, and has a demand "
		       "of %u; resize it to change that",
		       number, name, round->record.demand);
	} else {
		return round;
	}
	return NULL;
}

static bool check_can_open(const struct job *job, uint32_t number, GError **error)
{
	const struct job_record *record = &job->record;
	const char *name = record->spec->name;

	if (job_is_finished(job))
		return refuse(error, PROBLEM_CONFLICT, "%s has finished", name);
	if (job->open != NULL)
		return refuse(error, PROBLEM_CONFLICT, "round %u of %s is still open",
		              record->rounds_opened, name);
	if (number != record->rounds_opened + 1)
		return refuse(error, PROBLEM_CONFLICT, "the next round of %s is %u, not %u", name,
		              record->rounds_opened + 1, number);
	return true;
}

static bool check_input(const struct model *model, const struct job *job,
                        const struct round_input *input, GError **error)
{
	uint32_t gang_size = job->record.spec->gang_size;

	if (round_input_seats(input) % gang_size != 0)
		return refuse(error, PROBLEM_INVALID,
		              "%u payloads do not make whole gangs of %u, which is the gang_size",
		              round_input_seats(input), gang_size);
	return model_check_upgraded(model, "a round's own payload or endpoint", error) &&
	       input_check_space(model, input, error);
}

static struct round *open_next(struct core *core, struct job *job, uint32_t demand,
                               struct round_input *input, GError **error)
{
	if ((round_input_seats(input) == 0 && !check_demand(job, demand, error)) ||
	    (input != NULL && !check_input(&core->model, job, input, error)))
		return NULL;
	core->model.dirty.owner_waits = true;
	return input != NULL ? round_open_with(&core->life, job, demand, round_input_ref(input))
	                     : round_open(&core->life, job, demand);
}

struct round *core_open_round(struct core *core, struct job *job, uint32_t number, uint32_t demand,
                              struct round_input *input, bool *created, GError **error)
{
	uint32_t payloads = round_input_seats(input);
	struct round *round = NULL;

	*created = false;
	if (number == 0) {
		refuse(error, PROBLEM_INVALID, "rounds count from 1");
	} else if (payloads != 0 && demand != 0 && demand != payloads) {
		refuse(error, PROBLEM_INVALID,
		       "the demand is %u, but there are %u payloads; leave the demand out", demand,
		       payloads);
	} else if (number <= job->record.rounds_opened) {
		round = reopen(job, number, demand, input, error);
		*created = round != NULL && input != NULL && round_input(round) == input;
	} else if (check_can_open(job, number, error) && job->staged == NULL) {
		round = open_next(core, job, payloads ?: demand ?: job->record.spec->demand, input, error);
		*created = round != NULL;
	}
	round_input_unref(input);
	return round;
}

static bool check_open(const struct round *round, GError **error)
{
	if (round_is_closed(round))
		return refuse(error, PROBLEM_CONFLICT, "round %u of %s is closed",
		              round->record.number, round_spec(round)->name);
	return true;
}

bool core_resize_round(struct core *core, struct round *round, uint32_t demand, GError **error)
{
	if (demand == round->record.demand)
		return true;
	if (round->record.has_payloads)
		return refuse(error, PROBLEM_CONFLICT,
		              "round %u of %s has a payload for each seat, so it cannot be resized",
		              round->record.number, round_spec(round)->name);
	if (!check_open(round, error) || !check_demand(round->job, demand, error))
		return false;
	core->model.dirty.owner_waits = true;
	round_resize(&core->life, round, demand);
	return true;
}

bool core_seal_round(struct core *core, struct round *round, GError **error)
{
	if (round->record.sealed)
		return true;
	if (!check_open(round, error))
		return false;
	round->record.sealed = true;
	journal_round(&core->model, round);
	round_shed(&core->life, round);
	return true;
}

void core_end_round(struct core *core, struct round *round)
{
	if (!round_is_closed(round))
		round_close(&core->life, round, ROUND_ENDED, FAILURE_NONE);
}

bool core_confirm_seat(struct core *core, struct round *round, uint32_t seat, uint32_t attempt,
                       bool failed, GError **error)
{
	struct lease *lease = round->stage < STAGE_PRUNING ? round_lease(round, seat) : NULL;
	bool is_known = lease != NULL && attempt <= lease->shared.attempt - (lease->started == 0);

	if (!is_known && seat >= round->seats)
		return refuse(error, PROBLEM_NOT_FOUND,
		              "there is no seat %u: the round has %u, from 0", seat, round->seats);
	if (!is_known || (attempt == 0 && lease->started == 0))
		return refuse(error, PROBLEM_CONFLICT, "no device has run in seat %u%s", seat,
		              attempt != 0 ? " as that attempt" : " yet");
	if (attempt == 0)
		attempt = lease->shared.attempt;

	bool holds = attempt == lease->shared.attempt && lease_holds_seat(lease);

	if (failed ? !holds : holds && lease->confirmed)
		return true;
	if (!check_open(round, error))
		return false;
	if (!holds)
		return refuse(error, PROBLEM_CONFLICT, "attempt %u has lost seat %u", attempt,
		              seat);
	if (failed) {
		lease_end(&core->life, lease, GONE_REVOKED);
	} else {
		/* The owner may have the result before the device's report arrives. */
		if (lease_is_live(lease))
			lease_report(&core->life, lease, 0);
		lease_confirm(&core->life, lease);
	}
	round_changed(&core->life, round);
	return true;
}

bool core_revoke(struct core *core, const struct device_id *id, GError **error)
{
	struct model *model = &core->model;

	if (revocation_find(model, id) != NULL)
		return true;
	if (g_sequence_get_length(model->revocations) >= REVOCATIONS_MAX)
		return refuse(
			error, PROBLEM_LIMIT,
			"%d devices are revoked, which is the limit; rotate the fleet key, and "
			"then reinstate those that only had the old one",
			REVOCATIONS_MAX);

	struct revocation *revocation = revocation_add(model, id);

	if (revocation == NULL)
		return refuse(error, PROBLEM_LIMIT,
		              "the device table has no space for a revocation");

	struct lease *holding = device_holding(shm_find_device(model->shm, id));

	journal_write(model, &revocation->mark, RECORD_REVOCATION, &revocation->record);
	offenders_note_revoked(core->fleet.offenders, id, true);
	if (holding != NULL)
		lease_take_away(&core->life, holding, GONE_REVOKED);
	return true;
}

void core_reinstate(struct core *core, const struct device_id *id)
{
	GSequenceIter *position = revocation_find(&core->model, id);

	if (position == NULL)
		return;

	struct revocation *revocation = g_sequence_get(position);

	journal_erase(&core->model, &revocation->mark, RECORD_REVOCATION, &revocation->record);
	revocation_remove(&core->model, position);
	offenders_note_revoked(core->fleet.offenders, id, false);
}

struct series *core_find_series(const struct core *core, const char *tenant, const char *name)
{
	return series_by_name(&core->model, tenant, name);
}

bool core_delete_series(struct core *core, struct series *series, GError **error)
{
	if (series->users > 0)
		return refuse(error, PROBLEM_CONFLICT,
		              "unfinished jobs belong to the series %s or exclude it; finish them "
		              "first",
		              series->record.name);
	series_delete(&core->model, series);
	return true;
}

bool core_instruct(struct core *core, const char *document, GError **error)
{
	ranker_log_failure(&core->ranker);
	if (!stack_instruct(core->ranker.stack, document, error))
		return false;
	core->next_tick = core->model.now;
	return true;
}

bool core_check_audit(const struct core *core, GError **error)
{
	return model_check_upgraded(&core->model, "the audit trail", error);
}

void core_audit(struct core *core, const struct audit_record *record, struct job *opener)
{
	if (core->model.keeps_old_format || core->model.settings.keep.audit == 0)
		return;
	if (opener == NULL) {
		audit_append(&core->model, audit_entry_create(record));
		return;
	}
	assert(opener->staged != NULL && opener->staged->audit == NULL);
	opener->staged->audit = audit_entry_create(record);
}
