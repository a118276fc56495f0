/*
 * The life of a lease:
 *
 *	binding -> held -> running -> reported
 *	                \----------\-----------\-> ended
 *
 * A binding comes from the binder or from preemption, and is replaced by a new lease when its
 *device accepts.
 */
#include "sched/core/lifecycle/lifecycle.h"

/* A device that serves one job again and again needs only its last few tombstones there: the newest
 * has its turn and its cooldown, and it has long had the answers to the oldest. */
#define TOMBSTONES_PER_JOB 4

/* Has a change to the lease stored, published, and shown to the round's owner. */
static void lease_changed(struct model *model, struct lease *lease)
{
	assert(!lease_is_binding(lease));
	journal_lease(model, lease);
	/* Nobody reads a simulation's feed, but preemption watches its end. */
	if (model->is_simulated)
		lease_round(lease)->feed.start++;
	else
		feed_add(lease_round(lease), lease->shared.seat);
}

struct lease_record lease_new_record(struct model *model, const struct round *round,
                                     const struct device_id *id,
                                     const struct device_profile *profile, uint16_t turn,
                                     double values[LEASE_VALUES_MAX])
{
	uint32_t count = model->settings.attributes.count;

	assert(!round_is_closed(round) && profile->tag_count <= DEVICE_TAGS_MAX);
	memcpy(values, profile->values, count * sizeof(double));
	memcpy(values + count, profile->tags, profile->tag_count * sizeof(double));
	return (struct lease_record){
		.token.serial = model->server.next_lease++,
		.device = *id,
		.job = round->record.job,
		.round = round->record.number,
		.turn = turn,
		.accepted = model->now,
		.speed = fmax(profile->values[DEVICE_SPEED], 0),
		.value_count = count + profile->tag_count,
		.values = values,
	};
}

static int64_t time_lost_since(const struct lifecycle *life, int64_t since)
{
	int64_t lost = 0;

	for (uint64_t back = 1; back <= MIN(life->stall_count, STALLS_KEPT); back++) {
		const struct stall *stall = &life->stalls[(life->stall_count - back) % STALLS_KEPT];

		if (stall->ended <= since)
			break;
		lost += stall->ended - MAX(stall->began, since);
	}
	return lost;
}

int64_t lease_silent_at(const struct lifecycle *life, const struct lease *lease)
{
	int64_t timeout = lease_version(lease)->record.heartbeat_timeout;

	if (timeout == 0)
		return NEVER;

	int64_t heard = atomic_load_explicit(&lease->shared.heard, memory_order_relaxed);
	int64_t began = MAX(lease->accepted, lease->started);
	int64_t since = MAX(MAX(began, heard), life->grace_since);

	return since + timeout + time_lost_since(life, since);
}

void lease_set_timer(struct lifecycle *life, const struct lease *lease)
{
	struct timer *timer = &round_block(lease_round(lease), lease->shared.seat)->timer;
	int64_t silent_at = lease_silent_at(life, lease);
	int64_t due = MIN(lease_deadline(lease), silent_at);

	if (!timer_is_set(timer) || due < timer->due)
		timer_set(life->model, timer, TIMER_LEASES, due);
}

/* A running gang waits one hold_timeout for a lost member's replacement. */
static void time_replacement(struct model *model, struct gang *gang)
{
	if (gang == NULL)
		return;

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

	assert(lease->state == LEASE_HELD);
	seat_count_out(model, lease);
	lease->state = LEASE_RUNNING;
	lease->started = model->now;
	seat_count_in(model, lease);
	model->totals.assigned++;
	lease_round(lease)->job->tenant->totals->assigned++;
	series_count_service(model, lease);
	lease_set_timer(life, lease);
	lease_changed(model, lease);
}

/* The job has made progress, so its next partial gang gets a fresh hold. */
static void start_gang(struct lifecycle *life, struct round *round, uint32_t number)
{
	uint32_t size = round_spec(round)->gang_size;

	for (uint32_t rank = 0; rank < size; rank++)
		start_running(life, round_lease(round, number * size + rank));
	round->job->failed_holds = 0;
	round->job->room_lapses = round->job->lapses = 0;
	timer_cancel(life->model, &round->hold);
}

void tombstone_expire(struct model *model, struct lease *lease)
{
	if (!lease->is_in_table)
		return;
	assert(model->tombstones > 0);
	lease_detach(model, lease);
	model->tombstones--;
}

void lease_erase(struct model *model, struct lease *lease)
{
	tombstone_expire(model, lease);
	seat_forget(lease);
	attributes_count(model, lease, -1);
	journal_erase_lease(model, lease);
}

