/*
 * Which devices come when: a Poisson process that swings fourfold between night and day, a recorded
 * trace, or a finite fleet, whose devices arrive once and then keep their own hours. Times are
 * milliseconds from the start. Some come before it, so that the server knows its supply, as a live
 * one would.
 */
#pragma once

#include "tools/fleet/fleet.h"
#include "tools/formats/csv_faults.h"
#include "tools/sim/options.h"

/* It never changes once it is made, so runs share it. */
struct population {
	const struct fleet_file *fleet;
	GArray *trace; /* NULL without one */
	int64_t start; /* no arrival is earlier */
	bool stays;    /* whether any device does */
};

/* It is of no use if a trace's own columns add to `faults`. */
void population_init(struct population *population, const struct fleet_file *fleet,
                     const struct options *options, struct csv_faults *faults);
void population_clear(struct population *population);

struct arrival {
	uint64_t number;
	int64_t time;
	int64_t stay;
	size_t row;
};

/* One pass through the arrivals. */
struct arrivals {
	const struct population *population;
	const struct options *options;
	uint64_t made;
	uint64_t draws;
	double time;
	double height; /* the rate over its mean, as it was at `height_time` */
	double height_time;
	size_t line; /* of the trace */
	uint64_t copies_made;
};

void arrivals_start(struct arrivals *arrivals, const struct population *population,
                    const struct options *options);

/* False once a trace or a finite fleet has run out. */
bool arrivals_next(struct arrivals *arrivals, struct arrival *arrival);
