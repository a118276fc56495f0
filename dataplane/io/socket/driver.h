/* What the xdp driver needs of the socket driver beyond its table. */
#pragma once

#include <poll.h>

#include "dataplane/io/io.h"

/* Copies out what one of its queues waits on, and returns how many those are. */
unsigned socket_descriptors(const void *context, struct pollfd descriptors[LISTEN_MAX]);
