#include "sched/core/place/quotas.h"

#include "sched/core/place/cycles.h"
#include "sched/core/model/devices.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/model/seats.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"

/* An ACCEPT past its job's quota is weighed against this many of the best jobs for its device. */
#define RIVALS_MAX 64

bool quotas_apply(const struct core *core)
{
	return core->stack->shares && core->room == NULL;
}

static void promise(struct cycles *cycles, struct job *job, const struct candidate *candidate,
                    uint32_t count)
{
	struct core *core = cycles->core;

	if (job->promised == 0)
		memcpy(job->real_usage, job->usage, sizeof(job->usage));
	job->promised += count;
	job_charge(job, candidate->device.profile.values, core->settings.attributes.count, count);
	job_changed(core, job);
}

static void promise_free_devices(struct core *core)
{
	double weight;
	g_autoptr(GPtrArray) samples = survey_free_devices(core, &weight);
	struct cycles cycles;

	cycles_begin(&cycles, core, promise);
	for (guint i = 0; i < samples->len && cycles.hunger.seats > 0; i++) {
		const struct supply_sample *sample = samples->pdata[i];
		struct waiting_device device = {
			.id = sample->id, .address = sample->address, .profile = sample->profile};
		/* Whole devices, which add up to the weights. */
		double count = round((i + 1) * weight) - round(i * weight);

		cycles_gather(&cycles, PHASE_ALLOCATE, &device,
		              (uint32_t)CLAMP(count, 1, ROUND_SEATS_MAX));
		if (cycles_appetite(&cycles) == 0)
			cycles_run(&cycles);
	}
	cycles_run(&cycles);
	cycles_end(&cycles);
}

void quotas_set(struct core *core)
{
	if (!planner_fits_settings(core))
		return;
	/* Counted now, or it would take the promises for holders. */
	survey_fleet(core);
	promise_free_devices(core);
	EACH_JOB(job, core, active) {
		job->quota = job->promised;
		if (job->promised == 0)
			continue;
		job->promised = 0;
		memcpy(job->usage, job->real_usage, sizeof(job->usage));
		job_changed(core, job);
	}
}

uint32_t quota_allowance(struct core *core, struct job *job)
{
	uint32_t room = job_room(core, job);

	/* A few offers even with no quota: the sample misses rare devices, and those just freed. */
	return quotas_apply(core) ? MIN(room, MAX(job->quota, 1)) : room;
}

/* Whether it should have had the device, whatever the plan and budgets of the last tick said. One
 * with a private constraint was most likely offered to the device, and passed over. */
static bool is_owed(struct core *core, struct job *rival, const struct device *known,
                    const struct muster_fleet_device *device)
{
	return rival->constraint_hash == 0 && job_room(core, rival) > 0 &&
	       !device_is_barred(known, rival->open, core->now) &&
	       stack_admits(core->stack, &rival->view, device, 1);
}

static bool is_owed_to_another(struct core *core, const struct job *job, const struct device *known,
                               const struct event *accept)
{
	const struct device_profile *profile = &accept->accept.profile;
	struct muster_fleet_device device = device_view(profile, &accept->address);
	const struct plan *plan = core->planner.plan;
	struct match_query query;
	uint32_t term = 0;

	match_prepare(plan->index, profile, &query);
	for (int i = 0; i < RIVALS_MAX && term < plan->term_count; i++) {
		term = match_next(plan->index, &query, plan->open, term);
		if (term == MATCH_NONE)
			break;

		const struct entry *entry = planner_entry(&core->planner, term);
		struct job *rival = entry->job;

		if (rival->open != NULL && job_ranks_before(rival, job) &&
		    is_owed(core, rival, known, &device))
			return true;
		term = entry->end;
	}
	return false;
}

bool quota_take(struct core *core, struct job *job, const struct device *known,
                const struct event *accept)
{
	if (!quotas_apply(core))
		return true;
	if (job->quota == 0)
		return !planner_fits_settings(core) ||
		       !is_owed_to_another(core, job, known, accept);
	job->quota--;
	return true;
}
