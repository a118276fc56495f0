/*
 * Text and tags in a match index. A table takes a hash to a row, which has the boxes whose set
 * names it. Each text attribute has a table, and all tags share one.
 *
 * Rows for every hash would grow with the hashes times the boxes. So only those met first, which
 * the common ones will be, get rows of their own, and the rest share. A box that the rows cannot
 * settle keeps a copy of its tests, and is checked against those.
 */
#pragma once

#include "shm/match/match_index.h"

/*
 * A box may have several tests on tags. Each goes in a layer, and a tag has a row for each layer.
 * Tests past the last layer are left to the check.
 */
#define TAG_LAYERS_MAX 4

/* Tags have the table after the attributes'. */
#define TAG_TABLE DEVICE_ATTRIBUTES_MAX
#define SET_TABLES (TAG_TABLE + 1)

/* A multiplier that mixes well. */
#define GOLDEN_RATIO UINT64_C(0x9e3779b97f4a7c15)

struct set_cell {
	uint64_t hash; /* its bits; 0 in an empty cell */
	uint32_t row;
};

struct set_table {
	struct set_cell *cells; /* with linear probing, and at most a quarter full */
	/* Drawn at random, so that no choice of values can crowd the cells. No result depends on
	 * it.
	 */
	uint64_t multiplier;
	uint64_t shift;
	uint32_t shared_mask; /* one less than the number of shared rows, which come first */
	uint32_t first_row;
	uint32_t step;  /* from one hash's rows to the next's */
	uint32_t value; /* a text's position in a profile */
};

static inline uint64_t hash_bits(const double *hash)
{
	uint64_t bits;

	memcpy(&bits, hash, sizeof(bits));
	return bits;
}

/* The hash's cell, or the empty one where it would go. */
static inline struct set_cell *set_table_cell(const struct set_table *table, uint64_t hash)
{
	size_t cell = hash * table->multiplier >> table->shift;

	while (__builtin_expect(table->cells[cell].hash != hash, false) &&
	       table->cells[cell].hash != 0)
		cell = (cell + 1) & UINT64_MAX >> table->shift;
	return &table->cells[cell];
}

/* An empty cell has the first shared row, which is right for a hash of 0. */
static inline uint32_t set_table_row(const struct set_table *table, const double *value)
{
	uint64_t hash = hash_bits(value);
	const struct set_cell *cell = set_table_cell(table, hash);

	if (__builtin_expect(cell->hash == hash, true))
		return cell->row;
	return table->first_row + (hash * GOLDEN_RATIO >> 32 & table->shared_mask) * table->step;
}

/* One table while its index is built. Its cells are in the heap, and number their rows from 0. */
struct table_draft {
	struct set_table table;
	size_t hashes; /* in all the sets that it indexes */
	uint32_t own_rows;
	uint32_t own_rows_max;
	uint32_t layers; /* 0 if no box needs this table */
};

/* What the boxes' tests need of an index. */
struct set_draft {
	const struct box *boxes;
	uint32_t box_count;
	const struct match_progress *progress;
	size_t work; /* since progress was last noted */
	struct table_draft tables[SET_TABLES];
	uint64_t *doubtful; /* a bit for each box that is to be checked */
	bool has_checks;
	size_t rows;
	size_t bytes; /* for all but the rows */
};

/* Returns false if there is no memory. The draft is to be cleared even then. */
bool set_draft_make(struct set_draft *draft, const struct box *boxes, uint32_t box_count,
                    const struct match_progress *progress);
void set_draft_clear(struct set_draft *draft);

/* Gives the index its tables, in the draft's `rows` from `row` on and its `bytes` at `memory`. */
void set_draft_fill(struct set_draft *draft, struct match_index *index, size_t row, char *memory);
