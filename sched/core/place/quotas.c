/*
 * Online mode cannot choose its devices. Where the stack shares the fleet out, each tick runs the
 * cycles on a sample of the free devices instead. Seats are only promised there, and what a job
 * was promised is its quota until the next tick.
 */
#include "sched/core/place/cycles.h"

/* An ACCEPT past its job's quota is weighed against this many of the best jobs for its device. */
#define RIVALS_MAX 64

static void promise(struct placer *placer, struct job *job, const struct candidate *candidate,
                    uint32_t count)
{
	if (job->open->promised == 0)
		memcpy(job->real_usage, job->usage, sizeof(job->usage));
	job->open->promised += count;
	job_charge(job, candidate->device.profile.values, placer->model->settings.attributes.count,
	           count);
	job_changed(placer->planner->ranker, job);
}

static void promise_free_devices(struct placer *placer)
{
	double weight;
	g_autoptr(GPtrArray) samples = fleet_free_devices(placer->fleet, &weight);
	struct cycles cycles;

	cycles_begin(&cycles, placer, promise);
	for (guint i = 0; i < samples->len && cycles.recruiting.seats > 0; i++) {
		const struct supply_sample *sample = samples->pdata[i];
		struct waiting_device device = {
			.id = sample->id, .address = sample->address, .profile = sample->profile};
		/* Each sample stands for whole devices, and these add up to the weights. */
		double count = round((i + 1) * weight) - round(i * weight);

		cycles_gather(&cycles, PHASE_ALLOCATE, &device,
		              (uint32_t)CLAMP(count, 1, ROUND_SEATS_MAX));
		if (cycles_shortfall(&cycles) == 0)
			cycles_run(&cycles);
	}
	cycles_run(&cycles);
	cycles_end(&cycles);
}

void quotas_set(struct placer *placer)
{
	if (!planner_fits_settings(placer->planner))
		return;
	/* The totals are counted now, or they would take promised seats for real ones. */
	fleet_totals(placer->fleet);
	promise_free_devices(placer);
	EACH_JOB(job, placer->model, active) {
		struct round *round = job->open;

		round->quota = round->promised;
		if (round->promised == 0)
			continue;
		round->promised = 0;
		memcpy(job->usage, job->real_usage, sizeof(job->usage));
		job_changed(placer->planner->ranker, job);
	}
}

/* Whether the rival should have had the device, whatever the last tick's plan and budgets said. A
 * rival with a private constraint was most likely offered to the device, and passed over. */
static bool is_owed(struct ranker *ranker, struct job *rival, const struct device *known,
                    const struct event *accept)
{
	return rival->constraint_hash == 0 && job_seats_wanted(ranker, rival) > 0 &&
	       !device_is_barred(known, rival->open, ranker->model->now) &&
	       job_is_admitted(ranker, rival, &accept->accept.profile, &accept->address, 1);
}

static bool is_owed_to_another(const struct planner *planner, const struct job *job,
                               const struct device *known, const struct event *accept)
{
	const struct plan *plan = planner->plan;
	struct match_query query;
	uint32_t box = 0;

	match_prepare(plan->index, &accept->accept.profile, &query);
	for (int i = 0; i < RIVALS_MAX && box < plan->box_count; i++) {
		box = match_next(plan->index, &query, plan->open, box);
		if (box == MATCH_NONE)
			break;

		const struct choice *choice = planner_choice(planner, box);
		struct job *rival = choice->job;

		if (rival->open != NULL && job_ranks_before(rival, job) &&
		    is_owed(planner->ranker, rival, known, accept))
			return true;
		box = choice->end;
	}
	return false;
}

bool quota_take(struct placer *placer, struct job *job, const struct device *known,
                const struct event *accept)
{
	const struct planner *planner = placer->planner;

	if (!ranker_uses_quotas(planner->ranker))
		return true;
	if (job->open->quota == 0)
		return !planner_fits_settings(planner) ||
		       !is_owed_to_another(planner, job, known, accept);
	job->open->quota--;
	return true;
}
