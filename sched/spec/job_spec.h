/* A job as its owner describes it. The API, the store and the CLI all read it through here. */
#pragma once

#include <jansson.h>

#include "sched/spec/condition.h"
#include "shm/types/series.h"

#define JOB_NAME_MAX 63
#define JOB_DEFAULT_TENANT "default"

/* The most seats of one round, and so the most demand. */
#define ROUND_SEATS_MAX 10000000

#define GANG_SIZE_MAX 65535

/* The devices whose draw, from 0 up to 100, is at least `low` and below `high`. */
struct percent {
	double low;
	double high;
};

static inline double percent_share(struct percent percent)
{
	return (percent.high - percent.low) / 100;
}

struct job_resource {
	char name[ATTRIBUTE_NAME_MAX + 1];
	double amount;
};

/* Times are milliseconds. An optional count or time that was not given is 0. A new key is a member
 * here and a row in the table of job_spec.c. */
struct job_spec {
	char name[JOB_NAME_MAX + 1];
	uint32_t demand;
	uint32_t total_round;
	double over_selection;
	double quorum;
	struct condition *public_constraint;  /* never NULL: "*" by default */
	struct condition *private_constraint; /* the same */
	char *endpoint;                       /* never NULL: "" by default */
	char *payload;                        /* the same */
	int64_t sched_timeout;
	int64_t exec_timeout;
	int64_t deadline;
	int64_t heartbeat_timeout;
	bool auto_open;
	int32_t priority;
	char tenant[JOB_NAME_MAX + 1];
	double weight;
	uint32_t resource_count;
	struct job_resource *resources;
	uint32_t gang_size;
	uint32_t concurrency;
	char *runtime; /* lower case, or NULL */
	bool reuse;
	uint32_t max_attempts;
	bool owner_confirms;
	int64_t cooldown;
	char series[JOB_NAME_MAX + 1]; /* "" if not given; see job_spec_series() */
	struct percent percent;
	uint32_t max_participation;
	uint32_t min_separation;
	char **exclude; /* sorted, and ending with NULL; or NULL for none */
	uint32_t max_failures;
	bool skip_failed;
	bool paused;
	bool preemptible;
};

/* Where a job's description is wrong, for a caller that knows the lines of its file. */
struct spec_report {
	/* Set with an error: the key at fault, which belongs to the object, or NULL. */
	const char *key;
	bool key_is_unknown;
	/* If not NULL, unknown keys go here, as new strings, and are no error. */
	GPtrArray *ignored;
};

/* Checks all that can be checked without a server's settings. `report` may be NULL. */
struct job_spec *job_spec_from_json(json_t *object, struct spec_report *report, GError **error);
void job_spec_free(struct job_spec *spec);

/* The job with the keys of `changes` in place of its own. One that is null takes its default. */
struct job_spec *job_spec_with_changes(const struct job_spec *spec, json_t *changes,
                                       GError **error);

/* What its owner should know of a job that is allowed, but likely to do harm. Or NULL. */
const char *job_spec_warning(const struct job_spec *spec);

/* The naming rule of jobs, tenants and runtimes. */
bool job_name_check(const char *name, GError **error);

/* The key that an unknown one is most likely a slip for, or NULL. */
const char *job_spec_nearest_key(const char *typed);

/* Every key, with times in seconds and null for what was not given. It reads back the same. */
json_t *job_spec_to_json(const struct job_spec *spec);

/* The same without the keys that release 0.1.0 lacks, where they have their defaults. */
json_t *job_spec_to_portable_json(const struct job_spec *spec);

/* condition_settle() for the public condition. A server does this to each spec that it is given. */
bool job_spec_settle(struct job_spec *spec, const struct attribute_list *attributes,
                     GError **error);

/* A key that release 0.1.0 lacks and that does not have its default, or NULL. */
const char *job_spec_late_key(const struct job_spec *spec);

static inline const char *job_spec_series(const struct job_spec *spec)
{
	return spec->series[0] != '\0' ? spec->series : spec->name;
}

/* Whether its keys ask for its series' history to be kept. */
static inline bool job_spec_keeps_history(const struct job_spec *spec)
{
	return spec->series[0] != '\0' || spec->max_participation > 0 || spec->min_separation > 0;
}

bool job_spec_equal(const struct job_spec *a, const struct job_spec *b);

/* For a round of `demand`, in exact arithmetic: ceil(demand x over_selection), that rounded up to
 * whole gangs, and ceil(demand x quorum). */
uint64_t job_spec_tasks(const struct job_spec *spec, uint32_t demand);
uint64_t job_spec_seats(const struct job_spec *spec, uint32_t demand);
uint32_t job_spec_quorum(const struct job_spec *spec, uint32_t demand);
