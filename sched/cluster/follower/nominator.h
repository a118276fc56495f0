/* Offline: finds nominees for the leader in a node's own waiting room, on its main thread. */
#pragma once

#include "sched/cluster/follower/mirror.h"

/* A nominator starts as all zeros. */
struct nominator {
	struct room_walk walk;
	const struct waiting_room *room; /* the one that is being walked */
};

/* Writes the nominees of one nomination. The next goes on where this one stops. */
void nominator_run(struct nominator *nominator, const struct mirror *mirror, GByteArray *frame);
