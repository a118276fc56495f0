/* What the binder, the allotments and giving way have in common. Only place/ includes this. */
#pragma once

#include "sched/core/place/batch.h"
#include "sched/core/place/placer.h"

/* recruiting.c */

/* Whether the job could seat the device, were it free. `known` is its record, or NULL. */
bool job_can_use(const struct planner *planner, struct job *job,
                 const struct waiting_device *device, uint64_t hash,
                 const struct device_entry *known);

/* A search for the recruiting jobs that can use one device, in the plan's order. */
struct job_search {
	const struct waiting_device *device;
	uint64_t hash;
	const struct device_entry *known; /* NULL if it has no lease or tombstone */
	uint32_t from;
	struct match_query query;
};

void job_search_start(struct job_search *search, const struct planner *planner,
                      const struct waiting_device *device);

/* NULL after the last. */
const struct choice *job_search_next(struct job_search *search, const struct planner *planner);

/* cycles.c */

struct cycles;

struct cycles_operations {
	/* Gives the job `count` seats on the candidate, and tells the policies. */
	void (*place)(struct cycles *cycles, struct job *job, const struct candidate *candidate,
	              uint32_t count);
	/* Called before and after a pause, to hide what no event may see. Both may be NULL. */
	void (*suspend)(struct cycles *cycles);
	void (*resume)(struct cycles *cycles);
};

struct cycles {
	struct placer *placer;
	struct planner *planner;
	const struct cycles_operations *operations;
	struct batch batch[PHASES]; /* idle devices, and waiting ones */
	uint32_t unspent;           /* candidates that have a device left */
	uint64_t *met;              /* the recruiting boxes that some candidate may meet */
	uint64_t *met_by_one;       /* empty between calls */
	GHashTable *queues;         /* a struct tenant_queue by each tenant that has contended */
	struct pqueue tenants;      /* those of them that have a contender */
};

/* The latest plan must fit the settings. */
void cycles_begin(struct cycles *cycles, struct placer *placer,
                  const struct cycles_operations *operations);
void cycles_end(struct cycles *cycles);

/* slicer_pause(), for whoever runs cycles. */
bool cycles_pause(struct cycles *cycles, uint64_t work);

/* How many more candidates would make up a batch. 0 also when no job wants a seat. */
size_t cycles_shortfall(const struct cycles *cycles);

/* Adds the device to the batch, if it is free and some job can use it in that phase. */
void cycles_gather(struct cycles *cycles, enum phase phase, const struct waiting_device *device,
                   uint32_t count);

/* Runs cycles until no job can progress on this batch, and empties it. It may pause. */
void cycles_run(struct cycles *cycles);
