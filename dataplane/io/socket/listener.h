/* Binds the socket driver's UDP sockets, on the main thread. */
#pragma once

#include "dataplane/io/io.h"

/* Binds a socket for each worker to listen address `index`, or none. Where that address is a
 * wildcard, the sockets report which address each datagram came to. */
bool listener_bind(const struct dataplane_config *config, unsigned index, int sockets[WORKERS_MAX],
                   GError **error);
