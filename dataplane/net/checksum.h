/*
 * The Internet checksum (RFC 1071). Pure. Sums are of words as they lie in memory, so a result is
 * stored as it is, with no byte swap.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

#include "shm/base/invariant.h"

static inline uint64_t checksum_load(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Carries are counted apart, so that no addition waits for the carry of the one before. */
struct checksum_total {
	uint64_t low;
	uint64_t carries;
};

static inline void checksum_add(struct checksum_total *total, uint64_t word)
{
	total->carries += __builtin_add_overflow(total->low, word, &total->low);
}

/* Sums 8 bytes or more, into at most 35 bits, so that a caller can add more before it folds. */
static inline uint64_t checksum_sum(const uint8_t *bytes, size_t size)
{
	const uint8_t *last_word = bytes + size - 8;
	struct checksum_total total = {0};

	debug_assert(size >= 8);
	for (; last_word - bytes > 24; bytes += 32) {
		checksum_add(&total, checksum_load(bytes));
		checksum_add(&total, checksum_load(bytes + 8));
		checksum_add(&total, checksum_load(bytes + 16));
		checksum_add(&total, checksum_load(bytes + 24));
	}
	for (; bytes < last_word; bytes += 8)
		checksum_add(&total, checksum_load(bytes));
	/* One load that ends with the data, less the bytes that it shares with the word before. */
	checksum_add(&total, checksum_load(last_word) >> 8 * (bytes - last_word));
	return (uint32_t)total.low + (total.low >> 32) + total.carries;
}

/* Folds a sum to 16 bits. Data that holds its own correct checksum gives 0xffff. */
static inline uint16_t checksum_fold(uint64_t sum)
{
	/* Adding a number to itself rotated by half leaves the folded sum in the upper half. */
	uint32_t half = (sum + (sum << 32 | sum >> 32)) >> 32;

	return (half + (half << 16 | half >> 16)) >> 16;
}
