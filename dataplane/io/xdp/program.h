/*
 * muster's XDP program on an interface. For the main thread. It hangs on a BPF link, so the kernel
 * takes it off however the process ends, and it neither replaces a program nor can be replaced.
 */
#pragma once

#include "dataplane/io/xdp/interface.h"
#include "dataplane/net/net.h"

struct xdp_program {
	int socket_map; /* by queue */
	int link;
	bool generic; /* run by the kernel's stack, since the card's driver would not */
};

struct xdp_program *xdp_program_attach(const struct interface *interface,
                                       const struct net_host *host, GError **error);
void xdp_program_detach(struct xdp_program *program);
