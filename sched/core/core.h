/*
 * The scheduler. Events and the time go in; changes, answers and a new plan come out. It has no
 * clock, socket or thread, and belongs to whichever thread drives it, in this order:
 *
 *	core_handle() and the owners' commands     any number
 *	core_step()                                timers, policies and cycles
 *	core_changes(), a commit, core_committed() the store
 *	core_publish()                             the device table, the plan, budgets
 *
 * and only then do the answers and responses go out. Workers see nothing before core_publish().
 */
#pragma once

#include "sched/core/model/objects.h"
#include "sched/core/settings.h"
#include "shm/shm.h"

#define CORE_SEED_SIZE 32

/* Every key and random choice follows from `seed`. */
struct core *core_create(struct shm *shm, const struct settings *settings,
                         const uint8_t seed[CORE_SEED_SIZE], GError **error);
void core_destroy(struct core *core);

/* Before core_start(): each stored record, the server's first, then each other kind in turn,
 * in the order of its key. The core copies the record, and takes over a job's `spec`. */
bool core_restore(struct core *core, const struct change *record, GError **error);

/* Fails if the settings cannot serve a restored job. Afterwards core_now() is the service clock. */
bool core_start(struct core *core, GError **error);

/* All or nothing. No lease is lost. */
bool core_configure(struct core *core, const struct settings *settings, GError **error);

/* The time for all that follows. It never goes back, and by itself expires nothing. */
void core_set_time(struct core *core, int64_t now);
int64_t core_now(const struct core *core);

/* After a stall in which holders may have gone unheard: heartbeats get one more timeout. */
void core_grant_grace(struct core *core);

/* Returns whether the event has an answer. */
bool core_handle(struct core *core, const struct event *event, struct answer *answer);
void core_sight(struct core *core, const struct sighting *sighting);

/* Runs what is due. Cheap when nothing is. */
void core_step(struct core *core);

/* When core_step() next has something to do, if no event or command comes first. */
int64_t core_next_due(const struct core *core);

/* The same, leaving out the periodic tick. */
int64_t core_next_deadline(const struct core *core);

/* All that changed since core_committed(). Good until the next call that changes the core. */
const struct change *core_changes(struct core *core, size_t *count);
void core_committed(struct core *core);

/* Has the next core_changes() list the clock, if any deadline depends on it. */
void core_store_clock(struct core *core);

/* False if the device table had no room. Then answers must wait: call again, taking no events. */
bool core_publish(struct core *core);

/* Owners' commands. Errors are of the domain PROBLEM, and change nothing. */

/* Takes over `spec`. The same job again is no error, and leaves `created` false. */
struct job *core_submit(struct core *core, struct job_spec *spec, bool *created, GError **error);

/* Ends its open round too. Repeating it is harmless, as with all that follow. */
void core_finish_job(struct core *core, struct job *job);

/* `number` is the next one, or that of a round opened before. `demand` 0: the job's own. */
struct round *core_open_round(struct core *core, struct job *job, uint32_t number, uint32_t demand,
                              bool *created, GError **error);
bool core_resize_round(struct core *core, struct round *round, uint32_t demand, GError **error);
bool core_seal_round(struct core *core, struct round *round, GError **error);
void core_end_round(struct core *core, struct round *round);

/* `attempt` 0: whichever is the latest. */
bool core_confirm_seat(struct core *core, struct round *round, uint32_t seat, uint32_t attempt,
                       bool failed, GError **error);

/* Hands a document to the `external` policy, or any other that takes one. */
bool core_instruct(struct core *core, json_t *document, GError **error);
