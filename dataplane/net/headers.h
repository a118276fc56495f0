/* The layouts of the headers that dataplane/net reads and writes. Numbers are in network order. */
#pragma once

#include <arpa/inet.h>
#include <net/ethernet.h>
#include <stdint.h>

#define HEADER_LAYOUT __attribute__((packed, may_alias))

#define HOP_LIMIT 64

struct mac {
	uint8_t bytes[6];
};

#define MAC_BROADCAST ((struct mac){{0xff, 0xff, 0xff, 0xff, 0xff, 0xff}})

struct HEADER_LAYOUT ethernet_header {
	struct mac destination;
	struct mac source;
	uint16_t type;
};

/* Follows an Ethernet header whose type is ETHERTYPE_VLAN. */
struct HEADER_LAYOUT vlan_header {
	uint16_t tag;
	uint16_t type;
};

#define IPV4_PLAIN 0x45 /* version 4, and no options */
#define IPV4_DONT_FRAGMENT 0x4000
#define IPV4_FRAGMENT_BITS 0x3fff

struct HEADER_LAYOUT ipv4_header {
	uint8_t version_and_words;
	uint8_t service;
	uint16_t size;
	uint16_t id;
	uint16_t fragment;
	uint8_t hop_limit;
	uint8_t protocol;
	uint16_t checksum;
	uint8_t source[4];
	uint8_t destination[4];
};

struct HEADER_LAYOUT ipv6_header {
	uint32_t version_and_flow;
	uint16_t payload_size;
	uint8_t protocol;
	uint8_t hop_limit;
	uint8_t source[16];
	uint8_t destination[16];
};

struct HEADER_LAYOUT udp_header {
	uint16_t source;
	uint16_t destination;
	uint16_t size;
	uint16_t checksum;
};

/* The same in ICMP and ICMPv6. */
struct HEADER_LAYOUT icmp_header {
	uint8_t type;
	uint8_t code;
	uint16_t checksum;
	uint8_t rest[4];
};

struct HEADER_LAYOUT arp_message {
	uint16_t hardware;
	uint16_t protocol;
	uint8_t hardware_size;
	uint8_t protocol_size;
	uint16_t operation;
	struct mac sender_mac;
	uint8_t sender[4];
	struct mac target_mac;
	uint8_t target[4];
};

/* A neighbour solicitation or advertisement, with the one option that we send. */
struct HEADER_LAYOUT discovery_message {
	struct icmp_header icmp;
	uint8_t target[16];
	uint8_t option_type;
	uint8_t option_words;
	struct mac mac;
};
