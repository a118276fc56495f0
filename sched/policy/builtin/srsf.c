/* Least remaining demand first. */
#include "sched/policy/builtin/remaining.h"

struct srsf {
	enum scope scope;
};

static void create(void *state, struct muster_host *host)
{
	struct srsf *srsf = state;

	srsf->scope = scope_option(host);
}

static double score(void *state, struct muster_host *host, const struct muster_job *job)
{
	const struct srsf *srsf = state;

	return -remaining_need(job, srsf->scope);
}

const struct muster_policy srsf_policy = {
	MUSTER_POLICY("srsf"),
	.flags = MUSTER_INCREMENTAL,
	.state_size = sizeof(struct srsf),
	.create = create,
	.score = score,
};
