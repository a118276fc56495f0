/*
 * Cycles over a stream of devices. Each gives one turn to the best-ranked job that can progress.
 * Devices are gathered in batches, and a batch is shared out before the next is looked at. Since
 * every job meets the whole batch in order of rank, none takes a device that one ahead could use.
 */
#pragma once

#include "sched/core/place/batch.h"
#include "sched/core/place/recruiting.h"

struct cycles {
	struct core *core;
	/* Gives the job `count` seats on the candidate, and calls job_changed(). */
	void (*place)(struct cycles *cycles, struct job *job, const struct candidate *candidate,
	              uint32_t count);
	struct hunger hunger;
	struct batch batch[PHASES]; /* idle devices, and waiting ones */
	uint32_t unspent;
	uint64_t *met; /* the hungry terms that some candidate may meet */
	uint64_t *met_by_one;
	struct pqueue tenants;
	uint64_t placements;
};

/* The latest plan must fit the settings. */
void cycles_begin(struct cycles *cycles, struct core *core,
                  void (*placer)(struct cycles *, struct job *, const struct candidate *,
                                 uint32_t));
void cycles_end(struct cycles *cycles);

/* How many more candidates would make up a batch. 0 also when no job has room. */
size_t cycles_appetite(const struct cycles *cycles);

/* Adds the device to the batch, if it is free and some job can use it. */
void cycles_gather(struct cycles *cycles, enum phase phase, const struct waiting_device *device,
                   uint32_t count);

/* Runs cycles until no job can progress on this batch, and empties it. */
void cycles_run(struct cycles *cycles);