/* The device's tombstone in the lease's job that is one too many, or NULL. */
static struct lease *surplus_tombstone(const struct model *model, const struct lease *newest)
{
	const struct device_id *id = &newest->shared.device;
	unsigned kept = 0;
	unsigned tasks = 0;

	EACH_DEVICE_LEASE(each, shm_find_device(model->shm, id), newest->shared.round->job) {
		struct lease *lease = (struct lease *)each;

		if (lease == newest || lease_is_binding(lease))
			continue;
		/* If its last task was preempted, that keeps the job from taking the device back.
		 */
		if (lease->started != 0 && ++tasks == 1 && lease->reason == GONE_PREEMPTED)
			continue;
		if (++kept > TOMBSTONES_PER_JOB)
			return lease;
	}
	return NULL;
}

/* A seat's latest lease is kept to be read there, even once its tombstone has expired. */
static void trim_tombstones(struct model *model, const struct lease *newest)
{
	struct lease *surplus = surplus_tombstone(model, newest);

	if (surplus == NULL)
		return;
	if (round_lease(lease_round(surplus), surplus->shared.seat) == surplus)
		tombstone_expire(model, surplus);
	else
		lease_erase(model, surplus);
}

struct lease *lease_grant(struct lifecycle *life, struct round *round, const struct event *accept)
{
	struct model *model = life->model;

	if (!series_enrol(model, round->job, &accept->device))
		return NULL;

	const struct device_profile *profile = &accept->accept.profile;
	uint32_t gang_size = round_spec(round)->gang_size;
	uint32_t seat = round_next_seat(round);
	struct lease *former = round_lease(round, seat);
	double values[LEASE_VALUES_MAX];
	struct lease_record record = lease_new_record(model, round, &accept->device, profile,
	                                              accept->accept.turn, values);

	record.token.secret = keys_lease_secret(model, record.token.serial);
	record.address = accept->address;
	record.state = LEASE_HELD;
	record.seat = seat;
	record.attempt = seat_attempts(former) + 1;

	struct lease *lease = lease_create(model, round, &record, true);

	if (lease == NULL)
		return NULL;
	lease->runtimes = profile->runtimes;
	blame_begin(model, lease);
	attributes_count(model, lease, +1);
	briefings_count(model, lease, +1);
	lease_charge(model, lease, +1);
	seat_give(model, lease);
	if (former != NULL && !former->is_in_table)
		lease_erase(model, former);
	trim_tombstones(model, lease);

	struct gang *gang = lease_gang(lease);

	if (gang != NULL && gang->started) {
		start_running(life, lease);
	} else if (gang == NULL || gang->taken == gang_size) {
		start_gang(life, round, seat / gang_size);
	} else {
		lease_set_timer(life, lease);
		lease_changed(model, lease);
	}
	time_replacement(model, gang);
	return lease;
}

void lease_announce_end(struct lifecycle *life, const struct lease *lease,
                        enum muster_task_outcome outcome, int64_t ended)
{
	const struct job *job = lease_round(lease)->job;
	struct muster_ended_task task = {outcome, in_seconds(ended - lease->started),
	                                 lease->shared.turn > 0};

	assert(lease->state == LEASE_HELD || lease->state == LEASE_RUNNING);
	if (lease->state == LEASE_RUNNING && job->rank != NULL)
		stack_tell_task(life->ranker->stack, &job->info, &task);
	/* A holder is not put in the waiting room, so any later check-in there came after its
	 * lease. */
	presence_note_absent(life->fleet, lease, lease->accepted);
}

/* The lease has been counted out. */
static void become_tombstone(struct lifecycle *life, struct lease *lease,
                             enum muster_task_outcome outcome)
{
	struct model *model = life->model;
	struct seat_block *block = round_block(lease_round(lease), lease->shared.seat);

	briefings_count(model, lease, -1);
	lease_charge(model, lease, -1);
	lease_announce_end(life, lease, outcome, model->now);
	lease->state = outcome == MUSTER_TASK_REPORTED ? LEASE_REPORTED : LEASE_ENDED;
	lease->ended = model->now;
	life->fleet->longest_lease = MAX(life->fleet->longest_lease, model->now - lease->accepted);
	if (block->live == 0)
		timer_cancel(model, &block->timer);
	model->tombstones++;
}

