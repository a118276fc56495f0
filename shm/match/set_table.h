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

/*
 * The cells are a hash table with linear probing. A hash has the row of the cell where its probe
 * ends, so empty cells have rows too: the shared ones, or else `empty_row`.
 */
struct set_table {
	uint64_t *hashes; /* by cell: a hash's bits, or 0 */
	uint32_t *rows;   /* by cell */
	/* It follows from all the sets, so that no choice of values can crowd the cells. */
	uint32_t multiplier;
	uint32_t shift;
	uint32_t step; /* from one hash's rows to the next's; 0 if there is no table */
	/* No set names it. One step before it are the boxes that pass if they are not hit. */
	uint32_t empty_row;
	uint32_t value; /* a text's position in a profile */
};

static inline uint64_t hash_bits(const double *hash)
{
	uint64_t bits;

	memcpy(&bits, hash, sizeof(bits));
	return bits;
}

/* The hash's cell, or the empty one where it would go. */
static inline size_t set_table_cell(const struct set_table *table, uint64_t hash)
{
	uint32_t cell = (uint32_t)hash * table->multiplier >> table->shift;

	while (__builtin_expect(table->hashes[cell] != hash, false) && table->hashes[cell] != 0)
		cell = (cell + 1) & UINT32_MAX >> table->shift;
	return cell;
}

static inline uint32_t set_table_row(const struct set_table *table, const double *value)
{
	return table->rows[set_table_cell(table, hash_bits(value))];
}

/* One table while its index is built. Its cells are in the heap, and number own rows from 0. */
struct table_draft {
	struct set_table table;
	size_t listed;   /* hashes in all the sets that it indexes */
	uint64_t digest; /* of those */
	uint32_t shared_rows;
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
