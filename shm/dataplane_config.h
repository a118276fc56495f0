/* How the data plane is to run. The configuration fills it in, and the data plane only reads it. */
#pragma once

#include <sys/socket.h>

#include "shm/shm.h"

#define LISTEN_MAX 16

enum driver_kind {
	DRIVER_SOCKET,
	DRIVER_DPDK,
};

struct dataplane_config {
	enum driver_kind driver;
	unsigned workers;
	unsigned cpu_count; /* 0, or one for each worker */
	unsigned cpus[WORKERS_MAX];
	char *eal;       /* further EAL arguments as a shell would split them, or NULL */
	char *interface; /* on which the socket driver bypasses the kernel, or NULL */
	unsigned listen_count;
	struct sockaddr_storage listen[LISTEN_MAX];

	/* A takeover sets the rest. The driver serves copies of those UDP sockets that are bound to
	 * one of its addresses, and workers take no request while the flag is set. */
	const int *bound;
	unsigned bound_count;
	const _Atomic bool *is_held; /* or NULL */
};
