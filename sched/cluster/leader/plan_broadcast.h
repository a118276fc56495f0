/*
 * The leader's core publishes to a shared memory that no worker reads. This turns each publication
 * into messages, from which every node builds its own copy. The control thread owns it.
 */
#pragma once

#include "sched/cluster/link/messages.h"

struct plan_broadcast {
	struct shm *shm;
	GHashTable *listed;  /* the listings that nodes have, by job */
	GByteArray *changes; /* messages for every node that has had plan_broadcast_start() */
	GByteArray *plan;    /* the latest plan's message */
	uint64_t plan_number;
	bool has_nodes; /* without any, changes to the device table are not written down */
};

/* Call this before the core has published anything, so that no change is missed. */
void plan_broadcast_init(struct plan_broadcast *broadcast, struct shm *shm);
void plan_broadcast_free(struct plan_broadcast *broadcast);

/* Call this after each publication. Returns whether there is a new plan. */
bool plan_broadcast_update(struct plan_broadcast *broadcast, const struct core *core);

/* A new node gets the listings and the plan, and then the device table a part at a time. */
void plan_broadcast_start(const struct plan_broadcast *broadcast, GByteArray *frame);
void plan_broadcast_part(const struct plan_broadcast *broadcast, size_t part, GByteArray *frame);

/* Writes the leader_status, at which a node publishes what it was sent before. */
void plan_broadcast_status(const struct plan_broadcast *broadcast, const struct core *core,
                           GByteArray *frame);
