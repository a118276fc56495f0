/* A job from its registration to its end. The owners' commands on jobs are in core.h. */
#pragma once

#include "sched/core/model.h"

#define UNFINISHED_JOBS_MAX 200000

/* NULL if there is none. */
struct job *job_by_id(const struct core *core, uint32_t id);

/* Its record is to be written. */
void job_store(struct core *core, struct job *job);

/* Takes over the record's spec. An unfinished job has no standing until it is given one. */
struct job *job_restore(struct core *core, const struct job_record *record, GError **error);

/* Counts a round that has just closed, and finishes the job or opens its next if that is due. */
void job_move_on(struct core *core, struct job *job, const struct round *closed);

/* For a finished job with no rounds left. */
void job_forget(struct core *core, struct job *job);

/* Frees it and its rounds, and touches nothing else. */
void job_free_memory(struct job *job);

/* The first unfinished job for NULL, and NULL after the last. */
struct job *job_after(const struct core *core, const struct job *job);

#define EACH_UNFINISHED_JOB(job, core) \
	for (struct job *job = job_after(core, NULL); (job) != NULL; (job) = job_after(core, job))
