/* A new core for each input, with the job "a" of tenant "t", whose open round has a running seat.
 */
#pragma once

#include "sched/turn.h"

struct scene {
	struct shm *shm;
	struct store store;
	struct turn turn;
};

/* Every job that a turn stores must read back the same. */
void scene_start(struct scene *scene, const struct settings *settings);
void scene_stop(struct scene *scene);
