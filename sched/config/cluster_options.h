/* The settings under `cluster`, which make a musterd a node of one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* What a node knows of its etcd, for the metrics. Counts are from the node's start. */
struct etcd_figures {
	/* In bytes, at the member that was last asked; 0 until one has answered. */
	_Atomic int64_t size;
	_Atomic int64_t used;
	_Atomic int64_t quota;

	_Atomic uint64_t commit_failures;
	_Atomic uint64_t compactions;
	_Atomic uint64_t compaction_failures;
};

/* All but the endpoints may be NULL. */
struct etcd_access {
	char **endpoints; /* URLs, up to a NULL */
	char *ca;
	char *certificate;
	char *key;
	char *user;
	char *password;
	struct etcd_shared *shared;   /* without it, each client is on its own */
	_Atomic uint64_t *progress;   /* counts up at each call, for whoever watches the thread */
	const _Atomic bool *gives_up; /* once that is set, each call fails within a second or so */
};

struct cluster_options {
	struct etcd_access etcd; /* no endpoints: there is no cluster */
	char *name;
	char *node;
	struct sockaddr_storage link; /* zeroed: the address that faces etcd, and any free port */
	int64_t election_ttl;         /* milliseconds */
	bool compacts;
	bool has_joined; /* no setting: the state folder shows that this node has run before */
};
