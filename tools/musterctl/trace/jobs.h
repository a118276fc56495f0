/* The jobs of a trace: follows GET /v1/jobs, and tells what of each fell within the recording. */
#pragma once

#include "tools/musterctl/trace/visits.h"

struct job_log;

/* `start` is on the service clock, in seconds. */
struct job_log *job_log_create(double start);
void job_log_destroy(struct job_log *log);

/* Takes a job as the API shows it. */
void job_log_add(struct job_log *log, json_t *job);

/* No job below this id can change any more. */
json_int_t job_log_first_unsettled(struct job_log *log);

/* The list for muster-sim's job file. `warnings` gains a text for each way in which it falls short
 * of the real jobs. */
json_t *job_log_replay(const struct job_log *log, struct visits *visits, json_t *warnings,
                       GError **error);
