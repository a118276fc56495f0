/* musterd without sockets, threads or a disk: the same turns, and the same answering code. */
#pragma once

#include "dataplane/answer/answer.h"
#include "dataplane/wire/reply.h"
#include "dataplane/wire/request.h"
#include "sched/turn.h"

struct server {
	struct store store; /* first, so that it leads back here. It keeps nothing */
	struct shm *shm;
	struct turn turn;
	struct answerer *answerer;
	/* Called with each job and round whose record has changed. They may not call the core. */
	void (*job_changed)(void *owner, const struct job_record *record);
	void (*round_changed)(void *owner, const struct round_record *record);
	void *owner;
	size_t pad_to; /* the most that the server has asked for */
	uint8_t datagram[WIRE_PAYLOAD_MAX];
};

/* To be stopped even if it fails. */
bool server_start(struct server *server, const struct settings *settings, uint64_t seed,
                  GError **error);
void server_stop(struct server *server);

/* No time passes. The reply is good until the next request. */
void server_ask(struct server *server, const struct wire_request *request,
                struct wire_reply *reply);
