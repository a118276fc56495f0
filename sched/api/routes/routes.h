/*
 * What each method and path takes and does. A route has two halves: `act` changes the core before
 * the commit, and `show` makes the response after it. Both run on the thread that owns the API.
 */
#pragma once

#include "sched/api/routes/audit.h"
#include "sched/api/routes/command.h"

/* What a handler is given. The job and the round that the path names have been found already. */
struct route_args {
	const struct api_context *context;
	struct core *core; /* the context's */
	struct command *command;
	struct job *job;
	struct round *round;
	struct view_progress *progress; /* the command's */
	GError **error;                 /* a handler fails by setting it */
};

typedef void route_action(const struct route_args *args);
typedef json_t *route_response(const struct route_args *args);

struct route {
	const char *method;
	const char *path;  /* JOB, ROUND, SEAT, SERIES and DEVICE each stand for a segment */
	route_action *act; /* NULL for a read */
	route_response *show;
	struct audit_rule audit;    /* every route that acts has one */
	const char *parameters[13]; /* of the query, up to a NULL */
	const char *keys[5];        /* of the body, up to a NULL */
	const char *novelty;        /* what to call it in a refusal, if release 0.1.0 lacks it */
	unsigned roles;             /* who may use it besides an admin: a bit for each */
	enum wait_for wait;         /* what it waits for, unless the query says */
	bool open;                  /* it needs no token */
	bool is_long;               /* `show` works in slices, and returns NULL until the last */
	bool copies_store;          /* it has no `show`, and responds with a backup */
	bool takes_document;        /* it needs a body, and `act` checks the keys itself */
	bool takes_plan;            /* that body may have far more values */
	bool takes_input;           /* the body may have a round's payloads */
	bool reads_query;           /* `show` checks the parameters itself, but for `limit` */
	bool needs_no_core; /* so a node answers it itself, and trouble does not hold it up */
};

bool route_is_open(const char *path);

/* Finds the command's route, and reads the path's variables into it. Else refuses the command. */
bool route_command(struct command *command, const char *method, const char *path);

/* Each runs one half of the command's route. Once the command has a response, it can be given back.
 */
void route_act(const struct api_context *context, struct command *command);
void route_show(const struct api_context *context, struct command *command);

/* A reload that no request has asked for: the audit trail names `cause` in place of a token. It is
 * to be repeated until it returns true, as try_reload() is. */
bool route_reload(const struct api_context *context, int64_t asked, const char *cause);

/* For a command that waits on a round: whether what it waits for has yet to happen. */
bool route_keeps_waiting(const struct api_context *context, struct command *command);

/* The tenant whose jobs the command may see, or NULL if it may see them all. */
static inline const char *command_tenant(const struct command *command)
{
	return command->grant.role == ROLE_TENANT ? command->grant.tenant : NULL;
}

/* For a list that is paged only on request. */
static inline struct page page_or_all(const struct command *command)
{
	bool is_paged = json_object_get(command->query, "limit") != NULL;

	return (struct page){command->page.from, is_paged ? command->page.limit : WHOLE_LIST.limit};
}

/* The handlers in jobs.c. */
route_action submit_job, update_job, finish_job, replace_job_key, put_round, change_round,
	end_round, confirm_seat;
route_response list_jobs, show_job, show_submitted_job, explain_job, show_job_key, list_rounds,
	show_round, list_changes, list_seats, show_seat, show_confirmed_seat;

/* The handler in routes.c, whose table has the audit trail's actions. */
route_response list_audit;

/* The handlers in series.c, and whose series a command's path names. */
const char *series_tenant(const struct command *command);
route_action delete_series;
route_response show_series, show_deleted_series, list_participants;

/* The handlers in server.c. */
route_action revoke_device, reinstate_device, instruct_policies, reload_settings, rotate_secret;
route_response list_revocations, show_revocation, list_offenders, show_device, show_plan,
	show_supply, show_trace, show_cluster, show_secret, show_reloaded, show_description,
	show_health;

/* The handlers in drain.c. */
route_action start_drain, end_drain;
route_response show_drain;

/* The handlers in stats.c. */
route_response show_stats, show_metrics;

/* Sets the workers' counters in the stats. A node puts its own in the leader's response. */
void stats_add_workers(json_t *stats, const struct shm *shm);
