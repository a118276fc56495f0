/* The inside of an API, which api.c shares with forwarder.c alone. */
#pragma once

#include "sched/api/api.h"
#include "sched/api/long_responses.h"

/* How often the API checks whether the clients of waiting commands are still there. */
#define CLIENTS_REVIEW G_TIME_SPAN_SECOND

struct api {
	pthread_t owner;
	struct api_context context;
	struct command_source source;
	struct listener *listener; /* unless API_LEADER */
	unsigned waiters_max; /* so that those who wait leave connections for those who do not */

	/* A command moves down these queues. */
	GQueue collected;
	GQueue acted;
	GQueue waiting; /* on a round or, at a node, for a link to the leader */
	GQueue woken;   /* by a commit that is sealed, and to be answered once it is stored */
	struct long_responses long_responses;
	GQueue unrecorded; /* the context's */

	bool changed;    /* something was committed since the waiters were reviewed */
	bool reads_core; /* as api_review() last said */
	int64_t waiters_reviewed;
	int64_t clients_reviewed;

	struct copier copier;
	GThread *backup_thread;         /* the latest, until it is joined */
	struct command *_Atomic backup; /* that thread owns this command, and sets NULL when done */
};

/* Gives back a command whose response is set. */
void api_give_back(struct api *api, struct command *command);

/* Has the route make the response, unless the command has failed, and gives it back. */
void api_answer(struct api *api, struct command *command);

/* Gives the command back with status 503, which tells its client to try again. */
G_GNUC_PRINTF(3, 4)
void api_turn_away(struct api *api, struct command *command, const char *format, ...);
