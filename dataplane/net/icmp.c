/* ICMP and ICMPv6: answers pings, and passes neighbour discovery on. */
#include <netinet/icmp6.h>
#include <netinet/ip_icmp.h>

#include "dataplane/net/layers.h"

/* Only ICMPv6 covers a pseudo-header. */
static uint16_t icmp_sum(const struct net_frame *frame)
{
	if (net_is_ipv6(frame))
		return transport_sum(frame, IPPROTO_ICMPV6, transport_size(frame));
	return checksum_fold(checksum_sum(transport_of(frame), transport_size(frame)));
}

void seal_icmp(struct net_frame *frame)
{
	struct icmp_header *icmp = transport_of(frame);

	icmp->checksum = 0;
	icmp->checksum = ~icmp_sum(frame);
}

static struct net_reading answer_ping(const struct net_host *host, struct net_frame *frame)
{
	struct net_path path = ip_path_back(host, frame);
	struct icmp_header *icmp = transport_of(frame);

	if (!host_has_address(host, &path.local.address))
		return dropped(DROP_NOT_OURS);
	if (!ip_is_unicast(&path.remote.address))
		return dropped(DROP_BAD_SOURCE);
	write_headers(&path, frame, path.ipv6 ? IPPROTO_ICMPV6 : IPPROTO_ICMP,
	              transport_size(frame), NET_BY_SOFTWARE);
	icmp->type = path.ipv6 ? ICMP6_ECHO_REPLY : ICMP_ECHOREPLY;
	seal_icmp(frame);
	return (struct net_reading){.verdict = NET_ECHO_REPLY};
}

struct net_reading read_icmp(const struct net_host *host, struct net_frame *frame)
{
	const struct icmp_header *icmp = transport_of(frame);
	bool ipv6 = net_is_ipv6(frame);

	if (transport_size(frame) < sizeof(*icmp))
		return dropped(DROP_TRUNCATED);
	if (icmp_sum(frame) != 0xffff)
		return dropped(DROP_CHECKSUM);
	if (icmp->code != 0)
		return dropped(DROP_NOT_OURS);
	if (icmp->type == (ipv6 ? ICMP6_ECHO_REQUEST : ICMP_ECHO))
		return answer_ping(host, frame);
	if (ipv6 && (icmp->type == ND_NEIGHBOR_SOLICIT || icmp->type == ND_NEIGHBOR_ADVERT))
		return read_discovery(host, frame);
	return dropped(DROP_NOT_OURS);
}
