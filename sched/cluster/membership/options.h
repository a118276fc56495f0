/* What makes a musterd a node of a cluster. */
#pragma once

#include <sys/socket.h>

#include "sched/store/etcd/client.h"

#define CLUSTER_NODES_MAX 16
#define CLUSTER_SECRET_SIZE 32

/* What all the nodes share, and where this one stands. */
struct membership {
	uint8_t link_key[CLUSTER_SECRET_SIZE];
	uint64_t hash_seed; /* so that every node samples the same devices */
	char address[64];   /* numeric: the one that faces etcd */
};

/* A key of the cluster's in etcd, or with "" their prefix. A new string. */
static inline char *cluster_key(const struct cluster_options *options, const char *name)
{
	return g_strdup_printf("/muster/%s/%s", options->name, name);
}
