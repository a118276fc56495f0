/* SipHash-2-4 of many short messages at once, since libsodium hashes only one at a time. */
#pragma once

#include <stdalign.h>
#include <stddef.h>
#include <stdint.h>

#define SIPHASH_KEY_SIZE 16
#define SIPHASH_MESSAGES_MAX 64

/* With the length byte that SipHash appends, a message is a whole number of words. */
#define SIPHASH_WORDS 6
#define SIPHASH_MESSAGE_SIZE (SIPHASH_WORDS * 8 - 1)

/* Word w of message m is words[w][m], so one load fetches it for several messages. The top byte of
 * each last word is 0. */
struct siphash_messages {
	alignas(32) uint64_t words[SIPHASH_WORDS][SIPHASH_MESSAGES_MAX];
	uint64_t hashes[SIPHASH_MESSAGES_MAX];
};

uint64_t siphash_one(const uint64_t words[SIPHASH_WORDS], const uint8_t key[SIPHASH_KEY_SIZE]);

/* Each fills in the first `count` hashes. siphash_many() uses AVX2 where the processor has it. */
void siphash_many(struct siphash_messages *messages, size_t count,
                  const uint8_t key[SIPHASH_KEY_SIZE]);
void siphash_many_portable(struct siphash_messages *messages, size_t count,
                           const uint8_t key[SIPHASH_KEY_SIZE]);

#define SIPHASH_GROUP 8

/* SipHash-2-4 with 128-bit results, of messages of one size that each have a key of their own. */
struct siphash_group {
	size_t size; /* at least 8 */
	/* Unless this is NULL, each key is first written: it is the hash, under this root, of the
	 * 16 bytes at `name_offset` of its message. */
	const uint8_t *root;
	size_t name_offset;
	size_t count;
	const uint8_t *messages[SIPHASH_GROUP];
	uint8_t *keys[SIPHASH_GROUP];
	uint8_t *hashes[SIPHASH_GROUP];
};

/* Empties the group. No hash may overlap a key or a message. Uses AVX2 where the processor has it.
 */
void siphash128_group(struct siphash_group *group);
