/* What the xdp driver needs of the socket driver beyond its table. */
#pragma once

#include <poll.h>

#include "dataplane/io/io.h"

/* A worker has several sockets on an address if a server with more workers has handed them over. */
#define QUEUE_SOCKETS_MAX (LISTEN_MAX * WORKERS_MAX)

/* Copies out what one of its queues waits on, and returns how many those are. */
unsigned socket_descriptors(const void *context, struct pollfd descriptors[QUEUE_SOCKETS_MAX]);
