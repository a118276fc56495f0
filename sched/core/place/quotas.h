/*
 * Online mode cannot choose its devices. Where the stack shares the fleet out, each tick runs the
 * cycles on a sample of the free devices instead, and what a job would have got is its quota.
 */
#pragma once

#include "sched/core/model/objects.h"
#include "shm/events.h"

bool quotas_apply(const struct core *core);
void quotas_set(struct core *core);

/* How many seats the job's offers are to be budgeted for. */
uint32_t quota_allowance(struct core *core, struct job *job);

/* Whether the job may seat this device, which then counts against its quota. */
bool quota_take(struct core *core, struct job *job, const struct device *known,
                const struct event *accept);
