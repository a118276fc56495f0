#include "sched/core/lifecycle/leases.h"

#include <sodium.h>

#include "sched/core/model/devices.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/model/seats.h"
#include "sched/core/state.h"

/* A device that serves one job again and again needs only its last few tombstones there: the newest
 * has its turn and its cooldown, and it has long had the answers to the oldest. */
#define TOMBSTONES_PER_JOB 4

/* A job's typical task time is a mean over about this many of its latest reports. */
#define SPEED_MEMORY 1024

/* A device may claim any speed, but moves that mean no more than this one would. */
#define SPEED_BOUND 100.0

static void store(struct core *core, struct lease *lease)
{
	journal_write(&core->journal, &lease->mark, RECORD_LEASE, &lease->record);
	device_touch(core, lease->device);
	feed_note(lease->round, lease->record.seat);
}

static struct lease *lease_create(struct core *core, struct round *round,
                                  const struct lease_record *record, GQueue *list)
{
	struct lease *lease = g_new(struct lease, 1);

	*lease = (struct lease){.record = *record, .round = round, .link.data = lease};
	lease->record.values = g_memdup2(record->values, record->value_count * sizeof(double));
	g_queue_push_tail_link(list, &lease->link);
	device_attach(core, lease);
	return lease;
}

void lease_free(struct lease *lease)
{
	g_free(lease->record.values);
	g_free(lease);
}

static struct lease_record new_record(struct core *core, const struct round *round,
                                      const struct device_id *id,
                                      const struct device_profile *profile, uint16_t turn)
{
	return (struct lease_record){
		.token.serial = core->server.next_lease++,
		.device = *id,
		.job = round->record.job,
		.round = round->record.number,
		.turn = turn,
		.accepted = core->now,
		.speed = fmax(profile->values[DEVICE_SPEED], 0),
		.value_count = core->settings.attributes.count,
		.values = (double *)profile->values,
	};
}

static uint64_t secret_for(const struct core *core, uint64_t serial)
{
	uint64_t secret;

	crypto_shorthash((uint8_t *)&secret, (const uint8_t *)&serial, sizeof(serial),
	                 core->server.lease_key);
	return secret;
}

/* When a worker last stamped the lease as it stands now, or 0. */
static int64_t last_heard(const struct core *core, const struct lease *lease)
{
	const struct device_entry *entry =
		device_table_find(core->shm->devices, &lease->device->id, lease->device->hash);

	if (entry == NULL || entry->leases[0].token.serial != lease->record.token.serial)
		return 0;
	return atomic_load_explicit(&entry->heard, memory_order_relaxed);
}

static int64_t overrun_time(const struct lease *lease)
{
	if (lease->record.state != LEASE_RUNNING)
		return NEVER;
	return lease->record.started + round_spec(lease->round)->exec_timeout;
}

static int64_t silence_time(const struct core *core, const struct lease *lease, int64_t heard)
{
	int64_t timeout = round_spec(lease->round)->heartbeat_timeout;
	int64_t since = MAX(lease->record.accepted, lease->record.started);

	return timeout > 0 ? MAX(MAX(since, heard), core->grace_since) + timeout : NEVER;
}

static void check_lease(struct core *core, struct timer *timer)
{
	struct lease *lease = CONTAINER_OF(timer, struct lease, timer);
	struct round *round = lease->round;
	int64_t overrun = overrun_time(lease);
	int64_t due = MIN(overrun, silence_time(core, lease, last_heard(core, lease)));

	if (due > core->now) {
		timer_set(&core->timers, timer, due, check_lease);
		return;
	}
	lease_end(core, lease, due == overrun ? GONE_EXPIRED : GONE_SILENT);
	round_review(core, round);
}

static void watch_lease(struct core *core, struct lease *lease)
{
	timer_set(&core->timers, &lease->timer,
	          MIN(overrun_time(lease), silence_time(core, lease, 0)), check_lease);
}

static void give_up_gang(struct core *core, struct timer *timer)
{
	struct gang *gang = CONTAINER_OF(timer, struct gang, replacement);

	gang_release(core, gang);
	round_review(core, gang->round);
}

/* A running gang waits one hold_timeout for a lost member's replacement. */
static void watch_gang(struct core *core, struct gang *gang)
{
	const struct round *round = gang->round;

	if (!gang->started || gang->taken == round_spec(round)->gang_size ||
	    round != round->job->open)
		timer_cancel(&core->timers, &gang->replacement);
	else if (!timer_is_set(&gang->replacement))
		timer_set(&core->timers, &gang->replacement,
		          core->now + core->settings.hold_timeout, give_up_gang);
}

