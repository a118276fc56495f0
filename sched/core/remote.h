/* What the core offers a driver whose workers are on other machines, and so share no memory. */
#pragma once

#include "sched/core/place/binder.h"
#include "sched/core/core.h"

const struct settings *core_settings(const struct core *core);

/* It changes whenever core_publish() replaces the plan. Right after that, `boxes` are the plan's.
 */
uint64_t core_plan_number(const struct core *core);
const struct box *core_plan_boxes(const struct core *core);

/* No lease has this serial or a later one, and no restart will give out an earlier one. */
uint64_t core_unused_serial(const struct core *core);

bool core_job_is_open(const struct core *core, uint32_t job);

/* Offline: how many more devices the binder would take for the job. */
uint32_t core_devices_wanted(struct core *core, uint32_t job);

/* Puts a device before the binder, for its next tick only. */
void core_nominate(struct core *core, const struct nominee *nominee, uint32_t attribute_list);

/* For the stats. */
void core_set_waiting_elsewhere(struct core *core, size_t devices);
