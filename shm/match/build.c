/* Builds a match index, in time linear in its boxes and their sets. */
#include "shm/base/invariant.h"
#include "shm/base/pages.h"
#include "shm/match/layout.h"

/* What the boxes bound, which decides the index's size. */
struct shape {
	uint32_t axis_count;
	uint32_t window_count;
	uint64_t runtimes;
	bool has_draws;
	uint8_t window_starts[WINDOWS_MAX];
	uint8_t window_of[DEVICE_VALUES]; /* by axis */
	struct axis *axes;
	struct set_draft sets;
};

static void add_axis(struct shape *shape, uint32_t value)
{
	const uint32_t last_start = DEVICE_VALUES - WINDOW_VALUES;
	uint32_t windows = shape->window_count;

	assert(shape->axis_count < DEVICE_VALUES);
	if (windows == 0 || value >= shape->window_starts[windows - 1] + (uint32_t)WINDOW_VALUES)
		shape->window_starts[shape->window_count++] =
			value < last_start ? value : last_start;
	assert(shape->window_count <= WINDOWS_MAX);
	shape->window_of[shape->axis_count] = shape->window_count - 1;
	shape->axes[shape->axis_count++].value = value;
}

static void find_axes(struct shape *shape, const struct box *boxes, uint32_t box_count,
                      const struct match_progress *progress)
{
	double highest_low[DEVICE_VALUES];
	double lowest_high[DEVICE_VALUES];

	for (int i = 0; i < DEVICE_VALUES; i++) {
		highest_low[i] = -INFINITY;
		lowest_high[i] = INFINITY;
	}
	for (uint32_t box = 0; box < box_count; box++) {
		const struct box *bounds = &boxes[box];

		for (int i = 0; i < DEVICE_VALUES; i++) {
			highest_low[i] =
				bounds->low[i] > highest_low[i] ? bounds->low[i] : highest_low[i];
			lowest_high[i] =
				bounds->high[i] < lowest_high[i] ? bounds->high[i] : lowest_high[i];
		}
		shape->runtimes |= bounds->runtimes;
		shape->has_draws |= !draw_range_is_whole(&bounds->draws);
		note_progress(progress, box);
	}
	for (int i = 0; i < DEVICE_VALUES; i++)
		if (highest_low[i] > -INFINITY || lowest_high[i] < INFINITY)
			add_axis(shape, i);
	/* Even with no bound at all there is an axis, whose one row says which boxes exist. */
	if (shape->axis_count == 0)
		add_axis(shape, 0);
}

/*
 * Returns how many rows one byte of the runtime bits needs. Runtimes get their bits from the lowest
 * up, so a table is seldom larger than it has to be.
 */
static unsigned runtime_rows(uint64_t runtimes, unsigned byte)
{
	unsigned needed = runtimes >> 8 * byte & 0xff;

	return needed == 0 ? 0 : 1U << (32 - __builtin_clz(needed));
}

static size_t count_rows(const struct shape *shape)
{
	size_t rows = 1 + shape->sets.rows; /* with FULL_ROW */

	for (uint32_t i = 0; i < shape->axis_count; i++)
		rows += shape->axes[i].interval_count;
	for (unsigned byte = 0; byte < MATCH_RUNTIME_ROWS; byte++)
		rows += runtime_rows(shape->runtimes, byte);
	return rows;
}

static size_t count_cells(const struct shape *shape)
{
	size_t cells = 1; /* that of the lanes without a grid */

	for (uint32_t i = 0; i < shape->axis_count; i++)
		if (shape->axes[i].lookup != LOOKUP_SEARCH)
			cells += shape->axes[i].grid.last_cell + 1;
	return cells;
}

static bool is_plain(const struct shape *shape)
{
	return !shape->has_draws && shape->sets.tables[TAG_TABLE].layers == 0 &&
	       !shape->sets.has_checks;
}

/* The header and its axes are followed by the bounds, the rows, the draws, the sets' tables and the
 * cells. */
