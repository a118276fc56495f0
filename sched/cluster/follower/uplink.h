/* A node's end of its link to the leader, with all that crosses it. The main thread owns it. */
#pragma once

#include "sched/api/forwarder.h"
#include "sched/cluster/follower/event_forwarder.h"
#include "sched/cluster/follower/nominator.h"
#include "sched/cluster/link/link.h"
#include "sched/cluster/membership/election.h"

/* Times are by g_get_monotonic_time(). */
struct uplink {
	const struct cluster_options *options;
	const struct membership *membership;
	struct forwarder *commands; /* from uplink_forward_commands() on */
	struct mirror mirror;
	struct event_forwarder *events;
	struct nominator nominator;
	GByteArray *frame; /* for the leader */

	struct link *link;
	struct codec unread;  /* the rest of a frame that one turn could not finish */
	int64_t term;         /* of the leader that the link is to */
	bool is_greeted;      /* that leader has answered with its HELLO */
	bool is_sweeping;     /* the mirror has stale leases left to drop */
	char *fault;          /* why the last link ended, until another is greeted */
	uint64_t nomination;  /* the number of one that is not yet answered, or 0 */
	json_t *node_list;    /* the latest on this link, or NULL */
	json_t *known_nodes;  /* the latest on any */
	unsigned version;     /* that the leader uses */
	char *version_reason; /* why it is that one, as of the latest node list, or NULL */
	int64_t leader_heard; /* when the latest leader_status came, or 0 */
	int64_t next_attempt;
	int64_t next_status;
	int64_t next_offer_count;
};

/* Publishes a first plan, as mirror_init() does. Free it after a failure too. */
bool uplink_init(struct uplink *uplink, const struct cluster_options *options,
                 const struct membership *membership, struct shm *shm,
                 const struct settings *settings, GError **error);

/* Call this before the API is stopped. */
void uplink_free(struct uplink *uplink);

/* Gives the uplink the node's API, whose commands it forwards from then on. */
void uplink_forward_commands(struct uplink *uplink, struct api *api);

/* Closes the link, so that all that waits for the leader is told to try again. */
void uplink_disconnect(struct uplink *uplink);

/* Keeps a link to whoever leads, and applies what has come. */
void uplink_receive(struct uplink *uplink, const struct leadership *leader);

/* Sends what the workers and the API have for the leader. Returns whether more may come soon.
 * `standby_lag` is negative while the standby is cold. */
bool uplink_send(struct uplink *uplink, bool leads, uint64_t settings_digest, int64_t standby_lag);
