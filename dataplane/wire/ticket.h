/*
 * Tickets: the proof of an offer, which the server need not remember. A ticket is its turn, expiry
 * and key number, then a SipHash of those and of the device, address, job and round.
 */
#pragma once

#include "dataplane/wire/message.h"
#include "dataplane/wire/siphash.h"

#define TICKET_CLEAR_SIZE 7
#define TICKET_SIZE (TICKET_CLEAR_SIZE + sizeof(uint64_t))

/* What the request that brings a ticket back must show for itself. */
struct ticket_subject {
	const struct device_id *device;
	const struct device_address *address;
	uint32_t job;
	uint32_t round;
};

/* What a ticket says in the clear. */
struct ticket_terms {
	uint32_t expiry; /* the low bits of the service clock; no key lives until they wrap */
	uint16_t turn;
	uint8_t key_number; /* its low bits */
};

/* Tickets that are waiting to be signed together. Zeroed, it is empty. */
struct ticket_batch {
	struct siphash_batch messages;
	uint8_t *places[SIPHASH_BATCH_MAX];
	size_t count;
};

/* Word w of the hashed message goes to words[w * stride]. */
static inline void ticket_message(const struct ticket_subject *subject, struct ticket_terms terms,
                                  uint64_t *words, size_t stride)
{
	memcpy(&words[0 * stride], subject->device->bytes, 8);
	memcpy(&words[1 * stride], subject->device->bytes + 8, 8);
	memcpy(&words[2 * stride], subject->address->bytes, 8);
	memcpy(&words[3 * stride], subject->address->bytes + 8, 8);
	words[4 * stride] = subject->job | (uint64_t)subject->round << 32;
	words[5 * stride] =
		terms.expiry | (uint64_t)terms.turn << 32 | (uint64_t)terms.key_number << 48;
}

static inline bool ticket_batch_full(const struct ticket_batch *batch)
{
	return batch->count == SIPHASH_BATCH_MAX;
}

/* The ticket will be written at `place` when the batch, which must not be full, is signed. */
static inline void ticket_batch_add(struct ticket_batch *batch,
                                    const struct ticket_subject *subject, struct ticket_terms terms,
                                    uint8_t *place)
{
	size_t index = batch->count++;

	ticket_message(subject, terms, &batch->messages.words[0][index], SIPHASH_BATCH_MAX);
	batch->places[index] = place;
}

/* Writes every ticket in its place, and empties the batch. */
void ticket_batch_sign(struct ticket_batch *batch, const uint8_t key[SIPHASH_KEY_SIZE]);

/* True if the ticket was signed for `subject` with key `key_number` or the one before, where key n
 * is keys[n % 2]. Whether it has expired is for the caller to tell from `terms`. */
bool ticket_verify(struct wire_bytes ticket, const struct ticket_subject *subject,
                   const uint8_t keys[2][SIPHASH_KEY_SIZE], uint32_t key_number,
                   struct ticket_terms *terms);

/* 0 or less once it has expired. */
static inline int32_t ticket_time_left(struct ticket_terms terms, int64_t now)
{
	return (int32_t)(terms.expiry - (uint32_t)now);
}
