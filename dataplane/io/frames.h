/*
 * Joins dataplane/net to dataplane/answer, for the drivers that handle whole Ethernet frames: dpdk
 * and xdp. What the two do alike to a frame belongs here.
 */
#pragma once

#include "dataplane/io/io.h"
#include "dataplane/net/fast.h"
#include "dataplane/wire/message.h"

static_assert(LISTEN_MAX <= NET_ENDPOINTS_MAX, "a host must hold every listen address");
static_assert(sizeof(struct net_path) <= PATH_SPARE_BYTE, "a path must fit");

static inline struct net_host frames_host(const struct dataplane_config *config, struct mac mac)
{
	struct net_host host = {.mac = mac, .endpoint_count = config->listen_count};

	for (unsigned i = 0; i < config->listen_count; i++)
		host.endpoints[i] = endpoint_from_socket(&config->listen[i]);
	return host;
}

/* One queue's frames, from when a burst is received until it is answered. */
struct frames {
	struct net_templates templates;
	struct net_host host;
	bool is_fast; /* if not, every frame takes the general path */
	struct net_frame frames[BURST_MAX];
	struct net_reading readings[BURST_MAX]; /* of those that are not requests */
};

void frames_init(struct frames *frames, const struct net_host *host);

/*
 * Reads the first `count` frames, each into the same place of `burst`. `by_card` has a bit for each
 * whose checksums need no check. Returns the places, as bits, of those that are not requests.
 */
uint32_t frames_read(struct frames *frames, size_t count, uint32_t by_card, struct datagram *burst);

/* Moves a request forward, into the place of a frame that was none. */
static inline void frames_move(struct frames *frames, struct datagram *burst, size_t to,
                               size_t from)
{
	frames->frames[to] = frames->frames[from];
	burst[to] = burst[from];
}

/* Turns the frames of these places into their replies, where they have any. */
void frames_turn_around(struct frames *frames, const struct datagram *burst, uint32_t places,
                        enum net_checksums checksums);

static inline void frame_save_path(const struct net_host *host, const struct net_frame *frame,
                                   struct return_path *saved)
{
	struct net_path path = net_path_back(host, frame);

	memcpy(saved, &path, sizeof(path));
}

/* Writes a deferred reply into an empty frame, by a path from frame_save_path(). */
static inline void frame_write_reply(struct net_frame *frame, const struct return_path *saved,
                                     const struct datagram *reply, enum net_checksums checksums)
{
	struct net_path path;

	memcpy(&path, saved, sizeof(path));
	net_write_datagram(&path, frame, reply->payload, reply->size, checksums);
}
