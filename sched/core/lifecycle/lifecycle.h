/*
 * Leases, rounds and jobs from start to end. From the bottom up: leases.c changes one seat,
 * pruning.c forgets what is over, progress.c works out what follows when a seat changes, and
 * expiry.c acts on the timers.
 */
#pragma once

#include "sched/core/rank/rank.h"

struct lifecycle {
	struct model *model;
	struct fleet *fleet;
	struct ranker *ranker;
	int64_t grace_since; /* no holder counts as silent before this time */
	/* The closed rounds that keep their seats only for reading, oldest first. */
	GQueue readable_rounds;
	size_t readable_seats;
};

/* leases.c. These change seats and nothing else: the caller goes on to round_changed(). */

/* Seats the device. It is held until its gang is whole; then all of that gang run. */
struct lease *lease_grant(struct lifecycle *life, struct round *round, const struct event *accept);

/* A `took_ms` of 0 stands for as long as the lease has run. */
void lease_report(struct lifecycle *life, struct lease *lease, uint32_t took_ms);
void lease_confirm(struct lifecycle *life, struct lease *lease);

/* Frees the lease's seat, whether it is held, running or reported. */
void lease_end(struct lifecycle *life, struct lease *lease, enum gone_reason reason);

/* When the holder counts as silent, if it was last heard at `heard`. */
int64_t lease_silent_at(const struct lifecycle *life, const struct lease *lease, int64_t heard);

/* The lease itself stays for as long as its seat can be read. */
void tombstone_expire(struct model *model, struct lease *lease);

/* Expires the tombstone, erases the lease from the store and frees it. */
void lease_erase(struct model *model, struct lease *lease);

/* Stored leases must come in the order that they were made. */
void lease_restore(struct lifecycle *life, struct round *round, const struct lease_record *record);

/* Ends every lease that has a seat in the gang. */
void gang_release(struct lifecycle *life, struct gang *gang);

void binding_make(struct model *model, struct round *round, const struct waiting_device *device,
                  uint16_t turn);

/* Frees the binding. Bindings are not stored, and leave no tombstone. */
void binding_drop(struct model *model, struct lease *binding);
void round_drop_bindings(struct model *model, struct round *round);

/* Lets go of the devices that are bound to no whole gang; with `held`, of the held ones too. */
void round_release_partial(struct lifecycle *life, struct round *round, bool held);

/* pruning.c. A closed round first loses its tombstones, then its seats, and at last its summary. */

void round_schedule_pruning(struct model *model, struct round *round);
void job_schedule_pruning(struct model *model, struct job *job);
void prune_tombstones(struct lifecycle *life, struct round *round);
void prune_seats(struct lifecycle *life, struct round *round);
void prune_job(struct lifecycle *life, struct job *job);

/* progress.c */

/* Opens the job's next round. */
struct round *round_open(struct lifecycle *life, struct job *job, uint32_t demand);

/* Sets the timers of a stored round, once its leases are in. */
void round_resume(struct model *model, struct round *round);

/* Sets or cancels the timer for how long a partial gang may hold its devices. */
void round_time_hold(struct model *model, struct round *round);

/* After any change to an open round's seats: closes it if that is due, sets its timers, and tells
 * the policies. */
void round_changed(struct lifecycle *life, struct round *round);

/* Ends the round's leases. The job then finishes, opens its next round or waits, as its spec says.
 */
void round_close(struct lifecycle *life, struct round *round, enum round_state state,
                 enum round_failure failure);

/* Drops a binding, or ends a lease for that reason, and goes on to round_changed(). */
void lease_take_away(struct lifecycle *life, struct lease *lease, enum gone_reason reason);

/* Ends the job's open round too. */
void job_finish(struct lifecycle *life, struct job *job);

/* expiry.c */

/* Acts on the timers that are due, or on as many as one step has time for. */
void expiry_run(struct lifecycle *life);
