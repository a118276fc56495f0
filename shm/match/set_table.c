/* Builds an index's tables of text and tags, in time and memory linear in the boxes' sets. */
#include <stdlib.h>

#include "shm/base/invariant.h"
#include "shm/match/layout.h"

/* A table's own rows may take so many bytes for each hash in its sets, and its shared rows as many.
 * One box in 64 is then checked in vain, at worst. Small plans get more, and need no check. */
#define ROW_BYTES_PER_HASH 8
#define ROW_BYTES_MIN (1 << 20)
#define OWN_ROWS_MIN 256

/* Cells are so sparse that a probe seldom passes one. */
#define CELLS_PER_HASH 8
#define CELL_BITS_MIN 8
#define CELL_SIZE (sizeof(uint64_t) + sizeof(uint32_t))

/* For progress: a box takes about as long as so many hashes. */
#define HASHES_PER_BOX 4

/* A job's boxes are neighbours, and share sets. So many of the latest sets are remembered. */
#define RECENT_SETS 16

/* Where a test is indexed, and for which boxes of one word of a row. */
struct set_use {
	const struct hash_set *set;
	uint32_t table;
	uint32_t layer;
	bool is_negated;
	size_t word;
	uint64_t boxes;
};

typedef bool use_visitor(struct set_draft *draft, const struct set_use *use, void *context);

static void count_work(struct set_draft *draft, size_t hashes)
{
	const size_t period = (size_t)MATCH_PROGRESS_BOXES * HASHES_PER_BOX;

	for (draft->work += hashes; draft->work >= period; draft->work -= period)
		if (draft->progress != NULL)
			draft->progress->note(draft->progress->context);
}

static bool visit_uses(struct set_draft *draft, const struct set_use *uses, size_t count,
                       use_visitor *visit, void *context)
{
	for (size_t i = 0; i < count; i++)
		if (!visit(draft, &uses[i], context))
			return false;
	return true;
}

static bool join_use(struct set_use *uses, size_t count, const struct set_use *use)
{
	for (struct set_use *other = uses; other < uses + count; other++) {
		if (other->set == use->set && other->word == use->word &&
		    other->table == use->table && other->layer == use->layer &&
		    other->is_negated == use->is_negated) {
			other->boxes |= use->boxes;
			return true;
		}
	}
	return false;
}

/* Visits every test, once for all the neighbours that share it. Stops if a visit fails. */
static bool each_use(struct set_draft *draft, use_visitor *visit, void *context)
{
	struct set_use uses[RECENT_SETS];
	size_t count = 0;

	for (uint32_t box = 0; box < draft->box_count; box++) {
		const struct set_tests *tests = draft->boxes[box].tests;
		uint32_t tag_tests = 0;

		for (size_t i = 0; tests != NULL && i < tests->count; i++) {
			const struct set_test *test = &tests->each[i];
			struct set_use use = {
				.set = test->set,
				.table = test->is_tags ? TAG_TABLE : test->attribute,
				.layer = test->is_tags ? tag_tests++ : 0,
				.is_negated = test->is_negated,
				.word = box / 64,
				.boxes = UINT64_C(1) << box % 64,
			};

			assert(test->attribute < DEVICE_ATTRIBUTES_MAX);
			count_work(draft, HASHES_PER_BOX);
			if (join_use(uses, count, &use))
				continue;
			if (count == RECENT_SETS && !visit_uses(draft, uses, count, visit, context))
				return false;
			count %= RECENT_SETS;
			uses[count++] = use;
		}
		count_work(draft, 1);
	}
	return visit_uses(draft, uses, count, visit, context);
}

static bool measure_use(struct set_draft *draft, const struct set_use *use, void *unused)
{
	struct table_draft *table = &draft->tables[use->table];

	(void)unused;
	if (use->layer >= TAG_LAYERS_MAX) {
		draft->doubtful[use->word] |= use->boxes;
		return true;
	}
	table->listed += use->set->count;
	table->digest = XXH3_64bits_withSeed(use->set->hashes, use->set->count * sizeof(double),
	                                     table->digest);
	count_work(draft, use->set->count / 8);
	if (table->layers <= use->layer)
		table->layers = use->layer + 1;
	return true;
}

static size_t cell_count(const struct set_table *table)
{
	return table->hashes != NULL ? (size_t)(UINT32_MAX >> table->shift) + 1 : 0;
}

/* The cells are one run of memory. */
static void put_cells_at(struct set_table *table, void *memory)
{
	table->hashes = memory;
	table->rows = (uint32_t *)(table->hashes + cell_count(table));
}

static void add_hash(struct set_table *table, size_t cell, uint64_t hash, uint32_t row)
{
	table->hashes[cell] = hash;
	table->rows[cell] = row;
}

