/*
 * Who leads. The leader is the node whose etcd lease holds the key `leader`, and that key's
 * revision is its term. A thread of its own campaigns, renews and polls: a watch can break without
 * a word.
 */
#pragma once

#include "sched/cluster/membership/options.h"

struct leadership {
	int64_t term; /* 0: there is no leader, as far as is known */
	bool is_ours;
	char node[64];
	char host[64];
	uint16_t port;
	char trouble[256]; /* why etcd could not be asked last time, or "" */
};

/* Reads the cluster's secret, which its first node makes. It blocks for a few seconds at most. */
bool membership_fetch(struct membership *membership, const struct cluster_options *options,
                      GError **error);

struct election;

/* `options` must outlive it. The other nodes will connect to this host and port. */
struct election *election_start(const struct cluster_options *options, const char *host,
                                uint16_t port);

/* Gives up the lead, so that another node can take it at once. */
void election_stop(struct election *election);

/* As last heard. It is ours only while the lease is sure to hold. For any thread. */
struct leadership election_outcome(struct election *election);

/* Gives up the lead, and leaves it to the others for one TTL. */
void election_resign(struct election *election);
