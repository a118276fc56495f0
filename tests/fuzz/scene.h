/* A new core for each input, with the job "a" of tenant "t", whose open round has a running seat.
 */
#pragma once

#include "sched/core/core.h"

struct scene {
	struct shm *shm;
	struct core *core;
};

void scene_start(struct scene *scene, const struct settings *settings);
void scene_stop(struct scene *scene);

/* Steps, commits and publishes. Every job that it stores must read back the same. */
void scene_settle(struct scene *scene);
