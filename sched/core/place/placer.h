/*
 * Which job gets which device. Offline the binder binds waiting devices; online, quotas share the
 * fleet out; in both modes a partial gang gives way to a job that ranks ahead of it.
 */
#pragma once

#include "sched/core/lifecycle/lifecycle.h"
#include "sched/core/plan/planner.h"

struct placer {
	struct model *model;
	struct fleet *fleet;
	struct lifecycle *life;
	struct planner *planner;
	GRand *random;
	GArray *nominees; /* since the last tick; during one, they are taken from the end */
	struct room_walk walk;
	GArray *quota_holders; /* the ids of the jobs that the last tick gave a quota */
};

/* binder.c: offline mode. */

/* Forgets the nominees and the walk, which were of another waiting room. */
void binder_reset(struct placer *placer);

void binder_tick(struct placer *placer);

/* quotas.c: online mode, with a stack that shares the fleet out. */

void quotas_set(struct placer *placer);

/* Whether the job may seat this device, which then counts against its quota. `known` is the
 * model's record of the device, or NULL. */
bool quota_take(struct placer *placer, struct job *job, const struct device_entry *known,
                const struct event *accept);

/* give_way.c */

/* Releases each partial gang that has a device which a job ranked ahead could use. */
void gangs_give_way(struct placer *placer);
