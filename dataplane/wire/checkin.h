/*
 * Reads CHECKIN, and the profile that ACCEPT carries too. It is inline because nearly all traffic
 * is check-ins.
 */
#pragma once

#include "dataplane/wire/codec.h"
#include "dataplane/wire/request.h"

struct WIRE_LAYOUT profile_head {
	uint32_t attribute_list;
	float speed;
	uint8_t value_count;
	uint8_t runtime_count;
};

static inline bool numbers_valid(const struct wire_profile *profile)
{
	for (size_t i = 0; i < profile->value_count; i++)
		if (isinf(wire_profile_value(profile, i)))
			return false;
	return profile->speed >= 0 && profile->speed < INFINITY;
}

static inline bool take_profile(struct wire_bytes *rest, struct wire_profile *profile)
{
	struct profile_head head;
	struct wire_bytes values;
	struct wire_bytes runtimes;

	if (!take(rest, &head, sizeof(head)) || head.runtime_count > WIRE_RUNTIMES_MAX ||
	    !take_span(rest, &values, head.value_count * sizeof(double)) ||
	    !take_span(rest, &runtimes, head.runtime_count * sizeof(uint32_t)))
		return false;
	*profile = (struct wire_profile){
		.attribute_list = head.attribute_list,
		.speed = head.speed,
		.value_count = head.value_count,
		.runtime_count = head.runtime_count,
		.values = values.data,
		.runtimes = runtimes.data,
	};
	return numbers_valid(profile);
}

static inline bool take_checkin(struct wire_bytes *rest, struct wire_checkin *checkin,
                                struct wire_profile *profile)
{
	return take(rest, checkin, sizeof(*checkin)) && take_profile(rest, profile);
}

/*
 * Returns true exactly where wire_request_read() would find a valid CHECKIN. Any other datagram
 * must go to that function for its verdict.
 */
static inline bool wire_checkin_read(const uint8_t *datagram, size_t size,
                                     struct wire_checkin *checkin, struct wire_profile *profile)
{
	const struct wire_header *header = wire_header_of(datagram);
	struct wire_bytes rest;

	return size >= WIRE_REQUEST_MIN && size <= WIRE_PAYLOAD_MAX &&
	       header->magic == WIRE_MAGIC && header->version == WIRE_VERSION &&
	       header->type == WIRE_CHECKIN && open_body(datagram, size, &rest) == WIRE_VALID &&
	       take_checkin(&rest, checkin, profile) && skip_extensions(rest) == WIRE_VALID;
}
