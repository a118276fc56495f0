/* Binds the socket driver's UDP sockets, on the main thread. */
#pragma once

#include "dataplane/io/io.h"

/*
 * Adds to an array of int at least `least` sockets on listen address `index`: a copy of each that
 * the configuration has bound already, and then new ones. The caller closes them, after a failure
 * too. Where that address is a wildcard, the sockets report which address each datagram came to.
 */
bool listener_bind(const struct dataplane_config *config, unsigned index, unsigned least,
                   GArray *sockets, GError **error);
