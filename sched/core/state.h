/* All that the core knows. Only its own files include this; others use core.h and view.h. */
#pragma once

#include "sched/core/place/binder.h"
#include "sched/core/core.h"
#include "sched/base/histogram.h"
#include "sched/core/plan/planner.h"
#include "sched/core/fleet/supply.h"
#include "sched/core/fleet/snapshot.h"

/* Since the server started. */
struct totals {
	uint64_t rounds[ROUND_ENDED + 1]; /* by state; ROUND_OPEN counts the openings */
	uint64_t assigned;
	uint64_t reported;
	uint64_t lost;
	uint64_t cycles;
	uint64_t plans;
	uint64_t policy_errors;
	struct histogram fill_times;
};

/* The runtimes that jobs ask for. Each has the bit of its place in a device's profile. */
struct runtimes {
	uint32_t count;
	uint32_t codes[PLAN_RUNTIMES_MAX];
};

struct core {
	struct shm *shm;
	struct settings settings;
	const char *attribute_names[DEVICE_ATTRIBUTES_MAX];
	struct stack *stack;
	char *policy_error; /* the latest, until a while passes without one */
	int64_t policy_error_time;

	int64_t now;
	int64_t grace_since;
	uint64_t ticks;
	int64_t last_tick;
	int64_t next_tick;
	struct timers timers;

	uint8_t seed[CORE_SEED_SIZE];
	uint64_t secrets_made;
	GRand *random;
	GRand *policy_random; /* apart, so that policies draw the same in either mode */

	struct server_record server;
	struct journal_mark server_mark;
	struct journal journal;
	uint64_t stored_next_lease;
	struct timer key_rotation;

	GHashTable *jobs; /* by id */
	GHashTable *job_names;
	GQueue kept;       /* every job, in order of id */
	GQueue unfinished; /* the same order */
	GQueue active;     /* those with an open round */
	GHashTable *tenants;
	GHashTable *devices;
	GSequence *revocations; /* in order of id */
	GQueue readable_rounds; /* see round->link; oldest first */

	uint32_t terms; /* that the unfinished jobs' own conditions would take in a plan */
	size_t leases;
	size_t bindings;
	size_t tombstones;
	size_t leases_max; /* of those three together */
	size_t readable_seats;
	struct totals totals;

	struct runtimes runtimes;
	struct waiting_room *room; /* NULL online. Once a served plan has it, it is shm's to free */

	size_t waiting_elsewhere; /* in the rooms of a cluster's nodes */

	struct supply *supply;
	struct survey survey;
	struct planner planner;
	struct binder binder;
	bool unpublished_tick; /* every budget is to be renewed */
	GPtrArray *unpublished_jobs;
	GPtrArray *unpublished_devices;
};

static inline double in_seconds(int64_t milliseconds)
{
	return (double)milliseconds / 1000;
}

/* The server's record is to be written. */
static inline void server_store(struct core *core)
{
	journal_write(&core->journal, &core->server_mark, RECORD_SERVER, &core->server);
}

/* A round has opened, filled or closed. */
static inline void core_end_quiet(struct core *core)
{
	core->next_tick = MIN(core->next_tick, core->last_tick + core->settings.tick);
}
