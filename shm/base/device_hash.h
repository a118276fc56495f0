/* The hashes of a device's id. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shm/types/device.h"

/* Places the device in every table, and picks the sample. The seed is drawn at each start. */
static inline uint64_t device_hash(uint64_t seed, const struct device_id *id)
{
	return XXH3_64bits_withSeed(id->bytes, sizeof(id->bytes), seed);
}

/* What a device's draws for `percent` are made from. A change would reshuffle every rollout. */
static inline uint64_t draw_hash(const struct device_id *id)
{
	return XXH3_64bits(id->bytes, sizeof(id->bytes));
}

/*
 * A series' secret multiplier and offset turn the hash into its own draw, modulo 2^64. The offset
 * also turns the draws round until those in the range are the greatest, so one comparison tells.
 */
static inline bool draw_range_has(const struct draw_range *range, uint64_t hash)
{
	return hash * range->multiplier + range->offset >= range->left_out;
}
