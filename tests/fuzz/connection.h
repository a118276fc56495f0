/*
 * Stands in for libmicrohttpd and the HTTP port, so that a request goes through all of the API's
 * own code with no socket or thread.
 */
#pragma once

#include <glib.h>

#include "sched/api/http/port.h"

struct MHD_Connection {
	char **lines; /* "METHOD PATH?QUERY", then the headers */
	char *method;
	char *path;
	char **query; /* its pairs */
	void *state;

	unsigned status; /* 0 until it is answered */
	bool is_json;
	char *response;
};

/* `text` is a head, an empty line and a body. The answer may wait for api_respond(). */
void connection_open(struct MHD_Connection *connection, const char *text);
void connection_clear(struct MHD_Connection *connection);
