/* The one hash of a device's id: it places the device in every table, and picks the sample. */
#pragma once

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shm/types/device.h"

static inline uint64_t device_hash(uint64_t seed, const struct device_id *id)
{
	return XXH3_64bits_withSeed(id->bytes, sizeof(id->bytes), seed);
}
