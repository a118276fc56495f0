/* Estimates how long a round will wait, from its supply and the jobs that want the same devices. */
#include "sched/view/common.h"

/* How many samples are tested for all the open rounds together. */
#define OVERLAP_TESTS 1000000
#define OVERLAP_SAMPLES_MIN 32

#define RIVAL_WORK 1000
#define TEST_WORK 40
#define SAMPLE_SCANS_WORK 1000000

/* A forecast that is under way. */
struct weighing {
	struct forecast forecast;
	struct ranking rivals;
	size_t weighed;
	double released; /* the devices a second that those will free for this job */
};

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

static struct overlap measure_overlap(struct view_progress *progress, struct core *core,
                                      const struct job *job, const struct job *other)
{
	size_t total;
	const struct supply_sample *const *samples = supply_samples(core->fleet.supply, &total);
	size_t count =
		MIN(total, MAX(OVERLAP_TESTS / core->model.active.length, OVERLAP_SAMPLES_MIN));
	struct overlap seen = {0};
	double theirs = 0;

	if (!device_set_overlaps(job->rank->devices, other->rank->devices))
		return seen;
	progress->work_left -= (int64_t)count * TEST_WORK;
	for (size_t i = 0; i < count; i++) {
		const struct device_profile *profile = &samples[i]->profile;

		if (!job_fits(other, &samples[i]->id, profile))
			continue;
		theirs++;
		if (job_fits(job, &samples[i]->id, profile)) {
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

static void note_rest(struct forecast *forecast, double rest)
{
	forecast->first_rested =
		forecast->first_rested > 0 ? fmin(forecast->first_rested, rest) : rest;
	forecast->last_rested = fmax(forecast->last_rested, rest);
}

static void count_free(struct forecast *forecast, struct core *core, const struct job *job)
{
	double weight;
	g_autoptr(GPtrArray) samples = fleet_free_devices(&core->fleet, &weight);

	for (guint i = 0; i < samples->len; i++) {
		const struct supply_sample *sample = samples->pdata[i];

		if (!job_fits(job, &sample->id, &sample->profile))
			continue;

		const struct device_entry *known =
			device_find(&core->model, &sample->id, sample->hash);
		enum device_bar bar = device_bar(&core->model, job->open, &sample->id, known);

		if (bar == BARRED_AFTER_LOSS) {
			forecast->barred_by[bar] += weight;
			bar = BARRED_RESTING;
		}
		if (bar == BARRED_RESTING)
			note_rest(forecast, in_seconds(device_rest_left(&core->model, job->open,
			                                                &sample->id, known)));
		else
			*(bar != BARRED_NOT ? &forecast->barred : &forecast->free) += weight;
		forecast->barred_by[bar] += weight;
	}
}

/* Devices a second that its leases give back. */
static double release_rate(const struct job *job)
{
	double task_time = job_task_time(job);

	return job->open->running /
	       (isnan(task_time) ? in_seconds(job->record.spec->exec_timeout) : task_time);
}

static void weigh_rival(struct view_progress *progress, struct core *core, const struct job *job,
                        struct job *other)
{
	struct weighing *weighing = progress->state;
	struct forecast *forecast = &weighing->forecast;
	struct overlap overlap = measure_overlap(progress, core, job, other);
	double wanted = overlap.ceded * job_seats_wanted(&core->ranker, other);

	if (other != job || job->record.spec->reuse)
		weighing->released += overlap.shared * release_rate(other);
	/* Another tenant's jobs take no more than its room between them. */
	if (wanted <= 0 || (other->tenant != job->tenant && job_is_withheld(&core->model, other)))
		return;
	if (forecast->jobs_ahead++ < FORECAST_NAMES_MAX)
		json_array_append_new(forecast->names_ahead, json_string(other->info.name));
	forecast->seats_ahead += wanted * willing_share(other);
}

/* The time until its own limits would let it take every seat. */
static double own_delay(const struct core *core, const struct job *job)
{
	double rest =
		timer_is_set(&job->backoff) ? in_seconds(job->backoff.due - core->model.now) : 0;
	uint32_t cap = job_quota_cap(&core->model, job);
	uint32_t concurrency = MIN(job->record.spec->concurrency ?: UINT32_MAX, cap);
	double later = (double)round_in_use(job->open) + round_free(job->open) - concurrency;

	if (concurrency == 0 || later <= 0 || job->open->running == 0)
		return rest;
	return fmax(rest, later / release_rate(job) * job->open->running / concurrency);
}

/* Devices that rest, or that history keeps out, are no supply, and neither are their arrivals. */
static void leave_out_barred(struct forecast *forecast)
{
	struct supply_estimate *supply = &forecast->supply;
	const double *barred = forecast->barred_by;
	double out = barred[BARRED_RESTING] + barred[BARRED_PARTICIPATION] +
	             barred[BARRED_SEPARATION] + barred[BARRED_EXCLUDED];
	double left = out > 0 ? fmax(1 - out / supply->live, 0) : 1;

	supply->live *= left;
	supply->rate *= left;
}

/* Until so many more devices are there, by arrivals or because their rests end. NaN: never. */
static double time_to_gain(const struct forecast *forecast, double devices, double rate)
{
	double resting = forecast->barred_by[BARRED_RESTING];
	double arriving = rate > 0 && isfinite(devices) ? devices / rate : NAN;

	if (devices <= 0)
		return 0;
	if (forecast->supply.sampled == 0)
		return NAN;
	if (devices > resting)
		return arriving;

	double part = resting > 1 ? fmax(devices - 1, 0) / (resting - 1) : 0;

	return fmin(arriving, forecast->first_rested +
	                              part * (forecast->last_rested - forecast->first_rested));
}

/* A holder that was preempted comes at its next PING, about halfway through its time. */
static double holders_delay(const struct core *core, const struct job *job)
{
	const struct binding *awaited = round_awaited_holder(job->open);
	const struct model *model = &core->model;

	if (awaited == NULL)
		return 0;
	return fmax(in_seconds(awaited->stays_until - model->settings.offer_ttl - model->now) / 2,
	            0);
}

static void conclude(struct forecast *forecast, struct core *core, const struct job *job,
                     double released)
{
	forecast->supply = job_supply(&core->fleet, job);
	forecast->willing = willing_share(job);
	forecast->offers = offers_taken(job) + offers_passed(job);
	count_free(forecast, core, job);
	leave_out_barred(forecast);

	double rate = forecast->supply.rate + released;
	double asked = forecast->willing > 0 ? round_free(job->open) / forecast->willing : INFINITY;
	double short_by = asked + forecast->seats_ahead - forecast->free;
	double check_in = in_seconds(core->model.settings.pacing.wanted);
	double gaining = time_to_gain(forecast, short_by, rate);
	double delay = fmax(own_delay(core, job), holders_delay(core, job));

	/* When its tenant's other jobs will leave it room is not known. */
	if (job_quota_cap(&core->model, job) < job->record.spec->gang_size)
		gaining = NAN;
	forecast->wait = isnan(gaining) ? NAN : check_in + fmax(gaining, delay);
}

static void weighing_free(void *state)
{
	struct weighing *weighing = state;

	json_decref(weighing->forecast.names_ahead);
	ranking_clear(&weighing->rivals);
	g_free(weighing);
}

const struct forecast *forecast_make(struct view_progress *progress, struct core *core,
                                     struct job *job)
{
	struct weighing *weighing = view_state(progress, sizeof(*weighing), weighing_free);

	if (weighing->forecast.names_ahead == NULL)
		weighing->forecast.names_ahead = json_array();
	if (!ranking_make(&weighing->rivals, progress, core))
		return NULL;
	for (; weighing->weighed < weighing->rivals.ids->len; weighing->weighed++) {
		struct job *other = ranking_job(&weighing->rivals, &core->model, weighing->weighed);

		if (progress->work_left <= 0)
			return NULL;
		progress->work_left -= RIVAL_WORK;
		if (other != NULL)
			weigh_rival(progress, core, job, other);
	}
	conclude(&weighing->forecast, core, job, weighing->released);
	progress->work_left -= SAMPLE_SCANS_WORK;
	return &weighing->forecast;
}
