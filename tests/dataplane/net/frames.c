#include "tests/dataplane/net/frames.h"

struct route route_in(unsigned number)
{
	bool ipv6 = number % 2 == OVER_IPV6;

	return (struct route){
		.from_mac = PEER_MAC,
		.to_mac = HOST_MAC,
		.from = ipv6 ? PEER_IPV6 : PEER_IPV4,
		.to = ipv6 ? HOST_IPV6 : HOST_IPV4,
		.from_port = PEER_PORT,
		.to_port = HOST_PORT,
		.vlan = number >= 2 ? 0xa123 : 0,
		.hop_limit = 64,
	};
}

struct route route_back(struct route route)
{
	return (struct route){
		.from_mac = HOST_MAC,
		.to_mac = route.from_mac,
		.from = route.to,
		.to = route.from,
		.from_port = route.to_port,
		.to_port = route.from_port,
		.vlan = route.vlan,
		.hop_limit = 64,
	};
}

static bool is_ipv6(const char *text)
{
	return strchr(text, ':') != NULL;
}

struct device_address address_of(const char *text)
{
	struct device_address address = {{[10] = 0xff, 0xff}};

	if (is_ipv6(text))
		assert_int_equal(inet_pton(AF_INET6, text, address.bytes), 1);
	else
		assert_int_equal(inet_pton(AF_INET, text, address.bytes + 12), 1);
	return address;
}

struct net_host usual_host(void)
{
	return (struct net_host){
		.mac = HOST_MAC,
		.endpoint_count = 2,
		.endpoints = {{address_of(HOST_IPV4), htons(HOST_PORT)},
	                      {address_of(HOST_IPV6), htons(HOST_PORT)}},
	};
}

void put_16(uint8_t *at, unsigned value)
{
	at[0] = value >> 8;
	at[1] = value;
}

uint16_t get_16(const uint8_t *at)
{
	return at[0] << 8 | at[1];
}

uint16_t plain_sum(const uint8_t *bytes, size_t size, uint32_t start)
{
	uint32_t sum = start;

	for (size_t i = 0; i < size; i++)
		sum += i % 2 == 0 ? bytes[i] << 8 : bytes[i];
	while (sum > 0xffff)
		sum = (sum & 0xffff) + (sum >> 16);
	return sum;
}

static void add(struct sample *sample, const void *bytes, size_t size)
{
	if (size > 0)
		memcpy(sample->bytes + sample->size, bytes, size);
	sample->size += size;
}

static void add_16(struct sample *sample, unsigned value)
{
	put_16(sample->bytes + sample->size, value);
	sample->size += 2;
}

static void add_address(struct sample *sample, const char *text)
{
	struct device_address address = address_of(text);
	size_t size = is_ipv6(text) ? 16 : 4;

	add(sample, address.bytes + 16 - size, size);
}

static struct sample link_header(struct route route, unsigned type)
{
	struct sample sample = {0};

	add(&sample, &route.to_mac, 6);
	add(&sample, &route.from_mac, 6);
	if (route.vlan != 0) {
		add_16(&sample, 0x8100);
		add_16(&sample, route.vlan);
	}
	add_16(&sample, type);
	return sample;
}

static void seal_ipv4(uint8_t *header)
{
	put_16(header + 10, 0);
	put_16(header + 10, ~plain_sum(header, (header[0] & 15) * 4, 0));
}

void reseal_ipv4(struct sample *sample)
{
	seal_ipv4(sample->bytes + IP_AT);
}

static struct sample ipv4_header(struct route route, uint8_t protocol, size_t size)
{
	struct sample sample = link_header(route, 0x0800);
	size_t start = sample.size;

	add_16(&sample, (0x45 + route.options_size / 4) << 8);
	add_16(&sample, 20 + route.options_size + size);
	add_16(&sample, 0);
	add_16(&sample, 0x4000);
	add_16(&sample, route.hop_limit << 8 | protocol);
	add_16(&sample, 0);
	add_address(&sample, route.from);
	add_address(&sample, route.to);
	add(&sample, route.options, route.options_size);
	seal_ipv4(sample.bytes + start);
	return sample;
}

static struct sample ipv6_header(struct route route, uint8_t protocol, size_t size)
{
	struct sample sample = link_header(route, 0x86dd);
	size_t extension = route.options_size > 0 ? 2 + route.options_size : 0;

	add_16(&sample, 0x6000);
	add_16(&sample, 0);
	add_16(&sample, extension + size);
	add_16(&sample, (extension > 0 ? IPPROTO_HOPOPTS : protocol) << 8 | route.hop_limit);
	add_address(&sample, route.from);
	add_address(&sample, route.to);
	if (extension > 0)
		add_16(&sample, protocol << 8 | (extension / 8 - 1));
	add(&sample, route.options, route.options_size);
	return sample;
}

static uint16_t pseudo_header_sum(struct route route, uint8_t protocol, size_t size)
{
	struct sample addresses = {0};

	add_address(&addresses, route.from);
	add_address(&addresses, route.to);
	return plain_sum(addresses.bytes, addresses.size, protocol + size);
}

struct sample udp_sample(struct route route, const void *payload, size_t size)
{
	struct sample sample =
		(is_ipv6(route.from) ? ipv6_header : ipv4_header)(route, IPPROTO_UDP, 8 + size);
	uint8_t *udp = sample.bytes + sample.size;

	add_16(&sample, route.from_port);
	add_16(&sample, route.to_port);
	add_16(&sample, 8 + size);
	add_16(&sample, 0);
	add(&sample, payload, size);

	uint16_t sum = plain_sum(udp, 8 + size, pseudo_header_sum(route, IPPROTO_UDP, 8 + size));

	put_16(udp + 6, sum == 0xffff ? sum : ~sum);
	return sample;
}

struct sample icmp_sample(struct route route, const void *message, size_t size)
{
	bool ipv6 = is_ipv6(route.from);
	struct sample sample = ipv6 ? ipv6_header(route, IPPROTO_ICMPV6, size)
	                            : ipv4_header(route, IPPROTO_ICMP, size);
	uint8_t *icmp = sample.bytes + sample.size;
	uint16_t start = ipv6 ? pseudo_header_sum(route, IPPROTO_ICMPV6, size) : 0;

	add(&sample, message, size);
	put_16(icmp + 2, ~plain_sum(icmp, size, start));
	return sample;
}

struct sample arp_sample(struct route route, unsigned operation, struct mac target_mac)
{
	struct sample sample = link_header(route, 0x0806);

	add_16(&sample, 1);
	add_16(&sample, 0x0800);
	add_16(&sample, 6 << 8 | 4);
	add_16(&sample, operation);
	add(&sample, &route.from_mac, 6);
	add_address(&sample, route.from);
	add(&sample, &target_mac, 6);
	add_address(&sample, route.to);
	return sample;
}

struct net_frame frame_of(struct sample *sample)
{
	return (struct net_frame){.bytes = sample->bytes, .size = sample->size};
}

void assert_frame_equal(const struct net_frame *frame, const struct sample *expected)
{
	assert_int_equal(frame->size, expected->size);
	assert_memory_equal(frame->bytes, expected->bytes, expected->size);
}

void assert_dropped(struct sample sample, enum drop_reason reason)
{
	struct net_host host = usual_host();
	struct net_frame frame = frame_of(&sample);
	struct net_reading reading = net_read(&host, &frame, NET_BY_SOFTWARE);

	assert_int_equal(reading.verdict, NET_DROP);
	assert_int_equal(reading.reason, reason);
}
