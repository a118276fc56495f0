/*
 * Online mode cannot choose its devices. Where the stack shares the fleet out, each tick runs the
 * cycles on a sample of the free devices instead. Seats are only promised there, and what a job
 * was promised is its allotment until the next tick.
 */
#include "sched/core/place/cycles.h"

/* An ACCEPT past its job's allotment is weighed against this many of the best jobs for its device.
 */
#define RIVALS_MAX 64

/* A round that has been promised seats. */
struct promise {
	struct job *job;
	uint32_t round;
	uint32_t seats; /* while withdrawn */
};

struct sharing {
	struct cycles cycles;
	GArray *promises; /* no more than there are devices in the sample */
};

static GArray *promises_of(struct cycles *cycles)
{
	return CONTAINER_OF(cycles, struct sharing, cycles)->promises;
}

static void promise_seats(struct cycles *cycles, struct job *job, const struct candidate *candidate,
                          uint32_t count)
{
	if (job->open->promised == 0) {
		struct promise promise = {.job = job, .round = job->open->record.number};

		g_array_append_val(promises_of(cycles), promise);
	}
	job_promise(cycles->placer->model, job, candidate->device.profile.values, count);
	job_reassess(cycles->planner->ranker, job);
}

/* Events must find the seats free, so no promise stands during a pause. */
static void withdraw_promises(struct cycles *cycles)
{
	GArray *promises = promises_of(cycles);

	for (guint i = 0; i < promises->len; i++) {
		struct promise *promise = &g_array_index(promises, struct promise, i);
		struct job *job = promise->job;

		promise->seats = job->open->promised;
		job->open->promised = 0;
		job_reassess(cycles->planner->ranker, job);
	}
}

/* False if the round has closed or filled meanwhile. */
static bool renew_promise(struct planner *planner, struct promise *promise)
{
	struct job *job = promise->job;
	struct round *round = job->open;

	if (round == NULL || round->record.number != promise->round || round_free(round) == 0)
		return false;
	round->promised = MIN(promise->seats, round_free(round));
	job_reassess(planner->ranker, job);
	planner_recount(planner, job);
	return true;
}

static void renew_promises(struct cycles *cycles)
{
	GArray *promises = promises_of(cycles);

	for (guint i = promises->len; i-- > 0;)
		if (!renew_promise(cycles->planner, &g_array_index(promises, struct promise, i)))
			g_array_remove_index_fast(promises, i);
}

static void promise_free_devices(struct cycles *cycles)
{
	double weight;
	g_autoptr(GPtrArray) samples = fleet_free_devices(cycles->placer->fleet, &weight);
	/* Copies, since the sample changes during a pause. */
	struct waiting_device *devices = g_new(struct waiting_device, samples->len);

	for (guint i = 0; i < samples->len; i++)
		devices[i] = sampled_device(samples->pdata[i]);
	for (guint i = 0; i < samples->len && cycles->planner->seats_wanted > 0 &&
	                  cycles_pause(cycles, JOB_WORK);
	     i++) {
		/* Each sample stands for whole devices, and these add up to the weights. */
		double count = round((i + 1) * weight) - round(i * weight);

		cycles_gather(cycles, PHASE_ALLOCATE, &devices[i],
		              (uint32_t)CLAMP(count, 1, ROUND_SEATS_MAX));
		if (cycles_shortfall(cycles) == 0)
			cycles_run(cycles);
	}
	cycles_run(cycles);
	g_free(devices);
}

static void replace_allotments(struct placer *placer, const GArray *promises)
{
	GArray *holders = placer->allotment_holders;

	for (guint i = 0; i < holders->len; i++) {
		struct job *job = job_by_id(placer->model, g_array_index(holders, uint32_t, i));

		if (job == NULL || job->open == NULL)
			continue;
		job->open->allotment = 0;
		job_mark_dirty(placer->model, job);
	}
	g_array_set_size(holders, 0);
	for (guint i = 0; i < promises->len; i++) {
		const struct promise *promise = &g_array_index(promises, struct promise, i);

		promise->job->open->allotment = promise->seats;
		g_array_append_val(holders, promise->job->record.id);
	}
}

void allotments_set(struct placer *placer)
{
	static const struct cycles_operations operations = {promise_seats, withdraw_promises,
	                                                    renew_promises};

	if (!planner_fits_settings(placer->planner))
		return;

	struct sharing sharing = {.promises = g_array_new(FALSE, FALSE, sizeof(struct promise))};

	cycles_begin(&sharing.cycles, placer, &operations);
	if (placer->planner->seats_wanted > 0)
		promise_free_devices(&sharing.cycles);
	cycles_end(&sharing.cycles);
	withdraw_promises(&sharing.cycles);
	for (guint i = 0; i < sharing.promises->len; i++)
		job_mark_dirty(placer->model,
		               g_array_index(sharing.promises, struct promise, i).job);
	if (!placer->model->slicer.is_cancelled)
		replace_allotments(placer, sharing.promises);
	g_array_unref(sharing.promises);
}

/* Whether the rival should have had the device, whatever the last tick's plan and budgets said. A
 * rival with a private constraint was most likely offered to the device, and passed over. */
static bool is_owed(struct ranker *ranker, struct job *rival, const struct device_entry *known,
                    const struct event *accept)
{
	return rival->constraint_hash == 0 && !job_is_withheld(ranker->model, rival) &&
	       job_seats_wanted(ranker, rival) > 0 &&
	       device_bar(ranker->model, rival->open, &accept->device, known) == BARRED_NOT &&
	       job_is_admitted(ranker, rival, &accept->accept.profile, &accept->address, 1);
}

static bool is_owed_to_another(const struct planner *planner, const struct job *job,
                               const struct device_entry *known, const struct event *accept)
{
	const struct plan *plan = planner->plan;
	struct match_query query;
	uint32_t box = 0;

	match_prepare(plan->index, &accept->device, &accept->accept.profile, &query);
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

bool allotment_take(struct placer *placer, struct job *job, const struct device_entry *known,
                    const struct event *accept)
{
	const struct planner *planner = placer->planner;

	if (!ranker_uses_allotments(planner->ranker))
		return true;
	if (job->open->allotment == 0)
		return !planner_fits_settings(planner) ||
		       !is_owed_to_another(planner, job, known, accept);
	job->open->allotment--;
	return true;
}
