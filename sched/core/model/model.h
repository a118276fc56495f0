/*
 * The core's lowest layer: the objects, the counts over them, and what is to be stored and
 * published. It decides nothing. A layer that changes something which one above must follow sets a
 * dirty mark here, and the layer above reads that in its turn.
 */
#pragma once

#include "sched/base/histogram.h"
#include "sched/base/slicer.h"
#include "sched/config/settings.h"
#include "sched/core/model/objects.h"
#include "shm/base/device_hash.h"
#include "shm/shm.h"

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

struct dirty {
	bool rounds;        /* one has opened, filled or closed since the last tick */
	bool plan;          /* something that goes into a plan has changed, other than the order */
	bool owner_waits;   /* for a command's effect, so a small plan is not left until the tick */
	bool plan_unseen;   /* workers do not have the latest plan yet */
	bool pacing;        /* the plan's delays are to be worked out again */
	GPtrArray *jobs;    /* whose listing and bits in the plan are out of date */
	GPtrArray *devices; /* whose entry in the device table is */
};

struct keys {
	uint8_t seed[CORE_SEED_SIZE];
	uint64_t made;
	struct timer rotation;
};

struct model {
	struct shm *shm;
	struct settings settings;
	int64_t now;
	uint64_t ticks;
	struct slicer slicer; /* runs the tick */
	struct pqueue timers;
	uint32_t timers_set;
	struct keys keys;

	struct server_record server;
	struct journal_mark server_mark;
	GArray *journal; /* of struct change: each record that changed since the last commit */
	struct dirty dirty;

	GHashTable *jobs; /* by id */
	GHashTable *job_names;
	GQueue kept;       /* every job, in order of id */
	GQueue unfinished; /* in the same order */
	GQueue active;     /* the jobs with an open round */
	GHashTable *tenants;
	GHashTable *devices;
	GSequence *revocations; /* in order of device id */

	size_t leases; /* held or running */
	size_t bindings;
	size_t tombstones;
	size_t leases_max; /* of those three together */
	struct totals totals;
};

static inline bool is_offline(const struct model *model)
{
	return model->settings.mode == MODE_OFFLINE;
}

/* model.c: the model itself, and making and freeing its jobs and rounds. */

void model_init(struct model *model, struct shm *shm, const struct settings *settings,
                const uint8_t seed[CORE_SEED_SIZE]);
void model_free(struct model *model);

/* Brings the values kept with leases and jobs into the order of the settings' attribute list. */
void model_reorder_attributes(struct model *model);

/* Takes over the record's spec, even if it fails. */
struct job *job_add(struct model *model, const struct job_record *record, GError **error);

/* Takes the job from its tenant and from the unfinished jobs. */
void job_retire(struct model *model, struct job *job);

/* Frees a retired job that has no rounds left. */
void job_remove(struct model *model, struct job *job);

/* These return NULL if there is none. */
struct job *job_by_id(const struct model *model, uint32_t id);
struct job *job_by_name(const struct model *model, const char *name);

struct round *round_add(struct model *model, struct job *job, const struct round_record *record);
void round_set_demand(struct round *round, uint32_t demand);
void round_free_memory(struct round *round);

/* How long the round has been short of devices. */
int64_t round_waited(const struct round *round, int64_t now);

static inline struct job *job_at(const GList *node)
{
	return node != NULL ? node->data : NULL;
}

