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

/* How long an open round will wait for its devices, were supply and rivals to stay as they are. */
struct forecast {
	struct supply_estimate supply; /* of the devices that fit */
	double free;    /* of those, the live ones that hold nothing and may serve in the round */
	double barred;  /* and those that would be free, but have served or rest */
	double willing; /* the share that meets the job's private constraint */
	double offers;  /* that this share was judged from */
	/* The jobs ranked ahead that want the same devices, best first. The caller frees it. */
	GPtrArray *ahead;
	double seats_ahead; /* how many of those devices they will take */
	double wait;        /* seconds; NaN if no end is in sight */
};

void forecast_make(struct forecast *forecast, struct core *core, struct job *job);
