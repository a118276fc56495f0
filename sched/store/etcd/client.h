/* A client of etcd's JSON gateway. Its calls block, and only one thread at a time may call. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "sched/store/etcd/shared.h"

/* The error domain for what etcd itself refused, with gRPC's codes. Other errors are of PROBLEM. */
#define ETCD_REFUSAL (g_quark_from_static_string("muster-etcd-refusal"))

enum {
	ETCD_INVALID = 3,
	ETCD_DENIED = 7,
	ETCD_NO_SPACE = 8,
	ETCD_OUT_OF_RANGE = 11,
	ETCD_UNAVAILABLE = 14,
	ETCD_UNAUTHENTICATED = 16,
};

struct etcd;

/* `access` must outlive it. Connects at the first call. */
struct etcd *etcd_open(const struct etcd_access *access);
void etcd_close(struct etcd *etcd);

/* A client of that endpoint alone, whichever etcd it is of. */
struct etcd *etcd_open_endpoint(const struct etcd_access *access, unsigned endpoint);

/* The access's, or else the client's own. */
struct etcd_shared *etcd_shared_of(const struct etcd *etcd);

/* Posts the request, which it takes over, to a path such as "kv/range". It passes over endpoints
 * that refuse the connection or are of another etcd, but never sends a request twice, so one that
 * fails may have taken effect. The next call then starts at another endpoint. */
json_t *etcd_call(struct etcd *etcd, const char *path, json_t *request, int64_t timeout_ms,
                  GError **error);

/* As etcd_call(), for a request that is safe to repeat: it tries each endpoint in turn. */
json_t *etcd_ask(struct etcd *etcd, const char *path, json_t *request, int64_t timeout_ms,
                 GError **error);

/* Asks for one key, in a transaction: see etcd_got(). */
json_t *etcd_ask_key(struct etcd *etcd, const char *key, int64_t timeout_ms, GError **error);

/* Gets a page such as "/version" from the endpoint in use, as a new string, or NULL. */
char *etcd_fetch_page(struct etcd *etcd, const char *path, int64_t timeout_ms);

/* Of the page "/metrics", which may be NULL. Returns 0 if it has no such metric. */
int64_t etcd_read_metric(const char *page, const char *name);

/* Whether waiting cannot mend it, as with a wrong password. `error` may be NULL. */
bool etcd_is_hopeless(const GError *error);

/* Whether an endpoint has turned out to be of another etcd since a call last succeeded. */
bool etcd_has_met_stranger(const struct etcd *etcd);

/* Logs that of an endpoint, once in the process's life. */
void etcd_warn_of_stranger(const struct etcd *etcd, unsigned endpoint);

/* This machine's address in the latest connection, or "". */
const char *etcd_local_address(const struct etcd *etcd);

/* The gateway has bytes in base64, and 64-bit integers in strings. A member that is absent is 0. */
json_t *etcd_bytes(const void *bytes, size_t size);
json_t *etcd_text(const char *text);
json_t *etcd_integer(int64_t value);
GBytes *etcd_read_bytes(const json_t *object, const char *name);
int64_t etcd_read_integer(const json_t *object, const char *name);

/* A key's value, or NULL if that is no JSON. */
json_t *etcd_read_json(const json_t *pair);

/* The parts of a transaction. A key that does not exist has the revision 0. */
json_t *etcd_if_created_at(const char *key, int64_t revision);
json_t *etcd_if_changed_at(const char *key, int64_t revision);
json_t *etcd_if_leased_to(const char *key, int64_t lease);
json_t *etcd_get(const char *key);
json_t *etcd_put(const char *key, json_t *value, int64_t lease);
json_t *etcd_delete(const char *from, const char *until);

/* A whole transaction, and from its response whichever value the key then has. */
json_t *etcd_put_if_absent(const char *key, json_t *value, int64_t lease);
const json_t *etcd_winning_value(const json_t *response);

/* These read a transaction's response: whether its conditions held, its revision, and the key and
 * value that its operation number `index` got, or NULL. */
bool etcd_succeeded(const json_t *response);
int64_t etcd_revision(const json_t *response);
const json_t *etcd_got(const json_t *response, size_t index);

/* Of the etcd that gave any response, or 0. */
uint64_t etcd_cluster_id(const json_t *response);