/* `list` is kept, unfinished or active. The body may not take the job off it. */
#define EACH_JOB(each, model, list)                                            \
	for (struct job * (each) = job_at((model)->list.head); (each) != NULL; \
	     (each) = job_at((each)->list##_node.next))

/* seats.c: a round's seats, and the counts over them. */

/* NULL for a seat that no device has had. */
struct seat *round_seat(const struct round *round, uint32_t number);
struct gang *lease_gang(const struct lease *lease);

/* The seat for the next device: a gap in a running gang comes before any other. */
uint32_t round_next_seat(struct round *round);

/* Makes the lease the latest of the seat that its record names, and counts it in. */
void seat_give(struct model *model, struct lease *lease);

/* A change to a seated lease's state, reason or confirmation goes between these two. */
void seat_count_out(struct model *model, struct lease *lease);
void seat_count_in(struct model *model, struct lease *lease);

/* Counts the round's leases again, for an assertion. */
bool round_counts_add_up(const struct round *round);

/* Frees the seats of a round that has no leases left. */
void round_clear_seats(struct round *round);
void feed_add(struct round *round, uint32_t seat);

/* Adds `count` seats on such a device to the job's usage; a negative count takes them off. */
void job_charge(struct job *job, const double *values, uint32_t value_count, double count);

uint32_t round_free(const struct round *round);

/* How many of the round's bindings and held seats make up less than a gang. */
uint32_t round_partial(const struct round *round);

/* How many of those are bindings. They are its newest. */
uint32_t round_partial_bindings(const struct round *round);

/* The gang that has members and has not started. A round with a held seat has one. */
struct gang *round_forming_gang(const struct round *round);

/* How many more leases the whole server can take. */
size_t lease_capacity(const struct model *model);

static inline uint32_t excess(uint32_t count, uint32_t limit)
{
	return count > limit ? count - limit : 0;
}

/* devices.c: each device's leases, of which the device table is a published copy. */

GHashTable *devices_create(void);

/* NULL if the device has no lease or tombstone, and is not revoked. */
struct device *device_find(const struct model *model, const struct device_id *id, uint64_t hash);
void device_mark_dirty(struct model *model, struct device *device);

/* Makes a lease from a copy of the record, as its device's newest and its round's last. */
struct lease *lease_add(struct model *model, struct round *round,
                        const struct lease_record *record);

/* Takes a binding or a tombstone from its device for good. */
void lease_detach(struct model *model, struct lease *lease);

/* Takes the lease from its round, and frees it. */
void lease_remove(struct lease *lease);

/* These take NULL for a device that is not known. A binding is live too. */
struct lease *device_holding(const struct device *device);
struct lease *device_lease_by_serial(const struct device *device, uint64_t serial);
uint16_t device_turn(const struct device *device, const struct round *round);
bool device_is_barred(const struct device *device, const struct round *round, int64_t now);

/* A tombstone may keep its device from its round, and from its job until a time. */
bool lease_bars_round(const struct lease *lease);
int64_t lease_rests_until(const struct lease *lease);

/* The lease's device as it was when it accepted, or was bound. */
struct waiting_device lease_device(const struct lease *lease);

/* The device's position among the revocations, or NULL. */
GSequenceIter *revocation_find(const struct model *model, const struct device_id *id);
struct revocation *revocation_add(struct model *model, const struct device_id *id);
void revocation_remove(struct model *model, GSequenceIter *position);

static inline uint64_t hash_of_device(const struct model *model, const struct device_id *id)
{
	return device_hash(model->shm->hash_seed, id);
}

/* journal.c: what the next commit will write. */

/* `record` is of that kind, and must stay where it is until it is committed or erased. */
void journal_write(struct model *model, struct journal_mark *mark, enum record_kind kind,
                   const void *record);
void journal_erase(struct model *model, struct journal_mark *mark, enum record_kind kind,
                   const void *record);

static inline void journal_server(struct model *model)
{
	journal_write(model, &model->server_mark, RECORD_SERVER, &model->server);
}

static inline void journal_job(struct model *model, struct job *job)
{
	journal_write(model, &job->mark, RECORD_JOB, &job->record);
}

static inline void journal_round(struct model *model, struct round *round)
{
	journal_write(model, &round->mark, RECORD_ROUND, &round->record);
}

/* timers.c: every deadline of the core, in one queue. */

bool timer_is_due_before(const struct pqueue_node *a, const struct pqueue_node *b);

/* A `due` of NEVER cancels the timer. */
void timer_set(struct model *model, struct timer *timer, enum timer_kind kind, int64_t due);
void timer_cancel(struct model *model, struct timer *timer);

/* The timer that is due first, or NULL. */
static inline struct timer *timer_first(const struct model *model)
{
	struct pqueue_node *first = pqueue_first(&model->timers);

	return first != NULL ? CONTAINER_OF(first, struct timer, node) : NULL;
}

/* keys.c: the server's secrets. Each is stored by the commit that comes before its first use. */

/* Fills `secret` with at least 16 fresh bytes, which follow from the seed. */
void keys_make(struct model *model, void *secret, size_t size);
GRand *keys_make_random(struct model *model);

/* Makes the keys of a new server, or the next ticket key if that is due, and sets the timer. */
void keys_renew(struct model *model);

uint64_t keys_lease_secret(const struct model *model, uint64_t serial);

/* These stay the same until the server stops. See struct plan_rules, and struct cursor. */
uint32_t keys_clock_epoch(const struct model *model);
uint64_t keys_feed_epoch(const struct model *model);
