/*
 * The inside of a match index, shared by its builder and its two engines.
 *
 * A row is a box set. Each value that some box bounds is an axis, cut into intervals with a row
 * each: the boxes whose range touches the interval. Each byte of the runtime bits that some box
 * needs has a row for each of its values. A device picks one row from every such table, and only a
 * box that is in them all is checked against its exact bounds.
 */
#pragma once

#include <stdalign.h>

#include "shm/match/match_index.h"

#define AXIS_FANOUT 16
#define AXIS_INTERVALS (AXIS_FANOUT * AXIS_FANOUT)

/* A vector holds a block of a row, or a window of a device's values. */
#define BLOCK_WORDS 4
#define BLOCK_BOXES (64 * BLOCK_WORDS)
#define WINDOW_VALUES 4
#define WINDOWS_MAX ((DEVICE_VALUES + WINDOW_VALUES - 1) / WINDOW_VALUES)

/* A query has at least this many rows, repeating one if need be, so that none needs a loop. */
#define QUERY_ROWS_MIN 4

struct axis {
	/* Each pivot is the last of AXIS_FANOUT cuts, so two vector steps find an interval. */
	alignas(64) double pivots[AXIS_FANOUT];
	/* A value's interval is the number of cuts at or below it. They ascend, and end in NaNs,
	 * which are below nothing. */
	double cuts[AXIS_INTERVALS];
	uint64_t *rows;
	uint32_t value; /* its position in a profile */
	uint32_t cut_count;
};

/* The rows for one byte of the runtime bits. */
struct runtime_table {
	uint64_t *rows;
	uint8_t shift;
	uint8_t mask;
};

/* One box's bounds on neighbouring values: a cache line. */
struct window {
	alignas(64) double low[WINDOW_VALUES];
	double high[WINDOW_VALUES];
};

struct match_index {
	bool avx2;
	uint32_t box_count;
	size_t words;        /* in a row */
	uint32_t axis_count; /* at least 1 */
	uint32_t runtime_table_count;
	uint32_t row_count;    /* in a query */
	uint32_t window_count; /* for each box; at least 1 */
	uint8_t window_starts[WINDOWS_MAX];
	struct window *windows;
	struct runtime_table runtime_tables[MATCH_RUNTIME_ROWS];
	struct axis axes[];
};

static inline uint64_t *runtime_row(const struct match_index *index,
                                    const struct runtime_table *table, uint64_t runtimes)
{
	return table->rows + (runtimes >> table->shift & table->mask) * index->words;
}

/* Completes a query that has its axes' rows. */
static inline void finish_query(const struct match_index *index, struct match_query *query)
{
	uint32_t count = index->axis_count;

	for (uint32_t i = 0; i < index->runtime_table_count; i++)
		query->rows[count++] =
			runtime_row(index, &index->runtime_tables[i], query->profile->runtimes);
	while (count < QUERY_ROWS_MIN)
		query->rows[count++] = query->rows[0];
}

/* A binary search without branches, since none of them could be predicted. */
static inline size_t cuts_at_or_below(const double cuts[AXIS_INTERVALS], double value)
{
	size_t interval = 0;

#pragma GCC unroll 8
	for (size_t step = AXIS_INTERVALS / 2; step > 0; step /= 2)
		interval += (cuts[interval + step - 1] <= value) * step;
	return interval;
}

#ifdef __x86_64__
#define MATCH_HAS_AVX2 1

bool match_avx2_supported(void);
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
