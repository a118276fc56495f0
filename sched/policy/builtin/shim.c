/* A job that names a runtime gets only devices that have it. It is in every stack. */
#include "sched/policy/policy.h"

static void require_runtime(void *state, struct muster_host *host, const struct muster_job *job)
{
	if (job->runtime[0] != '\0')
		host->require_runtime(host, job, job->runtime);
}

const struct muster_policy shim_policy = {
	MUSTER_POLICY("shim"),
	.flags = MUSTER_INCREMENTAL,
	.job_registered = require_runtime,
};
