/*
 * The API at the leader of a cluster. It has no port: its commands are those that nodes have
 * checked and forwarded. For the control thread.
 */
#pragma once

#include "sched/api/api.h"

struct remote;

/* Carries commands in and responses out. A command is known by its sender and its number. */
struct courier {
	/* Calls the two functions below for all that has come. */
	void (*fetch)(void *owner, struct remote *remote);
	void (*reply)(void *owner, uint64_t sender, uint64_t number, const char *response);
	int descriptor; /* readable while there is something to fetch */
	void *owner;
};

/* What is unanswered at api_stop() gets no reply, so that its node turns to the next leader. */
struct api *api_start_remote(const struct courier *courier, const struct api_context *context);

void remote_deliver(struct remote *remote, uint64_t sender, uint64_t number, const char *request,
                    size_t size);

/* Nobody waits for that command any more; with the number 0, for any of the sender's. */
void remote_withdraw(struct remote *remote, uint64_t sender, uint64_t number);
