/*
 * The control thread's end of the workers' rings: it hands their events to the core, and keeps the
 * answers until they may go out.
 */
#pragma once

#include "sched/core/core.h"

struct intake;

struct intake *intake_create(const struct shm *shm);
void intake_destroy(struct intake *intake);

/* Takes all that the rings held on entry, and no more, so that a flood cannot keep it here. Returns
 * whether more is likely to come soon. */
bool intake_drain(struct intake *intake, struct core *core);

/* Never waits: a worker sends no event unless its ring has room for the answer. */
void intake_answer(struct intake *intake);