static bool grow_cells(struct set_draft *draft, struct set_table *table)
{
	struct set_table grown = *table;

	grown.shift = table->hashes != NULL ? table->shift - 1 : 32 - CELL_BITS_MIN;

	void *memory = calloc((size_t)(UINT32_MAX >> grown.shift) + 1, CELL_SIZE);

	if (memory == NULL)
		return false;
	put_cells_at(&grown, memory);
	for (size_t i = 0; i < cell_count(table); i++) {
		uint64_t hash = table->hashes[i];

		if (hash == 0)
			continue;
		add_hash(&grown, set_table_cell(&grown, hash), hash, table->rows[i]);
		count_work(draft, CELLS_PER_HASH);
	}
	free(table->hashes);
	*table = grown;
	return true;
}

static bool start_table(struct set_draft *draft, struct table_draft *table)
{
	size_t bytes = table->listed * ROW_BYTES_PER_HASH;
	size_t rows = (bytes > ROW_BYTES_MIN ? bytes : ROW_BYTES_MIN) /
	              (table->layers * match_set_words(draft->box_count) * sizeof(uint64_t));

	table->own_rows_max = rows > OWN_ROWS_MIN ? rows : OWN_ROWS_MIN;
	table->table.multiplier = (uint32_t)table->digest | 1;
	return grow_cells(draft, &table->table);
}

static bool number_use(struct set_draft *draft, const struct set_use *use, void *unused)
{
	struct table_draft *drafted = &draft->tables[use->table];
	struct set_table *table = &drafted->table;

	(void)unused;
	for (size_t i = 0; use->layer < TAG_LAYERS_MAX && i < use->set->count; i++) {
		uint64_t hash = hash_bits(&use->set->hashes[i]);
		size_t cell = set_table_cell(table, hash);

		assert(hash != 0);
		count_work(draft, 1);
		if (table->hashes[cell] == hash)
			continue;
		if (drafted->own_rows == drafted->own_rows_max) {
			drafted->shared_rows = drafted->own_rows;
			draft->doubtful[use->word] |= use->boxes;
			break;
		}
		add_hash(table, cell, hash, drafted->own_rows++);
		if ((size_t)drafted->own_rows * CELLS_PER_HASH > cell_count(table) &&
		    !grow_cells(draft, table))
			return false;
	}
	return true;
}

/* Copies of tests in an index's memory. Without that memory, it only counts their size. */
struct copier {
	char *memory;
	size_t size;
	size_t sets;
	const struct hash_set *originals[RECENT_SETS];
	const struct hash_set *copies[RECENT_SETS];
};

static void *copy_bytes(struct copier *copier, const void *bytes, size_t size)
{
	size_t at = copier->size;

	copier->size += size;
	return copier->memory != NULL ? memcpy(copier->memory + at, bytes, size) : NULL;
}

static const struct hash_set *copy_set(struct copier *copier, const struct hash_set *set)
{
	for (size_t i = 0; i < RECENT_SETS; i++)
		if (copier->originals[i] == set)
			return copier->copies[i];

	size_t slot = copier->sets++ % RECENT_SETS;

	copier->originals[slot] = set;
	copier->copies[slot] = copy_bytes(copier, set, sizeof(*set) + set->count * sizeof(double));
	return copier->copies[slot];
}

/* Returns their size. They start with a pointer for each box. */
static size_t copy_checks(struct set_draft *draft, void *memory)
{
	const struct set_tests **checks = memory;
	struct copier copier = {.memory = memory, .size = draft->box_count * sizeof(void *)};

	for (uint32_t box = 0; box < draft->box_count; box++) {
		const struct set_tests *tests = draft->boxes[box].tests;
		size_t before = copier.size;

		if ((draft->doubtful[box / 64] >> box % 64 & 1) == 0)
			continue;

		struct set_tests *copy = copy_bytes(
			&copier, tests, sizeof(*tests) + tests->count * sizeof(tests->each[0]));

		for (size_t i = 0; i < tests->count; i++) {
			const struct hash_set *set = copy_set(&copier, tests->each[i].set);

			if (copy != NULL)
				copy->each[i].set = set;
		}
		if (checks != NULL)
			checks[box] = copy;
		count_work(draft, (copier.size - before) / sizeof(double));
	}
	return copier.size;
}

/* For each layer: the boxes that pass unhit, the empty row, the own rows and the shared ones. */
static size_t row_count(const struct table_draft *draft)
{
	return ((size_t)2 + draft->own_rows + draft->shared_rows) * draft->layers;
}

static bool any_tests(struct set_draft *draft)
{
	for (uint32_t box = 0; box < draft->box_count; box++) {
		if (draft->boxes[box].tests != NULL)
			return true;
		count_work(draft, 1);
	}
	return false;
}

