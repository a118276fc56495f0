#pragma once

#include "tests/sched/core/rig.h"

/* Hands the control thread's answers to the phones that asked. */
void deliver_answers(struct rig *rig);