static void start_running(struct core *core, struct lease *lease)
{
	seat_count_out(core, lease);
	lease->record.state = LEASE_RUNNING;
	lease->record.started = core->now;
	seat_count_in(core, lease);
	round_seat(lease->round, lease->record.seat)->attempts = lease->record.attempt;
	core->totals.assigned++;
	watch_lease(core, lease);
	store(core, lease);
}

static void start_gang(struct core *core, struct gang *gang)
{
	struct round *round = gang->round;

	for (uint32_t rank = 0; rank < round_spec(round)->gang_size; rank++)
		start_running(core, gang->seats[rank].lease);
	/* That is progress: the next partial gang gets a hold of its own. */
	round->job->failed_holds = 0;
	timer_cancel(&core->timers, &round->hold);
}

static bool is_latest_of_seat(const struct lease *lease)
{
	return round_seat(lease->round, lease->record.seat)->lease == lease;
}

static void trim_tombstones(struct core *core, const struct lease *newest)
{
	unsigned kept = 0;

	for (struct lease *lease = newest->older; lease != NULL; lease = lease->older) {
		if (lease->round->job != newest->round->job || ++kept <= TOMBSTONES_PER_JOB)
			continue;
		if (is_latest_of_seat(lease))
			lease_bury(core, lease);
		else
			lease_discard(core, lease);
		return;
	}
}

struct lease *lease_grant(struct core *core, struct round *round, const struct device_id *id,
                          const struct device_address *address,
                          const struct device_profile *profile, uint16_t turn)
{
	struct lease_record record = new_record(core, round, id, profile, turn);

	record.token.secret = secret_for(core, record.token.serial);
	record.address = *address;
	record.state = LEASE_HELD;
	record.seat = round_next_seat(round);
	record.attempt = round_seat(round, record.seat)->attempts + 1;

	struct lease *lease = lease_create(core, round, &record, &round->leases);
	struct lease *former = round_seat(round, record.seat)->lease;
	struct gang *gang = lease_gang(lease);

	lease->runtimes = profile->runtimes;
	seat_give(lease);
	seat_count_in(core, lease);
	watch_lease(core, lease);
	store(core, lease);
	if (former != NULL && former->device == NULL)
		lease_discard(core, former);
	trim_tombstones(core, lease);

	if (gang->started)
		start_running(core, lease);
	else if (gang->taken == round_spec(round)->gang_size)
		start_gang(core, gang);
	watch_gang(core, gang);
	return lease;
}

static void become_tombstone(struct core *core, struct lease *lease,
                             enum muster_task_outcome outcome)
{
	struct muster_ended_task task = {outcome, in_seconds(core->now - lease->record.started)};

	if (lease->record.state == LEASE_RUNNING)
		stack_tell_task(core->stack, &lease->round->job->view, &task);
	lease->record.state = outcome == MUSTER_TASK_REPORTED ? LEASE_REPORTED : LEASE_ENDED;
	lease->record.ended = core->now;
	timer_cancel(&core->timers, &lease->timer);
	core->tombstones++;
	/* A holder is not put in the room, so any later check-in there came after its lease. */
	binder_note_absence(core, lease->device, lease->record.accepted);
}

/* The mean is of logarithms, so that one straggler does not make everyone else look fast. A known
 * speed is taken out of it, or a job confined to fast devices would come to find them ordinary. */
static double learn_speed(struct job *job, const struct lease_record *record)
{
	double log_ms = log(MAX(record->took_ms, 1));
	double known = record->speed > 0 ? CLAMP(record->speed, 1 / SPEED_BOUND, SPEED_BOUND) : 1;

	job->timed_reports = MIN(job->timed_reports + 1, SPEED_MEMORY);
	job->typical_log_ms += (log_ms + log(known) - job->typical_log_ms) / job->timed_reports;
	return exp(job->typical_log_ms - log_ms);
}

