/* What the files of dataplane/net share. */
#pragma once

#include "dataplane/net/checksum.h"
#include "dataplane/net/net.h"
#include "shm/base/invariant.h"

/* Returns a frame with the offsets of IPv4 without a VLAN tag, which is the usual case. */
static inline struct net_frame plain_frame(uint8_t *bytes, uint16_t size)
{
	return (struct net_frame){bytes, size, sizeof(struct ethernet_header),
	                          sizeof(struct ethernet_header) + sizeof(struct ipv4_header)};
}

static inline void *ip_of(const struct net_frame *frame)
{
	return frame->bytes + frame->ip_offset;
}

static inline void *transport_of(const struct net_frame *frame)
{
	return frame->bytes + frame->transport_offset;
}

static inline size_t transport_size(const struct net_frame *frame)
{
	debug_assert(frame->size >= frame->transport_offset);
	return frame->size - frame->transport_offset;
}

static inline struct device_address destination_of(const struct net_frame *frame)
{
	if (net_is_ipv6(frame))
		return ip_from_ipv6(((struct ipv6_header *)ip_of(frame))->destination);
	return ip_from_ipv4(((struct ipv4_header *)ip_of(frame))->destination);
}

/*
 * Sums the pseudo-header and the first `covered` bytes after it. In both families the addresses end
 * the IP header, so one pass sums them together with what follows.
 */
static inline uint16_t transport_sum(const struct net_frame *frame, uint8_t protocol,
                                     size_t covered)
{
	size_t addresses = net_is_ipv6(frame) ? 32 : 8;
	uint64_t sum =
		checksum_sum((uint8_t *)transport_of(frame) - addresses, addresses + covered);

	return checksum_fold(sum + htons(protocol) + htons(transport_size(frame)));
}

/* This is marked cold, so that the compiler lays out and inlines for the frames that pass. */
static inline __attribute__((cold)) struct net_reading dropped(enum drop_reason reason)
{
	return (struct net_reading){.verdict = NET_DROP, .reason = reason};
}

/* Writes the Ethernet header and any VLAN tag, and sets `ip_offset`. */
void write_link(const struct net_path *path, struct net_frame *frame, uint16_t type);

/* Writes the Ethernet and IP headers for `size` bytes to follow, and sets the frame's sizes. */
void write_headers(const struct net_path *path, struct net_frame *frame, uint8_t protocol,
                   size_t size, enum net_checksums checksums);

/* Returns the way back to a frame's sender, with only the link layer filled in. */
struct net_path link_path_back(const struct net_host *host, const struct net_frame *frame);

/* Returns the way back with the IP addresses filled in as well. */
struct net_path ip_path_back(const struct net_host *host, const struct net_frame *frame);

/* Each turns a question to this host into its answer. read_icmp() takes ICMPv6 as well. */
struct net_reading read_arp(const struct net_host *host, struct net_frame *frame);
struct net_reading read_icmp(const struct net_host *host, struct net_frame *frame);
