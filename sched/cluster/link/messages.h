/*
 * What a node and the leader tell each other. A frame is a run of messages, each its kind and then
 * its fields. Every function here both writes and reads, as in codec.h; give a reader zeros.
 */
#pragma once

#include "sched/core/binder.h"
#include "sched/core/settings.h"
#include "sched/store/codec.h"
#include "shm/shm.h"

/* Nodes work together only if theirs is the same. HELLO itself never changes. */
#define LINK_VERSION 1

enum message_kind {
	MESSAGE_HELLO, /* first, from each end */
	MESSAGE_CALL,  /* a number: for nominees, and from a node after the last of them */

	/* From the leader. */
	MESSAGE_LISTING, /* before anything names its job */
	MESSAGE_UNLIST,  /* a job, once nothing names it any more */
	MESSAGE_PLAN,    /* then each entry: a job, a count, and so many boxes */
	MESSAGE_RATION,
	MESSAGE_DEVICE, /* then its leases; with none, it is removed */
	MESSAGE_CAUGHT_UP,
	MESSAGE_PULSE,  /* ends a publication */
	MESSAGE_ANSWER, /* in the order of the events */
	MESSAGE_RESPONSE,
	MESSAGE_ROSTER, /* JSON */

	/* From a node. */
	MESSAGE_EVENT,
	MESSAGE_SIGHTING,
	MESSAGE_STAMP,
	MESSAGE_DRAW,
	MESSAGE_NOMINEE,
	MESSAGE_COMMAND,
	MESSAGE_CANCEL, /* a command's number: its client has left */
	MESSAGE_STATUS,

	MESSAGE_KINDS,
};

struct hello {
	uint32_t version;
	struct span node;
	int64_t clock;
};

/* Of a plan, all but its entries. `rules.room` does not travel. */
struct plan_head {
	struct plan_rules rules;
	uint64_t room_capacity; /* 0: online */
	uint64_t settings_digest;
	uint32_t entry_count;
};

/* A job of the plan, as one node is to serve it. */
struct ration {
	uint32_t job;
	uint32_t round;
	bool open;
	uint32_t offers;   /* that it may make, after the first `drawn` */
	uint64_t drawn;    /* the node's latest total that the leader has heard */
	uint32_t nominees; /* offline: that it may send at each call */
};

struct draw {
	uint32_t job;
	uint32_t offers; /* made since the last such message */
	uint64_t total;  /* and since the job entered the plan */
};

struct pulse {
	int64_t clock;
	uint64_t unused_serial;
	uint64_t sample_threshold;
	uint32_t wanted_delay_ms;
	uint32_t idle_delay_ms;
};

/* When a worker last heard of a lease or binding. */
struct stamp {
	struct device_id device;
	uint64_t serial;
	int64_t heard;
};

/* A command of the API, or its response. */
struct errand {
	uint64_t number;
	struct span document;
};

struct node_status {
	bool is_current;
	uint64_t settings_digest;
	uint64_t checkins;
	uint64_t waiting;
	int64_t clock; /* of the latest pulse that it has applied */
};

static inline enum message_kind code_kind(struct codec *codec, enum message_kind kind)
{
	return code_number(codec, kind, MESSAGE_KINDS - 1);
}

/* Begins a message at the end of the frame. */
static inline struct codec start_message(GByteArray *frame, enum message_kind kind)
{
	struct codec codec = codec_writer(frame);

	code_kind(&codec, kind);
	return codec;
}

void code_hello(struct codec *codec, struct hello *hello);
void code_plan_head(struct codec *codec, struct plan_head *head);
void code_box(struct codec *codec, struct box *box);
void code_ration(struct codec *codec, struct ration *ration);
void code_draw(struct codec *codec, struct draw *draw);
void code_pulse(struct codec *codec, struct pulse *pulse);
void code_stamp(struct codec *codec, struct stamp *stamp);
void code_errand(struct codec *codec, struct errand *errand);
void code_status(struct codec *codec, struct node_status *status);
void code_nominee(struct codec *codec, struct nominee *nominee, uint32_t *attribute_list);

/* The fields that never change, without the text, whose size this returns. */
size_t code_listing_head(struct codec *codec, struct listing *listing);

/* Neither has the `heard` time or the pointer to a listing. */
void code_device_head(struct codec *codec, struct device_entry *entry);
void code_device_lease(struct codec *codec, struct device_lease *lease);

/* An origin stays on its node, and a sighting's hash and time are the leader's to set. */
void code_event(struct codec *codec, struct event *event);
void code_answer(struct codec *codec, struct answer *answer);
void code_sighting(struct codec *codec, struct sighting *sighting);

/* Equal for settings that would make a leader decide alike. */
uint64_t settings_digest(const struct settings *settings);
