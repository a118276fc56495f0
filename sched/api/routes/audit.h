/*
 * Makes the audit trail's entries. Each route that acts names a function that describes what it
 * acts on. route_act() calls that before and after, and whatever differs is recorded. So a request
 * that changes nothing leaves no entry, and no handler has to remember to make one.
 */
#pragma once

#include <jansson.h>

#include "sched/core/core.h"

struct route_args;

/* The actions that a describer puts in place of its route's. */
#define ACTION_DELETE_JOB "job.delete"
#define ACTION_FAIL_SEAT "seat.fail"

/* It starts zeroed, and stays so if the thing does not exist. */
struct description {
	json_t *state; /* an object with the keys that can change */
	json_t *place; /* further keys of the entry, such as "round"; or NULL */
	enum audit_subject subject_kind;
	char subject[JOB_NAME_MAX + 1];
	char tenant[JOB_NAME_MAX + 1];
	const char *action; /* in place of the route's, or NULL */
	struct job *opener; /* see core_audit() */
};

typedef void describer(const struct route_args *args, struct description *description);

struct audit_rule {
	const char *action;
	describer *describe;
	bool is_routine;
	bool records_success; /* even if nothing differs */
};

/* The describers, in descriptions.c. */
describer describe_new_job, describe_job, describe_job_key, describe_secret, describe_round,
	describe_seat, describe_series, describe_revocation, describe_drain, describe_settings,
	describe_nothing;

/* These two make a value of a state that is compared but never recorded. They take over their
 * arguments. The first is recorded as `shown`. */
json_t *audit_secret(json_t *value, json_t *shown);

/* `members` is an object with a secret for each key. The values of those that have gone are
 * recorded as "from", and those of the new ones as "to". */
json_t *audit_secret_set(json_t *members);

/* Follows the route's action, and takes over what was described before it. */
void audit_record_changes(const struct route_args *args, struct description *before);

/* Adds an entry from a context's `unrecorded` to the trail. `may_be_there`: an earlier try may have
 * done so. False if it cannot be read. */
bool audit_record_entry(struct core *core, json_t *entry, bool may_be_there);

/* The page of entries that the command's query asks for, in slices. */
json_t *audit_list(const struct route_args *args);
