/* The core's layers, from the bottom up. Only its top files, sched/view and tests include this. */
#pragma once

#include "sched/core/core.h"
#include "sched/core/place/placer.h"

struct core {
	struct model model;
	struct fleet fleet;
	struct ranker ranker;
	struct lifecycle life;
	struct planner planner;
	struct placer placer;

	pthread_t thread;      /* the one that made the core, and alone may call it */
	bool has_put_off_tick; /* in the last step */
	int64_t next_tick;
	uint64_t committed_next_lease;
	struct waiting_leases *waiting_leases; /* restore.c has yet to restore them; or NULL */
};
