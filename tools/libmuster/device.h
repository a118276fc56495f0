/*
 * The state machine's insides. A device that is not idle has exactly one request in hand, which it
 * repeats until a reply with that request's serial tells it what to ask next.
 */
#pragma once

#include "dataplane/wire/auth.h"
#include "tools/libmuster/profile.h"

/* What devices have learned of their server. */
struct muster_session {
	struct attribute_list attributes; /* its id is 0 until the server has sent it */
	uint32_t clock;                   /* of the latest reply, or 0 */
};

struct muster_device {
	struct muster_session *session;
	const struct muster_profile *profile;
	struct muster_task *task;
	const char *reason;
	struct device_id id;
	struct device_key key;
	uint64_t random;
	int64_t stay_until;
	int64_t started; /* when the task was assigned */
	float speed;
	uint8_t state; /* enum muster_state */
	bool resumed;  /* the task began before this device knew of it */

	/* The request in hand. */
	uint8_t type;    /* enum wire_type */
	uint8_t sends;   /* of this request */
	uint8_t retries; /* RETRYs in a row */
	uint16_t pad_to;
	uint32_t serial;
	int64_t due;
	int64_t sent;
	union {
		uint32_t cursor; /* CHECKIN */
		struct {
			uint32_t job;
			uint32_t round;
			bool sent; /* under any serial */
			uint8_t ticket_size;
			uint8_t ticket[WIRE_TICKET_MAX];
		} offer; /* ACCEPT */
		struct {
			struct lease_token lease;
			uint32_t took_ms;
			bool failed;
		} seat; /* PING, REPORT and LEAVE */
	};
};
