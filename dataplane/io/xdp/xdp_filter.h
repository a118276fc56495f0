/*
 * The XDP program that picks muster's datagrams off a shared interface. It is a few comparisons
 * for each listen address, so it is assembled at start, and the build needs no BPF compiler. Pure.
 */
#pragma once

#include <glib.h>

#include "dataplane/net/net.h"

/*
 * An array of struct bpf_insn. Unfragmented UDP with plain IP headers and at most one VLAN tag,
 * sent to the host's MAC address and one of its endpoints, goes to the socket that `socket_map`
 * has for the frame's queue. All else goes to the kernel, as does that if there is no such socket.
 */
GArray *xdp_filter_assemble(const struct net_host *host, int socket_map);
