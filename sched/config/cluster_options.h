/* The settings under `cluster`, which make a musterd a node of one. */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <sys/socket.h>

/* All but the endpoints may be NULL. */
struct etcd_access {
	char **endpoints; /* URLs, up to a NULL */
	char *ca;
	char *certificate;
	char *key;
	char *user;
	char *password;
	_Atomic uint64_t *progress; /* counts up at each call, for whoever watches the thread */
	const _Atomic bool *gives_up; /* once that is set, each call fails within a second or so */
};

struct cluster_options {
	struct etcd_access etcd; /* no endpoints: there is no cluster */
	char *name;
	char *node;
	struct sockaddr_storage link; /* zeroed: the address that faces etcd, and any free port */
	int64_t election_ttl;         /* milliseconds */
	bool compacts;
};
