/*
 * The inside of a match index, shared by its builder and its two engines.
 *
 * A row is a box set. Each value that some box bounds is an axis, and each of its intervals has a
 * row: the boxes whose range touches the interval. Each byte of the runtime bits that some box
 * needs has a row for each of its values, and so has each text. A device picks one row from every
 * such table, and the boxes that are in them all are its candidates, if its tags' rows agree.
 * Only a candidate is tested for its draws, and checked against what the rows cannot settle.
 */
#pragma once

#include <stdalign.h>

#include "shm/base/avx2.h"
#include "shm/base/device_hash.h"
#include "shm/match/axis.h"
#include "shm/match/set_table.h"

/* A vector holds a block of a row, or a window of a device's values. */
#define BLOCK_WORDS 4
#define WINDOW_VALUES 4
#define WINDOWS_MAX ((DEVICE_VALUES + WINDOW_VALUES - 1) / WINDOW_VALUES)

/* A cache line of a row is two blocks, and a row is whole lines. */
#define LINE_WORDS ((size_t)2 * BLOCK_WORDS)
#define LINE_BOXES (64 * LINE_WORDS)

/* A query has at least this many rows, so that they need no loop. FULL_ROW makes up the number. */
#define QUERY_ROWS_MIN 4

/* The same goes for its tags' rows, and the table's empty row. */
#define TAG_ROWS_MIN 4

/* A row is known by where it starts in the index's `rows`. This one has every bit set. */
#define FULL_ROW 0

/* No search reads this slot of a query's rows. */
#define SPARE_SLOT (MATCH_QUERY_ROWS - 1)

/* The rows for one byte of the runtime bits. */
struct runtime_table {
	uint32_t first_row;
	uint8_t shift;
	uint8_t mask;
};

/*
 * The grids of neighbouring values, a lane each, with cells numbered as in the index's `cells`.
 * A lane without a grid puts every value in cell 0, and picks SPARE_SLOT.
 */
struct window {
	alignas(32) double low[WINDOW_VALUES];
	double high[WINDOW_VALUES];
	double origin[WINDOW_VALUES];
	uint64_t shift[WINDOW_VALUES];
	uint64_t bias[WINDOW_VALUES];
	uint64_t first_cell[WINDOW_VALUES];
	uint64_t last_cell[WINDOW_VALUES];
	uint8_t slots[WINDOW_VALUES]; /* which of a query's rows each lane picks */
	bool has_grid;
	uint32_t start; /* the first lane's position in a profile */
};

/* One box's bounds on a window: a cache line. */
struct bounds {
	alignas(64) double low[WINDOW_VALUES];
	double high[WINDOW_VALUES];
};

/* The draw ranges of a line's boxes, by member, so that a box's place indexes each directly. */
struct line_draws {
	uint64_t multipliers[LINE_BOXES];
	uint64_t above[LINE_BOXES];
	uint64_t below[LINE_BOXES];
};

struct match_index {
	bool avx2;
	bool has_draws;
	uint32_t box_count;
	size_t words;        /* in a row */
	uint32_t axis_count; /* at least 1 */
	uint32_t runtime_table_count;
	uint32_t text_count;
	uint32_t row_count; /* in a query: for axes, runtime tables and texts, then any FULL_ROW */
	uint32_t window_count; /* at least 1 */
	/* All of them, or none if every axis is exact: then a box in all its rows holds a device.
	 */
	uint32_t checked_windows;
	uint64_t *rows;
	/* By box and window. Box -1, which is MATCH_NONE, has bounds that hold every device. */
	struct bounds *bounds;
	/* For each cell, its row with LOOKUP_CELL, and its first interval with
	 * LOOKUP_CELL_AND_CUTS. */
	uint32_t *cells;
	/* By line. NULL if the index is plain: if no box has draws, tags or a check. */
	struct line_draws *draws;
	/* By box: its tests, if the rows cannot settle them. NULL if no box has such. */
	const struct set_tests **checks;
	struct set_table tags;
	uint32_t first_rows[DEVICE_VALUES]; /* by axis */
	struct set_table texts[DEVICE_ATTRIBUTES_MAX];
	struct runtime_table runtime_tables[MATCH_RUNTIME_ROWS];
	struct window windows[WINDOWS_MAX];
	struct axis axes[];
};

static inline uint32_t runtime_row(const struct match_index *index,
                                   const struct runtime_table *table, uint64_t runtimes)
{
	return table->first_row + (runtimes >> table->shift & table->mask) * index->words;
}

/* A set's size is a multiple of a block, which lets the compiler use vectors. */
static inline void flip_row(uint64_t *restrict row, const uint64_t *restrict flips, size_t words)
{
	for (size_t word = 0; word < words; word += BLOCK_WORDS)
		for (size_t i = 0; i < BLOCK_WORDS; i++)
			row[word + i] ^= flips[word + i];
}

static inline size_t text_slot(const struct match_index *index, size_t text)
{
	return index->axis_count + index->runtime_table_count + text;
}

static inline uint32_t text_row(const struct set_table *text, const struct device_profile *profile)
{
	return set_table_row(text, &profile->values[text->value]);
}

static inline void pick_tag_rows(const struct set_table *tags, struct match_query *query)
{
	const struct device_profile *profile = query->profile;

	for (size_t i = 0; i < TAG_ROWS_MIN; i++)
		query->tag_rows[i] = tags->empty_row;
	for (size_t i = 0, count = profile->tag_count; i < count; i++)
		query->tag_rows[i] = set_table_row(tags, &profile->tags[i]);
}

static inline bool passes_check(const struct match_index *index, size_t box,
                                const struct device_profile *profile)
{
	return index->checks == NULL || set_tests_hold(index->checks[box], profile);
}

static inline void start_query(struct match_query *query)
{
	for (size_t i = 0; i < QUERY_ROWS_MIN; i++)
		query->rows[i] = FULL_ROW;
}

/* Completes a query that has its axes' rows. */
static inline void finish_query(const struct match_index *index, struct match_query *query)
{
	for (size_t i = 0; i < index->runtime_table_count; i++)
		query->rows[index->axis_count + i] =
			runtime_row(index, &index->runtime_tables[i], query->profile->runtimes);
	for (size_t i = 0; i < index->text_count; i++)
		query->rows[text_slot(index, i)] = text_row(&index->texts[i], query->profile);
	if (index->tags.step != 0)
		pick_tag_rows(&index->tags, query);
}

#ifdef HAS_AVX2
size_t match_avx2_interval(const struct axis *axis, double value);
void match_avx2_prepare(const struct match_index *index, struct match_query *query);
void match_avx2_burst(const struct match_index *index, struct match_query *queries, size_t count,
                      const _Atomic uint64_t *set);
uint32_t match_avx2_next(const struct match_index *index, const struct match_query *query,
                         const _Atomic uint64_t *set, uint32_t from);
bool match_avx2_within_bounds(const struct match_index *index, uint32_t box,
                              const struct device_profile *profile);
void match_avx2_collect(const struct match_index *index, const struct match_query *query,
                        const _Atomic uint64_t *set, uint64_t *found);
#endif
