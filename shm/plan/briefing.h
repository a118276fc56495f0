/* What a lease is given as it takes its seat. It keeps that, however its job changes later. */
#pragma once

#include <stdatomic.h>
#include <stdint.h>

/* The texts need not end in a NUL. */
struct briefing {
	const char *endpoint;
	const char *payload;
	uint16_t endpoint_size;
	uint16_t payload_size;
	uint32_t heartbeat_ms; /* heartbeat_timeout, or 0 */
};

/* A round has a chain of these, newest first, so that a lease needs no space for its own. */
struct briefing_version {
	struct briefing briefing;
	_Atomic(struct briefing_version *) earlier;
	uint64_t end_serial; /* once it has been replaced: the first lease that is not its own */
};

/* A payload for each seat of a round. Each ends in a NUL, just before the next one starts. */
struct seat_payloads {
	const char *text;
	uint32_t *starts; /* one more than `count` */
	uint32_t count;
};

static inline const char *seat_payload(const struct seat_payloads *payloads, uint32_t seat,
                                       uint16_t *size)
{
	*size = (uint16_t)(payloads->starts[seat + 1] - payloads->starts[seat] - 1);
	return payloads->text + payloads->starts[seat];
}

/* NULL if `newest` is. */
static inline struct briefing_version *briefing_version_of(struct briefing_version *newest,
                                                           uint64_t serial)
{
	for (struct briefing_version *earlier;
	     newest != NULL && (earlier = newest->earlier) != NULL && serial < earlier->end_serial;)
		newest = earlier;
	return newest;
}
