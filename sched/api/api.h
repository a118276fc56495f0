/*
 * The HTTP API. A thread of its own parses requests and queues them as commands; the functions
 * here are for the control thread, which runs each command in two halves:
 *
 *	api_collect()   takes what was queued
 *	api_act()       changes the core, before the commit
 *	api_respond()   reads the core and answers, after the commit is published
 *
 * So no response, not even an error, shows what is not stored yet.
 */
#pragma once

#include "sched/api/http/tls.h"
#include "sched/api/http/tokens.h"
#include "sched/core/core.h"
#include "sched/core/histogram.h"

/* What the control loop tells of itself. Counts are from the server's start. */
struct control_status {
	int64_t started; /* by g_get_monotonic_time() */
	uint64_t commits;
	uint64_t commit_failures;
	struct histogram commit_times;
	uint64_t stalls;
	char *trouble; /* why it decides nothing at present, or NULL */
};

/* Reads the settings again and hands them to the core, or fails and changes nothing. */
struct reloader {
	bool (*reload)(void *owner, struct core *core, GError **error);
	void *owner;
};

/* What a node of a cluster knows of itself. All NULL anywhere else. */
struct cluster_view {
	json_t *(*describe)(void *owner);
	/* After a reload: whether the leader's settings are this node's. */
	bool (*check_agreement)(void *owner, GError **error);
	void *owner;
};

/* What commands act on. */
struct api_context {
	struct core *core; /* NULL at a node, which forwards what needs one */
	const struct shm *shm;
	const struct control_status *status;
	struct reloader reloader;
	struct cluster_view cluster;
};

/* Returns a descriptor of a copy of the store, or -1. It runs on a thread of its own. */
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

struct api *api_start(const struct api_options *options, const struct api_context *context,
                      GError **error);

/* As in the options, for all that comes from now on. TLS cannot be turned on or off. */
void api_set_credentials(struct api *api, struct tokens *tokens, struct tls_identity *tls);

/* Refuses what is still unanswered, and joins the thread. */
void api_stop(struct api *api);

/* Readable while there is something to collect. */
int api_wake_descriptor(const struct api *api);

void api_collect(struct api *api);
void api_act(struct api *api);

/* `changed`: something was committed, so those who wait on a round should look again. */
void api_respond(struct api *api, bool changed);

/* Instead of both halves, while the status tells of trouble. Answers what needs no core, and
 * refuses what has waited too long. */
void api_excuse(struct api *api);