bool set_draft_make(struct set_draft *draft, const struct box *boxes, uint32_t box_count,
                    const struct match_progress *progress)
{
	size_t words = match_set_words(box_count);

	*draft = (struct set_draft){.boxes = boxes, .box_count = box_count, .progress = progress};
	if (!any_tests(draft))
		return true;
	draft->doubtful = calloc(words, sizeof(uint64_t));
	if (draft->doubtful == NULL || !each_use(draft, measure_use, NULL))
		return false;
	for (size_t i = 0; i < SET_TABLES; i++)
		if (draft->tables[i].layers > 0 && !start_table(draft, &draft->tables[i]))
			return false;
	if (!each_use(draft, number_use, NULL))
		return false;
	for (size_t i = 0; i < SET_TABLES; i++) {
		draft->rows += row_count(&draft->tables[i]);
		draft->bytes += cell_count(&draft->tables[i].table) * CELL_SIZE;
	}
	for (size_t word = 0; word < words; word++)
		draft->has_checks |= draft->doubtful[word] != 0;
	if (draft->has_checks)
		draft->bytes += copy_checks(draft, NULL);
	return true;
}

void set_draft_clear(struct set_draft *draft)
{
	for (size_t i = 0; i < SET_TABLES; i++)
		free(draft->tables[i].table.hashes);
	free(draft->doubtful);
}

/* A table's rows start at `row`. */
static void place_rows(struct set_draft *draft, struct table_draft *drafted, size_t words,
                       size_t row)
{
	struct set_table *table = &drafted->table;
	uint32_t shared = 0;

	table->step = drafted->layers * words;
	table->empty_row = row + table->step;
	for (size_t i = 0; i < cell_count(table); i++) {
		uint32_t steps = 0;

		if (table->hashes[i] != 0) {
			steps = 1 + table->rows[i];
			count_work(draft, CELLS_PER_HASH);
		} else if (drafted->shared_rows > 0) {
			steps = 1 + drafted->own_rows + shared++ % drafted->shared_rows;
		}
		table->rows[i] = table->empty_row + steps * table->step;
	}
}

static bool fill_use(struct set_draft *draft, const struct set_use *use, void *context)
{
	const struct match_index *index = context;
	const struct set_table *table = &draft->tables[use->table].table;

	if (use->layer >= TAG_LAYERS_MAX)
		return true;

	uint64_t *words = index->rows + use->layer * index->words + use->word;

	if (!use->is_negated)
		words[table->empty_row - table->step] &= ~use->boxes;
	for (size_t i = 0; i < use->set->count; i++) {
		size_t cell = set_table_cell(table, hash_bits(&use->set->hashes[i]));

		debug_assert(table->rows[cell] != table->empty_row);
		/* A hit in a shared row may be another hash's, so it must shut no device out. */
		if (table->hashes[cell] != 0 || !use->is_negated)
			words[table->rows[cell]] |= use->boxes;
	}
	count_work(draft, use->set->count);
	return true;
}

/* A device has one text, so its row can be made the boxes that pass, and not those that are hit. */
static void finish_text_rows(struct set_draft *draft, const struct table_draft *text,
                             const struct match_index *index)
{
	uint64_t *unhit = index->rows + text->table.empty_row - index->words;

	for (size_t row = 1; row < row_count(text); row++) {
		flip_row(unhit + row * index->words, unhit, index->words);
		count_work(draft, index->words / BLOCK_WORDS);
	}
}

void set_draft_fill(struct set_draft *draft, struct match_index *index, size_t row, char *memory)
{
	const char *end = memory + draft->bytes;

	for (uint32_t i = 0; i < SET_TABLES; i++) {
		struct table_draft *drafted = &draft->tables[i];

		if (drafted->layers == 0)
			continue;

		struct set_table *table =
			i == TAG_TABLE ? &index->tags : &index->texts[index->text_count++];

		place_rows(draft, drafted, index->words, row);
		*table = drafted->table;
		put_cells_at(table, memcpy(memory, table->hashes, cell_count(table) * CELL_SIZE));
		table->value = i;
		memset(&index->rows[row], 0xff, table->step * sizeof(uint64_t));
		row += row_count(drafted) * index->words;
		memory += cell_count(table) * CELL_SIZE;
	}
	if (draft->rows > 0)
		each_use(draft, fill_use, index);
	for (uint32_t i = 0; i < index->text_count; i++)
		finish_text_rows(draft, &draft->tables[index->texts[i].value], index);
	if (draft->has_checks) {
		index->checks = (const struct set_tests **)memory;
		memory += copy_checks(draft, memory);
	}
	assert(memory == end);
}
