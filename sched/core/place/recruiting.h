/* The jobs that may take more seats, as a set of the plan's terms, and the devices they can use. */
#pragma once

#include "sched/core/model/objects.h"
#include "shm/waiting_room.h"

/* Good while the plan is the latest. */
struct hunger {
	struct core *core;
	_Atomic uint64_t *terms;
	uint64_t seats;
};

void hunger_measure(struct hunger *hunger, struct core *core);
void hunger_free(struct hunger *hunger);

/* After the job's room may have changed. Returns that room. */
uint32_t hunger_update(struct hunger *hunger, struct job *job);

/* An empty set of the latest plan's terms, for free(). */
void *term_set_create(const struct core *core);

/* Whether the job could seat the device, were it free. `known` is its record, or NULL. */
bool job_can_use(struct core *core, struct job *job, const struct waiting_device *device,
                 uint64_t hash, const struct device *known);

/* A walk through the hungry jobs that can use one device, in the plan's order. */
struct takers {
	const struct waiting_device *device;
	uint64_t hash;
	const struct device *known; /* NULL if it has no lease or tombstone */
	uint32_t from;
	struct match_query query;
};

void takers_start(struct takers *takers, const struct hunger *hunger,
                  const struct waiting_device *device);

/* NULL after the last. */
const struct entry *takers_next(struct takers *takers, const struct hunger *hunger);
