/* The generator's way to its server: UDP sockets, or a DPDK port. For one thread. */
#pragma once

#include "tools/gen/options.h"

#define TRANSPORT_BURST 32

struct packet {
	uint8_t *payload;
	uint16_t size;
	uint64_t sum; /* to send: checksum_sum() of the payload, which a flood knows ahead */
};

struct transport {
	/* Points each packet at space for WIRE_PAYLOAD_MAX bytes. send() must follow for all. */
	void (*reserve)(struct transport *transport, struct packet *packets, size_t count);

	/* Sends on the next queue in turn, never waiting. Returns how many of the first went. */
	size_t (*send)(struct transport *transport, const struct packet *packets, size_t count);

	/* Never waits. The payloads are good until the next call. */
	size_t (*receive)(struct transport *transport, struct packet packets[TRANSPORT_BURST]);

	/* To be called whenever nothing was received. May sleep, up to about `timeout_ns`. */
	void (*idle)(struct transport *transport, int64_t timeout_ns);

	void (*close)(struct transport *transport);
};

struct transport *socket_transport_open(const struct options *options, GError **error);
struct transport *dpdk_transport_open(const struct options *options, GError **error);
