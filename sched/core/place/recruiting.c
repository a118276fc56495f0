/* Which jobs want more seats, and which of them can use a device. */
#include "sched/core/place/cycles.h"

void *box_set_create(const struct planner *planner)
{
	size_t words = match_set_words(planner->plan->box_count);
	size_t size = (words * sizeof(uint64_t) / MATCH_SET_ALIGNMENT + 1) * MATCH_SET_ALIGNMENT;
	void *set = aligned_alloc(MATCH_SET_ALIGNMENT, size);

	if (set == NULL)
		g_error("out of memory");
	return memset(set, 0, size);
}

uint32_t recruiting_update(struct recruiting *recruiting, struct job *job)
{
	uint32_t wanted =
		job->choices != NULL ? job_seats_wanted(recruiting->planner->ranker, job) : 0;

	if ((wanted > 0) != (job->contender.wanted > 0))
		for (const struct choice *each = job->choices; each != NULL; each = each->next)
			plan_set_boxes(recruiting->boxes, each->start, each->end, wanted > 0);
	assert(recruiting->seats >= job->contender.wanted);
	recruiting->seats = recruiting->seats + wanted - job->contender.wanted;
	job->contender.wanted = wanted;
	return wanted;
}

void recruiting_start(struct recruiting *recruiting, const struct planner *planner)
{
	assert(planner_fits_settings(planner));
	*recruiting = (struct recruiting){.planner = planner, .boxes = box_set_create(planner)};
	EACH_JOB(job, planner->model, active) {
		job->contender.wanted = 0;
		recruiting_update(recruiting, job);
	}
}

bool job_can_use(const struct planner *planner, struct job *job,
                 const struct waiting_device *device, uint64_t hash, const struct device *known)
{
	/* The plan may be older than the job's latest narrowing. */
	return device_set_holds(job->rank->devices, &device->profile) &&
	       !device_is_barred(known, job->open, planner->model->now) &&
	       !presence_expects_refusal(planner->fleet, job, hash) &&
	       job_is_admitted(planner->ranker, job, &device->profile, &device->address, 1);
}

void job_search_start(struct job_search *search, const struct recruiting *recruiting,
                      const struct waiting_device *device)
{
	const struct planner *planner = recruiting->planner;

	search->device = device;
	search->hash = hash_of_device(planner->model, &device->id);
	search->known = device_find(planner->model, &device->id, search->hash);
	search->from = 0;
	match_prepare(planner->plan->index, &device->profile, &search->query);
}

const struct choice *job_search_next(struct job_search *search, const struct recruiting *recruiting)
{
	const struct planner *planner = recruiting->planner;
	const struct plan *plan = planner->plan;

	while (search->from < plan->box_count) {
		uint32_t box =
			match_next(plan->index, &search->query, recruiting->boxes, search->from);

		if (box == MATCH_NONE)
			break;

		const struct choice *choice = planner_choice(planner, box);

		search->from = choice->end;
		if (job_can_use(planner, choice->job, search->device, search->hash, search->known))
			return choice;
	}
	return NULL;
}
