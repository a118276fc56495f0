/*
 * One request to the API, from its first byte to its response. One thread owns a command at a time:
 * its source reads it, the API takes it and runs it, and gives it back to be sent and freed.
 */
#pragma once

#include <microhttpd.h>

#include "sched/api/routes/context.h"
#include "sched/api/routes/grant.h"
#include "sched/view/view.h"

/* A domain for errors that are no `enum problem`. Their code is the HTTP status. */
#define COMMAND_STATUS (g_quark_from_static_string("muster-http-status"))

#define TIMEOUT_DEFAULT_MS 60000

enum wait_for {
	WAIT_FOR_NOTHING,
	WAIT_FOR_FILLED,
	WAIT_FOR_CLOSED,
	WAIT_FOR_CHANGES,
};

struct command {
	/* Set by the HTTP thread, for a command that it has read. */
	struct MHD_Connection *connection;
	GString *upload;
	bool queued;

	/* Set by the leader's links, for a command that a node has forwarded. */
	struct peer *sender; /* NULL once nobody waits for the response */
	uint64_t number;     /* the sender's, for this command */

	const struct route *route;
	struct grant grant;
	int64_t received; /* by g_get_monotonic_time() */

	/* From the path. */
	char *path;      /* NULL if no request came; see route_reload() */
	char *job;       /* NULL if it names none */
	uint32_t job_id; /* once that job is found, since its name may then pass to another */
	uint32_t round;  /* 0 if it names none */
	uint32_t seat;
	struct device_id device;
	char *series;

	/* From the query. */
	json_t *query; /* each parameter's text */
	struct page page;
	enum wait_for wait;
	bool purge;
	int64_t timeout; /* milliseconds */
	int64_t period;  /* milliseconds; 0 if none is given */
	char *condition;
	json_t *attributes; /* an object, or NULL */
	const char *state;
	struct cursor after;

	json_t *body;              /* an object; empty if there was none */
	struct round_input *input; /* taken out of the body, or NULL */

	bool acts_later; /* its route could not act yet, and is to be asked again */
	bool has_acted;
	struct view_progress progress; /* of a long response */

	unsigned status;  /* 0 until it is known */
	int file;         /* a descriptor to send in place of `response`, or -1 */
	json_t *response; /* a string is sent as plain text */
	GString *printed; /* JSON to send in place of `response` */
	char *allow;      /* the Allow header, with status 405 */
};

struct command *command_create(void);
void command_free(struct command *command);

/* Replaces a `response` in JSON by `printed`, and frees all that went into it. */
void command_print(struct command *command);

/* Both set an error status and its response. They return false, so a check is one statement. */
G_GNUC_PRINTF(3, 4)
bool command_refuse(struct command *command, unsigned status, const char *format, ...);
bool command_fail(struct command *command, const GError *error);

static inline bool command_failed(const struct command *command)
{
	return command->status >= MHD_HTTP_BAD_REQUEST;
}

/* These read a part of the request into the command, or else refuse the command. All but the first
 * need its route. */

/* Undoes percent-encoding. Returns a new string of UTF-8, or NULL. */
char *command_decode(struct command *command, const char *encoded);
/* `name` is the segment of the route's path, such as JOB, and `encoded` the request's. */
bool command_read_variable(struct command *command, const char *name, const char *encoded);
bool command_read_parameter(struct command *command, const char *name, const char *text);
/* Parses `upload`. */
bool command_read_body(struct command *command);
