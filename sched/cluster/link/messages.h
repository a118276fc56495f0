/*
 * What a node and the leader tell each other. A frame is a run of messages, each its kind and then
 * its fields. Every code_ function both writes and reads, as in codec.h; give a reader zeros. A
 * kind keeps its number and its fields for good. A new kind goes last, with a new LINK_VERSION, and
 * is sent only once the cluster has that version (leader/upgrade.h).
 */
#pragma once

#include "sched/cluster/link/link.h"
#include "sched/config/settings.h"
#include "sched/core/core.h"
#include "sched/store/codec.h"
#include "shm/shm.h"

/* The newest that this muster speaks. It speaks every earlier one too. */
#define LINK_VERSION 2

enum message_kind {
	MESSAGE_HELLO,      /* first, from each end */
	MESSAGE_NOMINATION, /* a number: the leader asks for nominees, and a node echoes it after
	                       its last */

	/* From the leader. */
	MESSAGE_LISTING, /* before anything names its job; again when an update changes it */
	MESSAGE_UNLIST,  /* a job's id, once nothing names it any more */
	MESSAGE_PLAN,    /* a plan_head, then each choice: a job, a count, and so many boxes */
	MESSAGE_BUDGET_SHARE,
	MESSAGE_DEVICE,        /* a device_head, then all its leases, newest first */
	MESSAGE_CAUGHT_UP,     /* the whole device table has been sent */
	MESSAGE_LEADER_STATUS, /* ends a publication, and shows that the leader still decides */
	MESSAGE_ANSWER,        /* in the order of the events */
	MESSAGE_RESPONSE,      /* an api_message */
	MESSAGE_NODE_LIST,     /* JSON, for /v1/cluster */

	/* From a node. */
	MESSAGE_EVENT,
	MESSAGE_SIGHTING,
	MESSAGE_HEARTBEAT,
	MESSAGE_OFFER_COUNT,
	MESSAGE_NOMINEE,
	MESSAGE_COMMAND, /* an api_message */
	MESSAGE_CANCEL,  /* a command's number: its client has left */
	MESSAGE_NODE_STATUS,

	/* From the leader, since version 2. */
	MESSAGE_VERSION, /* the one in use, before each NODE_LIST */
	MESSAGE_LEASE,   /* a device's id and address, then one of its leases, new or changed */
	MESSAGE_LEASE_REMOVED,
	MESSAGE_REVOCATION,
	MESSAGE_ROUND_CLOSED,
	MESSAGE_SERIES_LIMITS,  /* those of the LISTING that follows */
	MESSAGE_SERIES_ROUND,   /* a job and its series_round, before its BUDGET_SHARE */
	MESSAGE_PARTICIPANT,    /* a series, then one of its participants, new or changed */
	MESSAGE_SERIES_REMOVED, /* a series */
	MESSAGE_BRIEFING,  /* a job's id, then what its next leases with BRIEFING_OF_JOB have */
	MESSAGE_REJOINING, /* from the leader: that of the BUDGET_SHARE that follows */

	/* From a node, since version 2. */
	MESSAGE_SPOT_CHECK,
	MESSAGE_DRAINED,     /* no fields: it comes before each NODE_STATUS of a drained node */
	MESSAGE_STANDBY_LAG, /* in milliseconds, before each NODE_STATUS unless the standby is cold
	                      */
	/* No fields. The node offers seats while its copy of the device table arrives, and so needs
	 * every change at once. It answers the HELLO, and comes before each NODE_STATUS meanwhile.
	 */
	MESSAGE_OFFERS_EARLY,

	/* From either end, since version 2. */
	MESSAGE_KEY_TOKEN, /* once it has a new secret; see link_change_key() */

	MESSAGE_KINDS,
};

struct hello {
	/* From a node: the newest that both ends speak. From the leader: the one in use. */
	uint32_t version;
	struct span node;
	int64_t clock;
};

/* All of a plan but its choices. `rules.room` does not travel: each node has its own. */
struct plan_head {
	struct plan_rules rules;
	uint64_t room_capacity; /* 0: online */
	uint64_t settings_digest;
	uint32_t choice_count;
};

/* One node's share of a job of the plan. */
struct budget_share {
	uint32_t job;
	uint32_t round;
	bool open;
	uint32_t offers;       /* that the node may make, on top of `offers_made` */
	uint64_t offers_made;  /* the latest offer_count.total that the leader has from it */
	uint32_t nominees;     /* offline: that it may send in each nomination */
	uint32_t series_round; /* it travels in a message of its own, unless it is 0 */
	uint8_t rejoining;     /* likewise */
};

/* The offers that a node's workers have made for a job. */
struct offer_count {
	uint32_t job;
	uint32_t offers; /* made since the last such message */
	uint64_t total;  /* and since the job entered the plan */
};

/* What workers read from the shared memory besides the plan and the device table. */
struct leader_status {
	int64_t clock;
	uint64_t unused_serial;
	uint64_t sample_threshold;
	uint32_t wanted_delay_ms;
	uint32_t idle_delay_ms;
};

/* All of a device's entry but its leases. With none, the entry is removed. */
struct device_head {
	struct device_id id;
	uint32_t lease_count;
	struct device_address address; /* of its newest lease */
	bool is_revoked;               /* then its only lease is a blank tombstone */
};

