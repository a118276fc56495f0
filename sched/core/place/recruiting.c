#include "sched/core/place/recruiting.h"

#include "sched/core/model/devices.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/model/seats.h"
#include "sched/core/state.h"
#include "shm/device_hash.h"

void *term_set_create(const struct core *core)
{
	size_t words = match_set_words(core->planner.plan->term_count);
	size_t size = (words * sizeof(uint64_t) / MATCH_SET_ALIGNMENT + 1) * MATCH_SET_ALIGNMENT;
	void *set = aligned_alloc(MATCH_SET_ALIGNMENT, size);

	if (set == NULL)
		g_error("out of memory");
	return memset(set, 0, size);
}

uint32_t hunger_update(struct hunger *hunger, struct job *job)
{
	uint32_t room = job->entries != NULL ? job_room(hunger->core, job) : 0;

	if ((room > 0) != (job->contender.wants > 0))
		for (const struct entry *entry = job->entries; entry != NULL; entry = entry->next)
			plan_set_terms(hunger->terms, entry->start, entry->end, room > 0);
	hunger->seats = hunger->seats + room - job->contender.wants;
	job->contender.wants = room;
	return room;
}

void hunger_measure(struct hunger *hunger, struct core *core)
{
	*hunger = (struct hunger){.core = core, .terms = term_set_create(core)};
	EACH_JOB(job, core, active) {
		job->contender.wants = 0;
		hunger_update(hunger, job);
	}
}

void hunger_free(struct hunger *hunger)
{
	free(hunger->terms);
}

bool job_can_use(struct core *core, struct job *job, const struct waiting_device *device,
                 uint64_t hash, const struct device *known)
{
	struct muster_fleet_device view = device_view(&device->profile, &device->address);

	/* The plan may be older than the job's latest narrowing. */
	return device_set_holds(job->standing->devices, &device->profile) &&
	       !device_is_barred(known, job->open, core->now) &&
	       !binder_expects_refusal(core, job, hash) &&
	       stack_admits(core->stack, &job->view, &view, 1);
}

void takers_start(struct takers *takers, const struct hunger *hunger,
                  const struct waiting_device *device)
{
	const struct core *core = hunger->core;

	takers->device = device;
	takers->hash = device_hash(core->shm->hash_seed, &device->id);
	takers->known = device_find(core, &device->id, takers->hash);
	takers->from = 0;
	match_prepare(core->planner.plan->index, &device->profile, &takers->query);
}

const struct entry *takers_next(struct takers *takers, const struct hunger *hunger)
{
	struct core *core = hunger->core;
	const struct plan *plan = core->planner.plan;

	while (takers->from < plan->term_count) {
		uint32_t term =
			match_next(plan->index, &takers->query, hunger->terms, takers->from);

		if (term == MATCH_NONE)
			break;

		const struct entry *entry = planner_entry(&core->planner, term);

		takers->from = entry->end;
		if (job_can_use(core, entry->job, takers->device, takers->hash, takers->known))
			return entry;
	}
	return NULL;
}
