/* The connections to a leader, and what they say. Private to leader_links.c. */
#pragma once

#include "sched/api/api.h"
#include "sched/cluster/leader/budget_split.h"
#include "sched/cluster/leader/nomination.h"
#include "sched/cluster/leader/plan_broadcast.h"
#include "sched/cluster/leader/upgrade.h"
#include "sched/cluster/membership/membership.h"
#include "sched/turn.h"

/* The other end of a link. It counts as a node from its HELLO on. */
struct peer {
	struct link *link;
	uint64_t number; /* never used again in this term */
	char *name;      /* NULL until its HELLO */
	unsigned index;  /* in `nodes`, once it has a name */
	unsigned version;
	struct node_status status;
	bool has_served;
	struct node_status next_status; /* what comes ahead of a status, in messages of its own */

	GHashTable *commands;         /* those that the API has and the node waits for, by number */
	GArray *events;               /* struct event */
	guint events_taken;           /* so many of those have been put to the core */
	GByteArray *answers;          /* each held back until its commit */
	guint answers_sealed;         /* so many bytes of those belong to the present one */
	GByteArray *frame;            /* the next one for it */
	bool is_introduced;           /* it has been sent HELLO and the plan */
	struct subscriber subscriber; /* from then on; it writes to `frame` */
	int64_t status_sent;
};

struct leader_links {
	struct intake intake; /* first, so that it leads back here */
	pthread_t owner;
	const struct cluster_options *options;
	const struct membership *membership;
	struct shm *shm;
	struct core *core;
	struct upgrade *upgrade;
	int listener;
	int poller; /* an epoll of the listener and every link */
	bool is_closed;

	GQueue peers; /* oldest first */
	struct peer *nodes[CLUSTER_NODES_MAX];
	uint64_t peers_accepted;

	struct plan_broadcast broadcast;
	struct budget_split *split;
	struct nomination nomination;
	GTree *node_list;
	int64_t next_node_list;
	int64_t head_start_ends; /* 0 until a node has joined */
};

/* From devices, and mostly by its port. */
static inline bool peer_is_cut_off(const struct peer *peer)
{
	return peer->has_served && !peer->status.is_serving;
}

void peer_send(struct peer *peer, const GByteArray *frame);
void peers_write_hello(const struct leader_links *links, GByteArray *frame);
unsigned peers_count_nodes(const struct leader_links *links);

/* Each time that the API takes commands from it, nodes are let in and their links are read. */
struct command_source peers_command_source(struct leader_links *links);

void peers_drop_all(struct leader_links *links);
