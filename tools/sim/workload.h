/* The jobs of a simulation: from a job file, or drawn from shapes as in Venn's experiment. */
#pragma once

#include "sched/spec/job_spec.h"
#include "tools/sim/options.h"

/* Times are milliseconds. */
struct planned_job {
	struct job_spec *spec;
	int64_t arrival;
	int64_t work;    /* of a median device */
	uint32_t rounds; /* after which its owner finishes it */
};

/* An array of struct planned_job, in order of arrival. */
GArray *workload_load(const struct options *options, GError **error);

/* For workload_load(). */
bool workload_draw(GArray *jobs, const struct options *options, GError **error);
