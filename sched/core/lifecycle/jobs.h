/* A job from its registration to its end. The owners' commands on jobs are in core.h. */
#pragma once

#include "sched/core/model/objects.h"

#define UNFINISHED_JOBS_MAX 200000

/* NULL if there is none. */
struct job *job_by_id(const struct core *core, uint32_t id);

/* Its record is to be written. */
void job_store(struct core *core, struct job *job);

/* Takes over the record's spec. An unfinished job has no standing until it is given one. */
struct job *job_restore(struct core *core, const struct job_record *record, GError **error);

/* Shows policies how the round went, if it is one that counts. */
void job_note_timing(struct job *job, const struct round *round);

/* Counts a round that has just closed, and finishes the job or opens its next if that is due. */
void job_move_on(struct core *core, struct job *job, const struct round *closed);

/* For a finished job with no rounds left. */
void job_forget(struct core *core, struct job *job);

/* Frees it and its rounds, and touches nothing else. */
void job_free_memory(struct job *job);

static inline struct job *job_at(const GList *link)
{
	return link != NULL ? link->data : NULL;
}

/* `list` is kept, unfinished or active. The body may not take the job off it. */
#define EACH_JOB(each, core, list)                                            \
	for (struct job * (each) = job_at((core)->list.head); (each) != NULL; \
	     (each) = job_at((each)->list##_link.next))
