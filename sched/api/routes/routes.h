/* What each method and path takes and does. Private to the API. */
#pragma once

#include "sched/api/routes/command.h"

/* The halves of a command, as api.h tells of them. Both run on the control thread. */
typedef bool route_action(const struct api_context *context, struct command *command,
                          GError **error);
typedef json_t *route_view(const struct api_context *context, const struct command *command,
                           GError **error);

struct route {
	const char *method;
	const char *path;  /* JOB, ROUND, SEAT and DEVICE each stand for a segment */
	route_action *act; /* NULL for a read */
	route_view *view;
	const char *parameters[4]; /* of the query, up to a NULL */
	const char *keys[3];       /* of the body, up to a NULL */
	unsigned roles;            /* who may use it besides an admin: a bit for each */
	enum wait_for wait;        /* what it always waits for */
	bool open;                 /* it needs no token */
	bool copies_store;         /* in place of a view */
	bool takes_document;       /* it needs a body, and checks the keys itself */
	bool despite_trouble;      /* it answers also while the core must not be read */
};

bool route_is_open(const char *path);

/* Finds the command's route, and reads the path's variables into it. Else refuses the command. */
bool route_command(struct command *command, const char *method, const char *path);
