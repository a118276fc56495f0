/* What happens when each kind of timer is due. */
#include "sched/core/lifecycle/lifecycle.h"

/* When a million leases expire together, requests still get their turn in between. */
#define TIMERS_PER_STEP 16384

/* A job's hold doubles each time that one times out, up to eight hours with the default. */
#define HOLD_DOUBLINGS_MAX 10

/* When a worker last heard the holder, or first offered it its binding. 0 if none has. */
static int64_t last_heard(const struct model *model, const struct lease *lease)
{
	const struct device_entry *entry =
		device_table_find(model->shm->devices, &lease->device->id, lease->device->hash);

	if (entry == NULL || entry->leases[0].token.serial != lease->record.token.serial)
		return 0;
	return atomic_load_explicit(&entry->heard, memory_order_relaxed);
}

/* A PING never leaves its worker, so the timer learns only here that it was set too early. */
static void check_lease(struct lifecycle *life, struct lease *lease)
{
	int64_t deadline = lease_deadline(lease);
	int64_t silent_at = lease_silent_at(life, lease, last_heard(life->model, lease));
	int64_t due = MIN(deadline, silent_at);

	assert(lease_is_live(lease));
	if (due > life->model->now)
		timer_set(life->model, &lease->timer, TIMER_LEASE, due);
	else
		lease_take_away(life, lease, due == deadline ? GONE_EXPIRED : GONE_SILENT);
}

/* A binding lasts while its device waits, or for offer_ttl from when the device first saw it. No
 * event tells of that moment, so this looks for it once every offer_ttl. */
static void check_binding(struct lifecycle *life, struct lease *binding)
{
	struct model *model = life->model;
	int64_t ttl = model->settings.offer_ttl;
	int64_t offered = last_heard(model, binding);
	int64_t lapses = offered != 0 ? offered + ttl : binding->stays_until;

	if (lapses > model->now) {
		timer_set(model, &binding->timer, TIMER_BINDING, MIN(lapses, model->now + ttl));
		return;
	}
	presence_note_absent(life->fleet, binding->device, model->now - 1);
	lease_take_away(life, binding, GONE_SILENT);
}

static void give_up_replacement(struct lifecycle *life, struct gang *gang)
{
	gang_release(life, gang);
	round_changed(life, gang->round);
}

/* The job backs off for a while, so that others get the devices that it held. */
static void give_up_hold(struct lifecycle *life, struct round *round)
{
	struct model *model = life->model;
	struct job *job = round->job;

	round_release_partial(life, round, true);
	job->failed_holds = MIN(job->failed_holds + 1, HOLD_DOUBLINGS_MAX);
	timer_set(model, &job->backoff, TIMER_BACKOFF, model->now + model->settings.hold_timeout);
	round_changed(life, round);
}

static void time_out_round(struct lifecycle *life, struct round *round)
{
	if (round->record.quorum_met == 0)
		round_close(life, round, ROUND_FAILED, FAILURE_SCHED_TIMEOUT);
	else if (round->counted < round->quorum)
		round_close(life, round, ROUND_FAILED, FAILURE_DEADLINE);
	else
		round_close(life, round, ROUND_DONE, FAILURE_NONE);
}

static void fire(struct lifecycle *life, struct timer *timer)
{
	switch (timer->kind) {
	case TIMER_LEASE:
		check_lease(life, CONTAINER_OF(timer, struct lease, timer));
		break;
	case TIMER_BINDING:
		check_binding(life, CONTAINER_OF(timer, struct lease, timer));
		break;
	case TIMER_REPLACEMENT:
		give_up_replacement(life, CONTAINER_OF(timer, struct gang, replacement));
		break;
	case TIMER_HOLD:
		give_up_hold(life, CONTAINER_OF(timer, struct round, hold));
		break;
	case TIMER_ROUND:
		time_out_round(life, CONTAINER_OF(timer, struct round, timer));
		break;
	case TIMER_TOMBSTONES:
		prune_tombstones(life, CONTAINER_OF(timer, struct round, timer));
		break;
	case TIMER_SEATS:
		prune_seats(life, CONTAINER_OF(timer, struct round, timer));
		break;
	case TIMER_BACKOFF:
		job_changed(life->ranker, CONTAINER_OF(timer, struct job, backoff));
		break;
	case TIMER_JOB:
		prune_job(life, CONTAINER_OF(timer, struct job, pruning));
		break;
	case TIMER_TICKET_KEY:
		keys_renew(life->model);
		break;
	}
}

void expiry_run(struct lifecycle *life)
{
	struct model *model = life->model;
	struct timer *timer;

	for (int i = 0; i < TIMERS_PER_STEP && (timer = timer_first(model)) != NULL; i++) {
		if (timer->due > model->now)
			break;
		timer_cancel(model, timer);
		fire(life, timer);
	}
}
