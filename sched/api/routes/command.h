/*
 * One request, from its first byte to its response. It belongs to the HTTP thread, except from
 * when it is queued until http_answer(), when it is the control thread's. Private to the API.
 */
#pragma once

#include <microhttpd.h>

#include "sched/api/api.h"
#include "sched/core/view.h"

/* A domain for errors that are no `enum problem`. Their code is the HTTP status. */
#define COMMAND_STATUS (g_quark_from_static_string("muster-http-status"))

enum wait_for {
	WAIT_FOR_NOTHING,
	WAIT_FOR_FILLED,
	WAIT_FOR_CLOSED,
	WAIT_FOR_CHANGES,
};

struct command {
	struct MHD_Connection *connection;
	struct slip *slip; /* in its place, for one that a cluster's node has forwarded */
	const struct route *route;
	struct grant grant;
	GString *upload;
	bool queued;
	int64_t received; /* by g_get_monotonic_time() */

	/* From the path. */
	char *path;
	char *job;
	uint32_t round;
	uint32_t seat;
	struct device_id device;

	/* From the query. */
	json_t *query; /* each parameter's text */
	uint32_t from;
	uint32_t limit;
	enum wait_for wait;
	int64_t timeout; /* milliseconds */
	char *condition;
	const char *state;
	struct cursor after;

	json_t *body; /* an object; empty if there was none */

	unsigned status;  /* 0 until it is known */
	json_t *response; /* a string is sent as plain text */
	int file;         /* to send in its place, or -1 */
	char *allow;      /* with status 405 */
};

struct command *command_create(struct MHD_Connection *connection);
void command_free(struct command *command);

/* NULL if the request has none. */
const char *command_header(const struct command *command, const char *name);

/* Each sets the status and the response. Returns false, so that a check is one statement. */
G_GNUC_PRINTF(3, 4)
bool command_refuse(struct command *command, unsigned status, const char *format, ...);
bool command_fail(struct command *command, const GError *error);

static inline bool command_failed(const struct command *command)
{
	return command->status >= MHD_HTTP_BAD_REQUEST;
}
