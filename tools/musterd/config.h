/* musterd's configuration file. These functions share no state, so any thread may call them. */
#pragma once

#include "dataplane/dataplane.h"
#include "sched/core/settings.h"

struct config {
	struct settings settings;
	struct dataplane_config dataplane;
	struct sockaddr_storage api;
	char *state; /* the folder, as an absolute path */
	/* "FILE:LINE: policies", to put before what the core says of their names and options. */
	char *policies_place;
};

/* The defaults, and over them the file at `path` unless that is NULL. An error names the file, line
 * and key, and leaves nothing to clear. */
bool config_load(struct config *config, const char *path, GError **error);
void config_clear(struct config *config);

/* The first key that differs and that only a restart can change, or NULL. */
const char *config_restart_key(const struct config *running, const struct config *wanted);
