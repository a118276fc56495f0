/* A job before the policies: what they see of it, what they say of it, and so how it ranks. */
#pragma once

#include "sched/core/model/objects.h"

/* The most terms that all unfinished jobs' own conditions may take, so that a plan always fits. */
#define JOB_TERMS_MAX 262144

/* Fills in the part of its view that never changes. */
void job_describe(struct job *job);

/* Brings the rest of its view up to the present. */
const struct muster_job *job_view(const struct core *core, struct job *job);

/* Puts the job before the present stack. It fails if the settings or a policy refuse the job, and
 * then `standing` may be set or NULL. */
bool job_take_standing(struct core *core, struct job *job, GError **error);
void standing_free(struct standing *standing);

void job_tell(struct core *core, struct job *job, enum job_news news);
void job_rescore(struct core *core, struct job *job);

/* After any change to its round or seats: tells the policies, and has it published. */
void job_changed(struct core *core, struct job *job);

/* After a change to what policies narrow it to. Fails, changing nothing, if that is too intricate.
 */
bool job_narrow(struct core *core, struct job *job, GError **error);

/* Logs and counts a policy's failure that no command was there to be refused for. */
void standing_log_failure(struct core *core);

/* Whether `a` goes before `b`, by the scores as they stand. Neither job has finished. */
bool entry_ranks_before(const struct entry *a, const struct entry *b);

/* The same, leaving groups aside. */
bool job_ranks_before(const struct job *a, const struct job *b);

/* The jobs with an open round, in that order. */
GPtrArray *jobs_by_rank(const struct core *core);
