/* musterd's configuration file. These functions share no state, so any thread may call them. */
#pragma once

#include "dataplane/dataplane.h"
#include "sched/cluster/options.h"
#include "sched/core/settings.h"
#include "tools/musterd/log.h"

#define CONFIG_FLEET_KEYS_MAX FLEET_KEYS_MAX

struct tls_files {
	char *certificate;
	char *key;
};

/* Paths are absolute, and NULL where the file gives none. The files they name are not read here. */
struct config {
	struct settings settings;
	struct dataplane_config dataplane;
	struct sockaddr_storage api;
	struct sockaddr_storage listen_http;
	char *state; /* the folder */
	struct {
		char *fleet_keys[CONFIG_FLEET_KEYS_MAX]; /* in the file's order */
		unsigned fleet_key_count;
		char *api_tokens;
	} auth;
	struct tls_files api_tls;
	struct tls_files listen_http_tls;
	struct cluster_options cluster; /* without etcd's password */
	char *etcd_password;            /* the file with that */
	enum log_format log_format;
	char *user; /* to become once the ports are open, or NULL */
	/* "FILE:LINE: policies", to put before what the core says of their names and options. */
	char *policies_place;
};

/* The defaults, and over them the file at `path` unless that is NULL. An error names the file, line
 * and key, and leaves nothing to clear. */
bool config_load(struct config *config, const char *path, GError **error);
void config_clear(struct config *config);

static inline bool config_has_listen_http(const struct config *config)
{
	return config->listen_http.ss_family != AF_UNSPEC;
}

/* The first key that differs and that only a restart can change, or NULL. */
const char *config_restart_key(const struct config *running, const struct config *wanted);

static inline bool config_has_cluster(const struct config *config)
{
	return config->cluster.etcd.endpoints != NULL;
}
