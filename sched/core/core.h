/*
 * The scheduler. Events and the time go in; changes, answers and a new plan come out. It has no
 * clock, socket or thread, and belongs to the thread that made it. sched/turn.c calls it in this
 * order:
 *
 *	core_handle() and the owners' commands     any number
 *	core_step()                                timers, policies and cycles
 *	core_changes(), a commit, core_committed() the store; core_handle() may go on meanwhile
 *	core_publish()                             the device table, the plan, budgets
 *
 * and only then do the answers and responses go out. Workers see nothing before core_publish().
 */
#pragma once

#include "sched/config/settings.h"
#include "sched/core/model/objects.h"
#include "shm/shm.h"

/* core.c: the core's life, its time and its steps. */

/* Every key and random choice follows from `seed`. */
struct core *core_create(struct shm *shm, const struct settings *settings,
                         const uint8_t seed[CORE_SEED_SIZE], GError **error);
void core_destroy(struct core *core);

/* Takes all the settings or none. No lease is lost. */
bool core_configure(struct core *core, const struct settings *settings, GError **error);
const struct settings *core_settings(const struct core *core);

/* Sets the time for all that follows. It never goes back, and by itself expires nothing. */
void core_set_time(struct core *core, int64_t now);
int64_t core_now(const struct core *core);

/* After a stall of that length, in which holders may have gone unheard. Each gets the time back. */
void core_note_lost_time(struct core *core, int64_t length);

/* When it is no longer known who was heard when: heartbeats get one more timeout. */
void core_grant_grace(struct core *core);

/* While some devices cannot reach the server. Besides that grace, no lease or round times out until
 * a device that has been trying all along will have tried again. */
void core_note_outage(struct core *core);

/* Runs what is due. It is cheap when nothing is. */
void core_step(struct core *core);

/* When core_step() next has something to do, if no event or command comes first. */
int64_t core_next_due(const struct core *core);

/* The same, leaving out the periodic tick. */
int64_t core_next_deadline(const struct core *core);

/* For the simulator, between turns: passes the ticks up to that time, or to the first that could
 * change a decision. It is right only if no device waits and each answers its offer at once. */
void core_skip_ticks(struct core *core, int64_t until);

/* For the simulator, before the first job. It promises one node, no reload, and a commit that is
 * published before the next event. The core then leaves out what no decision rests on and nobody
 * will read: offenders, changes other than of jobs and rounds, and charges unless a policy may
 * want them. */
void core_simulate(struct core *core);

/* Seals all that has changed since the last call. It is good until core_publish(), and until then
 * only events and the time may change the core. */
const struct change *core_changes(struct core *core, size_t *count);
void core_committed(struct core *core);

/* Has the next core_changes() list the clock, if any deadline depends on it. */
void core_store_clock(struct core *core);

/* Shows workers what was sealed, and nothing later. */
void core_publish(struct core *core);

/* The rest of core.c serves a cluster's leader, whose workers share no memory with it. */

/* While a cluster has nodes of a release that cannot follow them, the core uses neither sliced
 * closing nor former attribute lists. It may be set only before core_restore(). */
void core_keep_old_format(struct core *core, bool keeps);

/* This changes whenever core_publish() replaces the plan. Right after that, the boxes are its. */
uint64_t core_plan_number(const struct core *core);
const struct box *core_plan_boxes(const struct core *core);

/* No lease has this serial or a later one, and no restart will give out an earlier one. */
uint64_t core_unused_serial(const struct core *core);

/* Offline: how many more devices the binder would take for the job. */
uint32_t core_devices_wanted(struct core *core, uint32_t id);

/* Puts a device before the binder, for its next tick only. */
void core_nominate(struct core *core, const struct nominee *nominee, uint32_t attribute_list);

/* How many devices wait in the nodes' rooms, which only the stats show. */
void core_set_waiting_elsewhere(struct core *core, size_t devices);

/* restore.c: from stored records to a running core. */

