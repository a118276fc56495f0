/*
 * Searches a match index with AVX2. Only these functions are compiled for it, so the program still
 * runs on any x86-64.
 */
#include "shm/match/layout.h"

#ifdef MATCH_HAS_AVX2

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2,bmi,popcnt")))
#define AVX2_INLINE inline __attribute__((always_inline)) AVX2

bool match_avx2_supported(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	       __builtin_cpu_supports("popcnt");
}

static inline AVX2 __m256i at_or_below(const double *keys, __m256d value)
{
	return _mm256_castpd_si256(_mm256_cmp_pd(value, _mm256_load_pd(keys), _CMP_GE_OQ));
}

/*
 * Returns twice the number of the AXIS_FANOUT keys that are at or below the value. The mask has two
 * bits a key, and callers fold the halving into their own arithmetic.
 */
static inline AVX2 size_t count_twice(const double *keys, __m256d value)
{
	__m256i first = _mm256_packs_epi32(at_or_below(keys, value), at_or_below(keys + 4, value));
	__m256i last =
		_mm256_packs_epi32(at_or_below(keys + 8, value), at_or_below(keys + 12, value));

	return _mm_popcnt_u64((uint32_t)_mm256_movemask_epi8(_mm256_packs_epi16(first, last)));
}

/* Returns twice the number of the value's interval. */
static inline AVX2 size_t interval_twice(const struct axis *axis, __m256d value)
{
	size_t passed = count_twice(axis->pivots, value) * (AXIS_FANOUT / 2);

	return 2 * passed + count_twice(&axis->cuts[passed], value);
}

AVX2 size_t match_avx2_interval(const struct axis *axis, double value)
{
	return interval_twice(axis, _mm256_set1_pd(value)) / 2;
}

/* Gives each query its row of one axis. With `few_cuts`, all cuts precede the first pivot. */
static AVX2_INLINE void place_on_axis(const struct match_index *index, size_t row, bool few_cuts,
                                      struct match_query *queries, const struct match_query *end)
{
	const struct axis *axis = &index->axes[row];
	const char *rows = (const char *)axis->rows;
	size_t half_row = index->words * sizeof(uint64_t) / 2;
	size_t position = axis->value;

	for (struct match_query *query = queries; query < end; query++) {
		__m256d value = _mm256_set1_pd(query->profile->values[position]);
		size_t twice =
			few_cuts ? count_twice(axis->cuts, value) : interval_twice(axis, value);

		query->rows[row] = (const uint64_t *)(rows + twice * half_row);
	}
}

static AVX2_INLINE void prepare(const struct match_index *index, struct match_query *queries,
                                const struct match_query *end)
{
	for (size_t row = 0; row < index->axis_count; row++) {
		if (index->axes[row].cut_count < AXIS_FANOUT)
			place_on_axis(index, row, true, queries, end);
		else
			place_on_axis(index, row, false, queries, end);
	}
	if (index->row_count > index->axis_count)
		for (struct match_query *query = queries; query < end; query++)
			finish_query(index, query);
}

AVX2 void match_avx2_prepare(const struct match_index *index, struct match_query *query)
{
	prepare(index, query, query + 1);
}

static inline AVX2 __m256i load_block(const uint64_t *row, size_t word)
{
	return _mm256_load_si256((const __m256i *)&row[word]);
}

/*
 * Returns one block of the boxes that are in the set and in all the query's rows. Other threads
 * change the set meanwhile, which is safe: an aligned load tears no word, and bits are independent.
 */
static inline AVX2 __m256i candidates(const struct match_index *index,
                                      const struct match_query *query, const _Atomic uint64_t *set,
                                      size_t word)
{
	__m256i bits = load_block((const uint64_t *)set, word);

#pragma GCC unroll 4
	for (size_t i = 0; i < QUERY_ROWS_MIN; i++)
		bits &= load_block(query->rows[i], word);
	for (size_t i = QUERY_ROWS_MIN; i < index->row_count; i++)
		bits &= load_block(query->rows[i], word);
	return bits;
}

static inline AVX2 bool outside(const struct window *window, const double *first_value)
{
	__m256d values = _mm256_loadu_pd(first_value);
	__m256d below = _mm256_cmp_pd(values, _mm256_load_pd(window->low), _CMP_LT_OQ);
	__m256d above = _mm256_cmp_pd(values, _mm256_load_pd(window->high), _CMP_GT_OQ);

	return _mm256_movemask_pd(_mm256_or_pd(below, above)) != 0;
}