void lease_report(struct lifecycle *life, struct lease *lease, uint32_t took_ms)
{
	struct model *model = life->model;
	uint32_t ran_ms = (uint32_t)MIN(model->now - lease->started, UINT32_MAX);

	assert(lease->state == LEASE_RUNNING && lease_is_live(lease));
	seat_count_out(model, lease);
	become_tombstone(life, lease, MUSTER_TASK_REPORTED);
	lease->took_ms = took_ms > 0 ? took_ms : ran_ms;
	lease->shared.speed = (float)speed_learn(life->fleet, lease);
	seat_count_in(model, lease);
	model->totals.reported++;
	lease_round(lease)->job->tenant->totals->reported++;
	blame_end(model, lease);
	lease_changed(model, lease);
}

void lease_keep_result(struct model *model, struct lease *lease, struct blob result)
{
	const struct round *round = lease_round(lease);

	if (result.size == 0 || model->keeps_old_format || round->stage >= STAGE_PRUNING ||
	    round_lease(round, lease->shared.seat) != lease || lease_result(lease).size > 0)
		return;
	lease_set_result(lease, result);
	if (!lease_is_live(lease))
		lease_changed(model, lease);
}

void lease_confirm(struct lifecycle *life, struct lease *lease)
{
	assert(lease->state == LEASE_REPORTED && lease_holds_seat(lease));
	seat_count_out(life->model, lease);
	lease->confirmed = true;
	seat_count_in(life->model, lease);
	lease_changed(life->model, lease);
}

/* A gang counts only as a whole, so the rest of it goes with the seat. */
static void set_aside(struct lifecycle *life, struct lease *lease)
{
	struct round *round = lease_round(lease);
	struct gang *gang = lease_gang(lease);
	uint32_t size = round_spec(round)->gang_size;

	if (gang != NULL) {
		gang_release(life, gang);
		for (uint32_t rank = 0; rank < size; rank++)
			feed_add(round, gang->number * size + rank);
		/* Some may have been for its gaps. */
		if (round->bindings.length > 0)
			timer_set(life->model, &round->shedding, TIMER_SHEDDING, life->model->now);
	}
	seat_set_aside(lease);
}

void lease_end(struct lifecycle *life, struct lease *lease, enum gone_reason reason)
{
	struct model *model = life->model;
	struct round *round = lease_round(lease);
	const struct job_spec *spec = round_spec(round);
	bool is_blameless = reason_is_blameless(reason);
	bool is_lost = lease->started != 0 && !is_blameless;

	assert(!round_is_closed(round) && lease_holds_seat(lease) && reason != GONE_UNKNOWN);
	seat_count_out(model, lease);
	if (lease_is_live(lease))
		become_tombstone(life, lease,
		                 is_blameless ? MUSTER_TASK_CUT_SHORT : MUSTER_TASK_LOST);
	lease->reason = reason;
	blame_end(model, lease);
	lease_changed(model, lease);
	time_replacement(model, lease_gang(lease));
	model->totals.lost += is_lost;
	round->job->tenant->totals->lost += is_lost;
	if (is_lost && spec->skip_failed && spec->max_attempts > 0 &&
	    lease->shared.attempt >= spec->max_attempts) {
		set_aside(life, lease);
		return;
	}
	seat_vacate(lease);
	if (is_lost)
		round->worst_attempt = MAX(round->worst_attempt, lease->shared.attempt);
}

void gang_release(struct lifecycle *life, struct gang *gang)
{
	for (uint32_t rank = 0; rank < round_spec(gang->round)->gang_size; rank++)
		if (lease_holds_seat(gang_member(gang, rank)))
			lease_end(life, gang_member(gang, rank), GONE_GANG_RELEASED);
	assert(gang->taken == 0);
}

bool lease_restore(struct lifecycle *life, struct round *round, const struct lease_record *record,
                   bool in_table)
{
	struct model *model = life->model;
	size_t devices = device_table_count(model->shm->devices);
	struct lease *lease = lease_create(model, round, record, in_table);

	if (lease == NULL)
		return false;
	seat_give(model, lease);
	lease_set_result(lease, record->result);
	if (record->is_set_aside)
		seat_set_aside(lease);
	time_replacement(model, lease_gang(lease));
	if (record->state == LEASE_REPORTED)
		speed_restore(model, lease);
	if (!in_table)
		return true;

	/* Most leases are their device's only one, and need no search among its others. */
	bool is_only = device_table_count(model->shm->devices) > devices;

	lease->blame = BLAME_DEVICE_IN_JOB;
	if (!is_only)
		blame_begin(model, lease);
	blame_end(model, lease);
	device_table_show(model->shm->devices, &lease->shared, lease_to_show(lease));
	model->tombstones += !lease_is_live(lease);

	struct lease *surplus = is_only ? NULL : surplus_tombstone(model, lease);

	if (surplus != NULL)
		tombstone_expire(model, surplus);
	return true;
}