/* Takes each stored record: the server's first, then each other kind in turn, in the order of its
 * key. The core copies the record, and takes over a job's `spec`. A lease may be refused only by a
 * later call, or by core_start(). */
bool core_restore(struct core *core, const struct change *record, GError **error);

/* Fails if the settings cannot serve a restored job. Afterwards core_now() is the service clock. */
bool core_start(struct core *core, GError **error);

/* After core_start(), for a store that has lost leases below that serial: skips them, and spoils
 * every ticket. It does nothing if the serials are past that already. */
void core_disown_lost(struct core *core, uint64_t first_serial);

/* events.c: what devices ask. */

/* Returns whether the event has an answer. */
bool core_handle(struct core *core, const struct event *event, struct answer *answer);
void core_sight(struct core *core, const struct sighting *sighting);

/* commands.c: what owners ask. Repeating a command is harmless. An error is of the domain PROBLEM,
 * and changes nothing. */

#define UNFINISHED_JOBS_MAX 200000
#define REVOCATIONS_MAX 1000000

/* NULL if there is none. A job that is deleted has only its id, until it is pruned. */
struct job *core_find_job(const struct core *core, const char *name);
struct job *core_job_by_id(const struct core *core, uint32_t id);

/* Takes over `spec`. The same job again leaves `created` false, and neither pauses nor resumes it.
 */
struct job *core_submit(struct core *core, struct job_spec *spec, bool *created, GError **error);

/* Ends the job's open round too. */
void core_finish_job(struct core *core, struct job *job);

/* `number` is the next one, or that of a round opened before. A `demand` of 0 is the job's own,
 * or the number of the payloads. It takes over a reference to `input`, which may be NULL. NULL with
 * no error means that a large input is being stored first: ask again after the next step. */
struct round *core_open_round(struct core *core, struct job *job, uint32_t number, uint32_t demand,
                              struct round_input *input, bool *created, GError **error);
bool core_resize_round(struct core *core, struct round *round, uint32_t demand, GError **error);
bool core_seal_round(struct core *core, struct round *round, GError **error);
void core_end_round(struct core *core, struct round *round);

/* An `attempt` of 0 is whichever is the latest. */
bool core_confirm_seat(struct core *core, struct round *round, uint32_t seat, uint32_t attempt,
                       bool failed, GError **error);

/* Shuts the device out, and takes its seat away. Workers refuse it by its entry. */
bool core_revoke(struct core *core, const struct device_id *id, GError **error);
void core_reinstate(struct core *core, const struct device_id *id);

/* NULL if there is none. */
struct series *core_find_series(const struct core *core, const char *tenant, const char *name);

/* Forgets who has served it, unless an unfinished job relies on that. */
bool core_delete_series(struct core *core, struct series *series, GError **error);

/* Hands a document to the `external` policy, or any other that takes one. */
bool core_instruct(struct core *core, const char *document, GError **error);

/* Refuses while a cluster's version has no audit trail. */
bool core_check_audit(const struct core *core, GError **error);

/* Adds a copy of the record to the audit trail, if there is one, and gives it its `id` and `clock`.
 * `opener` is NULL, or a job that has just begun to store a large input: then the entry is added
 * when that round opens, if it does. */
void core_audit(struct core *core, const struct audit_record *record, struct job *opener);

/* updates.c: commands that change a job, under the same rules. */

/* Takes over `spec`, which is the whole job as it is to be, with whether it is `paused`. */
bool core_update_job(struct core *core, struct job *job, struct job_spec *spec, GError **error);

/* Proofs are signed with `key` from the next publication on. Leases, bindings and offers stay. */
bool core_replace_job_key(struct core *core, struct job *job, const uint8_t key[JOB_KEY_SIZE],
                          GError **error);

/* Finishes the job and frees its name. It is pruned once its tombstones have had their time. */
bool core_delete_job(struct core *core, struct job *job, GError **error);
