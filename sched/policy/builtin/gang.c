/* Whole gangs only: a job's turn goes on until it has all the gangs that its tasks need. */
#include "sched/policy/policy.h"

static enum muster_verdict has_enough(void *state, struct muster_host *host,
                                      const struct muster_job *job, const struct muster_turn *turn)
{
	uint32_t needed = (turn->incomplete + job->gang_size - 1) / job->gang_size * job->gang_size;

	/* `total` counts binding seats too, so dispatch and allocate never serve a need twice. */
	return job->total >= needed ? MUSTER_AGREE : MUSTER_VETO;
}

const struct muster_policy gang_policy = {
	MUSTER_POLICY("gang"),
	.flags = MUSTER_SERVES_GANGS | MUSTER_INCREMENTAL,
	.fulfilled = has_enough,
	.ready = has_enough,
};
