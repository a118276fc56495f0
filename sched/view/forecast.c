/* Estimates how long a round will wait, from its supply and the jobs that want the same devices. */
#include "sched/view/common.h"

/* How many samples are tested for all the open rounds together, so that one question cannot hold up
 * the scheduler. */
#define OVERLAP_TESTS 1000000
#define OVERLAP_SAMPLES_MIN 32

struct overlap {
	double shared; /* the part of the other job's devices that the job could use too */
	double ceded;  /* and for which the other ranks ahead */
};

/* Under groups, the order of two jobs depends on the device. */
static bool gets_it_first(const struct core *core, const struct job *other, const struct job *job,
                          const struct device_profile *profile)
{
	if (profile == NULL || other->choices == NULL || job->choices == NULL ||
	    !planner_fits_settings(&core->planner))
		return job_ranks_before(other, job);
	return choice_ranks_before(planner_choice_for(&core->planner, other, profile),
	                           planner_choice_for(&core->planner, job, profile));
}

static struct overlap measure_overlap(struct core *core, const struct job *job,
                                      const struct job *other)
{
	size_t total;
	const struct supply_sample *const *samples = supply_samples(core->fleet.supply, &total);
	size_t count =
		MIN(total, MAX(OVERLAP_TESTS / core->model.active.length, OVERLAP_SAMPLES_MIN));
	struct overlap seen = {0};
	double theirs = 0;

	if (!device_set_overlaps(job->rank->devices, other->rank->devices))
		return seen;
	for (size_t i = 0; i < count; i++) {
		const struct device_profile *profile = &samples[i]->profile;

		if (!device_set_holds(other->rank->devices, profile))
			continue;
		theirs++;
		if (device_set_holds(job->rank->devices, profile)) {
			seen.shared++;
			seen.ceded += gets_it_first(core, other, job, profile);
		}
	}
	if (theirs > 0)
		return (struct overlap){seen.shared / theirs, seen.ceded / theirs};

	/* A job that no device fits takes none. Short of knowing that, assume the worst. */
	bool fits_none = total > 0 && count == total;

	return (struct overlap){1, !fits_none && gets_it_first(core, other, job, NULL)};
}

static double offers_taken(const struct job *job)
{
	return (double)job->bindings_taken + job->budget.all_taken;
}

static double offers_passed(const struct job *job)
{
	return (double)job->bindings_declined + job->budget.all_lost;
}

static double willing_share(const struct job *job)
{
	if (job->constraint_hash == 0 || offers_passed(job) == 0)
		return 1;
	return offers_taken(job) / (offers_taken(job) + offers_passed(job));
}

static void count_free(struct forecast *forecast, struct core *core, const struct job *job)
{
	double weight;
	g_autoptr(GPtrArray) samples = fleet_free_devices(&core->fleet, &weight);

	for (guint i = 0; i < samples->len; i++) {
		const struct supply_sample *sample = samples->pdata[i];

		if (!device_set_holds(job->rank->devices, &sample->profile))
			continue;
		if (device_is_barred(device_find(&core->model, &sample->id, sample->hash),
		                     job->open, core->model.now))
			forecast->barred += weight;
		else
			forecast->free += weight;
	}
}

/* Devices a second that its leases give back. */
static double release_rate(const struct job *job)
{
	double task_ms = job->timed_reports > 0 ? exp(job->typical_log_ms)
	                                        : (double)job->record.spec->exec_timeout;

	return job->open->running / (task_ms / 1000);
}

/* Returns how many devices a second other rounds will free for this one. */
static double weigh_rivals(struct forecast *forecast, struct core *core, struct job *job)
{
	g_autoptr(GPtrArray) ranked = jobs_by_rank(&core->model);
	double released = 0;

	for (guint i = 0; i < ranked->len; i++) {
		struct job *other = ranked->pdata[i];
		struct overlap overlap = measure_overlap(core, job, other);
		double wanted = overlap.ceded * job_seats_wanted(&core->ranker, other);

		if (other != job || job->record.spec->reuse)
			released += overlap.shared * release_rate(other);
		if (wanted > 0) {
			g_ptr_array_add(forecast->ahead, other);
			forecast->seats_ahead += wanted * willing_share(other);
		}
	}
	return released;
}

/* The time until its own limits would let it take every seat. */
static double own_delay(const struct core *core, const struct job *job)
{
	double rest =
		timer_is_set(&job->backoff) ? in_seconds(job->backoff.due - core->model.now) : 0;
	uint32_t concurrency = job->record.spec->concurrency;
	double later = (double)round_in_use(job->open) + round_free(job->open) - concurrency;

	if (concurrency == 0 || later <= 0 || job->open->running == 0)
		return rest;
	return fmax(rest, later / release_rate(job) * job->open->running / concurrency);
}

void forecast_make(struct forecast *forecast, struct core *core, struct job *job)
{
	*forecast = (struct forecast){
		.supply = supply_estimate(core->fleet.supply, job->rank->devices),
		.willing = willing_share(job),
		.offers = offers_taken(job) + offers_passed(job),
		.ahead = g_ptr_array_new(),
	};
	count_free(forecast, core, job);

	double rate = forecast->supply.rate + weigh_rivals(forecast, core, job);
	double asked = forecast->willing > 0 ? round_free(job->open) / forecast->willing : INFINITY;
	double short_by = asked + forecast->seats_ahead - forecast->free;
	double check_in = in_seconds(core->model.settings.pacing.wanted);

	if (short_by > 0 && (rate <= 0 || isinf(short_by) || forecast->supply.sampled == 0))
		forecast->wait = NAN;
	else
		forecast->wait =
			check_in + fmax(short_by > 0 ? short_by / rate : 0, own_delay(core, job));
}
