/* A fresh seeded score for each round: the baseline that other policies are measured against. */
#include "sched/policy/policy.h"

struct drawn {
	double score;
	uint32_t round;
};

/* An update opens the same round again, and must not be a way to draw twice. */
static void draw(void *state, struct muster_host *host, const struct muster_job *job)
{
	struct drawn *drawn = host->job_data(host, job);

	if (drawn->round != job->round)
		*drawn = (struct drawn){host->random(host), job->round};
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct drawn *drawn = host->job_data(host, job);

	return drawn->score;
}

const struct muster_policy random_policy = {
	MUSTER_POLICY("random"),
	.flags = MUSTER_INCREMENTAL | MUSTER_KEEPS_JOB_DATA,
	.job_data_size = sizeof(struct drawn),
	.round_opened = draw,
	.score = score,
};
