/*
 * What is over is forgotten in steps, so that neither memory nor the store grows for ever. A closed
 * round first loses its tombstones, then its seats, and at last its summary.
 */
#pragma once

#include "sched/core/model/objects.h"

/* For a round that has closed, and a job that has finished. */
void round_schedule_pruning(struct core *core, struct round *round);
void job_schedule_pruning(struct core *core, struct job *job);
