/*
 * Where the control thread's events come from: its workers' rings, or a cluster's nodes. An intake
 * hands them to the core, and keeps the answers until they may go out.
 */
#pragma once

#include "sched/core/core.h"

struct intake;

struct intake_operations {
	/* Takes all that had come on entry, and no more, so that a flood cannot keep it here.
	 * Returns whether more is likely to come soon. */
	bool (*drain)(struct intake *intake, struct core *core);
	/* After each publication. It never waits. */
	void (*answer)(struct intake *intake);
};

/* The first member of each kind's own state. */
struct intake {
	const struct intake_operations *operations;
};

struct intake *ring_intake_create(const struct shm *shm);
void ring_intake_destroy(struct intake *self);
