/* What the files of dataplane/net share. */
#pragma once

#include "dataplane/net/checksum.h"
#include "dataplane/net/net.h"

/* IPv4 with no VLAN tag. */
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
	return frame->size - frame->transport_offset;
}

static inline struct device_address destination_of(const struct net_frame *frame)
{
	if (net_is_ipv6(frame))
		return ip_from_ipv6(((struct ipv6_header *)ip_of(frame))->destination);
	return ip_from_ipv4(((struct ipv4_header *)ip_of(frame))->destination);
}

/* The pseudo-header and the first `covered` bytes after it. In both families the addresses end
 * the IP header, so one pass sums them together with what follows. */
static inline uint16_t transport_sum(const struct net_frame *frame, uint8_t protocol,
                                     size_t covered)
{
	size_t addresses = net_is_ipv6(frame) ? 32 : 8;
	uint64_t sum =
		checksum_sum((uint8_t *)transport_of(frame) - addresses, addresses + covered);

	return checksum_fold(sum + htons(protocol) + htons(transport_size(frame)));
}

/* Marked cold, so that the compiler lays out and inlines for the frames that pass. */
static inline __attribute__((cold)) struct net_reading dropped(enum drop_reason reason)
{
	return (struct net_reading){.verdict = NET_DROP, .reason = reason};
}

/* Whether the host has this very address, not just a wildcard that covers it. */
bool host_has_address(const struct net_host *host, const struct device_address *address);

/* Writes the Ethernet header and any VLAN tag, and sets `ip_offset`. */
void write_link(const struct net_path *path, struct net_frame *frame, uint16_t type);

/* Writes those and the IP header, for `size` bytes to follow, and sets the frame's sizes. */
void write_headers(const struct net_path *path, struct net_frame *frame, uint8_t protocol,
                   size_t size, enum net_checksums checksums);

/* A frame's way back, as far as its link layer tells. */
struct net_path link_path_back(const struct net_host *host, const struct net_frame *frame);

/* The same with its IP addresses. */
struct net_path ip_path_back(const struct net_host *host, const struct net_frame *frame);

struct net_reading read_arp(const struct net_host *host, struct net_frame *frame);

/* An ICMPv6 solicitation or advertisement with a good checksum. */
struct net_reading read_discovery(const struct net_host *host, struct net_frame *frame);

/* ICMP or ICMPv6, whichever the frame's family has. */
struct net_reading read_icmp(const struct net_host *host, struct net_frame *frame);
void seal_icmp(struct net_frame *frame);
