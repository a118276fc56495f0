/*
 * The life of a lease and of a binding:
 *
 *	binding -> held -> running -> reported
 *	                \----------\-----------\-> ended
 *
 * A binding is offline only, and is replaced by a new lease when its device accepts.
 */
#include "sched/core/lifecycle/lifecycle.h"

/* A device that serves one job again and again needs only its last few tombstones there: the newest
 * has its turn and its cooldown, and it has long had the answers to the oldest. */
#define TOMBSTONES_PER_JOB 4

/* Has a change to the lease stored, published, and shown to the round's owner. */
static void lease_changed(struct model *model, struct lease *lease)
{
	assert(!lease_is_binding(lease));
	journal_write(model, &lease->mark, RECORD_LEASE, &lease->record);
	device_mark_dirty(model, lease->device);
	feed_add(lease->round, lease->record.seat);
}

/* The record points into `profile`. */
static struct lease_record new_record(struct model *model, const struct round *round,
                                      const struct device_id *id,
                                      const struct device_profile *profile, uint16_t turn)
{
	assert(!round_is_closed(round));
	return (struct lease_record){
		.token.serial = model->server.next_lease++,
		.device = *id,
		.job = round->record.job,
		.round = round->record.number,
		.turn = turn,
		.accepted = model->now,
		.speed = fmax(profile->values[DEVICE_SPEED], 0),
		.value_count = model->settings.attributes.count,
		.values = (double *)profile->values,
	};
}

int64_t lease_silent_at(const struct lifecycle *life, const struct lease *lease, int64_t heard)
{
	int64_t timeout = round_spec(lease->round)->heartbeat_timeout;
	int64_t since = MAX(lease->record.accepted, lease->record.started);

	return timeout > 0 ? MAX(MAX(since, heard), life->grace_since) + timeout : NEVER;
}

static void time_lease(struct lifecycle *life, struct lease *lease)
{
	timer_set(life->model, &lease->timer, TIMER_LEASE,
	          MIN(lease_deadline(lease), lease_silent_at(life, lease, 0)));
}

/* A running gang waits one hold_timeout for a lost member's replacement. */
static void time_replacement(struct model *model, struct gang *gang)
{
	const struct round *round = gang->round;

	if (!gang->started || gang->taken == round_spec(round)->gang_size || round_is_closed(round))
		timer_cancel(model, &gang->replacement);
	else if (!timer_is_set(&gang->replacement))
		timer_set(model, &gang->replacement, TIMER_REPLACEMENT,
		          model->now + model->settings.hold_timeout);
}

static void start_running(struct lifecycle *life, struct lease *lease)
{
	struct model *model = life->model;

	assert(lease->record.state == LEASE_HELD);
	seat_count_out(model, lease);
	lease->record.state = LEASE_RUNNING;
	lease->record.started = model->now;
	seat_count_in(model, lease);
	round_seat(lease->round, lease->record.seat)->attempts = lease->record.attempt;
	model->totals.assigned++;
	time_lease(life, lease);
	lease_changed(model, lease);
}

static void start_gang(struct lifecycle *life, struct gang *gang)
{
	struct round *round = gang->round;

	for (uint32_t rank = 0; rank < round_spec(round)->gang_size; rank++)
		start_running(life, gang->seats[rank].lease);
	/* The job has made progress, so its next partial gang gets a fresh hold. */
	round->job->failed_holds = 0;
	timer_cancel(life->model, &round->hold);
}

void tombstone_expire(struct model *model, struct lease *lease)
{
	if (lease->device == NULL)
		return;
	assert(!lease_is_live(lease) && model->tombstones > 0);
	lease_detach(model, lease);
	model->tombstones--;
}

void lease_erase(struct model *model, struct lease *lease)
{
	tombstone_expire(model, lease);
	journal_erase(model, &lease->mark, RECORD_LEASE, &lease->record);
	lease_remove(lease);
}

static void trim_tombstones(struct model *model, const struct lease *newest)
{
	unsigned kept = 0;

	for (struct lease *lease = newest->older; lease != NULL; lease = lease->older) {
		if (lease->round->job != newest->round->job || ++kept <= TOMBSTONES_PER_JOB)
			continue;
		if (round_seat(lease->round, lease->record.seat)->lease == lease)
			tombstone_expire(model, lease);
		else
			lease_erase(model, lease);
		return;
	}
}

struct lease *lease_grant(struct lifecycle *life, struct round *round, const struct event *accept)
{
	struct model *model = life->model;
	const struct device_profile *profile = &accept->accept.profile;
	struct lease_record record =
		new_record(model, round, &accept->device, profile, accept->accept.turn);

	record.token.secret = keys_lease_secret(model, record.token.serial);
	record.address = accept->address;
	record.state = LEASE_HELD;
	record.seat = round_next_seat(round);

	const struct seat former = *round_seat(round, record.seat);

	record.attempt = former.attempts + 1;

	struct lease *lease = lease_add(model, round, &record);
	struct gang *gang = lease_gang(lease);

	lease->runtimes = profile->runtimes;
	seat_give(model, lease);
	time_lease(life, lease);
	lease_changed(model, lease);
	/* The seat's last lease was kept only to be read there, if its tombstone has expired. */
	if (former.lease != NULL && former.lease->device == NULL)
		lease_erase(model, former.lease);
	trim_tombstones(model, lease);

	if (gang->started)
		start_running(life, lease);
	else if (gang->taken == round_spec(round)->gang_size)
		start_gang(life, gang);
	time_replacement(model, gang);
	return lease;
}

static void become_tombstone(struct lifecycle *life, struct lease *lease,
                             enum muster_task_outcome outcome)
{
	struct model *model = life->model;
	struct muster_ended_task task = {outcome, in_seconds(model->now - lease->record.started)};

