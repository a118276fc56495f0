/*
 * One turn of the control loop: take events, run commands, step the core, commit, publish, answer.
 * That order is why no seat is given twice and nothing acknowledged is lost. A single server, a
 * cluster's leader, the simulator, the benchmarks and the tests all take their turns here, and
 * differ only in their clock, intake and store. Only the core's thread calls these.
 */
#pragma once

#include "sched/base/histogram.h"
#include "sched/core/core.h"
#include "sched/store/store.h"

#define INTAKE_SOURCES_MAX WORKERS_MAX

struct intake;

/* Where events come from and answers go. A source is a worker's ring, or a cluster's node. */
struct intake_operations {
	/* Sets `waiting`, and hands the core whatever has come besides events. Returns whether more
	 * is likely to come soon, even if no event waits. */
	bool (*collect)(struct intake *intake, struct core *core);
	/* Moves out the source's next `count` events. */
	void (*take)(struct intake *intake, unsigned source, struct event *events, size_t count);
	/* Keeps an answer for the source until send(). */
	void (*keep)(struct intake *intake, unsigned source, struct answer *answer);
	/* Follows each publication. It never waits. */
	void (*send)(struct intake *intake);
};

/* This is the first member of each kind's own state. */
struct intake {
	const struct intake_operations *operations;
	unsigned sources;
	/* A turn takes only the events that had come when it began, so a flood cannot prolong it.
	 */
	size_t waiting[INTAKE_SOURCES_MAX];
};

struct commit_counts {
	uint64_t stored;
	uint64_t failed;
	struct histogram times; /* of those that were stored */
};

/* The driver may set every member but `core` and `rings`. */
struct turn {
	struct core *core;
	struct intake *rings;              /* of the workers that share the core's shm */
	struct intake *intake;             /* those, unless the driver has another */
	struct store *store;               /* if NULL, nothing is kept */
	struct commit_counts *commits;     /* if NULL, nothing is counted or timed */
	void (*run_commands)(void *owner); /* if NULL, commands are given between turns */
	void *owner;
};

/* Makes the core, which checks the settings. Sets nothing else that the driver may have set but
 * `intake`. `shm` must outlive the turn, which is to be freed even if this fails. */
bool turn_init(struct turn *turn, struct shm *shm, const struct settings *settings,
               const uint8_t seed[CORE_SEED_SIZE], GError **error);
void turn_free(struct turn *turn);

/* Restores the core from the store and publishes the first plan, after which workers may start. */
bool turn_start(struct turn *turn, GError **error);

/* The first half of a turn, at the core's time. Returns whether more work is likely to come soon.
 */
bool turn_decide(struct turn *turn);

/* The second half: it makes what was decided durable, then visible, then known. If it fails, the
 * driver must repeat it until it succeeds, and may change nothing in the core meanwhile. */
bool turn_settle(struct turn *turn, GError **error);

/* Both halves, for a driver whose store cannot fail. A full device table ends the process. */
void turn_take(struct turn *turn);

/* Only the beginning of a turn, which hands the core its events; and only its commit. */
bool turn_drain(struct turn *turn);
bool turn_commit(struct turn *turn, GError **error);
