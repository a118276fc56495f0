/*
 * The core's lowest layer: the objects, the counts over them, and what is to be stored and
 * published. It decides nothing. A layer that changes something which one above must follow sets a
 * dirty mark here, and the layer above reads that in its turn.
 */
#pragma once

#include "sched/base/histogram.h"
#include "sched/base/slicer.h"
#include "sched/config/settings.h"
#include "sched/core/model/audit.h"
#include "sched/core/model/claims.h"
#include "sched/core/model/objects.h"
#include "shm/base/device_hash.h"
#include "shm/shm.h"

/* Since the server started. */
struct totals {
	uint64_t rounds[ROUND_ENDED + 1]; /* by state; ROUND_OPEN counts the openings */
	uint64_t assigned;
	uint64_t reported;
	uint64_t lost;
	uint64_t preempted;
	uint64_t cycles;
	uint64_t plans;
	uint64_t policy_errors;
	struct histogram fill_times;
};

struct dirty {
	bool rounds;      /* one has opened, filled or closed since the last tick */
	bool plan;        /* something that goes into a plan has changed, other than the order */
	bool owner_waits; /* for a command's effect, so a small plan is not left until the tick */
	bool plan_unseen; /* workers do not have the latest plan yet */
	bool pacing;      /* the plan's delays are to be worked out again */
	bool quotas;      /* a tenant is limited, or was at the last tick */
	GPtrArray *jobs;  /* whose listing and bits in the plan are out of date */
};

/* What has changed since the last commit was sealed. */
struct journal {
	GArray *changes;      /* of struct change: one for each record that is not a lease's */
	GPtrArray *leases;    /* and bindings */
	GArray *participants; /* the keys of their records, some more than once */
	uint64_t seals;
};

struct sealed_lease {
	struct lease *lease;
	struct lease_status status;
	struct lease_record record;
};

/* A commit from its sealing to its publication. Nothing that the core does meanwhile changes it. */
struct sealed {
	GArray *changes;   /* of struct change */
	GPtrArray *copies; /* of what those point to */
	GArray *leases;    /* of struct sealed_lease, to be shown */
	GPtrArray *closed; /* rounds */
	GPtrArray *erased; /* leases and bindings, to be freed */
	uint64_t next_lease;
};

/* A listing that an update has replaced, and that workers may still reach. */
struct former_listing {
	struct listing *listing;
	struct round *round; /* that was open then, or NULL; good until the next publication */
};

/* Work that grows with leases or jobs is done in slices of so many. That is a few milliseconds for
 * the core, and about ten for a store. */
#define SLICE_ITEMS 4096

struct keys {
	uint8_t seed[CORE_SEED_SIZE];
	uint64_t made;
	struct timer rotation;
};

#define NEWEST_JOBS 256

struct model {
	struct shm *shm;
	struct settings settings;
	int64_t now;
	uint64_t ticks;
	uint64_t reloads;
	bool is_simulated;    /* see core_simulate() */
	bool omits_charges;   /* a simulation's policies read neither usage nor totals */
	struct slicer slicer; /* runs the tick */
	struct pqueue timers;
	uint32_t timers_set;
	struct keys keys;
	uint32_t slice;      /* SLICE_ITEMS, unless a test wants less */
	uint32_t slice_left; /* of the present one */

	struct server_record server;
	struct journal_mark server_mark;
	struct journal journal;
	struct sealed sealed;
	/* The store and the nodes' links are those of a release that knew neither a closed round
	 * with live leases, nor former attribute lists. */
	bool keeps_old_format;
	struct dirty dirty;

	struct job *newest_jobs[NEWEST_JOBS]; /* by id modulo that; a short cut past `jobs` */
	GHashTable *jobs;                     /* by id */
	GHashTable *job_names;                /* but for those that are deleted */
	GQueue kept;                          /* every job, in order of id */
	GQueue unfinished;                    /* in the same order */
	GQueue active;                        /* the jobs with an open round */
	GHashTable *tenants;
	GHashTable *series; /* by id, with those that are being erased */
	GHashTable *series_names;
	GArray *former_listings; /* oldest first */
	GSequence *revocations;  /* in order of device id */
	struct audit_trail audit;

	GPtrArray *former_attributes; /* oldest first */
	size_t present_leases;        /* and bindings, whose values are in the server's order */

	size_t payload_bytes;       /* of the inputs that have a payload for each seat */
	size_t spare_payload_bytes; /* the part of those that is in `spare_inputs` */
	GQueue spare_inputs;        /* the closed rounds that have such an input, oldest first */