	assert(lease->record.state == LEASE_HELD || lease->record.state == LEASE_RUNNING);
	if (lease->record.state == LEASE_RUNNING)
		stack_tell_task(life->ranker->stack, &lease->round->job->info, &task);
	lease->record.state = outcome == MUSTER_TASK_REPORTED ? LEASE_REPORTED : LEASE_ENDED;
	lease->record.ended = model->now;
	timer_cancel(model, &lease->timer);
	model->tombstones++;
	/* A holder is not put in the waiting room, so any later check-in there came after its
	 * lease. */
	presence_note_absent(life->fleet, lease->device, lease->record.accepted);
}

void lease_report(struct lifecycle *life, struct lease *lease, uint32_t took_ms)
{
	struct model *model = life->model;
	struct lease_record *record = &lease->record;
	uint32_t ran_ms = (uint32_t)MIN(model->now - record->started, UINT32_MAX);

	assert(record->state == LEASE_RUNNING);
	seat_count_out(model, lease);
	become_tombstone(life, lease, MUSTER_TASK_REPORTED);
	record->took_ms = took_ms > 0 ? took_ms : ran_ms;
	record->speed = job_learn_speed(lease->round->job, record);
	seat_count_in(model, lease);
	model->totals.reported++;
	lease_changed(model, lease);
}

void lease_confirm(struct lifecycle *life, struct lease *lease)
{
	assert(lease->record.state == LEASE_REPORTED && lease_holds_seat(lease));
	seat_count_out(life->model, lease);
	lease->record.confirmed = true;
	seat_count_in(life->model, lease);
	lease_changed(life->model, lease);
}

void lease_end(struct lifecycle *life, struct lease *lease, enum gone_reason reason)
{
	struct model *model = life->model;
	struct round *round = lease->round;
	bool is_blameless = reason == GONE_GANG_RELEASED || reason == GONE_ROUND_CLOSED;

	assert(lease_holds_seat(lease) && reason != GONE_UNKNOWN);
	seat_count_out(model, lease);
	if (lease_is_live(lease))
		become_tombstone(life, lease,
		                 is_blameless ? MUSTER_TASK_CUT_SHORT : MUSTER_TASK_LOST);
	lease->record.reason = reason;
	lease_changed(model, lease);
	time_replacement(model, lease_gang(lease));
	if (lease->record.started != 0 && !is_blameless) {
		model->totals.lost++;
		round->worst_attempt = MAX(round->worst_attempt, lease->record.attempt);
	}
}

void gang_release(struct lifecycle *life, struct gang *gang)
{
	for (uint32_t rank = 0; rank < round_spec(gang->round)->gang_size; rank++)
		if (lease_holds_seat(gang->seats[rank].lease))
			lease_end(life, gang->seats[rank].lease, GONE_GANG_RELEASED);
	assert(gang->taken == 0);
}

void lease_restore(struct lifecycle *life, struct round *round, const struct lease_record *record)
{
	struct model *model = life->model;
	struct lease *lease = lease_add(model, round, record);

	seat_give(model, lease);
	round_seat(round, record->seat)->attempts =
		record->attempt - (record->started == 0 ? 1 : 0);
	feed_add(round, record->seat);
	time_replacement(model, lease_gang(lease));
	if (record->state == LEASE_REPORTED)
		job_learn_speed(round->job, record);
	if (lease_is_live(lease))
		time_lease(life, lease);
	else
		model->tombstones++;
	trim_tombstones(model, lease);
}

void binding_make(struct model *model, struct round *round, const struct waiting_device *device,
                  uint16_t turn)
{
	struct lease_record record = new_record(model, round, &device->id, &device->profile, turn);

	assert(is_offline(model) && round_free(round) > 0);
	record.address = device->address;
	record.state = LEASE_BINDING;

	struct lease *binding = lease_add(model, round, &record);

	binding->runtimes = device->profile.runtimes;
	binding->stays_until = device->expires;
	timer_set(model, &binding->timer, TIMER_BINDING,
	          MIN(device->expires, model->now + model->settings.offer_ttl));
	job_charge(round->job, record.values, record.value_count, +1);
	model->bindings++;
}

void binding_drop(struct model *model, struct lease *binding)
{
	assert(lease_is_binding(binding) && model->bindings > 0);
	job_charge(binding->round->job, binding->record.values, binding->record.value_count, -1);
	model->bindings--;
	timer_cancel(model, &binding->timer);
	lease_detach(model, binding);
	lease_remove(binding);
}

void round_drop_bindings(struct model *model, struct round *round)
{
	while (!g_queue_is_empty(&round->bindings))
		binding_drop(model, g_queue_peek_tail(&round->bindings));
}

void round_release_partial(struct lifecycle *life, struct round *round, bool held)
{
	struct model *model = life->model;
	const struct gang *gang = held && round->held > 0 ? round_forming_gang(round) : NULL;

	for (uint32_t rank = 0; gang != NULL && rank < round_spec(round)->gang_size; rank++) {
		struct lease *lease = gang->seats[rank].lease;

		if (lease_holds_seat(lease)) {
			lease_end(life, lease, GONE_GANG_RELEASED);
			/* The device has been asking after its gang, so it will be back soon. */
			presence_note_idle(life->fleet, lease,
			                   model->now + model->settings.offer_ttl);
		}
	}
	for (uint32_t left = round_partial_bindings(round); left > 0; left--) {
		struct lease *binding = g_queue_peek_tail(&round->bindings);

		presence_note_idle(life->fleet, binding, binding->stays_until);
		binding_drop(model, binding);
	}
}