static struct match_index *allocate(struct region *region, const struct shape *shape,
                                    uint32_t box_count, char **set_memory)
{
	size_t axes_size = shape->axis_count * sizeof(struct axis);
	size_t bounds_at = round_up(sizeof(struct match_index) + axes_size, alignof(struct bounds));
	size_t rows_at =
		bounds_at + ((size_t)box_count + 1) * shape->window_count * sizeof(struct bounds);
	size_t row_words = count_rows(shape) * match_set_words(box_count);
	size_t draws_at = rows_at + row_words * sizeof(uint64_t);
	size_t draw_lines = is_plain(shape) ? 0 : match_set_words(box_count) / LINE_WORDS;
	size_t sets_at = draws_at + draw_lines * sizeof(struct line_draws);
	size_t cells_at = sets_at + shape->sets.bytes;

	/* A row's place is 32 bits, and a box's number 31. */
	if (row_words > UINT32_MAX || box_count > INT32_MAX)
		return NULL;

	char *memory =
		region_alloc(region, ARENA_PLANS, cells_at + count_cells(shape) * sizeof(uint32_t),
	                     alignof(struct match_index));
	struct match_index *index = (struct match_index *)memory;

	if (index == NULL)
		return NULL;
	index->has_draws = shape->has_draws;
	index->box_count = box_count;
	index->words = match_set_words(box_count);
	index->axis_count = shape->axis_count;
	index->window_count = shape->window_count;
	index->bounds = (struct bounds *)(memory + bounds_at) + shape->window_count;
	index->rows = (uint64_t *)(memory + rows_at);
	index->draws = draw_lines > 0 ? (struct line_draws *)(memory + draws_at) : NULL;
	index->cells = (uint32_t *)(memory + cells_at);
	*set_memory = memory + sets_at;
	memcpy(index->axes, shape->axes, axes_size);
	for (uint32_t i = 0; i < shape->window_count; i++)
		index->windows[i].start = shape->window_starts[i];
	return index;
}

static void fill_bounds(struct match_index *index, const struct box *boxes,
                        const struct match_progress *progress)
{
	struct bounds *bounds = index->bounds - index->window_count;

	for (; bounds < index->bounds; bounds++) {
		for (int lane = 0; lane < WINDOW_VALUES; lane++) {
			bounds->low[lane] = -INFINITY;
			bounds->high[lane] = INFINITY;
		}
	}
	for (uint32_t box = 0; box < index->box_count; box++) {
		for (uint32_t i = 0; i < index->window_count; i++, bounds++) {
			size_t start = index->windows[i].start;

			memcpy(bounds->low, &boxes[box].low[start], sizeof(bounds->low));
			memcpy(bounds->high, &boxes[box].high[start], sizeof(bounds->high));
		}
		note_progress(progress, box);
	}
}

static void fill_draws(struct match_index *index, const struct box *boxes,
                       const struct match_progress *progress)
{
	for (uint32_t box = 0; index->has_draws && box < index->box_count; box++) {
		struct line_draws *line = &index->draws[box / LINE_BOXES];

		line->multipliers[box % LINE_BOXES] = boxes[box].draws.multiplier;
		line->above[box % LINE_BOXES] = boxes[box].draws.above;
		line->below[box % LINE_BOXES] = boxes[box].draws.below;
		note_progress(progress, box);
	}
}

static inline size_t interval_of(const struct match_index *index, const struct axis *axis,
                                 double value)
{
#ifdef HAS_AVX2
	if (axis->lookup != LOOKUP_CELL && index->avx2)
		return match_avx2_interval(axis, value);
#endif
	(void)index;
	return axis_interval(axis, value);
}

static void flip_box(uint64_t *row, uint32_t box)
{
	row[box / 64] ^= (uint64_t)1 << box % 64;
}

/* Marks where each box's range starts and stops; a running XOR then fills in between. */
static void fill_axis(const struct match_index *index, const struct axis *axis, uint32_t window,
                      uint64_t *restrict rows, const struct match_progress *progress)
{
	const struct bounds *bounds = &index->bounds[window];
	size_t lane = axis->value - index->windows[window].start;
	size_t words = index->words;

	assert(lane < WINDOW_VALUES && axis->interval_count <= AXIS_INTERVALS);
	for (uint32_t box = 0; box < index->box_count; box++) {
		const struct bounds *range = &bounds[(size_t)box * index->window_count];
		size_t first = interval_of(index, axis, range->low[lane]);
		size_t end = interval_of(index, axis, range->high[lane]) + 1;

		note_progress(progress, box);
		if (first >= end)
			continue;
		flip_box(rows + first * words, box);
		if (end < axis->interval_count)
			flip_box(rows + end * words, box);
	}
	for (size_t row = 1; row < axis->interval_count; row++)
		flip_row(rows + row * words, rows + (row - 1) * words, words);
}

/*
 * Puts each box in the row of exactly the runtimes that it needs, then in that of every superset.
 */