	/* By attribute, of the numbers alone: what the devices of all jobs' seats claim, and the
	 * most that one counts for. fleet/ sets the ceilings. */
	struct claims held_claims[DEVICE_ATTRIBUTES_MAX];
	double ceilings[DEVICE_ATTRIBUTES_MAX];

	size_t leases; /* held or running */
	size_t bindings;
	size_t tombstones;
	size_t leases_max; /* of those three together */
	struct totals totals;

	int64_t free_seats;   /* of all tenants */
	GTree *tenant_totals; /* by name. None is ever dropped, so the names in metrics are bounded
	                       */
	int unlisted_totals;  /* how many of them are for tenants that `tenants` did not list */
	struct tenant_totals other_tenants;
};

static inline bool is_offline(const struct model *model)
{
	return model->settings.mode == MODE_OFFLINE;
}

/* Whether waiting devices are offered seats that they are not bound to. Only a budget keeps them
 * from all accepting at once, and nodes of release 0.1.0 make no such offers. */
static inline bool has_stand_ins(const struct model *model)
{
	return is_offline(model) && model->settings.offer_budget && !model->keeps_old_format;
}

/* Without stand-ins a binding is a device's only way to a seat, however late it is. */
static inline int64_t device_expected_until(const struct model *model,
                                            const struct waiting_device *device)
{
	return has_stand_ins(model) ? waiting_device_expected_until(device) : device->expires;
}

/* Counts one item of work. False if the slice is used up, and the work must wait for the next. */
static inline bool slice_take(struct model *model)
{
	if (model->slice_left == 0)
		return false;
	model->slice_left--;
	return true;
}

/* model.c: the model itself, and making and freeing its jobs and rounds. */

void model_init(struct model *model, struct shm *shm, const struct settings *settings,
                const uint8_t seed[CORE_SEED_SIZE]);
void model_free(struct model *model);

/* Refuses `what` while a cluster has nodes that could not follow it. */
bool model_check_upgraded(const struct model *model, const char *what, GError **error);

/* Takes over the record's spec, even if it fails. */
struct job *job_add(struct model *model, const struct job_record *record, GError **error);

/* Returns the spec that the job had. */
struct job_spec *job_swap_spec(struct model *model, struct job *job, struct job_spec *spec);

/* A listing for the job as it would be with this spec, or NULL. */
struct listing *job_make_listing(struct model *model, const struct job *job, struct job_spec *spec,
                                 GError **error);

/* Takes over the listing. Returns whether it differs from the job's, and so replaces that. */
bool job_replace_listing(struct model *model, struct job *job, struct listing *listing);

/* Takes the job from its tenant and from the unfinished jobs. */
void job_retire(struct model *model, struct job *job);

/* Marks a finished job as deleted, which frees its name. */
void job_drop_name(struct model *model, struct job *job);

/* Frees a retired job that has no rounds left. */
void job_remove(struct model *model, struct job *job);

/* These return NULL if there is none. */
struct job *job_by_id(const struct model *model, uint32_t id);

static inline struct job *job_by_name(const struct model *model, const char *name)
{
	return g_hash_table_lookup(model->job_names, name);
}

struct round *round_add(struct model *model, struct job *job, const struct round_record *record);
void round_set_demand(struct round *round, uint32_t demand);

/* Takes a round that has no leases left from its job and from the store. */
void round_remove(struct model *model, struct round *round);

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

/* tenants.c: what each tenant uses, and what its quota allows. */

/* So many tenants have totals of their own: the first that are listed, and the first others. */
#define LISTED_TOTALS_MAX 256
#define UNLISTED_TOTALS_MAX 32

void tenants_init(struct model *model);
void tenants_free(struct model *model);

/* Follows a change of the settings. */
void tenants_configure(struct model *model);

void tenant_join(struct model *model, struct job *job);
void tenant_leave(struct model *model, struct job *job);

/* NULL if it has no unfinished job. */
static inline struct tenant *tenant_by_name(const struct model *model, const char *name)
{
	return g_hash_table_lookup(model->tenants, name);
}

/* Whether the quota allows a new job, or with `former` an update. A refusal is counted. */
bool tenant_admits(struct model *model, const struct job_spec *spec, const struct job_spec *former,
                   GError **error);

/* Brings the job's part of its tenant's `use` up to date. */
void tenant_count(struct model *model, struct job *job);

int64_t tenant_max_leases(const struct model *model, struct tenant *tenant);

/* Whether its open rounds want more leases than it may have. */
static inline bool tenant_is_limited(const struct model *model, struct tenant *tenant)
{
	return tenant->use.leases + tenant->use.free > tenant_max_leases(model, tenant);
}

