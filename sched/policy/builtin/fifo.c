/* The job that registered first goes first. */
#include "sched/policy/policy.h"

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	return -job->registered;
}

const struct muster_policy fifo_policy = {
	MUSTER_POLICY("fifo"),
	.flags = MUSTER_INCREMENTAL,
	.score = score,
};
