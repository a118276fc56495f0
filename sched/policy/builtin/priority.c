/* Higher `priority` first. With `ageing`, an open round gains a level in each such time. */
#include <math.h>

#include "sched/policy/policy.h"

struct priority {
	double ageing;    /* 0: off */
	double next_gain; /* no round gains a level before then */
};

static void create(void *state, struct muster_host *host)
{
	struct priority *priority = state;

	priority->ageing = host->option_seconds(host, "ageing", 0);
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	struct priority *priority = state;

	if (priority->ageing == 0 || job->round == 0)
		return job->priority;

	/* Whole levels, so that ties remain for the next policy to break. */
	double levels = floor((host->now(host) - job->round_opened) / priority->ageing);

	priority->next_gain =
		fmin(priority->next_gain, job->round_opened + (levels + 1) * priority->ageing);
	return job->priority + levels;
}

static void rescore_when_due(void *state, struct muster_host *host)
{
	struct priority *priority = state;

	/* A millisecond early, for rounding. */
	if (host->now(host) < priority->next_gain - 0.001)
		return;
	priority->next_gain = INFINITY;
	host->rescore(host);
}

const struct muster_policy priority_policy = {
	MUSTER_POLICY("priority"),
	.flags = MUSTER_INCREMENTAL,
	.state_size = sizeof(struct priority),
	.create = create,
	.tick = rescore_when_due,
	.score = score,
};
