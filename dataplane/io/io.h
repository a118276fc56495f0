/*
 * What a worker needs of a driver. The main thread opens and closes it. Each queue belongs to one
 * worker, which alone calls what takes a queue. A driver counts what it receives, sends and drops.
 */
#pragma once

#include <glib.h>

#include "dataplane/answer/answer.h"
#include "dataplane/io/watcher.h"
#include "dataplane/net/net.h"
#include "shm/dataplane_config.h"

/* Each driver defines its own state, so the table passes it as `void *`. */
struct io_driver {
	/* Opens a queue for each worker. */
	void *(*open)(const struct dataplane_config *config, struct shm *shm, GError **error);
	void (*close)(void *io);

	/* Reports how the port is doing, on a watcher's thread. NULL if the driver has its own. */
	void (*inspect)(void *io, struct port_report *report);

	/* Adds its UDP sockets to an array of int. They stay the driver's. Optional. */
	void (*list_sockets)(void *io, GArray *sockets);

	/* From now on, requests come only to those sockets. Optional. */
	void (*end_bypass)(void *io);

	/* The calling thread takes up a worker's queue, and gives it back. Both may block. */
	void *(*attach)(void *io, unsigned worker);
	void (*detach)(void *queue); /* optional */

	/* Never waits. Returns how many places of `burst` it filled, and in `heard` how many
	 * frames came, requests or not. */
	size_t (*receive)(void *queue, struct datagram burst[BURST_MAX], size_t *heard);

	/* Replies to these places of the burst last received, and gives up their buffers. */
	void (*send)(void *queue, const struct datagram *burst, uint32_t places);

	/* Notes where a request of the burst last received came from, for send_deferred(). */
	void (*save_path)(void *queue, size_t index, struct return_path *path);

	/* Sends up to BURST_MAX replies to deferred requests, each by its saved path. */
	void (*send_deferred)(void *queue, const struct datagram *replies,
	                      const struct return_path *paths, size_t count);

	/* Whether a reply that is sent now can leave. Optional. */
	bool (*can_send)(void *queue);

	/* Sleeps for `timeout_ns`, or until a packet comes if the driver can tell. */
	void (*wait)(void *queue, int64_t timeout_ns);

	/* How long to keep polling an empty queue before the first sleep, and the longest sleep. */
	int64_t spin_ns;
	int64_t longest_wait_ns;
};

extern const struct io_driver socket_driver;
extern const struct io_driver xdp_driver;
extern const struct io_driver dpdk_driver;

/* No saved path reaches this byte, so the xdp driver notes in it which kind of path it has. */
#define PATH_SPARE_BYTE (sizeof(struct return_path) - 1)

#define IO_ERROR (g_quark_from_static_string("muster-io"))
