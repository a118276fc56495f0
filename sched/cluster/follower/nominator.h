/* Offline: finds, in a node's own waiting room, the devices that the leader has called for. */
#pragma once

#include "sched/cluster/follower/mirror.h"

/* Zeroed, it is ready. */
struct nominator {
	struct room_walk walk;
	const struct waiting_room *room; /* that the walk is of */
};

/* For each of the leader's calls. The next goes on where this one stops. */
void nominator_run(struct nominator *nominator, const struct mirror *mirror, GByteArray *frame);
