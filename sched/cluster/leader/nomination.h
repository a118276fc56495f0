/*
 * Offline, the leader asks all nodes at once for nominees from their waiting rooms, and the binder
 * gets them only when all have answered. Else the node that answers first would fill a round alone.
 * Only the leader's control thread calls these. A node is named by its index.
 */
#pragma once

#include "sched/cluster/link/messages.h"
#include "sched/cluster/membership/membership.h"
#include "sched/core/core.h"

/* The binder gets no more from one nomination, however many nodes there are. */
#define MERGED_NOMINEES_MAX 32768

struct nomination {
	uint64_t number;
	int64_t started;
	uint32_t attribute_list;
	uint32_t awaited;                    /* a bit for each node that has yet to answer */
	GArray *nominees[CLUSTER_NODES_MAX]; /* from each node, in the order of its walk */
	size_t count;
};

void nomination_init(struct nomination *nomination);
void nomination_free(struct nomination *nomination);

/* Asks each node that has a frame. It does so once a tick at most, and only when the last
 * nomination is finished. */
void nomination_start(struct nomination *nomination, const struct core *core,
                      GByteArray *const frames[CLUSTER_NODES_MAX]);

void nomination_read_nominee(struct nomination *nomination, unsigned node, struct codec *codec);

/* The node has sent all its nominees, or has left. */
void nomination_stop_awaiting(struct nomination *nomination, unsigned node);

/* Returns the nominees that came earliest in the nodes' walks, in that order. */
GPtrArray *nomination_merge(const struct nomination *nomination);

/* Hands the nominees to the core, if every node has answered or has had its time. */
void nomination_finish(struct nomination *nomination, struct core *core);
