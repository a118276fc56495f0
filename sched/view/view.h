/*
 * A view is a part of the core as JSON, in the shape that docs/api.md gives. Making one changes no
 * decision, though it may refresh a cache. Only the core's thread calls these, and each returns a
 * new reference. Those that take a progress are made in slices, as progress.h says.
 */
#pragma once

#include "sched/base/histogram.h"
#include "sched/core/core.h"
#include "sched/view/progress.h"

/* A member that is NULL lets every job through. */
struct job_filter {
	const char *tenant;
	const char *state;
};

/* A position in a round's feed. It means nothing to another core, as after a restart. */
struct cursor {
	uint64_t epoch;
	uint64_t position;
};

static inline void view_put_count(json_t *object, const char *key, uint64_t count)
{
	json_object_set_new(object, key, json_integer((json_int_t)count));
}

/* "idle", "active" or "finished" */
const char *job_state(const struct job *job);

/* The tenant NULL stands for all. */
bool job_belongs_to(const struct job *job, const char *tenant);

/* The job's spec and progress, with its latest round under "round". */
json_t *view_job(struct core *core, struct job *job);

/* {"jobs": [...], "next": ID or null} */
json_t *view_jobs(struct view_progress *progress, struct core *core, struct job_filter filter,
                  struct page page);

json_t *view_round(const struct core *core, const struct round *round);

/* {"rounds": [...], "next": NUMBER or null}: those that are kept, oldest first. */
json_t *view_rounds(struct view_progress *progress, const struct core *core, const struct job *job,
                    struct page page);

/* {"seats": [...], "next": SEAT or null}: up to `limit` seats, from the number `from` on. */
json_t *view_seats(const struct round *round, uint32_t from, uint32_t limit);
json_t *view_seat(const struct round *round, uint32_t seat);

/* {"seats": [...], "cursor", "more", "round"}: up to `limit` seats that changed after the cursor.
 */
json_t *view_changes(const struct core *core, const struct round *round, struct cursor after,
                     uint32_t limit);
bool round_has_changes(const struct core *core, const struct round *round, struct cursor after);

/* {"key": HEX} */
json_t *view_job_key(const struct job *job);

/* {"mode", "policies", "attributes", "version", "error",
 *  "jobs": [{"job", "name", "round", "score", "scores", "condition", "free", "budget"}],
 *  "groups": [{"index", "condition", "jobs": [ID], "names": [NAME]}], "next": POSITION or null},
 * both lists best first. */
json_t *view_plan(struct view_progress *progress, struct core *core, struct page page);

/* {"mode", "attributes", "waiting", "live_devices", "leases", "bindings", "tombstones",
 *  "lease_limit", "series", "series_memory", "series_memory_limit", "audit_memory",
 *  "audit_dropped", "offenders": {KIND},
 *  "jobs": {"idle", "active", "finished"}, "rounds": {"opened", "done", "failed", "ended"},
 *  "seats": {"assigned", "reported", "lost", "preempted"}, "plans", "policy_errors"}.
 * "rounds", "seats" and the last two count up from the server's start. */
json_t *view_stats(struct core *core);

/* {NAME: {"jobs", "leases", "free_seats", "max_jobs", "max_leases", "max_priority", "refusals",
 *  "seats"}}: the tenant `only`; or with NULL each that has totals, and the rest as "(other)". */
json_t *view_tenants(const struct core *core, const char *only);

/* The age, in seconds, of the oldest open round that has yet to fill. */
json_t *view_longest_wait(struct view_progress *progress, const struct core *core);

/* Of the seats that are held or running. */
size_t view_lease_count(const struct core *core);

const struct histogram *core_fill_times(const struct core *core);

/* {"condition", "share", "rate", "devices", "sample"} */
json_t *view_supply(struct core *core, const char *condition, GError **error);

/* {"name", "tenant", "rounds", "participants", "memory", "in_use", "full"} */
json_t *view_series(const struct core *core, const struct series *series);

/* NULL if the job keeps no history, or that has been deleted. */
const struct series *job_series(const struct core *core, const struct job *job);

/* {"participants": [...], "next": POSITION or null}: those in `limit` positions from `from` on. */
json_t *view_participants(const struct core *core, const struct series *series, uint32_t from,
                          uint32_t limit);

/* {"device", "revoked": BOOL} */
json_t *view_revocation(const struct core *core, const struct device_id *id);

/* {"revocations": [...], "next": POSITION or null}: up to `limit`, from the position `from` on. */
json_t *view_revocations(const struct core *core, uint32_t from, uint32_t limit);

/* {"offenders": [...], "total"}: the first `limit`, of one of offence_names or with NULL of all. */
json_t *view_offenders(struct view_progress *progress, const struct core *core, const char *kind,
                       uint32_t limit);

struct device_question {
	struct device_id id;
	json_t *attributes; /* by name. NULL: its last known */
	const char
		*runtimes; /* with commas between them. NULL: those that go with the attributes */
	const json_t *waiting; /* view_waiting_device() at the node that was asked, or NULL */
};

/* What a node's waiting room has of the device, for the leader; or null. The node's main thread
 * calls this, since it writes the plan. */
json_t *view_waiting_device(const struct shm *shm, const struct device_id *id);

/* {"device", "summary", "revoked", "rest_time", "drained_nodes", "attributes", "leases",
 * "offences", "series", "jobs": [...], "next": ID or null}. NULL with an error if the attributes
 * are bad. */
json_t *view_device_standing(struct view_progress *progress, struct core *core,
                             const struct device_question *question, struct page page,
                             GError **error);

/* {"now", "settings", "silence", "copies", "next",
 *  "devices": [{"key", "arrived", "seen", "working", "speed", "values"}]}: one page. */
json_t *view_trace(struct core *core, uint32_t from);

/* {"job", "name", "waiting": BOOL, "reasons": [{"cause", "text"}], "ahead": [NAME],
 *  "supply": {"share", "rate", "devices"}, "expected_wait": SECONDS or null} */
json_t *view_explanation(struct view_progress *progress, struct core *core, struct job *job);
