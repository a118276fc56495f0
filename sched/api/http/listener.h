/*
 * The API's HTTP thread, which checks and reads each request and queues it as a command. A queued
 * command's connection is suspended, so it costs that thread nothing until it is given back.
 */
#pragma once

#include "sched/api/http/port.h"
#include "sched/api/http/tokens.h"
#include "sched/api/routes/context.h"

struct listener;

/* Takes over the socket and the tokens, even on failure. With `tokens` NULL everyone is an admin,
 * and with `tls` NULL it is plain HTTP. */
struct listener *listener_start(int socket, unsigned connections, struct tokens *tokens,
                                struct tls_identity *tls, GError **error);

/* Any thread may give a command back to this source. */
struct command_source listener_source(struct listener *listener);

/* Replaces both, for the requests that come from now on. Any thread may call this. */
void listener_set_credentials(struct listener *listener, struct tokens *tokens,
                              struct tls_identity *tls);

/* As http_port_hand_over(). */
void listener_hand_over(struct listener *listener);

/* Joins the HTTP thread. The source must be closed, and every command given back. */
void listener_stop(struct listener *listener);
