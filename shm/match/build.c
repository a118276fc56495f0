/* Builds a match index, in time linear in the number of boxes. */
#include "shm/base/invariant.h"
#include "shm/base/pages.h"
#include "shm/match/layout.h"

#define CUTS_MAX (AXIS_INTERVALS - 1)

/* What the boxes bound, which decides the index's size. */
struct shape {
	uint32_t axis_count;
	uint32_t window_count;
	uint64_t runtimes;
	uint8_t window_starts[WINDOWS_MAX];
	struct axis_shape {
		uint32_t value;
		uint32_t window;
		uint32_t cut_count;
		double cuts[AXIS_INTERVALS];
	} axes[DEVICE_VALUES];
};

size_t match_set_words(uint32_t box_count)
{
	return round_up(box_count > 0 ? box_count : 1, MATCH_SET_ALIGNMENT * 8) / 64;
}

static void note_progress(const struct match_progress *progress, uint64_t done)
{
	if ((done + 1) % MATCH_PROGRESS_BOXES == 0 && progress != NULL)
		progress->note(progress->context);
}

static void add_axis(struct shape *shape, uint32_t value)
{
	const uint32_t last_start = DEVICE_VALUES - WINDOW_VALUES;
	uint32_t windows = shape->window_count;

	assert(shape->axis_count < DEVICE_VALUES);
	if (windows == 0 || value >= shape->window_starts[windows - 1] + (uint32_t)WINDOW_VALUES)
		shape->window_starts[shape->window_count++] =
			value < last_start ? value : last_start;

	struct axis_shape *axis = &shape->axes[shape->axis_count++];

	assert(shape->window_count <= WINDOWS_MAX);
	axis->value = value;
	axis->window = shape->window_count - 1;
	axis->cut_count = 0;
	for (int i = 0; i < AXIS_INTERVALS; i++)
		axis->cuts[i] = NAN;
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
		note_progress(progress, box);
	}
	for (int i = 0; i < DEVICE_VALUES; i++)
		if (highest_low[i] > -INFINITY || lowest_high[i] < INFINITY)
			add_axis(shape, i);
	/* Even with no bound at all there is an axis, whose one row says which boxes exist. */
	if (shape->axis_count == 0)
		add_axis(shape, 0);
}

static void add_cut(struct axis_shape *axis, double cut)
{
	size_t place = cuts_at_or_below(axis->cuts, cut);

	if (axis->cut_count == CUTS_MAX || (place > 0 && axis->cuts[place - 1] == cut))
		return;
	memmove(&axis->cuts[place + 1], &axis->cuts[place],
	        (axis->cut_count - place) * sizeof(cut));
	axis->cuts[place] = cut;
	axis->cut_count++;
}

/*
 * Any cuts give right answers, and cuts at the bounds spare exact checks. When there are too many
 * bounds, those met first are a fair sample: a golden-ratio stride spreads them over the boxes.
 */
