/* What hub.c, which listens, shares with hub_turn.c, which takes part in each turn. */
#pragma once

#include "sched/cluster/leader/plan_broadcast.h"
#include "sched/cluster/leader/nomination.h"
#include "sched/cluster/leader/leader_links.h"
#include "sched/cluster/leader/peer.h"
#include "sched/cluster/leader/budget_split.h"

struct hub {
	struct intake intake; /* first, so that it leads back here */
	const struct cluster_options *options;
	const struct membership *membership;
	struct shm *shm;
	struct core *core;
	int listener;
	int poller;

	GQueue peers; /* oldest first */
	struct peer *slots[CLUSTER_NODES_MAX];
	uint64_t peers_made;

	struct bulletin bulletin;
	struct rations *rations;
	struct call call;
	struct roster *roster;
	int64_t next_roster;
};

extern const struct intake_operations hub_turn;
