/* What happens when each kind of timer is due. A round that closes may leave some set for a while.
 */
#include "sched/core/lifecycle/lifecycle.h"

/* A job's hold doubles each time that one times out, up to eight hours with the default. */
#define HOLD_DOUBLINGS_MAX 10

/* A PING never leaves its worker, so the timer learns only here that it was set too early. */
static void check_leases(struct lifecycle *life, struct seat_block *block)
{
	struct model *model = life->model;
	int64_t next = NEVER;

	for (unsigned i = 0; i < BLOCK_SEATS; i++) {
		struct lease *lease = block->seats[i];

		if (lease == NULL || !lease_is_live(lease))
			continue;

		int64_t deadline = lease_deadline(lease);
		int64_t silent_at = lease_silent_at(life, lease);
		int64_t due = MIN(deadline, silent_at);

		slice_take(model);
		if (MAX(due, life->spared_until) > model->now) {
			next = MIN(next, MAX(due, life->spared_until));
			continue;
		}

		enum gone_reason reason = due == deadline ? GONE_EXPIRED : GONE_SILENT;

		offenders_note_lost(life->fleet->offenders, lease, reason);
		lease_take_away(life, lease, reason);
	}
	if (!round_is_closed(block->round))
		timer_set(model, &block->timer, TIMER_LEASES, next);
}

/* A binding lasts while its device waits, or for offer_ttl from when the device first saw it. No
 * event tells of that moment, so this looks for it once every offer_ttl. */
static void check_binding(struct lifecycle *life, struct binding *binding)
{
	struct model *model = life->model;
	struct lease *lease = &binding->lease;
	int64_t ttl = model->settings.offer_ttl;
	int64_t offered = atomic_load_explicit(&lease->shared.heard, memory_order_relaxed);
	int64_t lapses = offered != 0 ? offered + ttl : binding->stays_until;

	if (!lease_is_live(lease))
		return;
	if (lapses > model->now) {
		timer_set(model, &binding->timer, TIMER_BINDING, MIN(lapses, model->now + ttl));
		return;
	}
	if (offered != 0)
		offenders_note_binding(life->fleet->offenders, lease, false);
	presence_note_absent(life->fleet, lease, model->now - 1);
	lease_take_away(life, lease, GONE_SILENT);
}

/* Seats were taken for the round, and the gang waits until their holders can have heard of that. */
static bool put_off(struct model *model, struct timer *timer, const struct round *round)
{
	if (round->keeps_gangs_until <= model->now)
		return false;
	timer_set(model, timer, timer->kind, round->keeps_gangs_until);
	return true;
}

static void give_up_replacement(struct lifecycle *life, struct gang *gang)
{
	if (round_is_closed(gang->round) || put_off(life->model, &gang->replacement, gang->round))
		return;
	gang_release(life, gang);
	round_changed(life, gang->round);
}

/* The job backs off for a while, so that others get the devices that it held. */
static void give_up_hold(struct lifecycle *life, struct round *round)
{
	struct model *model = life->model;
	struct job *job = round->job;

	if (put_off(model, &round->hold, round))
		return;
	round_release_partial(life, round, true);
	job->failed_holds = MIN(job->failed_holds + 1, HOLD_DOUBLINGS_MAX);
	timer_set(model, &job->backoff, TIMER_BACKOFF, model->now + model->settings.hold_timeout);
	round_changed(life, round);
}

static void time_out_round(struct lifecycle *life, struct round *round)
{
	if (life->spared_until > life->model->now)
		timer_set(life->model, &round->timer, TIMER_ROUND, life->spared_until);
	else if (round->record.quorum_met == 0)
		round_close(life, round, ROUND_FAILED, FAILURE_SCHED_TIMEOUT);
	else if (round->counted < round->quorum)
		round_close(life, round, ROUND_FAILED, FAILURE_DEADLINE);
	else
		round_close(life, round, ROUND_DONE, FAILURE_NONE);
}

static void fire(struct lifecycle *life, struct timer *timer)
{
	switch (timer->kind) {
	case TIMER_LEASES:
		check_leases(life, CONTAINER_OF(timer, struct seat_block, timer));
		break;
	case TIMER_BINDING:
		check_binding(life, CONTAINER_OF(timer, struct binding, timer));
		break;
	case TIMER_SHEDDING:
		round_shed(life, CONTAINER_OF(timer, struct round, shedding));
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
	case TIMER_TIDYING:
		round_tidy(life, CONTAINER_OF(timer, struct round, timer));
		break;
	case TIMER_BACKOFF:
		job_changed(life->ranker, CONTAINER_OF(timer, struct job, backoff));
		break;
	case TIMER_RESHOWING:
		job_reshow(life->model, CONTAINER_OF(timer, struct job, reshowing.timer));
		break;
	case TIMER_WITHDRAWAL:
		CONTAINER_OF(timer, struct job, withdrawal)->oldest_offer = life->model->now;
		break;
	case TIMER_REVIEW:
		job_mark_dirty(life->model, CONTAINER_OF(timer, struct job, review));
		break;
	case TIMER_STAGING:
		job_store_staged(life, CONTAINER_OF(timer, struct job, staging));
		break;
	case TIMER_JOB:
		job_prune(life, CONTAINER_OF(timer, struct job, pruning));
		break;
	case TIMER_SERIES:
		series_erase(life->model, CONTAINER_OF(timer, struct series, erasing));
		break;
	case TIMER_TICKET_KEY:
		keys_renew(life->model);
		break;
	case TIMER_AUDIT:
		audit_prune(life->model);
		break;
	}
}

void expiry_note_stall(struct lifecycle *life, int64_t length)
{
	int64_t now = life->model->now;
	struct stall *latest = &life->stalls[(life->stall_count - 1) % STALLS_KEPT];

	/* A cluster's leader tells of a quiet node in every turn, and that is all one stall. */
	if (life->stall_count > 0 && now - length <= latest->ended)
		latest->ended = now;
	else
		life->stalls[life->stall_count++ % STALLS_KEPT] = (struct stall){now - length, now};
}

/* Timers get a slice of their own, so that events which close rounds cannot starve them. */
void expiry_run(struct lifecycle *life)
{
	struct model *model = life->model;
	struct timer *timer;

	model->slice_left = model->slice;
	tidying_keep_limits(life);
	while (model->slice_left > 0 && (timer = timer_first(model)) != NULL &&
	       timer->due <= model->now) {
		uint32_t left = model->slice_left;

		timer_cancel(model, timer);
		fire(life, timer);
		if (model->slice_left == left)
			slice_take(model);
		tidying_keep_limits(life);
	}
}
