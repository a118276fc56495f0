/* Offline: finds, in a node's own waiting room, the devices that the leader has called for. */
#pragma once

#include "sched/cluster/mirror.h"

/* Zeroed, it is ready. */
struct nominator {
	struct room_walk walk;
	const struct waiting_room *room; /* that the walk is of */
	int64_t next_tick;               /* by g_get_monotonic_time() */
};

/* Does its work once a tick, however often it is called. */
void nominator_run(struct nominator *nominator, const struct mirror *mirror, GByteArray *frame);
