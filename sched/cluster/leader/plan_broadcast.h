/*
 * The leader's core publishes to a shared memory that no worker reads. This turns each publication
 * into messages, from which every node builds its own copy. The control thread owns it.
 */
#pragma once

#include "sched/cluster/link/messages.h"

/* A node, to whose next frame every change is written. */
struct subscriber {
	GByteArray *frame;
	struct series_cursor participants; /* how far its first copy of those has come */
	struct table_cursor copied;        /* how far its first copy of the device table has come */
	bool has_whole_entries;            /* that copy began in version 1, and goes on so */
	bool offers_early; /* meanwhile, the node offers seats from an earlier copy */
};

struct plan_broadcast {
	struct shm *shm;
	unsigned version; /* of the link; the owner raises it */
	GQueue subscribers;
	GHashTable *listed; /* struct listed_job, by id */
	GByteArray *plan;   /* the latest plan's message */
	uint64_t plan_number;
	GByteArray *scratch;      /* one message, on its way to the frames */
	GArray *changed_devices;  /* in version 1: the ids of the entries to send at the update */
	bool has_left_out_leases; /* of a revoked device, as version 1 does */
};

void plan_broadcast_init(struct plan_broadcast *broadcast, struct shm *shm);
void plan_broadcast_free(struct plan_broadcast *broadcast);

/* Call this after each publication. Returns whether there is a new plan. */
bool plan_broadcast_update(struct plan_broadcast *broadcast, const struct core *core);

/* A new node gets the listings and the plan at once, and every change from then on. */
void plan_broadcast_add(struct plan_broadcast *broadcast, struct subscriber *subscriber,
                        GByteArray *frame);
void plan_broadcast_remove(struct plan_broadcast *broadcast, struct subscriber *subscriber);

/* Takes its copy of the series and the device table on by so many steps. Call it until `copied` is
 * done. */
void plan_broadcast_copy(struct plan_broadcast *broadcast, struct subscriber *subscriber,
                         size_t steps);

/* Writes the leader_status, at which a node publishes what it was sent before. */
void plan_broadcast_status(const struct plan_broadcast *broadcast, const struct core *core,
                           GByteArray *frame);
