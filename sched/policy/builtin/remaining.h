/* How much a job still needs, for the policies that serve the smallest need first. */
#pragma once

#include <math.h>
#include <strings.h>

#include "sched/policy/policy.h"

enum scope {
	SCOPE_JOB,
	SCOPE_ROUND,
};

static inline enum scope scope_option(struct muster_host *host)
{
	const char *scope = host->option_text(host, "scope", "job");

	if (strcasecmp(scope, "round") == 0)
		return SCOPE_ROUND;
	if (strcasecmp(scope, "job") != 0)
		host->fail(host, "scope is job or round, not %s", scope);
	return SCOPE_JOB;
}

static inline double remaining_need(const struct muster_job *job, enum scope scope)
{
	if (scope == SCOPE_ROUND)
		return (double)job->free + job->partial;
	/* A job of unknown length with no round done has an estimate of 0, but needs a round. */
	return fmax(job->remaining_demand, job->seats);
}