static void choose_cuts(struct axis_shape *axis, const struct box *boxes, uint32_t box_count,
                        const struct match_progress *progress)
{
	uint64_t span = 1;

	while (span < box_count)
		span *= 2;

	uint64_t stride = (uint64_t)((double)span * 0.6180339887) | 1;

	for (uint64_t i = 0; i < span && axis->cut_count < CUTS_MAX; i++) {
		uint64_t box = i * stride & (span - 1);

		note_progress(progress, i);
		if (box >= box_count)
			continue;
		if (boxes[box].low[axis->value] > -INFINITY)
			add_cut(axis, boxes[box].low[axis->value]);
		if (boxes[box].high[axis->value] < INFINITY)
			add_cut(axis, nextafter(boxes[box].high[axis->value], INFINITY));
	}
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

static size_t index_size(const struct shape *shape, uint32_t box_count)
{
	size_t rows = 0;

	for (uint32_t i = 0; i < shape->axis_count; i++)
		rows += shape->axes[i].cut_count + 1;
	for (unsigned byte = 0; byte < MATCH_RUNTIME_ROWS; byte++)
		rows += runtime_rows(shape->runtimes, byte);
	return sizeof(struct match_index) + shape->axis_count * sizeof(struct axis) +
	       (size_t)box_count * shape->window_count * sizeof(struct window) +
	       rows * match_set_words(box_count) * sizeof(uint64_t);
}

static void fill_windows(struct match_index *index, const struct box *boxes,
                         const struct match_progress *progress)
{
	struct window *window = index->windows;

	for (uint32_t box = 0; box < index->box_count; box++) {
		const struct box *bounds = &boxes[box];

		for (uint32_t i = 0; i < index->window_count; i++, window++) {
			memcpy(window->low, &bounds->low[index->window_starts[i]],
			       sizeof(window->low));
			memcpy(window->high, &bounds->high[index->window_starts[i]],
			       sizeof(window->high));
		}
		note_progress(progress, box);
	}
}

static size_t interval_of(const struct match_index *index, const struct axis *axis, double value)
{
#ifdef MATCH_HAS_AVX2
	if (index->avx2)
		return match_avx2_interval(axis, value);
#endif
	(void)index;
	return cuts_at_or_below(axis->cuts, value);
}

static void flip_box(uint64_t *row, uint32_t box)
{
	row[box / 64] ^= (uint64_t)1 << box % 64;
}

/* A set's size is a multiple of a block, which lets the compiler use vectors. */
static void flip_row(uint64_t *restrict row, const uint64_t *restrict flips, size_t words)
{
	for (size_t word = 0; word < words; word += BLOCK_WORDS)
		for (size_t i = 0; i < BLOCK_WORDS; i++)
			row[word + i] ^= flips[word + i];
}

/* Marks where each box's range starts and stops; a running XOR then fills in between. */
static void fill_axis(const struct match_index *index, struct axis *axis,
                      const struct axis_shape *planned, const struct match_progress *progress)
{
	const struct window *window = &index->windows[planned->window];
	size_t lane = planned->value - index->window_starts[planned->window];
	size_t words = index->words;

	assert(lane < WINDOW_VALUES && planned->cut_count <= CUTS_MAX);
	axis->value = planned->value;
	axis->cut_count = planned->cut_count;
	memcpy(axis->cuts, planned->cuts, sizeof(axis->cuts));
	for (int i = 0; i < AXIS_FANOUT; i++)
		axis->pivots[i] = axis->cuts[(i + 1) * AXIS_FANOUT - 1];
	for (uint32_t box = 0; box < index->box_count; box++) {
		const struct window *bounds = &window[(size_t)box * index->window_count];
		size_t first = interval_of(index, axis, bounds->low[lane]);
		size_t last = interval_of(index, axis, bounds->high[lane]);

		note_progress(progress, box);
		if (first > last)
			continue;
		flip_box(axis->rows + first * words, box);
		if (last < planned->cut_count)
			flip_box(axis->rows + (last + 1) * words, box);
	}
	for (size_t row = 1; row <= planned->cut_count; row++)
		flip_row(axis->rows + row * words, axis->rows + (row - 1) * words, words);
}

/*
 * Puts each box in the row of exactly the runtimes that it needs, then in that of every superset.
 */
static void fill_runtime_table(const struct match_index *index, const struct runtime_table *table,
                               const struct box *boxes, const struct match_progress *progress)
{
	size_t words = index->words;

	for (uint32_t box = 0; box < index->box_count; box++) {
		flip_box(runtime_row(index, table, boxes[box].runtimes), box);
		note_progress(progress, box);
	}
	for (size_t bit = 1; bit <= table->mask; bit *= 2)
		for (size_t row = bit; row <= table->mask; row = (row + 1) | bit)
			flip_row(table->rows + row * words, table->rows + (row - bit) * words,
			         words);
}

static void fill_rows(struct match_index *index, const struct shape *shape, const struct box *boxes,
                      const struct match_progress *progress)
{
	uint64_t *rows =
		(uint64_t *)&index->windows[(size_t)index->box_count * index->window_count];

	for (uint32_t i = 0; i < index->axis_count; i++) {
		index->axes[i].rows = rows;
		fill_axis(index, &index->axes[i], &shape->axes[i], progress);
		rows += (shape->axes[i].cut_count + 1) * index->words;
	}
	for (unsigned byte = 0; byte < MATCH_RUNTIME_ROWS; byte++) {
		unsigned count = runtime_rows(shape->runtimes, byte);

		if (count == 0)
			continue;

		struct runtime_table *table = &index->runtime_tables[index->runtime_table_count++];

		*table = (struct runtime_table){.rows = rows, .shift = 8 * byte, .mask = count - 1};
		fill_runtime_table(index, table, boxes, progress);
		rows += count * index->words;
	}
	index->row_count = index->axis_count + index->runtime_table_count;
	if (index->row_count < QUERY_ROWS_MIN)
		index->row_count = QUERY_ROWS_MIN;
}

struct match_index *match_index_build(struct region *region, const struct box *boxes,
                                      uint32_t box_count, enum match_engine engine)
{
	return match_index_build_noting(region, boxes, box_count, engine, NULL);
}

struct match_index *match_index_build_noting(struct region *region, const struct box *boxes,
                                             uint32_t box_count, enum match_engine engine,
                                             const struct match_progress *progress)
{
	struct shape shape = {0};

	find_axes(&shape, boxes, box_count, progress);
	for (uint32_t i = 0; i < shape.axis_count; i++)
		choose_cuts(&shape.axes[i], boxes, box_count, progress);

	struct match_index *index = region_alloc(region, ARENA_PLANS, index_size(&shape, box_count),
	                                         alignof(struct match_index));

	if (index == NULL)
		return NULL;
#ifdef MATCH_HAS_AVX2
	index->avx2 = engine == MATCH_FASTEST && match_avx2_supported();
#endif
	(void)engine;
	index->box_count = box_count;
	index->words = match_set_words(box_count);
	index->axis_count = shape.axis_count;
	index->window_count = shape.window_count;
	memcpy(index->window_starts, shape.window_starts, sizeof(index->window_starts));
	index->windows = (struct window *)&index->axes[index->axis_count];
	fill_windows(index, boxes, progress);
	fill_rows(index, &shape, boxes, progress);
	assert(index->row_count <= DEVICE_VALUES + MATCH_RUNTIME_ROWS);
	return index;
}
