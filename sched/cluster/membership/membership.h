/* What the nodes of a cluster have in common: their keys in etcd, and a secret kept there. */
#pragma once

#include "sched/cluster/link/link.h"
#include "sched/store/etcd/client.h"

#define CLUSTER_NODES_MAX 16

/* What a node learns when it first reaches etcd. See secret.h for the first two. */
struct membership {
	uint8_t link_key[LINK_KEY_SIZE];
	uint64_t hash_seed; /* so that every node samples the same devices */
	char address[64];   /* this node's that faces etcd, in numeric form */
};

/* In milliseconds. A renewal of the leader's lease can meet two silent endpoints, and still be in
 * time. */
static inline int64_t cluster_call_timeout(const struct cluster_options *options)
{
	return options->election_ttl / 5;
}

/* Returns one of the cluster's keys in etcd, or for "" their prefix, as a new string. */
static inline char *cluster_key(const struct cluster_options *options, const char *name)
{
	return g_strdup_printf("/muster/%s/%s", options->name, name);
}

static inline json_t *cluster_ask_key(struct etcd *etcd, const struct cluster_options *options,
                                      const char *name, GError **error)
{
	g_autofree char *key = cluster_key(options, name);

	return etcd_ask_key(etcd, key, cluster_call_timeout(options), error);
}
