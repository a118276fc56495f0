/* What the files of the view of a device share. Only sched/view includes this. */
#pragma once

#include "sched/view/common.h"

/* The device that is asked about. It points into the core, so each slice makes it anew. */
struct subject {
	struct core *core;
	struct device_id id;
	uint64_t hash;
	const struct device_entry *entry; /* or NULL */
	struct lease *holding;            /* its binding or live lease, or NULL */

	struct device_profile profile;
	struct device_address address;
	const char *source; /* of the profile. NULL: nothing is known, and every value is missing */
	int64_t seen;       /* when that source had it, or 0 */
	const json_t *given;
	bool has_given_runtimes;
};

/* device_profile.c */

/* Sets the subject's profile, and says where it is from. Fails if the given one is no good. */
bool subject_find_profile(struct subject *subject, const struct device_question *question,
                          GError **error);

/* {"source", "ago", "values": {NAME: VALUE}, "tags": [HASH]} */
json_t *view_subject_profile(const struct subject *subject);

/* Such as "ram is 2, and it has no os": what the device has of all that the clause tests. */
char *subject_describe_values(const struct subject *subject, const struct condition *clause);

/* verdict.c */

/* Whether a worker would offer the device a free seat of the job, were it not for `first`. */
bool job_is_on_offer(const struct subject *subject, const struct job *job);

/* For a job on offer: whether a worker stops there for a fair draw, and offers neither it nor any
 * after it. In a cluster only the nodes know when a device is due, so the leader guesses. */
bool job_holds_back(const struct subject *subject, const struct job *job);

/* Whether a worker comes to the first job before the second. Both are in the plan. */
bool job_comes_before(const struct subject *subject, const struct job *a, const struct job *b);

/* {"job", "name", "tenant", "round", "offered", "cause", "text"}, for a job with an open round.
 * `first` is where a worker stops: the best of those on offer that hold the device back or have no
 * private constraint. It may be NULL. */
json_t *view_verdict(const struct subject *subject, struct job *job, const struct job *first);
