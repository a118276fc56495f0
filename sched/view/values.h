/* What the views have in common. Each returns a new reference. */
#pragma once

#include "sched/core/model/objects.h"
#include "sched/core/fleet/supply.h"

/* An integer if it is whole, and null if it is not finite. */
json_t *view_number(double value);

/* The same, to the millisecond. */
json_t *view_seconds(double seconds);

void view_put_count(json_t *object, const char *key, uint64_t count);

/* {"score", "scores": {POLICY: SCORE}}. "score" is that of the first policy that gives any. */
json_t *view_scores(struct core *core, struct job *job);

/* {"share", "rate", "devices"} */
json_t *view_estimate_of_supply(const struct supply_estimate *estimate);
