/*
 * What the control thread has decided about check-ins. It builds a plan, publishes it with
 * shm_publish_plan() and afterwards changes only the atomic fields. Workers read it under RCU.
 *
 * A plan is a list of choices, best first. A choice offers one job to the devices in a run of the
 * match index's boxes. A job has one general choice, for its own condition, and one more for each
 * job group that lists it.
 */
#pragma once

#include <stdalign.h>

#include "shm/match/match_index.h"
#include "shm/plan/briefing.h"
#include "shm/types/fleet_keys.h"
#include "shm/types/series.h"

#define JOB_KEY_SIZE 32
#define JOB_ENDPOINT_MAX 255
#define JOB_PAYLOAD_MAX 512

/* What a job's open round makes of devices that have served the job. These are sent to nodes. */
enum rejoining {
	ROUND_IS_CONTESTED = 1, /* more devices could take its seats than it has */
	ROUND_RECURS = 2,       /* those that have served in it are wanted for the next */
	ROUND_KEEPS_SEAT = 4,   /* its next seat is not for one whose last lease there was lost */
};

/*
 * A job as workers see it. The control thread makes a listing when the job registers and retires it
 * when the job is pruned, so it outlives plans. Only its atomic fields change: an update that
 * workers must know of makes a new listing, which the next plan has in place of the old.
 */
struct listing {
	uint32_t job;
	_Atomic uint32_t round; /* the open round's number, or 0 */
	/* A box of the job's general choice in the latest plan. */
	_Atomic uint32_t general_box;
	uint16_t constraint_size; /* 0: the job has no private constraint */
	uint16_t has_limits;      /* series_limits_apply(); workers test both in one word */
	/* These three are for version 1 of a cluster's link. Workers go by a lease's briefing. */
	uint16_t endpoint_size;
	uint16_t payload_size;
	uint32_t heartbeat_ms; /* heartbeat_timeout, or 0 */
	uint32_t gang_size;
	uint8_t key[JOB_KEY_SIZE]; /* signs proofs */
	_Atomic uint8_t rejoining; /* bits of enum rejoining */

	/* The offers left to make. Workers draw it down, and the control thread replaces it. It has
	 * a cache line of its own, so that drawing does not disturb readers of the fields above. */
	alignas(64) _Atomic uint32_t budget;
	/* These two are not for workers. */
	uint32_t revision; /* how many listings the job had before, since the core started */
	uint64_t digest;   /* of all that it says, but for its `limits` */

	alignas(64) struct series_limits limits;
	_Atomic uint32_t series_round; /* the open round's number in its series */

	uint8_t text[]; /* the constraint's code, the endpoint, the payload */
};

/* Only before workers can see the listing. */
static inline void listing_set_limits(struct listing *listing, const struct series_limits *limits)
{
	listing->limits = *limits;
	listing->has_limits = series_limits_apply(limits);
}

static inline bool listing_says(const struct listing *listing, enum rejoining bit)
{
	return (atomic_load_explicit(&listing->rejoining, memory_order_relaxed) & bit) != 0;
}

static inline bool listings_are_alike(const struct listing *a, const struct listing *b)
{
	return a->digest == b->digest && memcmp(&a->limits, &b->limits, sizeof(a->limits)) == 0;
}

static inline const uint8_t *listing_constraint(const struct listing *listing)
{
	return listing->text;
}

static inline struct briefing listing_briefing(const struct listing *listing)
{
	const char *endpoint = (const char *)listing->text + listing->constraint_size;

	return (struct briefing){endpoint, endpoint + listing->endpoint_size,
	                         listing->endpoint_size, listing->payload_size,
	                         listing->heartbeat_ms};
}

#define PLAN_RUNTIMES_MAX 64
#define TICKET_KEY_SIZE 16

struct waiting_room;

/* The settings and keys that workers need. A change to any of them takes a new plan. */
struct plan_rules {
	struct attribute_list attributes;
	uint32_t runtime_count;
	uint32_t runtimes[PLAN_RUNTIMES_MAX]; /* the runtime_code() behind each bit of a profile */

	/* Key n is ticket_keys[n % 2]. Tickets are signed with key ticket_key_number, and the key
	 * before it is still accepted. */
	uint32_t ticket_key_number;
	uint8_t ticket_keys[2][TICKET_KEY_SIZE];

	struct fleet_keys fleet_keys;
	bool requires_encryption;
	/* Added to the clock that replies carry. With fleet keys it is drawn at each start, so that
	 * no request outlives the replay filter that saw it. */
	uint32_t clock_epoch;

	uint32_t offer_ttl_ms;
	bool offer_budget; /* false: a funded choice is offered without drawing on a budget */

	struct waiting_room *room; /* NULL in online mode */
	uint32_t waiting_ttl_ms;
	bool has_stand_ins; /* waiting devices are offered funded choices as they fall due */
};

/* A choice offers its job to the devices in the boxes from first_box up to end_box. */
struct plan_choice {
	struct listing *listing;
	uint32_t first_box;
	uint32_t end_box;
};

struct plan {
	struct plan_rules rules;
	const struct match_index *index;
	uint32_t box_count;
	bool has_draws;                /* some job has a `percent`, so queries need a draw_hash */
	struct plan_choice *choice_of; /* by box: the choice that it belongs to */

	/* The boxes whose round is open, full or not: their devices are asked back soon. */
	_Atomic uint64_t *open;
	/* The boxes whose job may be offered. The control thread sets a bit after it grants budget,
	 * and a worker that finds the budget spent clears it. */
	_Atomic uint64_t *funded;

	/* WAIT's mean delay for a device that an open round could use, and for any other. */
	_Atomic uint32_t wanted_delay_ms;
	_Atomic uint32_t idle_delay_ms;
};

/*
 * Returns a plan whose index is built, whose box sets are empty and whose choices the caller must
 * fill in, or NULL at the arena's cap. `progress`, unless NULL, hears of the index's build.
 */
struct plan *plan_create(struct region *region, const struct plan_rules *rules,
                         const struct box *boxes, uint32_t count,
                         const struct match_progress *progress);

/* Frees a plan that no worker can be reading. */
void plan_free(struct region *region, struct plan *plan);

/*
 * Adds the boxes from `start` up to `end` to a box set, or removes them. Any thread may call it,
 * and its writes are sequentially consistent.
 */
void plan_set_boxes(_Atomic uint64_t *set, uint32_t start, uint32_t end, bool member);
