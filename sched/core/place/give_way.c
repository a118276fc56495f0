/* A partial gang may not keep a device from a job that ranks ahead, or two gangs could deadlock. */
#include "sched/core/place/cycles.h"

static bool has_claim(const struct model *model, const struct job *rival,
                      const struct lease *member)
{
	/* The rival first has a tick in which to find free devices. */
	if (model->ticks <= rival->open->opening_tick + 1)
		return false;
	/* Online, a device that was offered the rival and came here fails its private constraint.
	 */
	return is_offline(model) || rival->constraint_hash == 0 ||
	       rival->open->record.opened >= member->accepted;
}

/* A member is weighed against so many of its tenant's best jobs. */
#define TENANT_RIVALS_MAX 8

/* Whether a job ahead would have the device, but that the gang takes up their tenant's quota. */
static bool is_wanted_for_quota(const struct planner *planner, const struct lease *member,
                                const struct job_search *search)
{
	const struct model *model = planner->model;
	struct job *job = lease_round(member)->job;
	struct tenant *tenant = job->tenant;

	if (tenant->line == NULL || !tenant_is_limited(model, tenant))
		return false;

	int64_t room = tenant_room(model, tenant) + job->record.spec->gang_size;

	for (guint i = 0; i < MIN(tenant->line->len, TENANT_RIVALS_MAX); i++) {
		struct job *rival = tenant_line_job(model, tenant, i);

		if (rival == job)
			break;
		if (rival != NULL && rival->record.spec->gang_size <= room &&
		    job_is_held_by_quota(planner->ranker, rival) &&
		    has_claim(model, rival, member) &&
		    job_can_use(planner, rival, search->device, search->hash, search->known))
			return true;
	}
	return false;
}

static bool is_wanted_ahead(const struct planner *planner, const struct lease *member)
{
	const struct waiting_device device = lease_device(planner->model, member);
	const struct choice *own =
		planner_choice_for(planner, lease_round(member)->job, &device.profile);
	const struct choice *rival;
	struct job_search search;

	job_search_start(&search, planner, &device);
	while ((rival = job_search_next(&search, planner)) != NULL && rival < own)
		if (choice_ranks_before(rival, own) &&
		    has_claim(planner->model, rival->job, member))
			return true;
	return is_wanted_for_quota(planner, member, &search);
}

/* Held devices are not partial if the rest of their gang is bound, and on its way. */
static bool has_partial_holds(const struct round *round)
{
	return round_partial(round) > round_partial_bindings(round);
}

static bool must_give_way(const struct planner *planner, const struct round *round)
{
	const GList *node = round->bindings.tail;

	for (uint32_t left = round_partial_bindings(round); left > 0; left--, node = node->prev)
		if (is_wanted_ahead(planner, node->data))
			return true;
	if (!has_partial_holds(round))
		return false;

	const struct gang *gang = round_forming_gang(round);

	for (uint32_t rank = 0; rank < round_spec(round)->gang_size; rank++)
		if (lease_holds_seat(gang_member(gang, rank)) &&
		    is_wanted_ahead(planner, gang_member(gang, rank)))
			return true;
	return false;
}

void gangs_give_way(struct placer *placer)
{
	struct planner *planner = placer->planner;
	const GPtrArray *jobs = planner->ranker->lists[LIST_PARTIAL];

	if (jobs->len == 0 || !planner_fits_settings(planner))
		return;
	planner_recount_dirty(planner);
	for (guint i = jobs->len; i-- > 0 && slicer_pause(&placer->model->slicer, JOB_WORK);) {
		struct job *job = jobs->pdata[i];

		if (job->info.partial == 0) {
			job_list_drop(planner->ranker, LIST_PARTIAL, i);
		} else if (job->choices != NULL && must_give_way(planner, job->open)) {
			slicer_count(&placer->model->slicer,
			             (uint64_t)POLICY_WORK * job->info.partial);
			round_release_partial(placer->life, job->open,
			                      has_partial_holds(job->open));
			round_changed(placer->life, job->open);
		}
	}
}