static void fill_runtime_table(const struct match_index *index, const struct runtime_table *table,
                               const struct box *boxes, const struct match_progress *progress)
{
	uint64_t *rows = index->rows + table->first_row;
	size_t words = index->words;

	for (uint32_t box = 0; box < index->box_count; box++) {
		flip_box(index->rows + runtime_row(index, table, boxes[box].runtimes), box);
		note_progress(progress, box);
	}
	for (size_t bit = 1; bit <= table->mask; bit *= 2)
		for (size_t row = bit; row <= table->mask; row = (row + 1) | bit)
			flip_row(rows + row * words, rows + (row - bit) * words, words);
}

static void fill_rows(struct match_index *index, struct shape *shape, const struct box *boxes,
                      char *set_memory, const struct match_progress *progress)
{
	size_t row = FULL_ROW + index->words;

	memset(&index->rows[FULL_ROW], 0xff, index->words * sizeof(uint64_t));
	for (uint32_t i = 0; i < index->axis_count; i++) {
		index->first_rows[i] = row;
		fill_axis(index, &index->axes[i], shape->window_of[i], &index->rows[row], progress);
		row += index->axes[i].interval_count * index->words;
	}
	for (unsigned byte = 0; byte < MATCH_RUNTIME_ROWS; byte++) {
		unsigned count = runtime_rows(shape->runtimes, byte);

		if (count == 0)
			continue;

		struct runtime_table *table = &index->runtime_tables[index->runtime_table_count++];

		*table = (struct runtime_table){
			.first_row = row, .shift = 8 * byte, .mask = count - 1};
		fill_runtime_table(index, table, boxes, progress);
		row += count * index->words;
	}
	set_draft_fill(&shape->sets, index, row, set_memory);
	index->row_count = index->axis_count + index->runtime_table_count + index->text_count;
	assert(index->row_count <= SPARE_SLOT);
	if (index->row_count < QUERY_ROWS_MIN)
		index->row_count = QUERY_ROWS_MIN;
}

/* Gives an axis its lane of a window, and its cells from `first_cell` on. */
static void fill_lane(struct match_index *index, struct window *window, uint32_t slot,
                      size_t first_cell)
{
	const struct axis *axis = &index->axes[slot];
	size_t lane = axis->value - window->start;
	uint32_t base = axis->lookup == LOOKUP_CELL ? index->first_rows[slot] : 0;
	uint32_t step = axis->lookup == LOOKUP_CELL ? index->words : 1;

	window->low[lane] = axis->grid.low;
	window->high[lane] = axis->grid.high;
	window->origin[lane] = axis->grid.origin;
	window->shift[lane] = axis->grid.shift;
	window->bias[lane] = axis->grid.bias - first_cell;
	window->first_cell[lane] = first_cell;
	window->last_cell[lane] = first_cell + axis->grid.last_cell;
	window->slots[lane] = slot;
	window->has_grid = true;
	for (size_t cell = 0; cell <= axis->grid.last_cell; cell++)
		index->cells[first_cell + cell] = base + axis->intervals[cell] * step;
}

static void fill_windows(struct match_index *index, const struct shape *shape)
{
	size_t cell = 1;

	for (uint32_t i = 0; i < index->window_count; i++)
		memset(index->windows[i].slots, SPARE_SLOT, sizeof(index->windows[i].slots));
	for (uint32_t i = 0; i < index->axis_count; i++) {
		if (index->axes[i].lookup == LOOKUP_SEARCH)
			continue;
		fill_lane(index, &index->windows[shape->window_of[i]], i, cell);
		cell += index->axes[i].grid.last_cell + 1;
	}
}

struct match_index *match_index_build(struct region *region, const struct box *boxes,
                                      uint32_t box_count, enum match_engine engine,
                                      const struct match_progress *progress)
{
	struct axis axes[DEVICE_VALUES];
	struct shape shape = {.axes = axes};
	struct match_index *index = NULL;
	char *set_memory = NULL;
	bool exact = true;

	find_axes(&shape, boxes, box_count, progress);
	for (uint32_t i = 0; i < shape.axis_count; i++) {
		axis_divide(&axes[i], boxes, box_count, progress);
		exact &= axes[i].exact;
	}
	if (set_draft_make(&shape.sets, boxes, box_count, progress))
		index = allocate(region, &shape, box_count, &set_memory);
	if (index != NULL) {
		index->avx2 = engine == MATCH_FASTEST && avx2_supported();
		index->checked_windows = exact ? 0 : index->window_count;
		fill_bounds(index, boxes, progress);
		fill_draws(index, boxes, progress);
		fill_rows(index, &shape, boxes, set_memory, progress);
		fill_windows(index, &shape);
	}
	set_draft_clear(&shape.sets);
	return index;
}
