/* Partial gangs: how long they may hold their devices, and to whom they give way. */
#pragma once

#include "sched/core/model/objects.h"

/* Sets or cancels the round's hold timer. */
void hold_review(struct core *core, struct round *round);

/* Frees the devices that are held, and those bound to no whole gang. round_review() is to follow.
 */
void hold_release(struct core *core, struct round *round);

/* Releases each partial gang that has a device which a job ranked ahead could use. */
void holds_give_way(struct core *core);
