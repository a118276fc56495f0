/* How long an open round will wait for its devices, were supply and rivals to stay as they are. */
#pragma once

#include "sched/core/model/objects.h"
#include "sched/core/fleet/supply.h"

struct forecast {
	struct supply_estimate supply; /* of the devices that fit */
	double free;    /* of those, the live ones that hold nothing and may serve in the round */
	double barred;  /* and those that would be free, but have served or rest */
	double willing; /* the share that meets its private constraint */
	double offers;  /* that this was judged from */
	GPtrArray
		*ahead; /* the jobs ranked ahead that have room for the same devices, best first */
	double seats_ahead; /* how many of those devices they will take */
	double wait;        /* seconds; NaN if no end is in sight */
};

void forecast_make(struct forecast *forecast, struct core *core, struct job *job);
void forecast_free(struct forecast *forecast);
