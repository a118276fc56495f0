/* The policies that come with muster, a file each. */
#pragma once

#include "sched/policy/policy.h"

extern const struct muster_policy drf_policy;
extern const struct muster_policy external_policy;
extern const struct muster_policy fifo_policy;
extern const struct muster_policy gang_policy;
extern const struct muster_policy irs_policy;
extern const struct muster_policy priority_policy;
extern const struct muster_policy random_policy;
extern const struct muster_policy shim_policy;
extern const struct muster_policy srsf_policy;
extern const struct muster_policy thrift_policy;
extern const struct muster_policy tiers_policy;
