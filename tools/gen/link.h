/* The generator's way to its server: UDP sockets, or a DPDK port. For one thread. */
#pragma once

#include "tools/gen/options.h"

#define LINK_BURST 32

struct packet {
	uint8_t *payload;
	uint16_t size;
	uint64_t sum; /* to send: checksum_sum() of the payload, which a flood knows ahead */
};

struct link {
	/* Points each packet at room for WIRE_PAYLOAD_MAX bytes. send() must follow for all. */
	void (*reserve)(struct link *link, struct packet *packets, size_t count);

	/* Sends on the next queue in turn, never waiting. Returns how many of the first went. */
	size_t (*send)(struct link *link, const struct packet *packets, size_t count);

	/* Never waits. The payloads are good until the next call. */
	size_t (*receive)(struct link *link, struct packet packets[LINK_BURST]);

	/* To be called whenever nothing was received. May sleep, up to about `timeout_ns`. */
	void (*idle)(struct link *link, int64_t timeout_ns);

	void (*close)(struct link *link);
};

struct link *socket_link_open(const struct options *options, GError **error);
struct link *dpdk_link_open(const struct options *options, GError **error);

/* Says that the server never answered, and what to check. */
void refuse_silence(const struct options *options, GError **error);
