/*
 * Which job gets which device. Offline the binder binds waiting devices; online, allotments share
 * the fleet out; in both modes a partial gang gives way to a job that ranks ahead of it, and a
 * preemptible job loses seats to one.
 */
#pragma once

#include "sched/core/lifecycle/lifecycle.h"
#include "sched/core/plan/planner.h"

/* preemption.h has the words. */
struct preemption {
	GArray *freed; /* of struct holder: those that have lost a seat, and may not know it yet */
	int64_t freed_until;       /* by then they all do */
	struct expiring_set taken; /* the devices that were bound to each taker */
	uint64_t first_serial;     /* leases before it were restored */
	int64_t blind_since;       /* when the sample of the fleet was last lost, or 0 */

	/* The sweep. */
	GArray *victims; /* of struct victim; NULL between sweeps */
	guint next_victim;
	guint freed_left; /* so many of `freed` have yet to be looked at */
	GArray *window;   /* of struct holder */
	bool is_window_full;
	int64_t rests_until;

	/* Each of these is also the number of the latest. */
	uint64_t sweeps;
	uint64_t windows;
	uint64_t turns;
};

struct placer {
	struct model *model;
	struct fleet *fleet;
	struct lifecycle *life;
	struct planner *planner;
	GRand *random;
	GArray *nominees; /* since the last tick; during one, they are taken from the end */
	struct room_walk walk;
	GArray *allotment_holders; /* the ids of the jobs that the last tick gave an allotment */
	struct preemption preemption;
};

/* binder.c: offline mode. */

/* Forgets the nominees and the walk, which were of another waiting room. */
void binder_reset(struct placer *placer);

void binder_tick(struct placer *placer);

/* stand_ins.c: offline mode. */

/*
 * Whether the job may seat a device that has accepted with no binding to it. If so, a seat is free
 * and `own`, the device's binding to another job or NULL, is gone. The caller goes on to
 * round_changed(). If not, the device may have been bound to a job that is owed it.
 */
bool stand_in(struct placer *placer, struct job *job, struct lease *own,
              const struct event *accept);

/* allotments.c: online mode, with a stack that shares the fleet out. */

void allotments_set(struct placer *placer);

/* Whether the job may seat this device, which then counts against its allotment. `known` is the
 * model's record of the device, or NULL. */
bool allotment_take(struct placer *placer, struct job *job, const struct device_entry *known,
                    const struct event *accept);

/* give_way.c */

/* Releases each partial gang that has a device which a job ranked ahead could use. */
void gangs_give_way(struct placer *placer);

/* preemption.c and sweep.c */

void preemption_init(struct preemption *preemption);
void preemption_free(struct preemption *preemption);

/* For each stored lease that was preempted. */
void preemption_restore(struct placer *placer, const struct lease *tombstone);

/* The sample of the fleet starts afresh, so for a while it lacks devices that are free. */
void preemption_note_no_sample(struct placer *placer);

/* Takes seats from preemptible jobs for those that rank ahead and find no free device. */
void preemption_tick(struct placer *placer);
