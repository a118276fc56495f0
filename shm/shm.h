/*
 * Everything that the workers and the control thread share, and the only way that they meet.
 *
 * Times are milliseconds on the service clock, which never steps and stands still while the
 * server is down or cut off. It starts above 0, so 0 can mean "never".
 *
 * What each thread owes RCU (shm/memory/rcu.h):
 * - A worker, or any other thread that reads the plan, its waiting room or the device table, calls
 *   rcu_register_thread() first, which leaves it online, and rcu_unregister_thread() last. It reads
 *   only while online, calls rcu_quiescent_state() once a burst, goes offline before it sleeps, and
 *   keeps no pointer across either.
 * - The control thread owes nothing, and should not register. It alone retires, so nothing is freed
 *   under it as long as it drops its pointers to what it retires. Nor can its commits and sleeps
 *   then delay a grace period. It ends each publication, even a refused one, with region_flush().
 * - With `single_threaded`, nobody owes anything.
 */
#pragma once

#include "shm/base/counters.h"
#include "shm/base/invariant.h"
#include "shm/base/pages.h"
#include "shm/base/port_status.h"
#include "shm/channel/events.h"
#include "shm/channel/ring.h"
#include "shm/plan/plan.h"
#include "shm/series/series_table.h"
#include "shm/table/device_table.h"
#include "shm/table/replay_filter.h"

#define WORKERS_MAX 64
#define RETIRED_PLANS_MAX 32

/* These are the rings' capacities. One less than a power of two wastes no memory. */
#define CHANNEL_EVENTS 8191
#define CHANNEL_SIGHTINGS 8191
#define CHANNEL_ANSWERS 16383

/* One worker's rings to and from the control thread, and its counters. */
struct channel {
	struct ring *events;    /* struct event, from the worker */
	struct ring *sightings; /* struct sighting, from the worker; dropped when full */
	struct ring *answers;   /* struct answer, to the worker */
	struct worker_counters *counters;
};

struct shm {
	struct region *region;
	struct device_table *devices;
	struct series_table *series;
	struct replay_filter *replays; /* its pages come as they are used */
	_Atomic(struct plan *) plan;   /* NULL until the first is published; workers start after */
	uint64_t hash_seed;
	/* A device is in the supply sample if its hash is at most this. */
	_Atomic uint64_t sample_threshold;
	/* In a cluster, leases from this serial on may exist though the table lacks them. It is
	 * stored after the entries that it covers. 0: the node is cut off, and sure of no live
	 * lease or ticket. */
	_Atomic uint64_t unseen_serial;
	/* When the server was drained, in microseconds of CLOCK_MONOTONIC, or 0. Workers then make
	 * no new offer, and the core no binding. A leader's own is drained while all its nodes are.
	 */
	_Atomic int64_t drained_at;
	unsigned drained_nodes; /* in a leader's own, which no worker reads */
	/* The service clock less CLOCK_MONOTONIC. */
	_Atomic int64_t clock_offset;
	struct worker_counters *counters; /* by worker */
	_Atomic unsigned retired_plans;   /* those not yet freed */
	/* Those of the plan's fleet keys, a byte each, for threads that may not read the plan. */
	_Atomic uint32_t key_numbers;
	unsigned worker_count;
	struct channel channels[WORKERS_MAX];
	struct port_status port;
};

struct shm_options {
	unsigned workers;
	uint64_t hash_seed; /* secret, so that nobody can choose ids that collide */
	bool single_threaded;
	size_t arena_bytes[ARENA_COUNT]; /* 0: the default */
};

/*
 * Starts liburcu's thread, so it must come before EAL pins the caller. Returns NULL with errno set
 * on failure.
 */
struct shm *shm_create(const struct shm_options *options);

/* Every worker must have stopped. Frees the current plan and its waiting room, but no listing. */
void shm_destroy(struct shm *shm);

/* Returns false while a stalled worker keeps too many old plans alive. */
bool shm_takes_plan(const struct shm *shm);

/*
 * Swaps the plan in and retires the old one, with its waiting room if the new plan has another.
 * Only the control thread calls it. Returns false and changes nothing unless shm_takes_plan().
 */
bool shm_publish_plan(struct shm *shm, struct plan *plan);

/* A worker may use the plan until its next quiescent state. */
static inline struct plan *plan_current(const struct shm *shm)
{
	return atomic_load_explicit(&shm->plan, memory_order_acquire);
}

/* device_table_find(), for a caller that has no hash of the id yet. */
struct device_entry *shm_find_device(const struct shm *shm, const struct device_id *id);

/*
 * Whether a device with no live lease is kept from the listing's round: by its tombstones, or by
 * the history of a series. `entry` is the device's, and `hash` that of its id.
 */
bool shm_bars_device(const struct shm *shm, const struct listing *listing, uint32_t round,
                     const struct device_id *id, uint64_t hash, const struct device_entry *entry,
                     int64_t now);

/* Whether a bound device may still stand in for a job ahead: only until it has been offered its
 * binding. A gang keeps its members, since the rest would wait for each, and a job keeps a device
 * that was preempted for it. */
static inline bool binding_may_yield(const struct device_lease *binding)
{
	return atomic_load_explicit(&binding->heard, memory_order_relaxed) == 0 &&
	       binding->round->listing->gang_size <= 1 &&
	       lease_status(binding).reason != GONE_PREEMPTED;
}

/* If a fair draw keeps the device from the round until it is due back, the tombstone that has that
 * time; see dataplane/answer/returners.c. Otherwise NULL. */
static inline struct device_lease *returner_tombstone(const struct device_entry *entry,
                                                      const struct listing *listing, uint32_t round)
{
	if (!listing_says(listing, ROUND_IS_CONTESTED))
		return NULL;

	const struct device_lease *in_job = shown_tombstone(entry, listing->job);

	/* With `reuse`, a device that has been drawn for a round goes from seat to seat. */
	return in_job != NULL && in_job->round->number != round ? shown_tombstone(entry, 0) : NULL;
}

static inline bool shm_is_drained(const struct shm *shm)
{
	return atomic_load_explicit(&shm->drained_at, memory_order_relaxed) != 0;
}

/* A repeat keeps the time of the first. */
void shm_set_drained(struct shm *shm, bool is_drained);

/* Reads the service clock. The core and the answering code are told the time instead. */
int64_t shm_now(const struct shm *shm);
void shm_set_clock(struct shm *shm, int64_t now);

/* Each sums a counter over all workers. */
uint64_t shm_count(const struct shm *shm, enum counter counter);
uint64_t shm_drops(const struct shm *shm, enum drop_reason reason);
uint64_t shm_key_requests(const struct shm *shm, uint8_t number);

/* Gives the numbers of the fleet keys in force, and returns how many. Any thread may call it. */
size_t shm_key_numbers(const struct shm *shm, uint8_t numbers[FLEET_KEYS_MAX]);
