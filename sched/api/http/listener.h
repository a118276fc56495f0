/*
 * The HTTP thread, and the queue from it. A queued command's connection is suspended, so it costs
 * that thread nothing until it is answered. For the control thread. Private to the API.
 */
#pragma once

#include "sched/api/desk.h"

struct desk *http_start(const struct api_options *options, GError **error);
void http_set_credentials(struct desk *desk, struct tokens *tokens, struct tls_identity *tls);

/* The desk's answer(), for any thread. */
void http_answer(struct command *command);