/* How many more seats may be spoken for. It is negative after the quota was lowered. */
static inline int64_t tenant_room(const struct model *model, struct tenant *tenant)
{
	return tenant_max_leases(model, tenant) - tenant->use.spoken_for;
}

/* seats.c: a round's seats, and the counts over them. */

/* Walks a round's stored leases: each seat's latest, then the superseded. NULL begins and ends. */
struct lease *round_next_lease(const struct round *round, const struct lease *previous);

#define EACH_LEASE(each, round) \
	for (struct lease * (each) = NULL; ((each) = round_next_lease(round, each)) != NULL;)

/* NULL if the job has no gangs. */
struct gang *lease_gang(const struct lease *lease);

/* The seat for the next device: a gap in a running gang comes before any other. */
uint32_t round_next_seat(struct round *round);

/* Under max_attempts, the latest lease of that seat if it has used an attempt. Otherwise NULL. */
const struct lease *round_seat_at_risk(const struct round *round);

/* Makes the lease the latest of the seat that it names, and counts it in. */
void seat_give(struct model *model, struct lease *lease);

/* A change to a seated lease's state, reason or confirmation goes between these two. */
void seat_count_out(struct model *model, struct lease *lease);
void seat_count_in(struct model *model, struct lease *lease);

/* Puts the seat, which this lease has lost, in line to be given again. */
void seat_vacate(struct lease *lease);

/* In place of that: the seat, and any gang that it is in, are never given again. No lease holds one
 * of them. */
void seat_set_aside(struct lease *lease);
bool seat_has_failed(const struct round *round, uint32_t seat);

/* Only a seat's latest lease has a result, or is set aside. An empty result is none. */
bool lease_is_set_aside(const struct lease *lease);
struct blob lease_result(const struct lease *lease);
void lease_set_result(struct lease *lease, struct blob result);

/* Ignores NULL. */
void seat_block_free(void *block);

/* Counts the live leases and bindings of a round that has just closed as ended. */
void round_count_closed(struct model *model, struct round *round);

/* Counts an open round's leases again, for an assertion. */
bool round_counts_add_up(const struct round *round);

/* Takes a tombstone from its round, whether it is the latest of its seat or superseded. */
void seat_forget(struct lease *lease);

/* Frees what ends with this seat. It and those before it have no leases left. */
void seat_free_memory(struct round *round, uint32_t seat);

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

/* feed.c: the order in which a round's seats changed. */

void feed_add(struct round *round, uint32_t seat);

/* Begins again with seats 0 to `seats`, so that every reader reads those once more. */
void feed_restart(struct feed *feed, uint32_t seats);

/* `position` is from `start` on, and before the end. The seat may never have been taken. */
uint32_t feed_seat(const struct feed *feed, uint64_t position);

/* lease.c: one lease in memory, in the store and in the device table. */

/* Makes a lease or binding from the record. It is in no seat or list yet, and is not shown.
 * Returns NULL if there is no memory for it. */
struct lease *lease_create(struct model *model, struct round *round,
                           const struct lease_record *record, bool in_table);

/* Takes a binding or a tombstone from its device for good. Workers see that at once, which is sound
 * since neither bindings nor the expiry of tombstones are stored. */
void lease_detach(struct model *model, struct lease *lease);

/* The allocation that the lease lies in. */
void *lease_memory(struct lease *lease);

/* Its `values` are the lease's own. */
struct lease_record lease_record(const struct lease *lease);

/* When its job's cooldown ends for its device, or 0 if there is none. */
int64_t lease_cooled_at(const struct lease *lease);

/* What workers are to see of it. */
struct lease_status lease_to_show(const struct lease *lease);

/* Shows workers that the round is closed, and so that its leases have ended. */
void round_show_closed(struct model *model, struct round *round);

/* The list that the lease was made under, or NULL for the present one. */
struct former_attributes *lease_former_attributes(const struct model *model,
                                                  const struct lease *lease);

/* `sources` has the position in `from` of each value, or -1 for one that is missing. */
void values_reorder(double *to, const double *from, const int *sources, uint32_t count);

/* Returns the lease's values in the present order, for which it may use `space`. */
const double *lease_values(const struct model *model, const struct lease *lease,
                           double space[DEVICE_ATTRIBUTES_MAX]);

/* Charges the lease's job for its device, or with a `sign` of -1 no longer. */
void lease_charge(struct model *model, const struct lease *lease, int sign);

/* Returns how many tags its device has. */
size_t lease_copy_tags(const struct model *model, const struct lease *lease, double *tags);

/* The lease's device as it was when it accepted, or was bound. */
struct waiting_device lease_device(const struct model *model, const struct lease *lease);

