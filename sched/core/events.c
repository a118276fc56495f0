/* What devices ask of the core. Each event may be a repeat, or may have been overtaken. */
#include "sched/core/state.h"

static struct answer gone(enum gone_reason reason)
{
	return (struct answer){.outcome = OUTCOME_GONE, .reason = reason};
}

static struct answer seated(const struct lease *lease)
{
	return (struct answer){.outcome = OUTCOME_SEATED, .serial = lease->shared.token.serial};
}

static struct answer ok(double speed)
{
	return (struct answer){.outcome = OUTCOME_OK, .speed = (float)speed};
}

static struct answer seat(struct core *core, struct round *round, const struct event *event)
{
	const struct lease *lease = lease_grant(&core->life, round, event);
	struct answer answer = lease != NULL ? seated(lease) : gone(GONE_FULL);

	round_changed(&core->life, round);
	return answer;
}

static struct answer accept_binding(struct core *core, struct lease *binding,
                                    const struct event *event)
{
	struct round *round = lease_round(binding);

	offenders_note_binding(core->fleet.offenders, binding, true);
	if (!job_fits(round->job, &event->device, &event->accept.profile)) {
		presence_note_absent(&core->fleet, binding, core->model.now);
		lease_take_away(&core->life, binding, GONE_INELIGIBLE);
		return gone(GONE_INELIGIBLE);
	}
	round->job->bindings_taken++;
	binding_drop(&core->model, binding);
	return seat(core, round, event);
}

static struct answer judge_offer(struct core *core, struct round *round,
                                 const struct device_entry *device, const struct event *event)
{
	const struct device_profile *profile = &event->accept.profile;
	struct job *job = round->job;

	if (!job_fits(job, &event->device, profile))
		return gone(GONE_INELIGIBLE);

	bool has_seat = is_offline(&core->model)
	                        ? stand_in(&core->placer, job, device_holding(device), event)
	                        : job_has_seat_for(&core->ranker, job, profile, &event->address) &&
	                                  allotment_take(&core->placer, job, device, event);

	return has_seat ? seat(core, round, event) : gone(GONE_FULL);
}

static struct answer accept_offer(struct core *core, struct round *round,
                                  const struct device_entry *device, const struct event *event)
{
	budget_note_accept(&core->planner, round->job, event);

	struct answer answer = judge_offer(core, round, device, event);

	if (answer.outcome != OUTCOME_SEATED) {
		budget_note_refusal(&core->planner, event);
		quotas_note_refusal(&core->planner, round->job);
	}
	return answer;
}

/* Whether a device may give up what it holds, to stand in for another job. */
static bool may_switch(const struct core *core, const struct lease *holding,
                       const struct event *accept)
{
	return is_offline(&core->model) && accept->accept.can_wait && lease_is_binding(holding) &&
	       !lease_binding(holding)->is_preempted;
}

static struct answer handle_accept(struct core *core, const struct device_entry *device,
                                   const struct event *event)
{
	struct lease *holding = device_holding(device);
	struct job *job = job_by_id(&core->model, event->accept.job);

	if (job == NULL)
		return gone(GONE_UNKNOWN);

	struct round *round = job->open;

	if (round == NULL || round->record.number != event->accept.round)
		return gone(GONE_ROUND_CLOSED);
	if (event->accept.turn != device_turn(device, round))
		return gone(GONE_SERVED);
	/* This comes first, since the series has counted that very seat. */
	if (holding != NULL && lease_round(holding) == round && !lease_is_binding(holding))
		return seated(holding);
	if (device_bar(&core->model, round, &event->device, device) != BARRED_NOT) {
		/* The job's limits may have changed since the device was bound. */
		if (holding != NULL && lease_round(holding) == round)
			lease_take_away(&core->life, holding, GONE_SERVED);
		return gone(GONE_SERVED);
	}
	if (holding != NULL && lease_round(holding) != round && !may_switch(core, holding, event))
		return gone(GONE_OTHER_LEASE);
	/* The attribute list changed while the event was on its way. The device will ask again. */
	if (event->accept.attribute_list != core->model.settings.attributes.id)
		return (struct answer){.outcome = OUTCOME_BUSY};
	fleet_check_claims(&core->fleet, &event->device, &event->address, &event->accept.profile);
	/* Even a device that is bound again has not seen the present private constraint. */
	if (job->oldest_offer != 0 &&
	    core->model.now - event->accept.offer_age_ms < job->oldest_offer)
		return gone(GONE_FULL);
	if (holding != NULL && lease_round(holding) == round)
		return accept_binding(core, holding, event);
	return accept_offer(core, round, device, event);
}

