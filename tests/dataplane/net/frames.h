/* Frames built byte by byte from the RFCs, with none of the code that they test. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>

#include "dataplane/net/net.h"

#define HOST_MAC ((struct mac){{0x02, 0, 0, 0, 0, 0x01}})
#define PEER_MAC ((struct mac){{0x02, 0, 0, 0, 0, 0x02}})
#define HOST_IPV4 "192.0.2.1"
#define PEER_IPV4 "192.0.2.2"
#define HOST_IPV6 "2001:db8::ab:cd01"
#define PEER_IPV6 "2001:db8::2"
#define HOST_PORT 7420
#define PEER_PORT 40000

/* In an untagged frame without options. */
#define IP_AT 14
#define AFTER_IPV4 34
#define AFTER_IPV6 54

struct route {
	struct mac from_mac;
	struct mac to_mac;
	const char *from;
	const char *to;
	uint16_t from_port;
	uint16_t to_port;
	uint16_t vlan; /* 0: untagged */
	uint8_t hop_limit;
	/* IPv4 options, or those of an IPv6 hop-by-hop header. They must fill their header. */
	const uint8_t *options;
	size_t options_size;
};

struct sample {
	uint8_t bytes[NET_FRAME_CAPACITY];
	size_t size;
};

/* From the peer to the host: IPv4 and IPv6, and then both again with a VLAN tag. */
#define ROUTES 4
#define OVER_IPV4 0
#define OVER_IPV6 1
struct route route_in(unsigned number);
struct route route_back(struct route route);

struct device_address address_of(const char *text);
struct net_host usual_host(void);

void put_16(uint8_t *at, unsigned value);
uint16_t get_16(const uint8_t *at);

/* The ones' complement sum of `start` and big-endian words. */
uint16_t plain_sum(const uint8_t *bytes, size_t size, uint32_t start);

/* After a change to the IPv4 header of an untagged frame. */
void reseal_ipv4(struct sample *sample);

struct sample udp_sample(struct route route, const void *payload, size_t size);

/* `message` starts with its type and code, and has 0 for its checksum. */
struct sample icmp_sample(struct route route, const void *message, size_t size);

struct sample arp_sample(struct route route, unsigned operation, struct mac target_mac);

struct net_frame frame_of(struct sample *sample);
void assert_frame_equal(const struct net_frame *frame, const struct sample *expected);
void assert_dropped(struct sample sample, enum drop_reason reason);
