/* The bound sockets that pass from a server to its successor. For the main thread. */
#pragma once

#include "sched/config/config.h"

enum listener_role {
	LISTENER_API,
	LISTENER_DEVICES, /* `listen_http` */
	LISTENER_LINK,    /* a node's */
	LISTENER_ROLES,
};

struct sockets {
	int listeners[LISTENER_ROLES]; /* -1 where there is none */
	GArray *udp;                   /* of int */
};

struct sockets sockets_none(void);

/* Closes those that nobody has taken out. It may be called again. */
void sockets_close(struct sockets *sockets);

/* Binds the HTTP ports that are missing. Returns in `api` where that one is. */
bool sockets_bind_http(struct sockets *sockets, const struct config *config,
                       struct sockaddr_storage *api, GError **error);

/* Of another server's sockets, closes those that the configuration has no use for. Then binds what
 * is missing, but for a node's link. */
bool sockets_fit(struct sockets *sockets, const struct config *config, GError **error);

/* Every client holds a descriptor, and the usual soft limit is 1,024. Returns the new limit. */
uint64_t sockets_allow_many(void);
