/* A fresh seeded score for each round: the baseline that other policies are measured against. */
#include "sched/policy/policy.h"

static void draw(void *state, struct muster_host *host, const struct muster_job *job)
{
	double *drawn = host->job_data(host, job);

	*drawn = host->random(host);
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const double *drawn = host->job_data(host, job);

	return *drawn;
}

const struct muster_policy random_policy = {
	MUSTER_POLICY("random"),
	.flags = MUSTER_INCREMENTAL,
	.job_data_size = sizeof(double),
	.round_opened = draw,
	.score = score,
};