void lease_report(struct core *core, struct lease *lease, uint32_t took_ms)
{
	struct lease_record *record = &lease->record;
	uint32_t ran_ms = (uint32_t)MIN(core->now - record->started, UINT32_MAX);

	seat_count_out(core, lease);
	become_tombstone(core, lease, MUSTER_TASK_REPORTED);
	record->took_ms = took_ms > 0 ? took_ms : ran_ms;
	record->speed = learn_speed(lease->round->job, record);
	seat_count_in(core, lease);
	core->totals.reported++;
	store(core, lease);
}

void lease_confirm(struct core *core, struct lease *lease)
{
	seat_count_out(core, lease);
	lease->record.confirmed = true;
	seat_count_in(core, lease);
	store(core, lease);
}

void lease_end(struct core *core, struct lease *lease, enum gone_reason reason)
{
	struct round *round = lease->round;
	bool is_blameless = reason == GONE_GANG_RELEASED || reason == GONE_ROUND_CLOSED;

	seat_count_out(core, lease);
	if (lease_is_live(lease))
		become_tombstone(core, lease,
		                 is_blameless ? MUSTER_TASK_CUT_SHORT : MUSTER_TASK_LOST);
	lease->record.reason = reason;
	store(core, lease);
	watch_gang(core, lease_gang(lease));
	if (lease->record.started != 0 && !is_blameless) {
		core->totals.lost++;
		round->worst_attempt = MAX(round->worst_attempt, lease->record.attempt);
	}
}

void gang_release(struct core *core, struct gang *gang)
{
	for (uint32_t rank = 0; rank < round_spec(gang->round)->gang_size; rank++)
		if (lease_holds_seat(gang->seats[rank].lease))
			lease_end(core, gang->seats[rank].lease, GONE_GANG_RELEASED);
}

void lease_bury(struct core *core, struct lease *lease)
{
	if (lease->device != NULL) {
		device_detach(core, lease);
		core->tombstones--;
	}
}

void lease_discard(struct core *core, struct lease *lease)
{
	lease_bury(core, lease);
	g_queue_unlink(&lease->round->leases, &lease->link);
	journal_erase(&core->journal, &lease->mark, RECORD_LEASE, &lease->record);
	lease_free(lease);
}

void lease_restore(struct core *core, struct round *round, const struct lease_record *record)
{
	struct lease *lease = lease_create(core, round, record, &round->leases);

	seat_give(lease);
	seat_count_in(core, lease);
	round_seat(round, record->seat)->attempts =
		record->attempt - (record->started == 0 ? 1 : 0);
	feed_note(round, record->seat);
	watch_gang(core, lease_gang(lease));
	if (record->state == LEASE_REPORTED)
		learn_speed(round->job, record);
	if (lease_is_live(lease))
		watch_lease(core, lease);
	else
		core->tombstones++;
	trim_tombstones(core, lease);
}

/* A binding lasts while its device waits, or for offer_ttl from when the device first saw it. No
 * event tells of that moment, so this looks for it once every offer_ttl. */
static void check_binding(struct core *core, struct timer *timer)
{
	struct lease *binding = CONTAINER_OF(timer, struct lease, timer);
	struct round *round = binding->round;
	int64_t ttl = core->settings.offer_ttl;
	int64_t offered = last_heard(core, binding);
	int64_t lapses = offered != 0 ? offered + ttl : binding->stays_until;

	if (lapses > core->now) {
		timer_set(&core->timers, timer, MIN(lapses, core->now + ttl), check_binding);
		return;
	}
	binder_note_absence(core, binding->device, core->now - 1);
	binding_drop(core, binding);
	round_review(core, round);
}

void binding_make(struct core *core, struct round *round, const struct waiting_device *device,
                  uint16_t turn)
{
	struct lease_record record = new_record(core, round, &device->id, &device->profile, turn);

	record.address = device->address;
	record.state = LEASE_BINDING;

	struct lease *binding = lease_create(core, round, &record, &round->bindings);

	binding->runtimes = device->profile.runtimes;
	binding->stays_until = device->expires;
	timer_set(&core->timers, &binding->timer,
	          MIN(device->expires, core->now + core->settings.offer_ttl), check_binding);
	job_charge(round->job, record.values, record.value_count, +1);
	core->bindings++;
}

void binding_drop(struct core *core, struct lease *binding)
{
	job_charge(binding->round->job, binding->record.values, binding->record.value_count, -1);
	core->bindings--;
	timer_cancel(&core->timers, &binding->timer);
	device_detach(core, binding);
	g_queue_unlink(&binding->round->bindings, &binding->link);
	lease_free(binding);
}
