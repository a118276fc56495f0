/*
 * The HTTP thread, and the queue from it. A queued command's connection is suspended, so it costs
 * that thread nothing until it is answered. For the control thread. Private to the API.
 */
#pragma once

#include "sched/api/command.h"

struct http;

struct http *http_start(const struct api_options *options, GError **error);
void http_set_credentials(struct http *http, struct tokens *tokens, struct tls_identity *tls);

/* From now on the HTTP thread refuses commands itself. Take and answer the rest before stopping. */
void http_close_queue(struct http *http);
void http_stop(struct http *http);

int http_wake_descriptor(const struct http *http);

/* Moves the queued commands to the end of `commands`. */
void http_take(struct http *http, GQueue *commands);

/* Gives the command back, with its status and response set. Any thread may call it. */
void http_answer(struct command *command);

/* Whether nobody is left to read the answer. */
bool http_client_left(const struct command *command);
