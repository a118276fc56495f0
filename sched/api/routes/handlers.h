/* What the routes do. All run on the control thread. Private to the API. */
#pragma once

#include "sched/api/routes/routes.h"
#include "sched/core/view.h"

/* jobs.c */
route_action submit_job, finish_job;
route_view list_jobs, show_job, explain_job, show_job_key;
struct job *command_job(const struct api_context *context, const struct command *command,
                        GError **error);

/* rounds.c */
route_action open_round, change_round, end_round, confirm_seat;
route_view list_rounds, show_round, list_changes, list_seats, show_seat, show_confirmed_seat;
bool round_keeps_waiting(const struct api_context *context, const struct command *command);

/* revocations.c */
route_action revoke_device, reinstate_device;
route_view list_revocations, show_revocation;

/* server.c */
route_action instruct_policies, reload_settings;
route_view show_plan, show_supply, show_trace, show_cluster, show_reloaded, show_description,
	show_health;

/* stats.c and metrics.c */
route_view show_stats, show_metrics;
void stats_add_workers(json_t *stats, const struct shm *shm);

/* For the routes that answer despite trouble. In trouble, the core may hold what is not stored. */
static inline bool api_may_read_core(const struct api_context *context)
{
	return context->core != NULL && context->status->trouble == NULL;
}
