/* Signs tickets a queue at a time, and verifies them one by one. */
#include "dataplane/wire/ticket.h"

void ticket_queue_sign(struct ticket_queue *queue, const uint8_t key[SIPHASH_KEY_SIZE])
{
	const uint64_t *clear = queue->messages.words[SIPHASH_WORDS - 1];
	size_t count = queue->count;

	siphash_many(&queue->messages, count, key);
	for (size_t i = 0; i < count; i++) {
		uint8_t *place = queue->places[i];

		/* A whole word is one store, and the hash then covers its spare byte. */
		memcpy(place, &clear[i], sizeof(uint64_t));
		memcpy(place + TICKET_CLEAR_SIZE, &queue->messages.hashes[i], sizeof(uint64_t));
	}
	queue->count = 0;
}

bool ticket_verify(struct wire_bytes ticket, const struct ticket_subject *subject,
                   const uint8_t keys[2][SIPHASH_KEY_SIZE], uint32_t key_number,
                   struct ticket_fields *fields)
{
	uint64_t words[SIPHASH_WORDS];
	uint64_t clear = 0;
	uint64_t hash;
	uint8_t key_age;

	if (ticket.size != TICKET_SIZE)
		return false;
	memcpy(&clear, ticket.data, TICKET_CLEAR_SIZE);
	memcpy(&hash, ticket.data + TICKET_CLEAR_SIZE, sizeof(hash));
	*fields = (struct ticket_fields){clear, clear >> 32, clear >> 48};

	/* Before the first rotation the other key was never set, and anyone could guess it. */
	key_age = (key_number - fields->key_number) & ~TICKET_CAN_WAIT;
	if (key_age > 1 || key_age > key_number)
		return false;
	ticket_message(subject, *fields, words, 1);
	return siphash_one(words, keys[fields->key_number % 2]) == hash;
}
