/* musterd's HTTP API, over one connection that is kept open. For one thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "sched/spec/problem.h"

struct client;

/* `address` is HOST:PORT, or that after http:// or https://. Nothing is sent yet. */
struct client *client_create(const char *address, GError **error);

/* Sends the token with every call. */
bool client_use_token(struct client *client, const char *token, GError **error);

/* Trusts the certificates in this file, and not the machine's. */
bool client_trust(struct client *client, const char *path, GError **error);

void client_destroy(struct client *client);

/* `body` may be NULL. The server's refusal becomes the error, of the kind that its status means. */
G_GNUC_PRINTF(5, 6)
json_t *client_call(struct client *client, const char *method, json_t *body, GError **error,
                    const char *path_format, ...);

/* Writes all of a GET's response to `file`, however long that takes. */
bool client_download(struct client *client, const char *path, FILE *file, GError **error);

/* Whether the latest call made something new, and did not just repeat an earlier one. */
bool client_created(const struct client *client);

/* After a call that has failed: whether to make it again, because a server that has answered before
 * is down or has no leader. If so it warns once for the outage, clears the error, and pauses. */
bool client_waits_out(struct client *client, GError **error);
