/* musterd's HTTP API, over one connection that is kept open. For one thread. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "sched/spec/problem.h"

struct client;

/* `address` is HOST:PORT. Nothing is sent yet. */
struct client *client_create(const char *address, GError **error);
void client_destroy(struct client *client);

/* `body` may be NULL. The server's refusal becomes the error, of the kind that its status means. */
G_GNUC_PRINTF(5, 6)
json_t *client_call(struct client *client, const char *method, json_t *body, GError **error,
                    const char *path_format, ...);

/* Whether the latest call made something new, and did not just repeat an earlier one. */
bool client_created(const struct client *client);