/* usage.c: what seats are charged. */

/* No device is charged, and no ceiling is known. */
void usage_reset(struct model *model);

/* Follows a change of the attributes; see tally_reorder(). */
void usage_reorder(struct model *model, const int *sources, uint32_t count);

/* Charges a job that has no charges yet for every live lease of its open round. */
void job_restore_charges(struct model *model, struct job *job);
void job_drop_charges(struct model *model, struct job *job);

/* Adds `count` seats on such a device to the open round's `promised`. */
void job_promise(const struct model *model, struct job *job, const double *values, uint32_t count);

/* Works out the job's `usage`. Returns whether it has changed. */
bool job_count_usage(const struct model *model, struct job *job);

/* attributes.c: a lease keeps its values in the order of the list that it was made under. */

/* Makes the settings' attribute list the present one, and reorders each job's usage. */
void attributes_change(struct model *model);

/* Former lists come in the order that they were replaced. */
void attributes_restore(struct model *model, const struct attributes_record *record);

/* Has the former lists stored, once the format has a place for them. */
void attributes_store(struct model *model);

/* Counts a lease in or out of its list, which goes with its last. */
void attributes_count(struct model *model, const struct lease *lease, int sign);

/* briefings.c: a lease keeps what it was given, as a version on its round. */

/* Gives the open round's next leases what its input and its job now say. No commit is sealed. */
void briefings_renew(struct model *model, struct round *round);

/* The same, once its job's spec has replaced `former`. */
void briefings_follow_update(struct model *model, struct round *round,
                             const struct job_spec *former);

/* Whether that could be done if the job had this spec. */
bool briefings_check_space(const struct round *round, const struct job_spec *spec, GError **error);

/* Counts a lease in as it takes its seat, or out as it ends. */
void briefings_count(struct model *model, const struct lease *lease, int sign);

/* A round's records come in order. Resuming follows once its input and its leases are in. */
void briefings_restore(struct model *model, struct round *round,
                       const struct briefing_record *record);
void briefings_resume(struct model *model, struct round *round);

/* Erases all of a round's, once workers see it closed. */
void briefings_drop(struct model *model, struct round *round);
void briefings_free(struct round *round);

/* inputs.c: what an owner gave a round, in memory and in the store. */

/* Past this, closed rounds lose their seats' payloads early, and then new ones are refused. */
#define PAYLOAD_BYTES_MAX ((size_t)256 << 20)

bool input_check_space(const struct model *model, const struct round_input *input, GError **error);

/* Takes over the input of the job's next round. Storing returns whether that was its last piece. */
void input_stage(struct model *model, struct job *job, struct round_input *input);
bool input_store_piece(struct model *model, struct job *job);

/* Erases any that the job has staged. */
void input_unstage(struct model *model, struct job *job);

/* Gives one that is all stored to its round, which has just opened. */
void input_attach(struct model *model, struct round *round, struct kept_input *kept);
void input_note_closed(struct model *model, struct round *round);

/* The same two as for briefings. False if what is stored is damaged. */
bool input_restore(struct round *round, const struct input_record *record);
bool input_resume(struct model *model, struct round *round);

/* Erases any that the round has, once workers see it closed. */
void input_drop(struct model *model, struct round *round);

/* Ignores NULL. */
void input_free(void *kept);

/* devices.c: each device's leases, for which the device table is the core's own index. */

/* NULL if the device has no lease or tombstone, and is not revoked. */
static inline struct device_entry *device_find(const struct model *model,
                                               const struct device_id *id, uint64_t hash)
{
	return device_table_find(model->shm->devices, id, hash);
}

/* These take NULL for a device that is not known. A binding is live too. */
struct lease *device_holding(const struct device_entry *device);
struct lease *device_lease_by_serial(const struct device_entry *device, uint64_t serial);
uint16_t device_turn(const struct device_entry *device, const struct round *round);

/* Its newest lease in a job, or in any for 0, that was reported or lost. NULL if none was lately.
 */
const struct lease *device_last_outcome(const struct device_entry *device, uint32_t job,
                                        const struct lease *except);
bool device_is_loser(const struct device_entry *device, uint32_t job);

/* Why a device may not take a seat of a round. */
enum device_bar {
	BARRED_NOT,
	BARRED_SERVED,
	BARRED_RESTING,
	BARRED_AFTER_LOSS, /* it rests for having lost a lease */
	BARRED_SEAT_KEPT,  /* it has lost one, and the next seat is at risk */
	BARRED_REVOKED,
	BARRED_PARTICIPATION,
	BARRED_SEPARATION,
	BARRED_EXCLUDED,
	BARRED_KINDS,
};

