/* Builds an index's tables of text and tags, in time and memory linear in the boxes' sets. */
#include <stdlib.h>
#include <sys/random.h>

#include "shm/base/invariant.h"
#include "shm/match/layout.h"

/* A table's own rows may take so many bytes for each hash in its sets, and its shared rows as many.
 * One box in 64 is then checked in vain, at worst. Small plans get more, and need no check. */
#define ROW_BYTES_PER_HASH 8
#define ROW_BYTES_MIN (1 << 20)
#define OWN_ROWS_MIN 256

#define CELLS_PER_HASH 4
#define CELL_BITS_MIN 4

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
	table->hashes += use->set->count;
	if (table->layers <= use->layer)
		table->layers = use->layer + 1;
	return true;
}

static size_t cell_count(const struct set_table *table)
{
	return table->cells != NULL ? (UINT64_MAX >> table->shift) + 1 : 0;
}

static bool grow_cells(struct set_table *table)
{
	struct set_table grown = *table;

	grown.shift = table->cells != NULL ? table->shift - 1 : 64 - CELL_BITS_MIN;
	grown.cells = calloc((UINT64_MAX >> grown.shift) + 1, sizeof(struct set_cell));
	if (grown.cells == NULL)
		return false;
	for (size_t i = 0; i < cell_count(table); i++)
		if (table->cells[i].hash != 0)
			*set_table_cell(&grown, table->cells[i].hash) = table->cells[i];
	free(table->cells);
	*table = grown;
	return true;
}

static bool start_table(struct table_draft *draft, size_t words)
{
	size_t bytes = draft->hashes * ROW_BYTES_PER_HASH;
	size_t rows = (bytes > ROW_BYTES_MIN ? bytes : ROW_BYTES_MIN) /
	              (draft->layers * words * sizeof(uint64_t));
	uint64_t random = 0;

	draft->own_rows_max = rows > OWN_ROWS_MIN ? rows : OWN_ROWS_MIN;
	if (getrandom(&random, sizeof(random), GRND_NONBLOCK) < 0)
		random = GOLDEN_RATIO;
	draft->table.multiplier = random | 1;
	return grow_cells(&draft->table);
}

static bool number_use(struct set_draft *draft, const struct set_use *use, void *unused)
{
	struct table_draft *table = &draft->tables[use->table];

	(void)unused;
	for (size_t i = 0; use->layer < TAG_LAYERS_MAX && i < use->set->count; i++) {
		uint64_t hash = hash_bits(&use->set->hashes[i]);
		struct set_cell *cell = set_table_cell(&table->table, hash);

		assert(hash != 0);
		if (cell->hash == hash)
			continue;
		if (table->own_rows == table->own_rows_max) {
			table->table.shared_mask =
				(1U << (31 - __builtin_clz(table->own_rows))) - 1;
			draft->doubtful[use->word] |= use->boxes;
			break;
		}
		*cell = (struct set_cell){hash, table->own_rows++};
		if ((size_t)table->own_rows * CELLS_PER_HASH > cell_count(&table->table) &&
		    !grow_cells(&table->table))
			return false;
	}
	count_work(draft, use->set->count);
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

/* Before its hashes' rows, a table has one for each layer: the boxes that pass with no hit. */
static size_t row_count(const struct table_draft *draft)
{
	return ((size_t)draft->table.shared_mask + 2 + draft->own_rows) * draft->layers;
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
		if (draft->tables[i].layers > 0 && !start_table(&draft->tables[i], words))
			return false;
	if (!each_use(draft, number_use, NULL))
		return false;
	for (size_t i = 0; i < SET_TABLES; i++) {
		draft->rows += row_count(&draft->tables[i]);
		draft->bytes += cell_count(&draft->tables[i].table) * sizeof(struct set_cell);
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
		free(draft->tables[i].table.cells);
	free(draft->doubtful);
}

/* A table's rows start at `row`. */
static void place_table(struct set_draft *draft, struct table_draft *drafted, size_t words,
                        size_t row, struct set_cell *cells)
{
	struct set_table *table = &drafted->table;

	table->step = drafted->layers * words;
	table->first_row = row + table->step;
	for (size_t i = 0; i < cell_count(table); i++) {
		struct set_cell *cell = &table->cells[i];
		uint32_t number = cell->hash != 0 ? table->shared_mask + 1 + cell->row : 0;

		cell->row = table->first_row + number * table->step;
		cells[i] = *cell;
		count_work(draft, 1);
	}
}

static bool fill_use(struct set_draft *draft, const struct set_use *use, void *context)
{
	const struct match_index *index = context;
	const struct set_table *table = &draft->tables[use->table].table;
	uint32_t first_own = table->first_row + (table->shared_mask + 1) * table->step;

	if (use->layer >= TAG_LAYERS_MAX)
		return true;

	uint64_t *words = index->rows + use->layer * index->words + use->word;

	if (!use->is_negated)
		words[table->first_row - table->step] &= ~use->boxes;
	for (size_t i = 0; i < use->set->count; i++) {
		uint32_t row = set_table_row(table, &use->set->hashes[i]);

		/* A hit in a shared row may be another hash's, so it must shut no device out. */
		if (row >= first_own || !use->is_negated)
			words[row] |= use->boxes;
	}
	count_work(draft, use->set->count);
	return true;
}

/* A device has one text, so its row can be made the boxes that pass, and not those that are hit. */
static void finish_text_rows(struct set_draft *draft, const struct table_draft *text,
                             const struct match_index *index)
{
	uint64_t *unhit = index->rows + text->table.first_row - index->words;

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

		place_table(draft, drafted, index->words, row, (struct set_cell *)memory);
		*table = drafted->table;
		table->cells = (struct set_cell *)memory;
		table->value = i;
		memset(&index->rows[row], 0xff, table->step * sizeof(uint64_t));
		row += row_count(drafted) * index->words;
		memory += cell_count(table) * sizeof(struct set_cell);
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
