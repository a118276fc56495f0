/* The heart of `irs`: which class of jobs gets which part of the fleet, worked out on a sample. */
#pragma once

#include <glib.h>

#include "sched/policy/policy.h"

/* The unfinished jobs that have one condition. */
struct job_class {
	const char *condition;
	GArray *jobs;          /* ids, best first */
	double queue;          /* how many they are, or their weight under `fairness` */
	double rate;           /* arrivals a second that meet the condition */
	const uint64_t *meets; /* as the host's select() has it */
	GPtrArray *takers; /* out: the classes that get the devices they share with it, in order */
};

/* Sorts `classes` with the scarcest first, and fills in their takers. */
void irs_claim(GPtrArray *classes, const struct muster_sample *sample);
