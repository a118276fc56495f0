/*
 * The leader's core publishes to a shared memory that no worker reads. The bulletin turns that into
 * messages, from which each node builds its own copy.
 */
#pragma once

#include "sched/cluster/link/messages.h"

struct bulletin {
	struct shm *shm;
	GHashTable *listed; /* the listings that nodes have, by job */
	GByteArray *news;   /* for every node that has been introduced */
	GByteArray *plan;   /* the latest plan's message */
	uint64_t plan_number;
	bool has_audience; /* else changes of devices are not written down */
};

/* Before the core has published anything. */
void bulletin_init(struct bulletin *bulletin, struct shm *shm);
void bulletin_free(struct bulletin *bulletin);

/* After each publication. Returns whether there is a new plan. */
bool bulletin_update(struct bulletin *bulletin, const struct core *core);

/* For a new node: the listings and the plan, and then the device table a part at a time. */
void bulletin_introduce(const struct bulletin *bulletin, GByteArray *frame);
void bulletin_part(const struct bulletin *bulletin, size_t part, GByteArray *frame);

void bulletin_pulse(const struct bulletin *bulletin, const struct core *core, GByteArray *frame);

/* Does what a worker would have done, had it heard the device here. */
void bulletin_stamp(const struct bulletin *bulletin, const struct stamp *stamp, int64_t now);
