/* Takes a frame apart, from the link layer up. */
#include "dataplane/net/layers.h"

/* The longest frame, with a VLAN tag and without the frame check sequence. */
#define FRAME_MAX 1518

/* The first two bits of an IPv6 option's type say what a host that does not know it must do. */
#define IPV6_OPTION_MUST_KNOW 0xc0

static inline bool sent_to(const struct net_frame *frame, const struct device_address *address)
{
	const struct ipv4_header *ipv4 = ip_of(frame);
	const struct ipv6_header *ipv6 = ip_of(frame);

	if (net_is_ipv6(frame))
		return memcmp(ipv6->destination, address, sizeof(*address)) == 0;
	return ip_is_ipv4(address) && memcmp(ipv4->destination, address->bytes + IP_MAPPED_OFFSET,
	                                     sizeof(ipv4->destination)) == 0;
}

static inline bool from_one_host(const struct net_frame *frame)
{
	if (net_is_ipv6(frame))
		return ip_is_unicast((const void *)((struct ipv6_header *)ip_of(frame))->source);
	return ipv4_is_unicast(((struct ipv4_header *)ip_of(frame))->source);
}

static inline bool to_one_host(const struct net_frame *frame)
{
	if (net_is_ipv6(frame))
		return ip_is_unicast(
			(const void *)((struct ipv6_header *)ip_of(frame))->destination);
	return ipv4_is_unicast(((struct ipv4_header *)ip_of(frame))->destination);
}

static inline bool wildcard_covers(const struct device_address *wildcard,
                                   const struct net_frame *frame)
{
	return ip_is_unspecified(wildcard) && to_one_host(frame) &&
	       (!net_is_ipv6(frame) || !ip_is_ipv4(wildcard));
}

static inline bool host_listens(const struct net_host *host, const struct net_frame *frame,
                                uint16_t port)
{
	for (unsigned i = 0; i < host->endpoint_count; i++) {
		const struct endpoint *own = &host->endpoints[i];

		if (own->port == port &&
		    (sent_to(frame, &own->address) || wildcard_covers(&own->address, frame)))
			return true;
	}
	return false;
}

static inline bool udp_checksum_holds(const struct net_frame *frame, enum net_checksums checksums)
{
	const struct udp_header *udp = transport_of(frame);

	/* 0 means that the sender computed none, which only IPv4 allows. */
	if (udp->checksum == 0)
		return !net_is_ipv6(frame);
	return checksums == NET_BY_CARD ||
	       transport_sum(frame, IPPROTO_UDP, transport_size(frame)) == 0xffff;
}

static inline struct net_reading read_udp(const struct net_host *host, struct net_frame *frame,
                                          enum net_checksums checksums)
{
	const struct udp_header *udp = transport_of(frame);

	if (transport_size(frame) < sizeof(*udp))
		return dropped(DROP_TRUNCATED);
	if (!host_listens(host, frame, udp->destination))
		return dropped(DROP_NOT_OURS);
	if (ntohs(udp->size) < sizeof(*udp) || ntohs(udp->size) > transport_size(frame))
		return dropped(DROP_TRUNCATED);
	frame->size = frame->transport_offset + ntohs(udp->size);
	if (!udp_checksum_holds(frame, checksums))
		return dropped(DROP_CHECKSUM);
	if (udp->source == 0 || !from_one_host(frame))
		return dropped(DROP_BAD_SOURCE);
	return (struct net_reading){.verdict = NET_DATAGRAM};
}

/* Options mean nothing to us, and with them gone every frame has the layout of its reply. */
static __attribute__((cold)) void cut_options(struct net_frame *frame, size_t size)
{
	uint8_t *options = transport_of(frame);

	frame->size -= size;
	memmove(options, options + size, transport_size(frame));
}

static inline bool ipv4_checksum_holds(const struct ipv4_header *ip, size_t size)
{
	const uint8_t *bytes = (const uint8_t *)ip;

	/* With the usual size as a constant, the sum needs no loop. */
	return checksum_fold(size == sizeof(*ip) ? checksum_sum(bytes, sizeof(*ip))
	                                         : checksum_sum(bytes, size)) == 0xffff;
}

static inline struct net_reading read_ipv4(const struct net_host *host, struct net_frame *frame,
                                           enum net_checksums checksums)
{
	const struct ipv4_header *ip = ip_of(frame);
	size_t available = frame->size - frame->ip_offset;

	if (available < sizeof(*ip))
		return dropped(DROP_TRUNCATED);

	size_t header_size = (size_t)(ip->version_and_words & 0x0f) * 4;

	if (ip->version_and_words >> 4 != 4 || header_size < sizeof(*ip))
		return dropped(DROP_MALFORMED);
	if (ntohs(ip->size) > available || ntohs(ip->size) < header_size)
		return dropped(DROP_TRUNCATED);
	if (checksums == NET_BY_SOFTWARE && !ipv4_checksum_holds(ip, header_size))
		return dropped(DROP_CHECKSUM);
	if (ip->fragment & htons(IPV4_FRAGMENT_BITS))
		return dropped(DROP_FRAGMENT);

	frame->size = frame->ip_offset + ntohs(ip->size);
	frame->transport_offset = frame->ip_offset + sizeof(*ip);
	if (header_size > sizeof(*ip))
		cut_options(frame, header_size - sizeof(*ip));
	if (ip->protocol == IPPROTO_UDP)
		return read_udp(host, frame, checksums);
	return ip->protocol == IPPROTO_ICMP ? read_icmp(host, frame) : dropped(DROP_NOT_OURS);
}

