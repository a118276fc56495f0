/*
 * Reads the configuration, and the files that it names, for a reload. A disk or a name server may
 * take long, so a thread of its own does that. Any thread may call these.
 */
#pragma once

#include "tools/config/credentials.h"

struct reread {
	GError *error; /* why the rest is of no use, or NULL */
	struct config config;
	struct credentials credentials;
	json_t *description; /* of both, for the audit trail */
};

struct rereader;

/* With `path` NULL, each reread has an error. */
struct rereader *rereader_create(const char *path);

/* It does not wait for the thread, which may never end. */
void rereader_destroy(struct rereader *rereader);

/* Hands over a reread that began at `asked`, by g_get_monotonic_time(), or later. Until there is
 * one it returns NULL, and sees that one is under way. */
struct reread *rereader_poll(struct rereader *rereader, int64_t asked);
void reread_free(struct reread *reread);

/* Keep and give the description of what is in force. The first takes over its reference. */
void rereader_set_in_force(struct rereader *rereader, json_t *description);
json_t *rereader_in_force(struct rereader *rereader);
