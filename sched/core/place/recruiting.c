/* Which of the jobs that want more seats can use a device. */
#include "sched/core/place/cycles.h"

bool job_can_use(const struct planner *planner, struct job *job,
                 const struct waiting_device *device, uint64_t hash,
                 const struct device_entry *known)
{
	slicer_count(&planner->model->slicer, JOB_WORK);
	/* The plan may be older than the job's latest narrowing. */
	return job_fits(job, &device->id, &device->profile) &&
	       device_bar(planner->model, job->open, &device->id, known) == BARRED_NOT &&
	       !presence_expects_refusal(planner->fleet, job, hash) &&
	       job_is_admitted(planner->ranker, job, &device->profile, &device->address, 1);
}

void job_search_start(struct job_search *search, const struct planner *planner,
                      const struct waiting_device *device)
{
	search->device = device;
	search->hash = hash_of_device(planner->model, &device->id);
	search->known = device_find(planner->model, &device->id, search->hash);
	search->from = 0;
	match_prepare(planner->plan->index, &device->id, &device->profile, &search->query);
	slicer_count(&planner->model->slicer, JOB_WORK + match_set_words(planner->plan->box_count));
}

const struct choice *job_search_next(struct job_search *search, const struct planner *planner)
{
	const struct plan *plan = planner->plan;

	while (search->from < plan->box_count) {
		uint32_t box =
			match_next(plan->index, &search->query, planner->recruiting, search->from);

		if (box == MATCH_NONE)
			break;

		const struct choice *choice = planner_choice(planner, box);

		search->from = choice->end;
		/* A round may have closed during a pause. */
		if (choice->job->open != NULL &&
		    job_can_use(planner, choice->job, search->device, search->hash, search->known))
			return choice;
	}
	return NULL;
}
