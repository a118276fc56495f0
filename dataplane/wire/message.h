/*
 * What every datagram of the device protocol has in common; docs/protocol.md specifies the bytes.
 * All of dataplane/wire is stateless, so any thread may call it.
 */
#pragma once

#include <stddef.h>

#include "shm/types/device.h"
#include "shm/types/lease.h"

#if __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "Numbers are copied to and from the wire as they are, so the host must be little-endian."
#endif

/* A struct that is its own wire layout, and may lie anywhere in a datagram. */
#define WIRE_LAYOUT __attribute__((packed, may_alias))

#define WIRE_MAGIC 0xb5
#define WIRE_VERSION 1

/* The IPv6 minimum MTU less its headers, so no path has to fragment a reply. */
#define WIRE_PAYLOAD_MAX 1232

/* Any shorter request is dropped, so RETRY, REFUSED and WAIT always fit. */
#define WIRE_REQUEST_MIN 48

/* Follows the body when the header names a key. */
#define WIRE_MAC_SIZE 16

#define WIRE_NONCE_SIZE 24

/* A tag and a nonce. They follow the body of an encrypted reply, in place of its MAC. They end the
 * body of an encrypted request, which is then signed as any other. */
#define WIRE_CIPHER_SIZE (WIRE_MAC_SIZE + WIRE_NONCE_SIZE)

/* In a request: the device knows attributes of every type, and not numbers alone. */
#define WIRE_FLAG_TYPES 0x0001

#define WIRE_FLAG_ENCRYPTED 0x0100

/* For how many seconds an authenticated request may echo a reply's clock. */
#define WIRE_CLOCK_LIFE 60

#define WIRE_TICKET_MAX 32

/* A receiver ignores other flags and extensions that it does not know, but never these. */
#define WIRE_FLAGS_CRITICAL 0xff00
#define WIRE_EXTENSION_CRITICAL 0x8000

enum wire_extension {
	WIRE_EXTENSION_RESULT = 1,       /* in REPORT */
	WIRE_EXTENSION_REPORT_STATE = 2, /* in GONE */
	WIRE_EXTENSION_TYPES = 3,        /* in RETRY: a byte for each attribute of the list */
};

enum wire_type {
	WIRE_CHECKIN = 0x01,
	WIRE_ACCEPT = 0x02,
	WIRE_PING = 0x03,
	WIRE_REPORT = 0x04,
	WIRE_LEAVE = 0x05,

	WIRE_REPLY_BIT = 0x80,
	WIRE_OFFER = 0x81,
	WIRE_WAIT = 0x82,
	WIRE_ASSIGN = 0x83,
	WIRE_HOLD = 0x84,
	WIRE_GONE = 0x85,
	WIRE_OK = 0x86,
	WIRE_RETRY = 0x87,
	WIRE_REFUSED = 0xff,
};

struct WIRE_LAYOUT wire_header {
	uint8_t magic;
	uint8_t version;
	uint8_t type;
	uint8_t key; /* 0: not authenticated */
	uint16_t body_size;
	uint16_t flags;
	uint32_t clock;  /* the server's, in seconds; in a request, the last one heard, or 0 */
	uint32_t serial; /* chosen by the device, and echoed */
	struct device_id device;
};

#define WIRE_HEADER_SIZE sizeof(struct wire_header)

/* A span of bytes that it does not own. After reading, it points into the datagram. */
struct wire_bytes {
	const uint8_t *data;
	size_t size;
};

/* What reading made of a datagram. From WIRE_OTHER_VERSION on, a request is answered REFUSED. */
enum wire_verdict {
	WIRE_VALID,
	WIRE_MALFORMED,
	WIRE_MISDIRECTED, /* a reply where a request belongs, or the other way round */
	WIRE_OTHER_VERSION,
	WIRE_UNKNOWN_KEY,
	WIRE_UNKNOWN_TYPE,
	WIRE_UNKNOWN_FEATURE, /* a critical flag or extension */
};

/* The caller must know that the datagram is long enough to have a header. */
static inline const struct wire_header *wire_header_of(const uint8_t *datagram)
{
	return (const struct wire_header *)datagram;
}
