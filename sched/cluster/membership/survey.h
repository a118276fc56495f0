/* Which etcd is the cluster's, when its endpoints may not all be of the same one. */
#pragma once

#include "sched/cluster/membership/membership.h"

/*
 * Asks each endpoint, and has `etcd` and the clients that share with it keep to the right one. An
 * etcd without the cluster's keys will do only if none was chosen before. It writes nothing. Fails
 * with PROBLEM_INVALID where waiting would not help.
 */
bool survey_choose_etcd(struct etcd *etcd, const struct cluster_options *options, GError **error);
