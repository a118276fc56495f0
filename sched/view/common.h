/* What the views have in common. Only sched/view includes this. */
#pragma once

#include "sched/core/state.h"
#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "sched/view/view.h"

/* An integer if the value is whole, and null if it is not finite. */
static inline json_t *view_number(double value)
{
	return isfinite(value) ? number_to_json(value) : json_null();
}

/* The same, to the millisecond. */
static inline json_t *view_seconds(double seconds)
{
	return view_number(round(seconds * 1000) / 1000);
}

/* {"share", "rate", "devices"} */
static inline json_t *view_estimate_of_supply(const struct supply_estimate *estimate)
{
	return json_pack("{sf sf so}", "share", estimate->share, "rate", estimate->rate, "devices",
	                 view_number(round(estimate->live)));
}

/* {"score", "scores": {POLICY: SCORE}}. "score" is that of the first policy that gives any. */
json_t *view_scores(struct core *core, struct job *job);

json_t *view_device(const struct device_id *id);
json_t *view_address(const struct device_address *address);

/* explain.c: {"cause", "text"} */
G_GNUC_PRINTF(2, 0) json_t *view_reason(const char *cause, const char *format, va_list arguments);

/* The reason that keeps an open round from taking any device, or NULL. */
json_t *view_obstacle(struct core *core, struct job *job);

/* offenders.c: the device's lines in the list of offenders. */
json_t *view_offences(const struct core *core, const struct device_id *id);

/* jobs.c: "running", "reported" and so on; and why a lease lost its seat, or NULL. */
const char *lease_state_name(enum lease_state state);
const char *seat_loss_name(enum gone_reason reason);

/* series.c: {"name", "tenant"} and the device as a participant, or NULL if it has not served. */
json_t *view_participation(const struct core *core, const struct series *series,
                           const struct device_id *id);

/* {KIND: how many offenders are not revoked} */
json_t *view_offender_counts(const struct core *core);

/* For an unfinished job: that its gang or its round is larger than its tenant's max_leases, or
 * NULL. The caller frees it. */
char *quota_warning(const struct core *core, const struct job *job);

/* Sentences that say how its tenant's max_leases holds the job back now, or NULL. The caller frees
 * them. */
char *quota_explain(struct core *core, struct job *job);

/* {"mode", "attributes", "attribute_types"} */
json_t *view_settings(const struct core *core);

/* The progress's state, which is zeroed at the first call. */
static inline void *view_state(struct view_progress *progress, size_t size, GDestroyNotify destroy)
{
	if (progress->state == NULL) {
		progress->state = g_malloc0(size);
		progress->free_state = destroy;
	}
	return progress->state;
}

static inline json_t *view_items(struct view_progress *progress)
{
	if (progress->items == NULL)
		progress->items = json_array();
	return progress->items;
}

static inline json_t *view_take_items(struct view_progress *progress)
{
	view_items(progress);
	return g_steal_pointer(&progress->items);
}

enum walk {
	WALK_KEPT,
	WALK_UNFINISHED, /* it may still come upon a finished job */
};

#define WALK_ENDED UINT64_MAX

/* A walk over the jobs in the order of their ids, from `progress->next` on. Both return NULL when
 * the slice is spent, and after the last job, when `next` is WALK_ENDED. */
struct job *walk_resume(struct view_progress *progress, const struct model *model);
struct job *walk_on(struct view_progress *progress, const struct job *job, enum walk walk);

/* The jobs that have an open round, by their scores as a walk found them. It starts zeroed. */
struct ranking {
	GArray *ids; /* best first */
	struct pqueue unsorted;
	struct ranked_job *jobs;
	double *scores;
	size_t capacity;
	unsigned policy_count;
	uint32_t last_id; /* later jobs are left out, so that the capacity holds */
};

/* Returns whether it is complete. */
bool ranking_make(struct ranking *ranking, struct view_progress *progress, const struct core *core);
void ranking_clear(struct ranking *ranking);

/* NULL if that job has no open round any more. */
struct job *ranking_job(const struct ranking *ranking, const struct model *model, size_t position);

#define FORECAST_NAMES_MAX 100

/* The round's newest binding if that is for a device that was preempted, or else NULL. */
static inline const struct binding *round_awaited_holder(const struct round *round)
{
	const GList *newest = round->bindings.tail;

	return newest != NULL && lease_binding(newest->data)->is_preempted
	               ? lease_binding(newest->data)
	               : NULL;
}

/* How long an open round will wait for its devices, were supply and rivals to stay as they are. */
struct forecast {
	struct supply_estimate supply; /* of the devices that fit */
	double free;   /* of those, the live ones that hold nothing and may serve in the round */
	double barred; /* and those that would be free, but may not for another cause than a rest */
	double barred_by[BARRED_KINDS]; /* BARRED_RESTING includes BARRED_AFTER_LOSS */
	double first_rested; /* seconds until the first that rests may serve, and the last */
	double last_rested;
	double willing;      /* the share that meets the job's private constraint */
	double offers;       /* that this share was judged from */
	size_t jobs_ahead;   /* those that rank ahead, and want the same devices */
	json_t *names_ahead; /* of the best of them */
	double seats_ahead;  /* how many of those devices they will take */
	double wait;         /* seconds; NaN if no end is in sight */
};

/* For a job with an open round. It is NULL until its last slice, and belongs to the progress. */
const struct forecast *forecast_make(struct view_progress *progress, struct core *core,
                                     struct job *job);
