/*
 * All of musterd's configuration, as plain data. A new setting that the core does not follow is a
 * member here and a row in table.c. tools/config reads it from a file.
 */
#pragma once

#include "sched/config/cluster_options.h"
#include "sched/config/settings.h"
#include "shm/dataplane_config.h"

enum log_format {
	LOG_TEXT,
	LOG_JSON,
};

struct tls_files {
	char *certificate;
	char *key;
};

/* Paths are absolute, and NULL where the configuration gives none. */
struct config {
	struct settings settings; /* first, so that the table's offsets hold in either struct */
	struct dataplane_config dataplane;
	struct sockaddr_storage api;
	struct sockaddr_storage listen_http;
	char *state; /* the folder */
	struct {
		char *fleet_keys[FLEET_KEYS_MAX]; /* in the configuration's order */
		unsigned fleet_key_count;
		char *api_tokens;
	} auth;
	struct tls_files api_tls;
	struct tls_files listen_http_tls;
	struct cluster_options cluster;
	char *etcd_password; /* the file that `cluster.etcd.password` is read from */
	enum log_format log_format;
	char *user; /* to become once the ports are open, or NULL */
	/* "FILE:LINE: policies", to put before what the core says of their options. */
	char *policies_place;
};

static inline bool config_has_listen_http(const struct config *config)
{
	return config->listen_http.ss_family != AF_UNSPEC;
}

static inline bool config_has_cluster(const struct config *config)
{
	return config->cluster.etcd.endpoints != NULL;
}

/* The first key that differs and that only a restart can change, or NULL. */
const char *config_restart_key(const struct config *running, const struct config *wanted);
