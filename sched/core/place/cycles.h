/* What the binder, the quotas and giving way have in common. Only place/ includes this. */
#pragma once

#include "sched/core/place/batch.h"
#include "sched/core/place/placer.h"

/* recruiting.c */

/* The jobs that may take more seats, as a set of the plan's boxes. Good until the next plan. */
struct recruiting {
	const struct planner *planner;
	_Atomic uint64_t *boxes; /* the caller free()s it */
	uint64_t seats;          /* that they want together */
};

/* The latest plan must fit the settings. */
void recruiting_start(struct recruiting *recruiting, const struct planner *planner);

/* Counts again how many seats the job wants, and returns that. */
uint32_t recruiting_update(struct recruiting *recruiting, struct job *job);

/* An empty set of the latest plan's boxes, which the caller free()s. */
void *box_set_create(const struct planner *planner);

/* Whether the job could seat the device, were it free. `known` is its record, or NULL. */
bool job_can_use(const struct planner *planner, struct job *job,
                 const struct waiting_device *device, uint64_t hash, const struct device *known);

/* A search for the recruiting jobs that can use one device, in the plan's order. */
struct job_search {
	const struct waiting_device *device;
	uint64_t hash;
	const struct device *known; /* NULL if it has no lease or tombstone */
	uint32_t from;
	struct match_query query;
};

void job_search_start(struct job_search *search, const struct recruiting *recruiting,
                      const struct waiting_device *device);

/* NULL after the last. */
const struct choice *job_search_next(struct job_search *search,
                                     const struct recruiting *recruiting);

/* cycles.c */

/* Gives the job `count` seats on the candidate, and tells the policies. */
typedef void place_function(struct placer *placer, struct job *job,
                            const struct candidate *candidate, uint32_t count);

struct cycles {
	struct placer *placer;
	place_function *place;
	struct recruiting recruiting;
	struct batch batch[PHASES]; /* idle devices, and waiting ones */
	uint32_t unspent;           /* candidates that have a device left */
	uint64_t *met;              /* the recruiting boxes that some candidate may meet */
	uint64_t *met_by_one;       /* empty between calls */
	struct pqueue tenants;
	uint64_t placements;
};

void cycles_begin(struct cycles *cycles, struct placer *placer, place_function *function);
void cycles_end(struct cycles *cycles);

/* How many more candidates would make up a batch. 0 also when no job wants a seat. */
size_t cycles_shortfall(const struct cycles *cycles);

/* Adds the device to the batch, if it is free and some job can use it. */
void cycles_gather(struct cycles *cycles, enum phase phase, const struct waiting_device *device,
                   uint32_t count);

/* Runs cycles until no job can progress on this batch, and empties it. */
void cycles_run(struct cycles *cycles);
