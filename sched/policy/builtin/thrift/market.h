/* For `thrift`: how sought after each job's devices are, worked out on the sample of the fleet. */
#pragma once

#include "sched/policy/builtin/pass.h"

/* One unfinished job, as it competes with the others for devices. */
struct bidder {
	uint32_t condition; /* its number in the review */
	double shortage;    /* the part of its recent time that it was short of devices */
	double task_time;   /* 0 if unknown */

	/* market_assess() sets these. */
	double share; /* of the fleet, that it can use */
	double crowd; /* how many jobs, itself among them, live on much the same devices */
	double price; /* by how many seconds in all one of its devices delays the other jobs */
};

/* False if the tick is abandoned. */
bool market_assess(struct muster_host *host, const struct conditions *conditions,
                   struct bidder *bidders, size_t count);

static inline bool sample_has(const uint64_t *members, size_t device)
{
	return members[device / 64] >> device % 64 & 1;
}