enum device_bar device_bar(const struct model *model, const struct round *round,
                           const struct device_id *id, const struct device_entry *device);

/* For a device that is BARRED_RESTING or BARRED_AFTER_LOSS: for how much longer. */
int64_t device_rest_left(const struct model *model, const struct round *round,
                         const struct device_id *id, const struct device_entry *device);

/* The device's position among the revocations, or NULL. */
GSequenceIter *revocation_find(const struct model *model, const struct device_id *id);

/* NULL if the device table has no space. */
struct revocation *revocation_add(struct model *model, const struct device_id *id);
void revocation_remove(struct model *model, GSequenceIter *position);

static inline uint64_t hash_of_device(const struct model *model, const struct device_id *id)
{
	return device_hash(model->shm->hash_seed, id);
}

/* series.c: series, and who has served each. */

#define SERIES_MAX 200000

void series_init(struct model *model);
void series_free(struct model *model);
struct series *series_add(struct model *model, const struct series_record *record);

/* These return NULL if there is none, or it is deleted. */
struct series *series_by_id(const struct model *model, uint32_t id);
struct series *series_by_name(const struct model *model, const char *tenant, const char *name);

/* Whether the job, which is new or is being changed, may have this spec. */
bool series_check(const struct model *model, const struct job *job, const struct job_spec *spec,
                  GError **error);

/* Puts the job in its series, which it may begin, unless it keeps no history. */
void series_join(struct model *model, struct job *job);

/* Works out `job->limits`. False, with no change, if a series is missing, as in a damaged store. */
bool series_set_limits(struct model *model, struct job *job);
void series_drop_limits(struct model *model, struct job *job);

/* For a round that has just opened. */
void series_number_round(struct model *model, struct round *round);

/* Whether series.max_memory allows the series one more participant. The id 0 has no limit. */
bool series_has_space(const struct model *model, uint32_t id);

/* Logs that the job has stopped for that limit, once each time that it does. */
void series_note_space(const struct model *model, struct job *job);

/* Makes a place for a device that is to get a seat. False if there is no space for it. */
bool series_enrol(struct model *model, const struct job *job, const struct device_id *device);

/* For an enrolled device whose lease has just begun to run. */
void series_count_service(struct model *model, const struct lease *lease);

/* Returns whether the device is new among the job's `failures`. One that there is no space to
 * remember is new each time. */
bool series_note_failure(struct model *model, const struct job *job,
                         const struct device_id *device);
void series_drop_failures(struct model *model, const struct job *job);

/* Forgets a series that no job uses. series_erase() then takes it from the store, in slices. */
void series_delete(struct model *model, struct series *series);
void series_erase(struct model *model, struct series *series);

/* They come in the order of their keys. False if they do not fit, or there is no memory. */
bool series_restore_participants(struct model *model, const struct participants_record *record);

/* journal.c: what the next commit will write, and then show in the device table. */

/* `record` is of that kind, and must stay where it is until it is committed or erased. */
void journal_write(struct model *model, struct journal_mark *mark, enum record_kind kind,
                   const void *record);
void journal_erase(struct model *model, struct journal_mark *mark, enum record_kind kind,
                   const void *record);

/* Has the lease stored and shown as it is when the commit is sealed. A binding is only shown. */
void journal_lease(struct model *model, struct lease *lease);

/* Has a lease or binding that nothing else points to erased, and then freed. */
void journal_erase_lease(struct model *model, struct lease *lease);

/* Has the record stored that has this participant, as the series table has it at the seal. */
void journal_participant(struct model *model, uint32_t series, uint32_t position);
void journal_erase_participants(struct model *model, uint32_t series, uint32_t number);

/* Whether one of the job's rounds may have opened or closed since the last seal. */
bool journal_lists_job(const struct model *model, const struct job *job);

void journal_init(struct model *model);
void journal_free(struct model *model);

/* Moves all that the journal lists into `sealed`, which must be empty. */
void journal_seal(struct model *model);

/* Shows the sealed leases, rounds and revocations in the device table, and empties `sealed`. */
void journal_publish(struct model *model);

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

/* The devices within a job's `percent`. They follow from its tenant, its series and a stored key.
 */
struct draw_range keys_draw_range(const struct model *model, const struct job_spec *spec);

uint64_t keys_lease_secret(const struct model *model, uint64_t serial);

/* These stay the same until the server stops. See struct plan_rules, and struct cursor. */
uint32_t keys_clock_epoch(const struct model *model);
uint64_t keys_feed_epoch(const struct model *model);
