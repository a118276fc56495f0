/*
 * The state machine's insides, for muster's own programs. A device that is not idle has exactly one
 * request in hand, which it repeats until a reply with that request's serial tells it what to ask
 * next.
 */
#pragma once

#include "dataplane/wire/auth.h"
#include "tools/libmuster/profile.h"

/* Where devices depart from libmuster's own rules. It is all zero for an application's session;
 * muster-sim sets it for a network that neither delays, loses nor forges. */
struct device_tuning {
	uint32_t delay_min_ms;    /* the least that a device waits when a reply gives a delay */
	uint32_t missed_offer_ms; /* the pause after GONE for an ACCEPT; 0: short and random */
	uint32_t missed_hold_ms;  /* the same after GONE for a seat that was held */
	bool obeys_long_delays;   /* even those of over an hour */
	bool pings_only_for_heartbeat;
	bool keeps_latest_speed; /* in place of a running mean */
};

/* What devices have learned of their server. */
struct muster_session {
	struct attribute_list attributes; /* its id is 0 until the server has sent it */
	uint32_t clock;                   /* of the latest reply, or 0 */
	struct device_tuning tuning;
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
	int64_t started;   /* when the task was assigned or reported, or MUSTER_ASKING began */
	uint64_t reported; /* the serial of the lease whose report was last acknowledged */
	float speed;
	uint8_t state; /* enum muster_state */
	bool encrypts; /* it then has a key */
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

/* muster_device_new() and muster_device_free(), in the caller's memory. */
void device_init(struct muster_device *device, struct muster_session *session,
                 const struct muster_profile *profile, const struct device_id *id, uint64_t seed);
void device_clear(struct muster_device *device);

/* muster_device_send() once a request is due, with `profile` in place of the device's own. */
size_t device_write_request(struct muster_device *device, int64_t now,
                            const struct wire_profile *profile,
                            uint8_t datagram[MUSTER_DATAGRAM_MAX]);

/*
 * muster_device_send() and muster_device_receive() without the datagrams, for a caller that has
 * its server at hand. A request must be due, and its reply must follow. `profile` is what a
 * CHECKIN or an ACCEPT says of the device. The request points into that and into the device.
 */
void device_next_request(struct muster_device *device, int64_t now,
                         const struct wire_profile *profile, struct wire_request *request);
enum muster_event device_take_reply(struct muster_device *device, int64_t now,
                                    const struct wire_reply *reply);
