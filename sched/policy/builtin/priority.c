/* Higher `priority` first. With `ageing`, an open round gains a level in each such time. */
#include <math.h>

#include "sched/policy/policy.h"

struct priority {
	double ageing; /* 0: off */
};

static void create(void *state, struct muster_host *host)
{
	struct priority *priority = state;

	priority->ageing = host->option_seconds(host, "ageing", 0);
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct priority *priority = state;

	if (priority->ageing == 0 || job->round == 0)
		return job->priority;
	/* Whole levels, so that ties remain for the next policy to break. */
	return job->priority + floor((host->now(host) - job->round_opened) / priority->ageing);
}

const struct muster_policy priority_policy = {
	MUSTER_POLICY("priority"),
	.state_size = sizeof(struct priority),
	.create = create,
	.score = score,
};
