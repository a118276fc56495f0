/* Searches a match index: the portable engine, and the choice between it and the AVX2 one. */
#include "shm/base/invariant.h"
#include "shm/match/layout.h"

void match_prepare(const struct match_index *index, const struct device_profile *profile,
                   struct match_query *query)
{
	query->profile = profile;
#ifdef HAS_AVX2
	if (index->avx2) {
		match_avx2_prepare(index, query);
		return;
	}
#endif
	start_query(query);
	for (size_t i = 0; i < index->axis_count; i++) {
		const struct axis *axis = &index->axes[i];
		size_t interval = axis_interval(axis, profile->values[axis->value]);

		query->rows[i] = index->first_rows[i] + interval * index->words;
	}
	finish_query(index, query);
}

static bool within_bounds(const struct match_index *index, size_t box,
                          const struct device_profile *profile)
{
	const struct bounds *bounds = &index->bounds[box * index->window_count];

	for (uint32_t i = 0; i < index->window_count; i++, bounds++) {
		const double *values = &profile->values[index->windows[i].start];

		for (int lane = 0; lane < WINDOW_VALUES; lane++)
			if (values[lane] < bounds->low[lane] || values[lane] > bounds->high[lane])
				return false;
	}
	return true;
}

static uint64_t candidates(const struct match_index *index, const struct match_query *query,
                           const _Atomic uint64_t *set, size_t word)
{
	uint64_t bits = atomic_load_explicit(&set[word], memory_order_relaxed);

	for (uint32_t i = 0; i < index->row_count && bits != 0; i++)
		bits &= index->rows[query->rows[i] + word];
	return bits;
}

/* This is out of line, so that choosing the other engine needs no stack frame. */
static __attribute__((noinline)) uint32_t portable_next(const struct match_index *index,
                                                        const struct match_query *query,
                                                        const _Atomic uint64_t *set, uint32_t from)
{
	uint64_t wanted = UINT64_MAX << from % 64;

	for (size_t word = from / 64; word < index->words; word++, wanted = UINT64_MAX) {
		uint64_t bits = candidates(index, query, set, word) & wanted;

		for (; bits != 0; bits &= bits - 1) {
			size_t box = word * 64 + __builtin_ctzll(bits);

			if (within_bounds(index, box, query->profile))
				return box;
		}
	}
	return MATCH_NONE;
}

uint32_t match_next(const struct match_index *index, const struct match_query *query,
                    const _Atomic uint64_t *set, uint32_t from)
{
	debug_assert((uintptr_t)set % MATCH_SET_ALIGNMENT == 0);
#ifdef HAS_AVX2
	if (index->avx2)
		return match_avx2_next(index, query, set, from);
#endif
	return portable_next(index, query, set, from);
}

void match_burst(const struct match_index *index, struct match_query *queries, size_t count,
                 const _Atomic uint64_t *set)
{
	debug_assert((uintptr_t)set % MATCH_SET_ALIGNMENT == 0);
#ifdef HAS_AVX2
	if (index->avx2) {
		match_avx2_burst(index, queries, count, set);
		return;
	}
#endif
	for (struct match_query *query = queries; query < queries + count; query++) {
		match_prepare(index, query->profile, query);
		query->first = portable_next(index, query, set, 0);
	}
}

void match_collect(const struct match_index *index, const struct match_query *query,
                   const _Atomic uint64_t *set, uint64_t *found)
{
	debug_assert((uintptr_t)set % MATCH_SET_ALIGNMENT == 0);
#ifdef HAS_AVX2
	if (index->avx2) {
		match_avx2_collect(index, query, set, found);
		return;
	}
#endif
	for (size_t word = 0; word < index->words; word++)
		found[word] |= candidates(index, query, set, word);
}

bool match_box_holds(const struct match_index *index, uint32_t box,
                     const struct device_profile *profile)
{
	debug_assert(box < index->box_count);
	for (uint32_t i = 0; i < index->runtime_table_count; i++) {
		const uint64_t *row = index->rows + runtime_row(index, &index->runtime_tables[i],
		                                                profile->runtimes);

		if ((row[box / 64] >> box % 64 & 1) == 0)
			return false;
	}
#ifdef HAS_AVX2
	if (index->avx2)
		return match_avx2_within_bounds(index, box, profile);
#endif
	return within_bounds(index, box, profile);
}
