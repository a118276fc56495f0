/*
 * A node's copy of what the leader publishes: listings, the plan, series and the device table, in
 * the shared memory that its workers read. The node's main thread owns it, and is the only writer
 * there, as the control thread is on a single server.
 */
#pragma once

#include "sched/cluster/follower/table_copy.h"

/* A node that has had no leader_status for this long stops serving. */
#define LEADER_PATIENCE_MS 1000

struct mirrored_job {
	struct listing *listing;
	bool is_listed;            /* else it is freed as soon as nothing here can name it */
	uint32_t live_round;       /* of the latest live lease that was sent */
	struct budget_share share; /* as the leader last sent it */
	uint64_t plan;             /* the number of the latest plan that had it */
	uint32_t first_box;        /* in that plan; `next_choice` leads to its other choices */
	uint32_t budget_seen;      /* the listing's budget, when it was last read or set */
	uint64_t offers_made;
	uint64_t offers_reported;
};

struct mirror {
	pthread_t owner;
	struct shm *shm;
	struct table_copy *table;
	GHashTable *jobs;    /* struct mirrored_job, by id */
	GPtrArray *planned;  /* those of them that are in `plan` */
	size_t jobs_counted; /* by mirror_count_offers() */
	bool has_unlisted;
	struct series_limits next_limits; /* for the listing that comes next */
	uint8_t next_rejoining;           /* for the BUDGET_SHARE that follows */
	GPtrArray *former_listings;       /* replaced ones, which no plan after `former_plan` has */
	uint64_t former_plan;

	struct plan *plan; /* the latest, which is published at the leader_status that follows it */
	struct plan_head head;
	uint64_t plans;        /* the number of `plan` */
	uint32_t *next_choice; /* by a choice's first box; MATCH_NONE after a job's last choice */
	struct leader_status leader;
	uint64_t unseen_serial; /* what shm is told, while the mirror serves */
	bool room_is_stale;     /* the next plan needs a new waiting room */

	bool has_caught_up;   /* all that it has is from the present link */
	bool may_offer_early; /* see mirror_offer_early() */
	bool has_plan;        /* of the present link, and workers have it too */
	bool offers;          /* workers make offers, and what they defer goes to the leader */
	bool serves;          /* besides that, they are sure of the leases that they answer about */
};

/* Publishes a plan with no job, after which workers may start. */
bool mirror_init(struct mirror *mirror, struct shm *shm, const struct settings *settings,
                 GError **error);

/* The workers must have stopped. */
void mirror_free(struct mirror *mirror);

/* Prepares for a new link, over which the leader sends everything again. Workers read the old
 * copy meanwhile. */
void mirror_restart(struct mirror *mirror, int64_t clock);

/* Reads one message about the plan or the device table. An error calls for a restart. */
bool mirror_apply(struct mirror *mirror, enum message_kind kind, struct codec *codec,
                  GError **error);

/*
 * After a restart: has a mirror that once had the whole table offer seats as soon as it has the
 * plan, and returns whether it will. The leader checks each ACCEPT, so a stale entry can only cost
 * an offer. Until the table is whole again, what would be answered from a live lease gets WAIT.
 */
bool mirror_offer_early(struct mirror *mirror);

/* Call this every turn, with whether the leader was heard lately. While the mirror does not offer,
 * its clock stands still. */
void mirror_set_in_touch(struct mirror *mirror, bool is_in_touch);

/* Writes how many offers workers have made for the job since the last time. */
void mirror_send_offer_counts(struct mirror *mirror, uint32_t id, GByteArray *frame);

/* The same for the next few jobs of the plan, which take turns. Returns how many those were. */
size_t mirror_count_offers(struct mirror *mirror, GByteArray *frame);

/* Sets or clears all the job's boxes in a box set of the latest plan. */
void mirror_set_boxes(const struct mirror *mirror, const struct mirrored_job *job,
                      _Atomic uint64_t *set, bool member);
