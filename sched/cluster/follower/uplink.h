/* A node's end of its link to the leader, with all that goes up and comes down it. */
#pragma once

#include "sched/api/forwarder.h"
#include "sched/cluster/membership/election.h"
#include "sched/cluster/follower/event_forwarder.h"
#include "sched/cluster/link/link.h"
#include "sched/cluster/follower/nominator.h"

/* Times are by g_get_monotonic_time(). */
struct uplink {
	const struct cluster_options *options;
	const struct membership *membership;
	struct api *api;
	struct mirror mirror;
	struct ferry *ferry;
	struct nominator nominator;
	GByteArray *frame; /* for the leader */

	struct link *link;
	int64_t term;    /* of the leader that it is to */
	bool is_greeted; /* that leader has answered */
	char *fault;     /* why the last one ended, until another is greeted */
	uint64_t call;   /* for nominees, and not yet answered; or 0 */
	json_t *roster;  /* the latest, or NULL */
	int64_t last_pulse;
	int64_t next_attempt;
	int64_t next_status;
	int64_t next_draws;
};

/* Publishes a first plan, as mirror_init() does. Free it after a failure too. */
bool uplink_init(struct uplink *uplink, const struct cluster_options *options,
                 const struct membership *membership, struct shm *shm,
                 const struct settings *settings, GError **error);
void uplink_free(struct uplink *uplink);

/* Keeps a link to whoever leads, and applies what has come. */
void uplink_receive(struct uplink *uplink, const struct leadership *leader);

/* Passes on what the workers and the API have for the leader. Returns whether more may come soon.
 */
bool uplink_send(struct uplink *uplink, bool leads, uint64_t settings_digest);
