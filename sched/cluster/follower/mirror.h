/*
 * A node's copy of what the leader publishes: listings, the plan and the device table, in the
 * shared memory that its workers read. It stands in for the control thread there, and belongs to
 * one thread.
 */
#pragma once

#include "sched/cluster/link/messages.h"

/* A node that has no pulse for this long stops serving. */
#define LEADER_PATIENCE_MS 1000

struct mirrored_job {
	struct listing *listing;
	bool is_listed;       /* else it goes as soon as nothing here can name it */
	struct ration ration; /* as the leader last sent it */
	uint64_t plan;        /* the number of the latest that had it */
	uint32_t first_term;  /* there; `next_entry` leads to its other entries */
	uint32_t pool;        /* the listing's budget, as last seen */
	uint64_t drawn;
	uint64_t reported;
};

struct mirror {
	struct shm *shm;
	struct stamps *stamps;
	GHashTable *jobs;   /* by id */
	GPtrArray *planned; /* those of the plan */
	bool has_unlisted;

	struct plan *plan; /* the latest, which is published at the pulse that follows it */
	struct plan_head head;
	uint64_t plans;
	uint32_t *next_entry; /* by term; MATCH_NONE after a job's last */
	struct pulse pulse;
	uint64_t unseen_serial; /* for shm, while it serves */
	bool room_is_stale;

	GHashTable *stale; /* while it catches up: the ids of the devices not heard of yet */
	bool serves;
};

/* Publishes a plan with no job, after which workers may start. */
bool mirror_init(struct mirror *mirror, struct shm *shm, const struct settings *settings,
                 GError **error);

/* The workers have stopped. */
void mirror_free(struct mirror *mirror);

/* For a new link, over which the leader sends everything again. The old copy serves meanwhile. */
void mirror_restart(struct mirror *mirror, int64_t clock);

/* Reads one message of a kind from LISTING to PULSE. After an error it needs a restart. */
bool mirror_apply(struct mirror *mirror, enum message_kind kind, struct codec *codec,
                  GError **error);

static inline bool mirror_has_caught_up(const struct mirror *mirror)
{
	return mirror->stale == NULL && mirror->pulse.clock != 0;
}

/* While it does not serve, workers make no offer and the clock stands still. For each turn. */
void mirror_set_serving(struct mirror *mirror, bool serves);

/* Tells of the offers that workers have made since the last time: for one job, or with 0 for all.
 */
void mirror_report_draws(struct mirror *mirror, uint32_t job, GByteArray *frame);

/* Sets or clears all the job's terms in a set of the latest plan's. */
void mirror_set_terms(const struct mirror *mirror, const struct mirrored_job *job,
                      _Atomic uint64_t *set, bool member);
