/* Writes the Ethernet, IP and UDP headers of what is sent. */
#include "dataplane/net/layers.h"

static inline void write_ipv4(struct ipv4_header *ip, const uint8_t *source,
                              const uint8_t *destination, uint8_t protocol, size_t size,
                              enum net_checksums checksums)
{
	/* The addresses are copied first, since in a reply they come from `ip` itself. */
	uint32_t from;
	uint32_t to;
	uint16_t total = htons(sizeof(*ip) + size);

	memcpy(&from, source, sizeof(from));
	memcpy(&to, destination, sizeof(to));
	/* The sum is of the values: reading back what was just stored would stall the CPU. */
	uint64_t sum = (uint64_t)from + to + total + htons(IPV4_PLAIN << 8) +
	               htons(IPV4_DONT_FRAGMENT) + htons(HOP_LIMIT << 8 | protocol);

	*ip = (struct ipv4_header){
		.version_and_words = IPV4_PLAIN,
		.size = total,
		.fragment = htons(IPV4_DONT_FRAGMENT),
		.hop_limit = HOP_LIMIT,
		.protocol = protocol,
		.checksum = checksums == NET_BY_CARD ? 0 : ~checksum_fold(sum),
	};
	memcpy(ip->source, &from, sizeof(from));
	memcpy(ip->destination, &to, sizeof(to));
}

static inline void write_ipv6(struct ipv6_header *ip, const uint8_t *source,
                              const uint8_t *destination, uint8_t protocol, size_t size)
{
	struct ipv6_header header = {
		.version_and_flow = htonl(6U << 28),
		.payload_size = htons(size),
		.protocol = protocol,
		.hop_limit = HOP_LIMIT,
	};

	memcpy(header.source, source, sizeof(header.source));
	memcpy(header.destination, destination, sizeof(header.destination));
	*ip = header;
}

/* The frame's size and IP header are final, and the payload is in place. */
static inline void write_udp(const struct net_frame *frame, uint16_t source, uint16_t destination,
                             enum net_checksums checksums)
{
	struct udp_header *udp = transport_of(frame);
	size_t size = transport_size(frame);

	*udp = (struct udp_header){source, destination, htons(size), 0};
	if (checksums == NET_BY_CARD) {
		/* A card starts from the sum of the pseudo-header. */
		udp->checksum = transport_sum(frame, IPPROTO_UDP, 0);
	} else {
		uint16_t checksum = ~transport_sum(frame, IPPROTO_UDP, size);

		/* 0 would mean "none"; 0xffff is the same number in ones' complement. */
		udp->checksum = checksum == 0 ? 0xffff : checksum;
	}
}

void write_link(const struct net_path *path, struct net_frame *frame, uint16_t type)
{
	struct ethernet_header *ethernet = (void *)frame->bytes;

	*ethernet = (struct ethernet_header){path->remote_mac, path->local_mac, htons(type)};
	frame->ip_offset = sizeof(*ethernet);
	if (path->tagged) {
		ethernet->type = htons(ETHERTYPE_VLAN);
		*(struct vlan_header *)(ethernet + 1) =
			(struct vlan_header){path->vlan_tag, htons(type)};
		frame->ip_offset += sizeof(struct vlan_header);
	}
}

void write_headers(const struct net_path *path, struct net_frame *frame, uint8_t protocol,
                   size_t size, enum net_checksums checksums)
{
	const uint8_t *source = path->local.address.bytes;
	const uint8_t *destination = path->remote.address.bytes;

	write_link(path, frame, path->ipv6 ? ETHERTYPE_IPV6 : ETHERTYPE_IP);
	if (path->ipv6) {
		write_ipv6(ip_of(frame), source, destination, protocol, size);
		frame->transport_offset = frame->ip_offset + sizeof(struct ipv6_header);
	} else {
		write_ipv4(ip_of(frame), source + IP_MAPPED_OFFSET, destination + IP_MAPPED_OFFSET,
		           protocol, size, checksums);
		frame->transport_offset = frame->ip_offset + sizeof(struct ipv4_header);
	}
	debug_assert(frame->transport_offset + size <= NET_FRAME_CAPACITY);
	frame->size = frame->transport_offset + size;
}

void net_write_datagram(const struct net_path *path, struct net_frame *frame,
                        const uint8_t *payload, size_t payload_size, enum net_checksums checksums)
{
	write_headers(path, frame, IPPROTO_UDP, sizeof(struct udp_header) + payload_size,
	              checksums);
	memcpy(net_payload(frame), payload, payload_size);
	write_udp(frame, path->local.port, path->remote.port, checksums);
}

/* `reply` is a copy, which the stores can't alias. */
static inline void turn_around(const struct net_host *host, const struct net_frame reply,
                               enum net_checksums checksums)
{
	size_t size = transport_size(&reply);
	struct ethernet_header *ethernet = (void *)reply.bytes;
	const struct udp_header *udp = transport_of(&reply);

	/* UDP can go first, because its sum is the same whichever way round the addresses are. */
	write_udp(&reply, udp->destination, udp->source, checksums);
	if (net_is_ipv6(&reply)) {
		struct ipv6_header *ip = ip_of(&reply);

		write_ipv6(ip, ip->destination, ip->source, IPPROTO_UDP, size);
	} else {
		struct ipv4_header *ip = ip_of(&reply);

		write_ipv4(ip, ip->destination, ip->source, IPPROTO_UDP, size, checksums);
	}
	ethernet->destination = ethernet->source;
	ethernet->source = host->mac;
}

__attribute__((flatten)) void net_turn_around(const struct net_host *host, struct net_frame *frame,
                                              size_t payload_size, enum net_checksums checksums)
{
	frame->size = frame->transport_offset + sizeof(struct udp_header) + payload_size;

	struct net_frame plain = plain_frame(frame->bytes, frame->size);

	debug_assert(frame->size <= NET_FRAME_CAPACITY);
	/* The usual frame gets code of its own, in which the offsets are constants. */
	if (frame->transport_offset == plain.transport_offset)
		turn_around(host, plain, checksums);
	else
		turn_around(host, *frame, checksums);
}

struct net_path link_path_back(const struct net_host *host, const struct net_frame *frame)
{
	const struct ethernet_header *ethernet = (const void *)frame->bytes;
	bool tagged = frame->ip_offset > sizeof(*ethernet);

	return (struct net_path){
		.local_mac = host->mac,
		.remote_mac = ethernet->source,
		.tagged = tagged,
		.vlan_tag = tagged ? ((const struct vlan_header *)(ethernet + 1))->tag : 0,
	};
}

struct net_path ip_path_back(const struct net_host *host, const struct net_frame *frame)
{
	struct net_path path = link_path_back(host, frame);

	path.ipv6 = net_is_ipv6(frame);
	path.local.address = destination_of(frame);
	path.remote.address = net_source(frame);
	return path;
}

struct net_path net_path_back(const struct net_host *host, const struct net_frame *frame)
{
	const struct udp_header *udp = transport_of(frame);
	struct net_path path = ip_path_back(host, frame);

	path.local.port = udp->destination;
	path.remote.port = udp->source;
	return path;
}
