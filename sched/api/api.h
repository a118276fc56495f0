/*
 * The HTTP API. A source queues requests as commands, and the thread that started the API runs each
 * in two halves:
 *
 *	api_collect()   takes what was queued
 *	api_act()       changes the core, before the commit
 *	api_review()    finds those that have waited long enough, as the commit is sealed
 *	api_respond()   reads the core and answers, after the commit is published
 *
 * So no response, not even an error, shows what is not stored yet. Only that thread may call the
 * functions here, except where one says otherwise.
 */
#pragma once

#include "sched/api/http/tls.h"
#include "sched/api/http/tokens.h"
#include "sched/api/routes/context.h"

/* Returns a descriptor of a copy of the store, or -1. It runs on the backup thread. */
struct copier {
	int (*copy)(void *owner, GError **error);
	void *owner;
};

struct api_options {
	int socket;               /* from http_port_bind(); the API closes it, even on failure */
	unsigned connections;     /* the most at a time */
	struct tokens *tokens;    /* the API takes them over. NULL: everyone is an admin */
	struct tls_identity *tls; /* NULL: plain HTTP */
	struct copier copier;
};

struct api;

/* Starts the HTTP thread, for an API_SINGLE_SERVER or an API_NODE. */
struct api *api_start(const struct api_options *options, const struct api_context *context,
                      GError **error);

/* Starts an API_LEADER, whose commands nodes have checked already. */
struct api *api_start_leader(const struct command_source *source,
                             const struct api_context *context);

/* Replaces those of the options, for the requests that come from now on. TLS cannot be turned on or
 * off. Any thread may call this. */
void api_set_credentials(struct api *api, struct tokens *tokens, struct tls_identity *tls);

/* Leaves new connections to the server that has taken over, and tells clients to go there. */
void api_hand_over(struct api *api);

/* Refuses what is still unanswered, and joins the HTTP thread and the backup thread. */
void api_stop(struct api *api);

/* The descriptor is readable while there is something to collect. */
int api_wake_descriptor(const struct api *api);

void api_collect(struct api *api);
void api_act(struct api *api);

/* route_reload(), for a node that does not lead. */
bool api_reload(struct api *api, int64_t asked, const char *cause);

/* `changed`: the commit holds something, so those who wait on a round should look again. Returns
 * whether api_respond() will read the core, which must then stay as it is until that call. */
bool api_review(struct api *api, bool changed);
void api_respond(struct api *api);

/* Whether a long response waits for its next slice, which each api_respond() gives. */
bool api_is_busy(const struct api *api);

/* Takes the place of both halves while the status tells of trouble. It answers what needs no core,
 * and refuses what has waited too long. */
void api_respond_in_trouble(struct api *api);

/* Takes the place of both halves during a takeover, while all that the core holds is stored. It
 * answers what needs no core and changes nothing, and all else waits. */
void api_respond_paused(struct api *api);

bool api_makes_backup(const struct api *api);
