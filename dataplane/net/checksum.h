/*
 * The Internet checksum (RFC 1071). Pure. Sums are of words as they lie in memory, so a result is
 * stored as it is, with no byte swap.
 */
#pragma once

#include <stddef.h>
#include <stdint.h>
#include <string.h>

static inline uint64_t checksum_load(const uint8_t *bytes)
{
	uint64_t word;

	memcpy(&word, bytes, sizeof(word));
	return word;
}

/* Sums 8 bytes or more, into at most 35 bits, so that a caller can add more before it folds. */
static inline uint64_t checksum_sum(const uint8_t *bytes, size_t size)
{
	const uint8_t *end = bytes + size;
	unsigned __int128 sum = 0;

	for (; end - bytes >= 32; bytes += 32) {
		sum += checksum_load(bytes);
		sum += checksum_load(bytes + 8);
		sum += checksum_load(bytes + 16);
		sum += checksum_load(bytes + 24);
	}
	for (; end - bytes >= 8; bytes += 8)
		sum += checksum_load(bytes);
	/* One load that ends with the data, less the bytes that it shares with the last word. */
	if (bytes != end)
		sum += checksum_load(end - 8) >> (64 - 8 * (end - bytes));
	return (uint32_t)sum + ((uint64_t)sum >> 32) + (uint64_t)(sum >> 64);
}

/* 0xffff for data that holds its own correct checksum. */
static inline uint16_t checksum_fold(uint64_t sum)
{
	/* Adding a number to itself rotated by half leaves the folded sum in the upper half. */
	uint32_t half = (sum + (sum << 32 | sum >> 32)) >> 32;

	return (half + (half << 16 | half >> 16)) >> 16;
}
