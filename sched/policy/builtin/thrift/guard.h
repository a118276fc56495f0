/*
 * For `thrift`: its guard against starvation. A model keeps track of when each job would finish had
 * the server run `fifo` all along. A job is late once a switch to `fifo` now would barely finish it
 * within its bound. Late jobs go first, oldest first, so that switch stays good for every job.
 */
#pragma once

#include <glib.h>

#include "sched/policy/policy.h"

/* What the guard needs to know of one unfinished job. */
struct job_progress {
	uint32_t id;
	const char *condition;
	double registered;
	double seats;    /* of a round */
	double response; /* by when enough of a round's tasks have reported; 0 if unknown */
	double rounds;   /* in all */
	double rounds_left;
	bool is_late; /* guard_review() sets it */
};

struct guard {
	double max_slowdown;
	GArray *shadows; /* each job as it would stand under `fifo` */
	double time;     /* that the model has reached */
};

void guard_init(struct guard *guard, double max_slowdown);
void guard_free(struct guard *guard);

/* `jobs` are in order of registration. */
void guard_review(struct guard *guard, struct muster_host *host, struct job_progress *jobs,
                  size_t count);
