/* Emulated devices on the rig. They rejoin at once, over a network that takes 1 ms to answer. */
#pragma once

#include "tests/sched/core/rig.h"
#include "tools/emulator/emulated_device.h"

struct inhabitant {
	struct emulated_device device;
	struct pqueue_node node;
	int64_t due;
	bool loops; /* it asks again at once, whatever WAIT says */
};

struct population {
	struct rig *rig;
	struct inhabitant *each;
	uint32_t count;
	struct behaviour behaviour;
	int64_t work_ms;   /* of the shortest task */
	int64_t spread_ms; /* any other takes up to this much longer */
	/* Unless NULL, it hears of each task that a device is assigned. */
	void (*assigned)(void *context, uint32_t device, const struct muster_task *task);
	void *context;

	GRand *random;
	struct muster_session session;
	struct muster_profile *profile;
	struct pqueue queue;
};

/* The devices first ask at random times within `pacing.wanted`. */
void population_init(struct population *population, struct rig *rig, uint32_t count);
void population_free(struct population *population);

/* Runs the devices and the server up to the next moment at which either has something to do. */
void population_step(struct population *population);
void population_run(struct population *population, int64_t ms);
