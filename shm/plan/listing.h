/*
 * A job as workers see it. The control thread makes one when the job registers and retires it when
 * the job finishes, so it outlives plans. Only its atomic fields change.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#define JOB_KEY_SIZE 32
#define JOB_ENDPOINT_MAX 255
#define JOB_PAYLOAD_MAX 512

struct listing {
	uint32_t job;
	_Atomic uint32_t round; /* the open round's number, or 0 */
	/* In the latest plan, a term of the entry that has the job's own condition and no group's.
	 */
	_Atomic uint32_t general_term;
	uint16_t constraint_size; /* 0: the job has no private constraint */
	uint16_t endpoint_size;
	uint16_t payload_size;
	uint32_t heartbeat_ms; /* heartbeat_timeout, or 0 */
	uint32_t gang_size;
	uint8_t key[JOB_KEY_SIZE]; /* signs proofs */

	/* Offers left to make: workers draw it down, the control thread replaces it. On a line of
	 * its own, so that drawing does not disturb those who read the fields above. */
	alignas(64) _Atomic uint32_t budget;

	alignas(64) uint8_t text[]; /* the constraint's code, the endpoint, the payload */
};

static inline const uint8_t *listing_constraint(const struct listing *listing)
{
	return listing->text;
}

static inline const uint8_t *listing_endpoint(const struct listing *listing)
{
	return listing->text + listing->constraint_size;
}

static inline const uint8_t *listing_payload(const struct listing *listing)
{
	return listing_endpoint(listing) + listing->endpoint_size;
}
