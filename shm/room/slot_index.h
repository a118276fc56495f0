/*
 * A hash table from a device to its slot in one shard of the waiting room. Only the shard's worker
 * writes it. A cell never moves, so another thread may search too, if it checks what it finds.
 *
 * A bucket is a cache line of cells, each a slot's number under a tag from the hash. A cell that
 * does not fit goes on to the next bucket, and is counted in `passed` of each that it passed.
 */
#pragma once

#include <stdalign.h>
#include <stdatomic.h>
#include <stdint.h>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "shm/base/pages.h"

#define BUCKET_CELLS 15
#define BUCKET_LOAD 11 /* when the shard is full */
#define NO_SLOT UINT32_MAX

struct index_bucket {
	alignas(CACHE_LINE) _Atomic uint32_t cells[BUCKET_CELLS]; /* 0: empty */
	_Atomic uint32_t passed;
};

struct slot_index {
	struct index_bucket *buckets;
	uint32_t bucket_count;
	uint32_t tag_mask; /* the bits that slot numbers leave over */
};

/* A search under way, which yields the slots that may hold a device. */
struct index_cursor {
	uint32_t tag;
	uint32_t bucket;
	uint32_t buckets_left;
	unsigned matches;
};

static inline uint32_t index_home(const struct slot_index *index, uint64_t hash)
{
	return (uint64_t)(uint32_t)hash * index->bucket_count >> 32;
}

static inline uint32_t index_after(const struct slot_index *index, uint32_t bucket)
{
	return bucket + 1 == index->bucket_count ? 0 : bucket + 1;
}

/* Prefetches the next bucket too, since about one search in ten goes on to it. */
static inline void index_prefetch(const struct slot_index *index, uint64_t hash)
{
	const struct index_bucket *home = &index->buckets[index_home(index, hash)];

	__builtin_prefetch(home);
	__builtin_prefetch(home + 1);
}

/* A tag is never 0, which marks an empty cell. */
static inline uint32_t index_tag(const struct slot_index *index, uint64_t hash)
{
	return (hash >> 32 & index->tag_mask) ?: index->tag_mask;
}

/* Returns a bit for each cell of the bucket that has the tag. */
static inline unsigned index_match(const struct slot_index *index, uint32_t bucket, uint32_t tag)
{
	const _Atomic uint32_t *cells = index->buckets[bucket].cells;
	unsigned matches = 0;

#ifdef __SSE2__
	const __m128i *quads = (const __m128i *)cells;
	__m128i mask = _mm_set1_epi32(index->tag_mask);
	__m128i tags = _mm_set1_epi32(tag);
	__m128i first = _mm_packs_epi32(_mm_cmpeq_epi32(quads[0] & mask, tags),
	                                _mm_cmpeq_epi32(quads[1] & mask, tags));
	__m128i last = _mm_packs_epi32(_mm_cmpeq_epi32(quads[2] & mask, tags),
	                               _mm_cmpeq_epi32(quads[3] & mask, tags));

	matches = _mm_movemask_epi8(_mm_packs_epi16(first, last));
#else
	for (int i = 0; i < BUCKET_CELLS; i++) {
		uint32_t cell = atomic_load_explicit(&cells[i], memory_order_relaxed);

		matches |= (unsigned)((cell & index->tag_mask) == tag) << i;
	}
#endif
	return matches & ((1U << BUCKET_CELLS) - 1);
}

static inline struct index_cursor index_search(const struct slot_index *index, uint64_t hash)
{
	struct index_cursor search = {
		.tag = index_tag(index, hash),
		.bucket = index_home(index, hash),
		.buckets_left = index->bucket_count - 1,
	};

	search.matches = index_match(index, search.bucket, search.tag);
	return search;
}

/* Returns the search's next slot, or NO_SLOT. */
static inline uint32_t index_next(const struct slot_index *index, struct index_cursor *search)
{
	while (search->matches == 0) {
		if (index->buckets[search->bucket].passed == 0 || search->buckets_left-- == 0)
			return NO_SLOT;
		search->bucket = index_after(index, search->bucket);
		search->matches = index_match(index, search->bucket, search->tag);
	}

	unsigned cell = __builtin_ctz(search->matches);

	search->matches &= search->matches - 1;
	return index->buckets[search->bucket].cells[cell] & ~index->tag_mask;
}

static inline void bucket_count_passed(struct index_bucket *bucket, int step)
{
	debug_assert(step > 0 || bucket->passed > 0);
	atomic_store_explicit(&bucket->passed, bucket->passed + step, memory_order_relaxed);
}

/* There are more cells than slots, so one is empty. */
static inline void index_add(const struct slot_index *index, uint64_t hash, uint32_t slot)
{
	uint32_t bucket = index_home(index, hash);
	unsigned empty;

	debug_assert((slot & index->tag_mask) == 0);
	while ((empty = index_match(index, bucket, 0)) == 0) {
		bucket_count_passed(&index->buckets[bucket], 1);
		bucket = index_after(index, bucket);
	}
	atomic_store_explicit(&index->buckets[bucket].cells[__builtin_ctz(empty)],
	                      index_tag(index, hash) | slot, memory_order_release);
}

/* The slot must have been added under this hash. */
static inline void index_remove(const struct slot_index *index, uint64_t hash, uint32_t slot)
{
	uint32_t tag = index_tag(index, hash);

	for (uint32_t bucket = index_home(index, hash);; bucket = index_after(index, bucket)) {
		_Atomic uint32_t *cells = index->buckets[bucket].cells;

		for (unsigned left = index_match(index, bucket, tag); left != 0; left &= left - 1) {
			if (cells[__builtin_ctz(left)] == (tag | slot)) {
				atomic_store_explicit(&cells[__builtin_ctz(left)], 0,
				                      memory_order_relaxed);
				return;
			}
		}
		bucket_count_passed(&index->buckets[bucket], -1);
	}
}
