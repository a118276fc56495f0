/* What devices ask of the core. Each request may be a repeat, or may have been overtaken. */
#include "sched/core/model/devices.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/lifecycle/leases.h"
#include "sched/core/place/quotas.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/model/seats.h"
#include "sched/core/state.h"
#include "shm/device_hash.h"

static struct answer gone(enum gone_reason reason)
{
	return (struct answer){.outcome = OUTCOME_GONE, .reason = reason};
}

static struct answer seated(const struct lease *lease)
{
	return (struct answer){.outcome = OUTCOME_SEATED, .serial = lease->record.token.serial};
}

static struct answer ok(double speed)
{
	return (struct answer){.outcome = OUTCOME_OK, .speed = (float)speed};
}

static void unbind(struct core *core, struct lease *binding)
{
	struct round *round = binding->round;

	binding_drop(core, binding);
	round_review(core, round);
}

static struct answer seat(struct core *core, struct round *round, const struct event *event)
{
	struct answer answer = seated(lease_grant(core, round, &event->device, &event->address,
	                                          &event->accept.profile, event->accept.turn));

	round_review(core, round);
	return answer;
}

static struct answer accept_binding(struct core *core, struct lease *binding,
                                    const struct event *event)
{
	struct round *round = binding->round;

	if (!device_set_holds(round->job->standing->devices, &event->accept.profile)) {
		binder_note_absence(core, binding->device, core->now);
		unbind(core, binding);
		return gone(GONE_INELIGIBLE);
	}
	round->job->bindings_taken++;
	binding_drop(core, binding);
	return seat(core, round, event);
}

static struct answer accept_offer(struct core *core, struct round *round,
                                  const struct device *device, const struct event *event)
{
	const struct device_profile *profile = &event->accept.profile;
	struct muster_fleet_device view = device_view(profile, &event->address);
	struct job *job = round->job;

	budget_note_accept(&job->budget, job->listing, event->accept.offer_age_ms);
	if (!device_set_holds(job->standing->devices, profile))
		return gone(GONE_INELIGIBLE);
	if (job_room(core, job) == 0 || !stack_admits(core->stack, &job->view, &view, 1) ||
	    !quota_take(core, job, device, event))
		return gone(GONE_FULL);
	return seat(core, round, event);
}

static struct answer handle_accept(struct core *core, const struct device *device,
                                   const struct event *event)
{
	struct lease *holding = device_holding(device);
	struct job *job = job_by_id(core, event->accept.job);

	if (job == NULL)
		return gone(GONE_UNKNOWN);

	struct round *round = job->open;

	if (round == NULL || round->record.number != event->accept.round)
		return gone(GONE_ROUND_CLOSED);
	if (event->accept.turn != device_turn(device, round) ||
	    device_is_barred(device, round, core->now))
		return gone(GONE_SERVED);
	if (holding != NULL && holding->round != round)
		return gone(GONE_OTHER_LEASE);
	if (holding != NULL && holding->record.state != LEASE_BINDING)
		return seated(holding);
	/* The list changed while the event was on its way. The worker sorts that out on the retry.
	 */
	if (event->accept.attribute_list != core->settings.attributes.id)
		return (struct answer){.outcome = OUTCOME_BUSY};
	return holding != NULL ? accept_binding(core, holding, event)
	                       : accept_offer(core, round, device, event);
}

static struct lease *named_lease(const struct device *device, const struct lease_token *token)
{
	struct lease *lease = device_lease_by_serial(device, token->serial);

	if (lease == NULL || lease->record.state == LEASE_BINDING ||
	    lease->record.token.secret != token->secret)
		return NULL;
	return lease;
}

static struct answer repeat_report(const struct lease_record *record, bool failed)
{
	if (record->state == LEASE_REPORTED)
		return failed ? gone(GONE_REPORTED) : ok(record->speed);
	return failed && record->reason == GONE_FAILED ? ok(0) : gone(record->reason);
}

static struct answer handle_report(struct core *core, const struct device *device,
                                   const struct event *event)
{
	struct lease *lease = named_lease(device, &event->report.lease);

	if (lease == NULL)
		return gone(GONE_UNKNOWN);
	if (!lease_is_live(lease))
		return repeat_report(&lease->record, event->report.failed);
	/* It has no work yet to report on. */
	if (lease->record.state == LEASE_HELD)
		return seated(lease);
	if (event->report.failed)
		lease_end(core, lease, GONE_FAILED);
	else
		lease_report(core, lease, event->report.took_ms);
	binder_note_idle(core, lease, core->now + event->report.stay_ms);

	struct answer answer = ok(event->report.failed ? 0 : lease->record.speed);

	round_review(core, lease->round);
	return answer;
}

static struct answer handle_leave(struct core *core, const struct device *device,
                                  const struct event *event)
{
	struct lease *holding = device_holding(device);

	if (holding == NULL)
		return ok(0);
	if (holding == named_lease(device, &event->leave.lease)) {
		lease_end(core, holding, GONE_LEFT);
		round_review(core, holding->round);
	} else if (holding->record.state == LEASE_BINDING && event->leave.lease.serial == 0) {
		unbind(core, holding);
	}
	return ok(0);
}

static void handle_decline(struct core *core, const struct device *device,
                           const struct event *event)
{
	struct lease *binding = device_lease_by_serial(device, event->decline.serial);

	if (binding == NULL || binding->record.state != LEASE_BINDING)
		return;
	if (event->decline.unwilling)
		binder_note_refusal(core, binding);
	/* Either way the room has just had its newest attributes. */
	idle_remove(&core->binder.idle, device->hash);
	unbind(core, binding);
}

bool core_handle(struct core *core, const struct event *event, struct answer *answer)
{
	const struct device *device = device_find(
		core, &event->device, device_hash(core->shm->hash_seed, &event->device));

	switch (event->kind) {
	case EVENT_ACCEPT:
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
	if (sighting->attribute_list == core->settings.attributes.id)
		supply_add(core->supply, sighting);
}
