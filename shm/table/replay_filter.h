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

#ifdef __SSE2__
#include <emmintrin.h>
#endif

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

/* Each tag has this bit, so that none is 0 or could be mistaken for `oldest`. */
#define REPLAY_TAG_BIT 16

static inline bool replay_line_has(const struct replay_line *line, uint32_t tag)
{
#ifdef __SSE2__
	const __m128i *quads = (const __m128i *)line;
	__m128i tags = _mm_set1_epi32((int)tag);

	return _mm_movemask_epi8(_mm_cmpeq_epi32(quads[0], tags) | _mm_cmpeq_epi32(quads[1], tags) |
	                         _mm_cmpeq_epi32(quads[2], tags) |
	                         _mm_cmpeq_epi32(quads[3], tags)) != 0;
#else
	for (size_t way = 0; way < REPLAY_WAYS; way++)
		if (atomic_load_explicit(&line->tags[way], memory_order_relaxed) == tag)
			return true;
	return false;
#endif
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
	tag |= REPLAY_TAG_BIT;
	if (replay_line_has(line, tag))
		return false;
	atomic_store_explicit(&line->tags[oldest], tag, memory_order_relaxed);
	atomic_store_explicit(&line->oldest, oldest + 1 < REPLAY_WAYS ? oldest + 1 : 0,
	                      memory_order_relaxed);
	return true;
}
