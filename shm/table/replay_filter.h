/*
 * The MACs of the latest authenticated requests. All workers write it, because a replay may come
 * from any port and so reach any of them; two seldom meet, as a request's line is a random one.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define REPLAY_LINE_BITS 20
#define REPLAY_WAYS 15

struct replay_line {
	alignas(64) _Atomic uint32_t tags[REPLAY_WAYS];
	_Atomic uint32_t oldest;
};

/* A zeroed filter is empty. */
struct replay_filter {
	struct replay_line lines[1 << REPLAY_LINE_BITS];
};

/* `seed` is secret, so that a device cannot search for MACs that push out another's. */
static inline struct replay_line *replay_line_of(struct replay_filter *filter, uint64_t seed,
                                                 const uint8_t *mac)
{
	uint64_t bits;

	memcpy(&bits, mac, sizeof(bits));
	return &filter->lines[bits * (seed | 1) >> (64 - REPLAY_LINE_BITS)];
}

/*
 * Adds a 16-byte MAC to its line. Returns false if it was there already, and wrongly so once in 140
 * million times.
 */
static inline bool replay_line_add(struct replay_line *line, const uint8_t *mac)
{
	uint32_t oldest = atomic_load_explicit(&line->oldest, memory_order_relaxed);
	uint32_t tag;

	memcpy(&tag, mac + sizeof(uint64_t), sizeof(tag));
	tag |= 1;
#pragma GCC unroll 16
	for (size_t way = 0; way < REPLAY_WAYS; way++)
		if (atomic_load_explicit(&line->tags[way], memory_order_relaxed) == tag)
			return false;
	atomic_store_explicit(&line->tags[oldest], tag, memory_order_relaxed);
	atomic_store_explicit(&line->oldest, (oldest + 1) % REPLAY_WAYS, memory_order_relaxed);
	return true;
}