static inline AVX2 bool within_bounds(const struct match_index *index, size_t box,
                                      const struct device_profile *profile)
{
	const struct window *windows = &index->windows[box * index->window_count];
	size_t i = 0;

	do {
		if (outside(&windows[i], &profile->values[index->window_starts[i]]))
			return false;
	} while (++i < index->window_count);
	return true;
}

AVX2 bool match_avx2_within_bounds(const struct match_index *index, uint32_t box,
                                   const struct device_profile *profile)
{
	return within_bounds(index, box, profile);
}

/* Returns a mask of a block's bits from `first` on. A shift by 64 or more leaves nothing. */
static inline AVX2 __m256i bits_from(uint32_t first)
{
	__m256i starts = _mm256_setr_epi64x(0, 64, 128, 192);
	__m256i shifts = _mm256_subs_epu16(_mm256_set1_epi64x(first), starts);

	return _mm256_sllv_epi64(_mm256_set1_epi64x(-1), shifts);
}

/* Returns the position of the lowest set bit. The block must have one. */
static inline AVX2 uint32_t lowest_bit(__m256i bits)
{
	uint32_t empty_bytes =
		_mm256_movemask_epi8(_mm256_cmpeq_epi8(bits, _mm256_setzero_si256()));
	uint32_t byte = _tzcnt_u32(~empty_bytes);
	__m256i moved = _mm256_permutevar8x32_epi32(
		bits, _mm256_castsi128_si256(_mm_cvtsi32_si128(byte / 4)));

	return byte / 4 * 32 + _tzcnt_u32(_mm256_cvtsi256_si32(moved));
}

/* Moves on from the block at `*word`, whose candidates are `*bits`, to the first that has any. */
static AVX2_INLINE bool find_candidates(const struct match_index *index,
                                        const struct match_query *query,
                                        const _Atomic uint64_t *set, size_t *word, __m256i *bits)
{
	while (_mm256_testz_si256(*bits, *bits)) {
		*word += BLOCK_WORDS;
		if (*word == index->words)
			return false;
		/* Where no round is open, the rows need not be fetched. */
		*bits = load_block((const uint64_t *)set, *word);
		if (!_mm256_testz_si256(*bits, *bits))
			*bits = candidates(index, query, set, *word);
	}
	return true;
}

AVX2 uint32_t match_avx2_next(const struct match_index *index, const struct match_query *query,
                              const _Atomic uint64_t *set, uint32_t from)
{
	size_t word = (size_t)(from / BLOCK_BOXES) * BLOCK_WORDS;

	if (word >= index->words)
		return MATCH_NONE;

	__m256i bits = candidates(index, query, set, word) & bits_from(from % BLOCK_BOXES);

	while (find_candidates(index, query, set, &word, &bits)) {
		uint32_t bit = lowest_bit(bits);

		if (within_bounds(index, word * 64 + bit, query->profile))
			return word * 64 + bit;
		bits &= bits_from(bit + 1);
	}
	return MATCH_NONE;
}

/* The exact checks come in a pass of their own, by when their bounds are in the cache. */
AVX2 void match_avx2_burst(const struct match_index *restrict index,
                           struct match_query *restrict queries, size_t count,
                           const _Atomic uint64_t *set)
{
	prepare(index, queries, queries + count);
	for (struct match_query *query = queries; query < queries + count; query++) {
		__m256i bits = candidates(index, query, set, 0);
		size_t word = 0;

		query->first = MATCH_NONE;
		if (find_candidates(index, query, set, &word, &bits)) {
			query->first = word * 64 + lowest_bit(bits);
			__builtin_prefetch(&index->windows[query->first * index->window_count]);
		}
	}
	for (struct match_query *query = queries; query < queries + count; query++)
		if (query->first != MATCH_NONE &&
		    !within_bounds(index, query->first, query->profile))
			query->first = match_avx2_next(index, query, set, query->first + 1);
}

AVX2 void match_avx2_collect(const struct match_index *index, const struct match_query *query,
                             const _Atomic uint64_t *set, uint64_t *found)
{
	for (size_t word = 0; word < index->words; word += BLOCK_WORDS) {
		__m256i *block = (__m256i *)&found[word];

		_mm256_storeu_si256(block, _mm256_loadu_si256(block) |
		                                   candidates(index, query, set, word));
	}
}

#endif
