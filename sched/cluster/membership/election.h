/*
 * Who leads. The leader is the node whose etcd lease holds the key `leader`, and that key's
 * revision is its term. The election thread campaigns, renews the lease and polls the key. It
 * uses no watch, which can break without notice.
 */
#pragma once

#include "sched/cluster/membership/membership.h"

struct leadership {
	int64_t term; /* 0: there is no leader, as far as is known */
	bool is_ours;
	char node[64];
	char host[64];
	uint16_t port;
	unsigned version;      /* the newest of the link that it speaks */
	uint64_t first_serial; /* see history.h */
	bool has_link_key;     /* unless it has yet to find the cluster's secret */
	uint8_t link_key[LINK_KEY_SIZE];
	char trouble[256]; /* why etcd could not be asked last time, or "" */
};

struct election;

/* `options` must outlive it. The other nodes will connect to this host and port. */
struct election *election_start(const struct cluster_options *options, const char *host,
                                uint16_t port);

/* Gives up the lead, so that another node can take it at once, and joins the thread. */
void election_stop(struct election *election);

/* Who led at the last poll. It is this node only while its lease is sure to hold. Only the node's
 * main thread calls this, since a restore of etcd shows as one outcome without a leader. */
struct leadership election_outcome(struct election *election);

/* Whether this node led at the last poll. Any thread may call this. */
bool election_is_won(struct election *election);

/* Gives up the lead, and leaves it to the others for one TTL. */
void election_resign(struct election *election);

/* Polls often for a moment, since the leader may be about to go. */
void election_hurry(struct election *election);

/* Until the first call it only watches. One that is not warm leaves a vacancy to the others for a
 * second. */
void election_stand(struct election *election, bool is_warm);
