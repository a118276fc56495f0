/*
 * Tickets: the proof of an offer, which the server need not remember. A ticket is its turn, expiry
 * and key number, then a SipHash of those and of the device, address, job and round.
 */
#pragma once

#include "dataplane/wire/message.h"
#include "dataplane/wire/siphash.h"
#include "shm/base/invariant.h"

#define TICKET_CLEAR_SIZE 7
#define TICKET_SIZE (TICKET_CLEAR_SIZE + sizeof(uint64_t))

/* What a ticket is bound to without carrying it. The ACCEPT that returns it must show the same. */
struct ticket_subject {
	const struct device_id *device;
	const struct device_address *address;
	uint32_t job;
	uint32_t round;
};

/* What a ticket says in the clear. */
struct ticket_fields {
	uint32_t expiry; /* the low bits of the service clock; no key lives until they wrap */
	uint16_t turn;
	uint8_t key_number; /* its low bits, perhaps with TICKET_CAN_WAIT flipped */
};

/* Flipped in the key number of a ticket for a device in the waiting room. Only two numbers are good
 * at a time, so that is not ambiguous, and every other ticket is as release 0.1.0 made it. */
#define TICKET_CAN_WAIT 0x80

/* For a ticket that is good under the present `key_number`. */
static inline bool ticket_can_wait(struct ticket_fields fields, uint32_t key_number)
{
	return ((key_number - fields.key_number) & TICKET_CAN_WAIT) != 0;
}

/* Tickets that are waiting to be signed together. Zeroed, it is empty. */
struct ticket_queue {
	struct siphash_messages messages;
	uint8_t *places[SIPHASH_MESSAGES_MAX];
	size_t count;
};

/* Word w of the hashed message goes to words[w * stride]. */
static inline void ticket_message(const struct ticket_subject *subject, struct ticket_fields fields,
                                  uint64_t *words, size_t stride)
{
	memcpy(&words[0 * stride], subject->device->bytes, 8);
	memcpy(&words[1 * stride], subject->device->bytes + 8, 8);
	memcpy(&words[2 * stride], subject->address->bytes, 8);
	memcpy(&words[3 * stride], subject->address->bytes + 8, 8);
	words[4 * stride] = subject->job | (uint64_t)subject->round << 32;
	words[5 * stride] =
		fields.expiry | (uint64_t)fields.turn << 32 | (uint64_t)fields.key_number << 48;
}

static inline bool ticket_queue_full(const struct ticket_queue *queue)
{
	return queue->count == SIPHASH_MESSAGES_MAX;
}

/* Queues a ticket, which ticket_queue_sign() will write at `place`. */
static inline void ticket_queue_add(struct ticket_queue *queue,
                                    const struct ticket_subject *subject,
                                    struct ticket_fields fields, uint8_t *place)
{
	size_t index = queue->count++;

	debug_assert(index < SIPHASH_MESSAGES_MAX);
	ticket_message(subject, fields, &queue->messages.words[0][index], SIPHASH_MESSAGES_MAX);
	queue->places[index] = place;
}

/* Writes every ticket in its place, and empties the queue. */
void ticket_queue_sign(struct ticket_queue *queue, const uint8_t key[SIPHASH_KEY_SIZE]);

/* True if the ticket was signed for `subject` with key `key_number` or the one before, where key n
 * is keys[n % 2]. Whether it has expired is for the caller to tell from `fields`. */
bool ticket_verify(struct wire_bytes ticket, const struct ticket_subject *subject,
                   const uint8_t keys[2][SIPHASH_KEY_SIZE], uint32_t key_number,
                   struct ticket_fields *fields);

/* Returns milliseconds, 0 or less once the ticket has expired. */
static inline int32_t ticket_time_left(struct ticket_fields fields, int64_t now)
{
	return (int32_t)(fields.expiry - (uint32_t)now);
}
