/* The replies that the server sends, and their layout on the wire. */
#pragma once

#include "dataplane/wire/message.h"

/* A request of this size draws any list of numbers at the first try, and nearly any other. An
 * encrypted one needs WIRE_NONCE_SIZE more. */
#define WIRE_LIST_REQUEST_SIZE 576

enum wait_reason {
	WAIT_NO_WORK = 0,
	WAIT_WANTED = 1, /* an open round could use the device, though not this moment */
	WAIT_BUSY = 2,   /* the request was not acted on */
};

enum refusal {
	REFUSED_VERSION = 1,
	REFUSED_KEY = 2,
	REFUSED_TYPE = 3,
	REFUSED_FEATURE = 4,
	REFUSED_REVOKED = 5,
	REFUSED_NOT_ENCRYPTED = 6,
};

struct WIRE_LAYOUT wire_offer {
	uint32_t cursor;   /* to see the jobs after these; 0: there are none */
	uint32_t delay_ms; /* for a device that takes none, and has no cursor to follow */
	uint8_t count;
};

/* One job of an OFFER. */
struct wire_offer_item {
	uint32_t job;
	uint32_t round;
	struct wire_bytes ticket;
	struct wire_bytes constraint; /* see shm/types/constraint_code.h; empty: none */
};

struct WIRE_LAYOUT wire_wait {
	uint32_t delay_ms;
	uint8_t reason; /* enum wait_reason */
};

struct WIRE_LAYOUT wire_assign {
	struct lease_token lease;
	uint32_t job;
	uint32_t round;
	uint32_t seat;
	uint32_t attempt;
	uint32_t gang;
	uint32_t rank;
	uint32_t gang_size;
	uint32_t time_left_ms; /* UINT32_MAX: that, or more */
	uint32_t heartbeat_ms; /* the longest silence allowed; 0: any */
};

struct WIRE_LAYOUT wire_hold {
	struct lease_token lease;
	uint32_t job;
	uint32_t round;
	uint32_t delay_ms;
};

struct WIRE_LAYOUT wire_gone {
	uint8_t reason; /* enum gone_reason */
};

struct WIRE_LAYOUT wire_ok {
	float speed; /* what a REPORT showed, or 0 */
};

struct WIRE_LAYOUT wire_retry {
	uint16_t pad_to;         /* 0: the size was no problem */
	uint32_t attribute_list; /* 0: nor was the list */
	uint8_t name_count;
};

struct WIRE_LAYOUT wire_refused {
	uint8_t reason; /* enum refusal */
	uint8_t oldest_version;
	uint8_t newest_version;
};

struct wire_reply {
	struct wire_header header;
	union {
		struct wire_offer offer;
		struct wire_wait wait;
		struct wire_assign assign;
		struct wire_hold hold;
		struct wire_gone gone;
		struct wire_ok ok;
		struct wire_retry retry;
		struct wire_refused refused;
	};
	/* What follows those fixed fields. */
	union {
		struct wire_bytes items; /* OFFER: for wire_offer_item_next() */
		struct {                 /* RETRY: for wire_retry_list() */
			struct wire_bytes names;
			struct wire_bytes types; /* one for each name, or none if all are numbers */
		};
		uint8_t report_state; /* GONE: enum report_state */
		struct {              /* ASSIGN */
			struct wire_bytes endpoint;
			struct wire_bytes payload;
			struct wire_bytes proof;
		};
	};
};

/* Writes a reply into a buffer of WIRE_PAYLOAD_MAX bytes, and returns its size. Of the header it
 * reads only the type, clock, serial and device. */
size_t wire_reply_write(const struct wire_reply *reply, uint8_t *datagram);

/* A valid reply points into the datagram. REFUSED is valid in any version. */
enum wire_verdict wire_reply_read(const uint8_t *datagram, size_t size, struct wire_reply *reply);

/* Takes the first of a valid OFFER's items off `items`. Returns false when none is left. */
bool wire_offer_item_next(struct wire_bytes *items, struct wire_offer_item *item);

/* Decodes the attribute list that a valid RETRY carries, but for its `numbers_id`. */
void wire_retry_list(const struct wire_reply *reply, struct attribute_list *list);

#define WIRE_NAMES_MAX (DEVICE_ATTRIBUTES_MAX * (1 + ATTRIBUTE_NAME_MAX))

/*
 * A RETRY, without its header, that gives the list to a device. One that knows no types gets the
 * numbers alone. The reply points into `list` and `names`.
 */
struct wire_reply wire_retry_with_list(const struct attribute_list *list, bool knows_types,
                                       uint8_t names[WIRE_NAMES_MAX]);

/* The names that users see, such as "round_closed". A number from a newer server is "unknown". */
const char *wire_gone_name(unsigned reason);
const char *wire_refusal_name(unsigned reason);

/* The name of why an opened REFUSED came, given whether the request was encrypted. */
const char *wire_refusal_cause(const struct wire_reply *reply, bool asked_encrypted);

/* What such a name means, and what to do. Any other text is returned as it is. */
const char *wire_refusal_advice(const char *cause);
