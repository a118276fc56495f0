/* A starting node waits for etcd, and learns from it what all the cluster's nodes share. */
#pragma once

#include "sched/cluster/membership/membership.h"

/* Asks etcd until it answers. It returns false without an error once `interrupt`, a descriptor, is
 * readable; the caller then calls again with the same `tries`, which start at 0, or gives up. */
bool join_await(struct membership *membership, const struct cluster_options *options,
                unsigned *tries, int interrupt, GError **error);

/* Fails as one try of that would, but changes nothing in etcd. */
bool join_check(const struct cluster_options *options, GError **error);
