/*
 * One turn of the control loop: take events, run commands, step the core, commit, publish, answer.
 * That order is why no seat is given twice and nothing acknowledged is lost. A single server, a
 * cluster's leader, the simulator, the benchmarks and the tests all take their turns here, and
 * differ only in their clock, intake and store. Only the core's thread calls these, but for
 * turn_store().
 *
 *	turn_decide()    events, commands and a step
 *	turn_seal()      fixes what this commit holds, and whom it answers
 *	turn_store()     meanwhile turn_drain() may handle events for the next commit
 *	turn_publish()   shows and answers what was sealed, and nothing later
 */
#pragma once

#include "sched/base/histogram.h"
#include "sched/core/core.h"
#include "sched/store/store.h"

#define INTAKE_SOURCES_MAX WORKERS_MAX

/* This keeps a turn short, however many sources have events waiting. */
#define COMMIT_EVENTS_MAX 2048

struct intake;

/* How well devices get through to the sources. */
struct reach {
	unsigned ports_up;
	unsigned ports_down;
	uint64_t checkins; /* so far, by any way; needed only while no port is up */
};

/* Where events come from and answers go. A source is a worker's ring, or a cluster's node. */
struct intake_operations {
	/* Sets `waiting`, and hands the core whatever has come besides events. Returns whether more
	 * is likely to come soon, even if no event waits. */
	bool (*collect)(struct intake *intake, struct core *core);
	/* Moves out the source's next `count` events. */
	void (*take)(struct intake *intake, unsigned source, struct event *events, size_t count);
	/* Keeps an answer for the source. */
	void (*keep)(struct intake *intake, unsigned source, struct answer *answer);
	/* Marks the answers that it has kept so far as those of the commit. */
	void (*seal)(struct intake *intake);
	/* Follows each publication, and sends the marked answers. It never waits. */
	void (*send)(struct intake *intake);
	struct reach (*reach)(const struct intake *intake);
};

/* This is the first member of each kind's own state. */
struct intake {
	const struct intake_operations *operations;
	unsigned sources;
	/* The events that had come at collect() and are not taken yet. A step waits for these
	 * alone, so a flood cannot put it off. */
	size_t waiting[INTAKE_SOURCES_MAX];
};

struct commit_counts {
	uint64_t stored;
	uint64_t failed;
	struct histogram times; /* of those that were stored */
};

/* What lies between turn_seal() and turn_publish(). */
struct commit {
	bool is_sealed;
	const struct change *changes;
	size_t count;
	GError *failure; /* of the latest try */
	int64_t took;    /* microseconds */
};

struct turn {
	/* The driver may set these. */
	struct intake *intake;             /* `rings`, unless the driver has another */
	struct store *store;               /* if NULL, nothing is kept */
	struct commit_counts *commits;     /* if NULL, nothing is counted or timed */
	void (*run_commands)(void *owner); /* if NULL, commands are given between turns */
	void *owner;
	size_t events_max; /* for one commit */

	struct core *core;
	struct intake *rings; /* of the workers that share the core's shm */
	struct commit commit;
	size_t events;        /* handled for the next commit */
	unsigned next_source; /* to give a burst */

	/* More events had come by the core's time than one commit holds. The core takes no step
	 * until it has seen them all, since a deadline must not pass a report that came in time.
	 * The driver must leave the core's time alone while this is set. */
	bool is_behind;
};

/* Makes the core, which checks the settings. Sets nothing else that the driver may have set but
 * `intake` and `events_max`. `shm` must outlive the turn, which is to be freed even if this fails.
 */
bool turn_init(struct turn *turn, struct shm *shm, const struct settings *settings,
               const uint8_t seed[CORE_SEED_SIZE], GError **error);
void turn_free(struct turn *turn);

/* Restores the core from the store and publishes the first plan, after which workers may start. */
bool turn_start(struct turn *turn, GError **error);

/* The part of turn_start() that only reads. `store` may be NULL. */
bool turn_restore(struct turn *turn, struct store *store, GError **error);

/* Hands the core as many events as the next commit has space for. Returns whether more work is
 * likely to come soon. */
bool turn_drain(struct turn *turn);

/* The same, and then the commands and a step at the core's time, unless the turn is behind. */
bool turn_decide(struct turn *turn);

/* Returns whether there is anything to store. Until turn_publish() has succeeded, the driver may
 * change the core only by events and by setting its time, and sealing again changes nothing. */
bool turn_seal(struct turn *turn);

/* Tries to store what is sealed. It touches only the store and `commit`, so any thread may call
 * it. */
void turn_store(struct turn *turn);

/* Makes what was stored visible, then known. If the try has failed then so does this, and the
 * driver must repeat both until they succeed. */
bool turn_publish(struct turn *turn, GError **error);

/* Those three in a row. */
bool turn_settle(struct turn *turn, GError **error);

/* Between turns, none of which is behind: tells the sender of each event in the workers' rings to
 * ask again. The core hears nothing of them. */
void turn_refuse_events(struct turn *turn);

/* Whole turns until one has stepped, for a driver whose store cannot fail. */
void turn_take(struct turn *turn);
