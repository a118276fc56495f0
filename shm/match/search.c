/* Searches a match index: the portable engine, and the choice between it and the AVX2 one. */
#include "shm/base/invariant.h"
#include "shm/match/layout.h"

static void portable_prepare(const struct match_index *index, struct match_query *query)
{
	start_query(query);
	for (size_t i = 0; i < index->axis_count; i++) {
		const struct axis *axis = &index->axes[i];
		size_t interval = axis_interval(axis, query->profile->values[axis->value]);

		query->rows[i] = index->first_rows[i] + interval * index->words;
	}
	finish_query(index, query);
}

void match_prepare(const struct match_index *index, const struct device_id *id,
                   const struct device_profile *profile, struct match_query *query)
{
	query->profile = profile;
	query->draw_hash = draw_hash(id);
#ifdef HAS_AVX2
	if (index->avx2) {
		match_avx2_prepare(index, query);
		return;
	}
#endif
	portable_prepare(index, query);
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

/* In each layer a box passes by a hit or by none, as the row before the empty one says. */
static uint64_t passing_tags(const struct match_index *index, const struct match_query *query,
                             size_t word)
{
	const struct set_table *tags = &index->tags;
	uint64_t bits = UINT64_MAX;

	for (size_t layer = word; layer < tags->step; layer += index->words) {
		uint64_t hits = 0;

		for (size_t i = 0; i < query->profile->tag_count; i++)
			hits |= index->rows[query->tag_rows[i] + layer];
		bits &= hits ^ index->rows[tags->empty_row - tags->step + layer];
	}
	return bits;
}

static bool takes_draw(const struct match_index *index, size_t box, uint64_t hash)
{
	if (!index->has_draws)
		return true;

	const struct line_draws *line = &index->draws[box / LINE_BOXES];
	size_t place = box % LINE_BOXES;

	return draw_range_has(&(struct draw_range){line->multipliers[place], line->below[place],
	                                           line->above[place]},
	                      hash);
}

static uint64_t candidates(const struct match_index *index, const struct match_query *query,
                           const _Atomic uint64_t *set, size_t word)
{
	uint64_t bits = atomic_load_explicit(&set[word], memory_order_relaxed);

	for (uint32_t i = 0; i < index->row_count && bits != 0; i++)
		bits &= index->rows[query->rows[i] + word];
	return bits != 0 ? bits & passing_tags(index, query, word) : 0;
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

			if (takes_draw(index, box, query->draw_hash) &&
			    within_bounds(index, box, query->profile) &&
			    passes_check(index, box, query->profile))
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
		portable_prepare(index, query);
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

bool match_has_draws(const struct match_index *index)
{
	return index->has_draws;
}

bool match_box_draws(const struct match_index *index, uint32_t box, const struct device_id *id)
{
	debug_assert(box < index->box_count);
	return takes_draw(index, box, draw_hash(id));
}

static bool in_row(const struct match_index *index, uint32_t row, uint32_t box)
{
	return (index->rows[row + box / 64] >> box % 64 & 1) != 0;
}

static bool within_sets(const struct match_index *index, uint32_t box,
                        const struct device_profile *profile)
{
	for (uint32_t i = 0; i < index->text_count; i++)
		if (!in_row(index, text_row(&index->texts[i], profile), box))
			return false;
	if (index->tags.step != 0) {
		struct match_query query = {.profile = profile};

		pick_tag_rows(&index->tags, &query);
		if ((passing_tags(index, &query, box / 64) >> box % 64 & 1) == 0)
			return false;
	}
	return passes_check(index, box, profile);
}

bool match_box_holds(const struct match_index *index, uint32_t box,
                     const struct device_profile *profile)
{
	debug_assert(box < index->box_count);
	for (uint32_t i = 0; i < index->runtime_table_count; i++)
		if (!in_row(index, runtime_row(index, &index->runtime_tables[i], profile->runtimes),
		            box))
			return false;
	if (!within_sets(index, box, profile))
		return false;
#ifdef HAS_AVX2
	if (index->avx2)
		return match_avx2_within_bounds(index, box, profile);
#endif
	return within_bounds(index, box, profile);
}