/* Where a node finds what a lease was given. */
enum briefing_source {
	BRIEFING_UNSAID, /* it stays; a new lease has its job's, which version 1 has in the listing
	                  */
	BRIEFING_OF_JOB,
	BRIEFING_OWN, /* it follows the lease */
};

/* A binding, lease or tombstone as workers see it. One of a closed round travels as ended. */
struct sent_lease {
	struct device_id device;
	struct device_address address;
	struct lease_token token;
	uint32_t job;
	uint32_t round;
	uint32_t seat;
	uint32_t attempt;
	uint16_t turn;
	uint8_t state;
	uint8_t reason;
	bool bars_round;
	float speed;
	int64_t until;
	/* These do not travel in a MESSAGE_DEVICE. */
	uint8_t report;
	uint8_t loss;
	enum briefing_source source;
	struct briefing briefing;
};

struct removed_lease {
	struct device_id device;
	uint64_t serial;
};

struct sent_revocation {
	struct device_id device;
	bool is_revoked;
};

/* It ends every live lease of the round, as device_table_close_round() does. */
struct closed_round {
	uint32_t job;
	uint32_t number;
	int64_t rests_until;
	bool counts_pending;
};

/* When a worker last heard of a lease or binding. */
struct heartbeat {
	struct device_id device;
	uint64_t serial;
	int64_t heard;
};

/* A command of the API or its response, in the JSON of sched/api/forwarder.c. */
struct api_message {
	uint64_t number;
	struct span document;
};

struct node_status {
	bool is_serving;
	uint64_t settings_digest;
	uint64_t checkins;
	uint64_t waiting;
	int64_t clock; /* of the latest leader_status that the node has applied */
	/* These travel in messages of their own. */
	bool is_drained;
	bool offers_early;
	bool has_standby;
	uint32_t standby_lag;
};

static inline enum message_kind code_kind(struct codec *codec, enum message_kind kind)
{
	return code_number(codec, kind, MESSAGE_KINDS - 1);
}

/* Of a node in JSON: the leader's key in etcd, or a line of a NODE_LIST. Version 1 did not say. */
static inline unsigned announced_version(const json_t *node)
{
	return (unsigned)MAX(json_integer_value(json_object_get(node, "version")), 1);
}

/* Begins a message at the end of the frame, and returns a writer for its fields. */
struct codec start_message(GByteArray *frame, enum message_kind kind);

/* The same, as an argument for a code_ function. The writer lasts to the end of the block. */
#define NEW_MESSAGE(frame, kind) ((struct codec[]){start_message(frame, kind)})

/* Unless the link has this key, changes to it, and writes a KEY_TOKEN in the frame. */
void write_key_token(GByteArray *frame, struct link *link, const uint8_t key[LINK_KEY_SIZE],
                     int64_t patience_ms);
void read_key_token(struct codec *codec, struct link *link);

void code_hello(struct codec *codec, struct hello *hello);
void code_plan_head(struct codec *codec, struct plan_head *head);

/* The sets of one plan's boxes, each of which travels once. It owns the tests that were read. */
struct plan_sets {
	GHashTable *numbers; /* of those that were written */
	GPtrArray *read;
	GPtrArray *tests;
};

struct plan_sets plan_sets_create(void);
void plan_sets_free(struct plan_sets *sets);

/* A box that is to be read must be zeroed. */
void code_box(struct codec *codec, struct box *box, struct plan_sets *sets);
void code_budget_share(struct codec *codec, struct budget_share *share);
void code_offer_count(struct codec *codec, struct offer_count *count);
void code_leader_status(struct codec *codec, struct leader_status *status);
void code_heartbeat(struct codec *codec, struct heartbeat *heartbeat);
void code_api_message(struct codec *codec, struct api_message *message);
void code_node_status(struct codec *codec, struct node_status *status);
void code_nominee(struct codec *codec, struct nominee *nominee, uint32_t *attribute_list);

/* Codes a listing's fixed fields, and returns the size of the text that follows them. */
size_t code_listing_head(struct codec *codec, struct listing *listing);

void code_series_limits(struct codec *codec, struct series_limits *limits);

void code_device_head(struct codec *codec, struct device_head *head);

/* As it follows a device_head, without its device and address. */
void code_entry_lease(struct codec *codec, struct sent_lease *lease);

/* A briefing that was read points into the frame. */
void code_briefing(struct codec *codec, struct briefing *briefing);
void code_lease(struct codec *codec, struct sent_lease *lease);
void code_removed_lease(struct codec *codec, struct removed_lease *lease);
void code_revocation(struct codec *codec, struct sent_revocation *revocation);
void code_closed_round(struct codec *codec, struct closed_round *round);

/* An origin stays on its node, and a sighting's hash and time are the leader's to set. */
void code_event(struct codec *codec, struct event *event);
void code_answer(struct codec *codec, struct answer *answer);
void code_sighting(struct codec *codec, struct sighting *sighting);
void code_spot_check(struct codec *codec, struct sighting *check);

/* The digest is equal for settings that would make a leader decide alike. Nodes compare it. */
uint64_t settings_digest(const struct settings *settings);
