/*
 * What a running server and its successor say to each other, over a Unix socket in the state
 * folder. A message is a JSON object whose `step` names it, and may carry descriptors. Every later
 * release must understand these, so a step may gain members and nothing else may change.
 *
 *	successor            server
 *	hello         ->
 *	              <-     descriptors (several), welcome
 *	pause         ->     makes its last commit; its workers answer on
 *	              <-     paused
 *	ready         ->     the successor has loaded the store, and committed nothing
 *	              <-     go
 *	serving       ->     the successor has committed, and its workers run
 *	              <-     done
 *
 * Until `go` the server may close the connection, perhaps after a `refusal`, and serve on. After
 * it, only once the successor has closed it.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "sched/spec/problem.h"

#define HANDOVER_PROTOCOL 1

/* A successor that has not ended by itself when its time is up is killed so much later. */
#define HANDOVER_KILL_MS 500

/* The roles of descriptors. The first are those of enum listener_role. */
enum handed {
	HANDED_API,
	HANDED_DEVICES,
	HANDED_LINK,
	HANDED_UDP,
	HANDED_LOCK,    /* of the state folder */
	HANDED_SOCKET,  /* at which successors connect */
	HANDED_PROCESS, /* a pidfd of the server */
	HANDED_ROLES,
};

/* Each returns a socket that never blocks, or -1 with errno set. Only the holder of the folder's
 * lock may listen, which replaces any former socket. */
int handover_listen(const char *state);
int handover_connect(const char *state);

/* Takes over `message`, which may be NULL for one with no other member. A failure shows as the end
 * of the connection, at the next handover_receive() of either side. */
void handover_send(int connection, const char *step, json_t *message);
void handover_send_descriptors(int connection, enum handed role, const int *descriptors,
                               size_t count);

/* Returns the next message, or NULL and in `has_ended` whether none will ever come. Its descriptors
 * are added to an array of int; with NULL they are closed. */
json_t *handover_receive(int connection, GArray *descriptors, bool *has_ended);

bool handover_is(const json_t *message, const char *step);

/* This process's control groups, by which two processes know that they are of one service. */
json_t *handover_cgroup(void);
