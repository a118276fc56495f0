#include "sched/core/forecast.h"

#include "sched/core/devices.h"
#include "sched/core/seats.h"
#include "sched/core/standing.h"
#include "sched/core/state.h"

/* Shared among all the open rounds, so that one question cannot hold up the scheduler. */
#define OVERLAP_TESTS 1000000
#define OVERLAP_SAMPLES_MIN 32

/* The share of the other job's devices that the job could use too. */
static double overlap(struct core *core, const struct job *job, const struct job *other)
{
	size_t count;
	const struct supply_sample *const *samples = supply_samples(core->supply, &count);
	size_t theirs = 0;
	size_t both = 0;

	if (!device_set_overlaps(job->standing->devices, other->standing->devices))
		return 0;
	count = MIN(count, MAX(OVERLAP_TESTS / core->active.length, OVERLAP_SAMPLES_MIN));
	for (size_t i = 0; i < count; i++) {
		if (device_set_holds(other->standing->devices, &samples[i]->profile)) {
			theirs++;
			both += device_set_holds(job->standing->devices, &samples[i]->profile);
		}
	}
	/* With nothing seen of its devices, assume the worst. */
	return theirs > 0 ? (double)both / (double)theirs : 1;
}

static double willing_share(const struct core *core, const struct job *job)
{
	double taken = (double)job->bindings_taken;

	if (job->constraint_hash == 0)
		return 1;
	if (core->room == NULL)
		return job->budget.share;
	return (taken + 1) / (taken + (double)job->bindings_declined + 1);
}

static void count_free(struct forecast *forecast, struct core *core, const struct job *job)
{
	double weight;
	g_autoptr(GPtrArray) samples = survey_free_devices(core, &weight);

	for (guint i = 0; i < samples->len; i++) {
		const struct supply_sample *sample = samples->pdata[i];

		if (!device_set_holds(job->standing->devices, &sample->profile))
			continue;
		if (device_is_barred(device_find(core, &sample->id, sample->hash), job->open,
		                     core->now))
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
	g_autoptr(GPtrArray) ranked = jobs_by_rank(core);
	bool is_ahead = true;
	double released = 0;

	for (guint i = 0; i < ranked->len; i++) {
		struct job *other = ranked->pdata[i];

		is_ahead &= other != job;

		uint32_t room = is_ahead ? job_room(core, other) : 0;

		if (room == 0 && other->open->running == 0)
			continue;

		double shared = overlap(core, job, other);

		if (other != job || job->record.spec->reuse)
			released += shared * release_rate(other);
		if (room > 0 && shared > 0) {
			g_ptr_array_add(forecast->ahead, other);
			forecast->seats_ahead += shared * room * willing_share(core, other);
		}
	}
	return released;
}

/* The time until its own limits would let it take every seat. */
static double own_delay(const struct core *core, const struct job *job)
{
	double rest = timer_is_set(&job->rest) ? in_seconds(job->rest.due - core->now) : 0;
	uint32_t concurrency = job->record.spec->concurrency;
	double later = (double)round_in_use(job->open) + round_free(job->open) - concurrency;

	if (concurrency == 0 || later <= 0 || job->open->running == 0)
		return rest;
	return fmax(rest, later / release_rate(job) * job->open->running / concurrency);
}

void forecast_make(struct forecast *forecast, struct core *core, struct job *job)
{
	*forecast = (struct forecast){
		.supply = supply_estimate(core->supply, job->standing->devices),
		.willing = willing_share(core, job),
		.ahead = g_ptr_array_new(),
	};
	count_free(forecast, core, job);

	double rate = forecast->supply.rate + weigh_rivals(forecast, core, job);
	double short_by =
		round_free(job->open) / forecast->willing + forecast->seats_ahead - forecast->free;
	double check_in = in_seconds(core->settings.pacing.wanted);

	if (short_by > 0 && (rate <= 0 || forecast->supply.sampled == 0))
		forecast->wait = NAN;
	else
		forecast->wait =
			check_in + fmax(short_by > 0 ? short_by / rate : 0, own_delay(core, job));
}

void forecast_free(struct forecast *forecast)
{
	g_ptr_array_unref(forecast->ahead);
}
