#include "sched/core/remote.h"

#include "sched/core/lifecycle/jobs.h"
#include "sched/core/model/seats.h"
#include "sched/core/state.h"

const struct settings *core_settings(const struct core *core)
{
	return &core->settings;
}

uint64_t core_plan_number(const struct core *core)
{
	return core->totals.plans;
}

const struct box *core_plan_boxes(const struct core *core)
{
	return (const void *)core->planner.boxes->data;
}

uint64_t core_unused_serial(const struct core *core)
{
	return core->stored_next_lease;
}

bool core_job_is_open(const struct core *core, uint32_t job)
{
	const struct job *found = job_by_id(core, job);

	return found != NULL && found->open != NULL;
}

uint32_t core_devices_wanted(struct core *core, uint32_t job)
{
	if (core->room == NULL || !core_job_is_open(core, job))
		return 0;
	return job_room(core, job_by_id(core, job));
}

void core_nominate(struct core *core, const struct nominee *nominee, uint32_t attribute_list)
{
	if (core->room != NULL && attribute_list == core->settings.attributes.id)
		g_array_append_vals(core->binder.nominees, nominee, 1);
}

void core_set_waiting_elsewhere(struct core *core, size_t devices)
{
	core->waiting_elsewhere = devices;
}
