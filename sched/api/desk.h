/* Where the API's commands come from and go back to: its HTTP port, or a cluster's nodes. */
#pragma once

#include "sched/api/backup.h"
#include "sched/api/routes/command.h"

/* How often the clients of unanswered commands are looked for. */
#define CLIENTS_REVIEW G_TIME_SPAN_SECOND

/* The first member of each kind's own state. */
struct desk {
	/* Moves the commands that have come to the end of `commands`. */
	void (*take)(struct desk *desk, GQueue *commands);
	/* Gives one back, with its status and response set. */
	void (*answer)(struct desk *desk, struct command *command);
	bool (*client_left)(const struct command *command);
	/* No more commands come, and those that are answered from now on were not carried out. */
	void (*close)(struct desk *desk);
	void (*stop)(struct desk *desk);
	int descriptor; /* readable while there is something to take */
};

struct api {
	struct api_context context;
	struct desk *desk;
	struct copier copier;
	struct backup backup;
	unsigned waiters_max; /* so that those who wait leave connections for those who do not */

	/* A command moves down these. */
	GQueue collected;
	GQueue acted;
	GQueue waiting; /* on a round */

	/* Or, at a node, from the first to this: those that are with the leader, by number. */
	GHashTable *forwarded;
	uint64_t forwards;

	bool changed; /* since the waiters were reviewed */
	int64_t waiters_reviewed;
	int64_t clients_reviewed;
};

struct api *api_create(struct desk *desk, const struct api_context *context, unsigned waiters_max);

/* Has the route's view make the response, unless the command has failed, and gives it back. */
void api_answer(struct api *api, struct command *command);

/* Gives it back with status 503. */
G_GNUC_PRINTF(3, 4)
void api_put_off(struct api *api, struct command *command, const char *format, ...);
