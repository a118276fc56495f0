/* What the xdp driver needs of the socket driver beyond its table. */
#pragma once

#include <poll.h>

#include "dataplane/io/io.h"

/* The socket driver leaves the last byte of a return path alone. */
#define PATH_SPARE_BYTE (sizeof(struct return_path) - 1)

/* Copies out what one of its queues waits on, and returns how many those are. */
unsigned socket_descriptors(const void *context, struct pollfd descriptors[LISTEN_MAX]);
