/* The requests that a device sends, and their layout on the wire. */
#pragma once

#include "dataplane/wire/message.h"

/* This limit lets a request with every attribute and runtime fit a datagram. */
#define WIRE_RUNTIMES_MAX 64

#define WIRE_VALUES_MAX (DEVICE_ATTRIBUTES_MAX + DEVICE_TAGS_MAX)

/* A device's public side, as CHECKIN and ACCEPT carry it. */
struct wire_profile {
	uint32_t attribute_list; /* the id that RETRY gave, or 0 to ask for it */
	float speed;             /* 1 is typical, higher is faster, 0 is unknown */
	uint8_t value_count;     /* one for each attribute of the list, and then one for each tag */
	uint8_t runtime_count;
	const void *values;   /* doubles by position, perhaps unaligned; NaN: not sent */
	const void *runtimes; /* runtime_code()s, perhaps unaligned */
};

struct WIRE_LAYOUT wire_checkin {
	uint32_t cursor;  /* from an OFFER, or 0 */
	uint32_t stay_ms; /* or STAY_UNLIMITED */
};

struct wire_accept {
	uint32_t job;
	uint32_t round;
	struct wire_bytes ticket;
};

struct WIRE_LAYOUT wire_report {
	uint8_t failed; /* 0 or 1 */
	uint32_t took_ms;
	uint32_t stay_ms;
};

struct wire_request {
	struct wire_header header;
	union {
		struct wire_profile profile; /* CHECKIN and ACCEPT */
		struct {
			struct lease_token lease; /* PING, REPORT and LEAVE: all zero is none */
			struct wire_bytes result; /* REPORT: empty is none */
		};
	};
	union {
		struct wire_checkin checkin;
		struct wire_accept accept;
		struct wire_report report;
	};
};

/*
 * Writes a request, padded to at least `pad_to` bytes, into a buffer of WIRE_PAYLOAD_MAX, and
 * returns its size. Of the header it reads only the type, clock, serial, device and
 * WIRE_FLAG_TYPES.
 */
size_t wire_request_write(const struct wire_request *request, size_t pad_to, uint8_t *datagram);

/* A valid request points into the datagram. */
enum wire_verdict wire_request_read(const uint8_t *datagram, size_t size,
                                    struct wire_request *request);

static inline double wire_profile_value(const struct wire_profile *profile, size_t position)
{
	double value;

	memcpy(&value, (const uint8_t *)profile->values + position * sizeof(value), sizeof(value));
	return value;
}

static inline uint32_t wire_profile_runtime(const struct wire_profile *profile, size_t position)
{
	uint32_t code;

	memcpy(&code, (const uint8_t *)profile->runtimes + position * sizeof(code), sizeof(code));
	return code;
}
