/*
 * Joins dataplane/net to dataplane/answer, for the drivers that handle whole Ethernet frames: dpdk
 * and xdp. What the two do alike to a frame belongs here.
 */
#pragma once

#include "dataplane/io/io.h"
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

/* Returns the request in a frame whose verdict was NET_DATAGRAM. It points into the frame. */
static inline struct datagram frame_request(const struct net_frame *frame)
{
	return (struct datagram){net_payload(frame), net_payload_size(frame), net_source(frame)};
}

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
