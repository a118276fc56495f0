/*
 * What the control thread has decided about check-ins. It builds a plan, publishes it with
 * shm_publish_plan() and afterwards changes only the atomic fields. Workers read it under RCU.
 *
 * A plan is a list of entries, best first. An entry offers one job to the devices in a run of the
 * index's terms. A job has one entry, and one more for each job group that lists it.
 */
#pragma once

#include "shm/types/fleet_keys.h"
#include "shm/plan/listing.h"
#include "shm/match/match_index.h"

#define PLAN_RUNTIMES_MAX 64
#define TICKET_KEY_SIZE 16

struct waiting_room;

struct plan_rules {
	struct attribute_list attributes;
	uint32_t runtime_count;
	uint32_t runtimes[PLAN_RUNTIMES_MAX]; /* the runtime_code() behind each bit of a profile */

	/* Key n is ticket_keys[n % 2]. Tickets are signed with key ticket_key_number, and the key
	 * before it is still accepted. */
	uint32_t ticket_key_number;
	uint8_t ticket_keys[2][TICKET_KEY_SIZE];

	struct fleet_keys fleet_keys;
	/* Added to the clock that replies carry. With fleet keys it is drawn at each start, so that
	 * no request outlives the replay filter that saw it. */
	uint32_t clock_epoch;

	uint32_t offer_ttl_ms;
	bool offer_budget; /* false: an entry that is funded offers without drawing on a budget */

	struct waiting_room *room; /* NULL in online mode */
	uint32_t waiting_ttl_ms;
};

struct plan_term {
	struct listing *listing;
	uint32_t entry_start; /* its entry is the terms from entry_start up to entry_end */
	uint32_t entry_end;
};

struct plan {
	struct plan_rules rules;
	const struct match_index *index;
	uint32_t term_count;
	struct plan_term *terms;

	/* Terms whose round is open, full or not: their devices are asked back soon. */
	_Atomic uint64_t *open;
	/* Terms that may be offered. The control thread sets a bit after it grants budget, and a
	 * worker that finds the budget spent clears it. */
	_Atomic uint64_t *funded;

	/* WAIT's mean delay for a device that an open round could use, and for any other. */
	_Atomic uint32_t wanted_delay_ms;
	_Atomic uint32_t idle_delay_ms;
};

/* With the index built, the sets empty and `terms` to be filled in. NULL at the arena's cap. */
struct plan *plan_create(struct region *region, const struct plan_rules *rules,
                         const struct box *boxes, uint32_t term_count);

/* For a plan that was never published. */
void plan_free(struct region *region, struct plan *plan);

/* Sets or clears the terms from `start` up to `end`. Sequentially consistent; any thread. */
void plan_set_terms(_Atomic uint64_t *set, uint32_t start, uint32_t end, bool member);