static bool may_skip_options(const uint8_t *header, size_t size)
{
	/* Type 0 is one byte of padding; every other option gives its length. */
	for (size_t at = 2; at + 1 < size; at += header[at] == 0 ? 1 : 2 + header[at + 1])
		if (header[at] & IPV6_OPTION_MUST_KNOW)
			return false;
	return true;
}

static struct net_reading read_ipv6(const struct net_host *host, struct net_frame *frame,
                                    enum net_checksums checksums)
{
	const struct ipv6_header *ip = ip_of(frame);
	size_t available = frame->size - frame->ip_offset;

	if (available < sizeof(*ip) || ntohs(ip->payload_size) > available - sizeof(*ip))
		return dropped(DROP_TRUNCATED);
	if (ntohl(ip->version_and_flow) >> 28 != 6)
		return dropped(DROP_MALFORMED);
	frame->transport_offset = frame->ip_offset + sizeof(*ip);
	frame->size = frame->transport_offset + ntohs(ip->payload_size);

	/* A mapped address is not valid on the wire, and would pass for the IPv4 host's. */
	struct device_address source = net_source(frame);
	struct device_address destination = destination_of(frame);
	uint8_t protocol = ip->protocol;

	if (ip_is_ipv4(&source))
		return dropped(DROP_BAD_SOURCE);
	if (ip_is_ipv4(&destination))
		return dropped(DROP_NOT_OURS);
	while (protocol == IPPROTO_HOPOPTS || protocol == IPPROTO_DSTOPTS) {
		const uint8_t *header = transport_of(frame);
		size_t size = transport_size(frame) < 2 ? SIZE_MAX : (header[1] + 1U) * 8;

		if (size > transport_size(frame))
			return dropped(DROP_TRUNCATED);
		if (!may_skip_options(header, size))
			return dropped(DROP_NOT_OURS);
		protocol = header[0];
		cut_options(frame, size);
	}
	if (protocol == IPPROTO_UDP)
		return read_udp(host, frame, checksums);
	if (protocol == IPPROTO_ICMPV6)
		return read_icmp(host, frame);
	return dropped(protocol == IPPROTO_FRAGMENT ? DROP_FRAGMENT : DROP_NOT_OURS);
}

/*
 * The general parser. It is flattened, so that each family gets code without the other's branches.
 */
static __attribute__((flatten, noinline)) struct net_reading
read_any(const struct net_host *host, struct net_frame *frame, enum net_checksums checksums)
{
	const struct ethernet_header *ethernet = (const void *)frame->bytes;

	if (frame->size < sizeof(*ethernet) + sizeof(struct vlan_header))
		return dropped(DROP_TRUNCATED);
	if (frame->size > FRAME_MAX)
		return dropped(DROP_OVERSIZE);
	/* With the group bit set in the source, a reply would go to many hosts. */
	if (ethernet->source.bytes[0] & 1)
		return dropped(DROP_BAD_SOURCE);

	uint16_t type = ethernet->type;

	frame->ip_offset = sizeof(*ethernet);
	if (type == htons(ETHERTYPE_VLAN)) {
		type = ((const struct vlan_header *)(ethernet + 1))->type;
		frame->ip_offset += sizeof(struct vlan_header);
	}
	if (type == htons(ETHERTYPE_IP))
		return read_ipv4(host, frame, checksums);
	if (type == htons(ETHERTYPE_IPV6))
		return read_ipv6(host, frame, checksums);
	return type == htons(ETHERTYPE_ARP) ? read_arp(host, frame) : dropped(DROP_NOT_OURS);
}

/*
 * A short cut for the usual frame. It accepts most of those in which read_any() would find a
 * datagram over IPv4 with no tag or options, and no other. With constant offsets and no reason to
 * give for a drop, it takes far less work.
 */
static inline bool read_plain(const struct net_host *host, struct net_frame *frame,
                              enum net_checksums checksums)
{
	struct net_frame plain = plain_frame(frame->bytes, frame->size);
	const struct ethernet_header *ethernet = (const void *)plain.bytes;
	const struct ipv4_header *ip = ip_of(&plain);
	const struct udp_header *udp = transport_of(&plain);

	if (plain.size < plain.transport_offset + sizeof(*udp) || plain.size > FRAME_MAX ||
	    (ethernet->source.bytes[0] & 1) || ethernet->type != htons(ETHERTYPE_IP) ||
	    ip->version_and_words != IPV4_PLAIN || ip->protocol != IPPROTO_UDP ||
	    (ip->fragment & htons(IPV4_FRAGMENT_BITS)) ||
	    ntohs(ip->size) != plain.size - plain.ip_offset ||
	    ntohs(udp->size) != transport_size(&plain) || udp->source == 0 ||
	    !from_one_host(&plain) || !host_listens(host, &plain, udp->destination) ||
	    (checksums == NET_BY_SOFTWARE && !ipv4_checksum_holds(ip, sizeof(*ip))) ||
	    !udp_checksum_holds(&plain, checksums))
		return false;
	*frame = plain;
	return true;
}

__attribute__((flatten, hot)) struct net_reading
net_read(const struct net_host *host, struct net_frame *frame, enum net_checksums checksums)
{
	if (__builtin_expect(read_plain(host, frame, checksums), true))
		return (struct net_reading){.verdict = NET_DATAGRAM};
	return read_any(host, frame, checksums);
}