static struct lease *named_lease(const struct device_entry *device, const struct lease_token *token)
{
	struct lease *lease = device_lease_by_serial(device, token->serial);

	if (lease == NULL || lease_is_binding(lease) || lease->shared.token.secret != token->secret)
		return NULL;
	return lease;
}

static struct answer repeat_report(const struct lease *tombstone, bool failed)
{
	struct lease_record record = lease_record(tombstone);

	if (record.state == LEASE_REPORTED)
		return failed ? gone(GONE_REPORTED) : ok(record.speed);
	return failed && record.reason == GONE_FAILED ? ok(0) : gone(record.reason);
}

static struct answer handle_report(struct core *core, const struct device_entry *device,
                                   const struct event *event)
{
	struct lease *lease = named_lease(device, &event->report.lease);

	if (lease == NULL)
		return gone(GONE_UNKNOWN);
	/* An owner that confirms a seat reports it, and the device's own report may come later. */
	if (lease_is_live(lease) ? lease->state == LEASE_RUNNING
	                         : lease->confirmed && !event->report.failed)
		lease_keep_result(&core->model, lease,
		                  (struct blob){event->report.result, event->report.result_size});
	if (!lease_is_live(lease))
		return repeat_report(lease, event->report.failed);
	/* A device that waits for its gang has no work yet to report on. */
	if (lease->state == LEASE_HELD)
		return seated(lease);
	if (event->report.failed) {
		offenders_note_lost(core->fleet.offenders, lease, GONE_FAILED);
		lease_end(&core->life, lease, GONE_FAILED);
		job_note_failure(&core->life, lease);
	} else {
		offenders_note_done(core->fleet.offenders, lease);
		lease_report(&core->life, lease, event->report.took_ms);
	}
	presence_note_idle(&core->fleet, lease, core->model.now + event->report.stay_ms);

	struct answer answer = ok(event->report.failed ? 0 : lease->shared.speed);

	round_changed(&core->life, lease_round(lease));
	return answer;
}

static struct answer handle_leave(struct core *core, const struct device_entry *device,
                                  const struct event *event)
{
	struct lease *holding = device_holding(device);

	/* A device that has only a binding knows of no lease, and names none. */
	if (holding != NULL &&
	    (lease_is_binding(holding) ? event->leave.lease.serial == 0
	                               : holding == named_lease(device, &event->leave.lease)))
		lease_take_away(&core->life, holding, GONE_LEFT);
	presence_note_left(&core->fleet, &event->device);
	return ok(0);
}

static void handle_decline(struct core *core, const struct device_entry *device,
                           const struct event *event)
{
	struct lease *binding = device_lease_by_serial(device, event->decline.serial);

	if (binding == NULL || !lease_is_binding(binding) || !lease_is_live(binding))
		return;
	offenders_note_binding(core->fleet.offenders, binding, true);
	presence_note_declined(&core->fleet, binding, event->decline.unwilling);
	lease_take_away(&core->life, binding, GONE_DECLINED);
}

/* The entry is good until the device's leases next change. */
static const struct device_entry *find_sender(struct core *core, const struct event *event)
{
	uint64_t hash = hash_of_device(&core->model, &event->device);
	const struct device_entry *device = device_find(&core->model, &event->device, hash);
	struct lease *holding = device_holding(device);

	if (holding == NULL || !lease_is_binding(holding) || !binding_is_void(&core->life, holding))
		return device;
	lease_take_away(&core->life, holding, GONE_FULL);
	return device_find(&core->model, &event->device, hash);
}

bool core_handle(struct core *core, const struct event *event, struct answer *answer)
{
	assert(on_thread(core->thread));

	const struct device_entry *device = find_sender(core, event);

	switch (event->kind) {
	case EVENT_ACCEPT:
		offenders_note_accept(core->fleet.offenders, &event->device);
		*answer = handle_accept(core, device, event);
		break;
	case EVENT_REPORT:
		*answer = handle_report(core, device, event);
		break;
	case EVENT_LEAVE:
		*answer = handle_leave(core, device, event);
		break;
	case EVENT_DECLINE:
		handle_decline(core, device, event);
		return false;
	}
	answer->origin = event->origin;
	return true;
}

void core_sight(struct core *core, const struct sighting *sighting)
{
	if (sighting->stands_for > 0)
		offenders_note_spot_check(core->fleet.offenders, sighting);
	if (sighting->stands_for > 0 ||
	    sighting->attribute_list != core->model.settings.attributes.id)
		return;
	fleet_check_claims(&core->fleet, &sighting->id, &sighting->address, &sighting->profile);
	supply_add(core->fleet.supply, sighting);
}
