/* Builds a match index, in time linear in the terms. */
#include "shm/match/layout.h"
#include "shm/base/pages.h"

#define CUTS_MAX (AXIS_INTERVALS - 1)

/* What the boxes bound, which decides the index's size. */
struct survey {
	uint32_t axis_count;
	uint32_t window_count;
	uint64_t runtimes;
	uint8_t window_starts[WINDOWS_MAX];
	struct surveyed_axis {
		uint32_t value;
		uint32_t window;
		uint32_t cut_count;
		double cuts[AXIS_INTERVALS];
	} axes[DEVICE_VALUES];
};

size_t match_set_words(uint32_t terms)
{
	return round_up(terms > 0 ? terms : 1, MATCH_SET_ALIGNMENT * 8) / 64;
}

static void add_axis(struct survey *survey, uint32_t value)
{
	const uint32_t last_start = DEVICE_VALUES - WINDOW_VALUES;
	uint32_t windows = survey->window_count;

	if (windows == 0 || value >= survey->window_starts[windows - 1] + (uint32_t)WINDOW_VALUES)
		survey->window_starts[survey->window_count++] =
			value < last_start ? value : last_start;

	struct surveyed_axis *axis = &survey->axes[survey->axis_count++];

	axis->value = value;
	axis->window = survey->window_count - 1;
	axis->cut_count = 0;
	for (int i = 0; i < AXIS_INTERVALS; i++)
		axis->cuts[i] = NAN;
}

static void find_axes(struct survey *survey, const struct box *boxes, uint32_t terms)
{
	double highest_low[DEVICE_VALUES];
	double lowest_high[DEVICE_VALUES];

	for (int i = 0; i < DEVICE_VALUES; i++) {
		highest_low[i] = -INFINITY;
		lowest_high[i] = INFINITY;
	}
	for (uint32_t term = 0; term < terms; term++) {
		const struct box *box = &boxes[term];

		for (int i = 0; i < DEVICE_VALUES; i++) {
			highest_low[i] =
				box->low[i] > highest_low[i] ? box->low[i] : highest_low[i];
			lowest_high[i] =
				box->high[i] < lowest_high[i] ? box->high[i] : lowest_high[i];
		}
		survey->runtimes |= box->runtimes;
	}
	for (int i = 0; i < DEVICE_VALUES; i++)
		if (highest_low[i] > -INFINITY || lowest_high[i] < INFINITY)
			add_axis(survey, i);
	/* Something has to say which terms exist. */
	if (survey->axis_count == 0)
		add_axis(survey, 0);
}

static void add_cut(struct surveyed_axis *axis, double cut)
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
 * bounds, those met first are a fair sample: a golden-ratio stride spreads them over the terms.
 */
static void choose_cuts(struct surveyed_axis *axis, const struct box *boxes, uint32_t terms)
{
	uint64_t span = 1;

	while (span < terms)
		span *= 2;

	uint64_t stride = (uint64_t)((double)span * 0.6180339887) | 1;

	for (uint64_t i = 0; i < span && axis->cut_count < CUTS_MAX; i++) {
		uint64_t term = i * stride & (span - 1);

		if (term >= terms)
			continue;
		if (boxes[term].low[axis->value] > -INFINITY)
			add_cut(axis, boxes[term].low[axis->value]);
		if (boxes[term].high[axis->value] < INFINITY)
			add_cut(axis, nextafter(boxes[term].high[axis->value], INFINITY));
	}
}

/* Runtimes get their bits from the lowest up, so a table is seldom larger than it has to be. */
static unsigned runtime_rows(uint64_t runtimes, unsigned byte)
{
	unsigned needed = runtimes >> 8 * byte & 0xff;

	return needed == 0 ? 0 : 1U << (32 - __builtin_clz(needed));
}

static size_t index_size(const struct survey *survey, uint32_t terms)
{
	size_t rows = 0;

	for (uint32_t i = 0; i < survey->axis_count; i++)
		rows += survey->axes[i].cut_count + 1;
	for (unsigned byte = 0; byte < MATCH_RUNTIME_ROWS; byte++)
		rows += runtime_rows(survey->runtimes, byte);
	return sizeof(struct match_index) + survey->axis_count * sizeof(struct axis) +
	       (size_t)terms * survey->window_count * sizeof(struct window) +
	       rows * match_set_words(terms) * sizeof(uint64_t);
}

static void fill_windows(struct match_index *index, const struct box *boxes)
{
	struct window *window = index->windows;

	for (uint32_t term = 0; term < index->terms; term++) {
		const struct box *box = &boxes[term];

		for (uint32_t i = 0; i < index->window_count; i++, window++) {
			memcpy(window->low, &box->low[index->window_starts[i]],
			       sizeof(window->low));
			memcpy(window->high, &box->high[index->window_starts[i]],
			       sizeof(window->high));
		}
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

static void flip_term(uint64_t *row, uint32_t term)
{
	row[term / 64] ^= (uint64_t)1 << term % 64;
}

/* A set's size is a multiple of a block, which lets the compiler use vectors. */
static void flip_row(uint64_t *restrict row, const uint64_t *restrict flips, size_t words)
{
	for (size_t word = 0; word < words; word += BLOCK_WORDS)
		for (size_t i = 0; i < BLOCK_WORDS; i++)
			row[word + i] ^= flips[word + i];
}

/* Marks where each term's range starts and stops; a running XOR then fills in between. */
static void fill_axis(const struct match_index *index, struct axis *axis,
                      const struct surveyed_axis *surveyed)
{
	const struct window *window = &index->windows[surveyed->window];
	size_t lane = surveyed->value - index->window_starts[surveyed->window];
	size_t words = index->words;

	axis->value = surveyed->value;
	axis->cut_count = surveyed->cut_count;
	memcpy(axis->cuts, surveyed->cuts, sizeof(axis->cuts));
	for (int i = 0; i < AXIS_FANOUT; i++)
		axis->pivots[i] = axis->cuts[(i + 1) * AXIS_FANOUT - 1];
	for (uint32_t term = 0; term < index->terms; term++) {
		const struct window *bounds = &window[(size_t)term * index->window_count];
		size_t first = interval_of(index, axis, bounds->low[lane]);
		size_t last = interval_of(index, axis, bounds->high[lane]);

		if (first > last)
			continue;
		flip_term(axis->rows + first * words, term);
		if (last < surveyed->cut_count)
			flip_term(axis->rows + (last + 1) * words, term);
	}
	for (size_t row = 1; row <= surveyed->cut_count; row++)
		flip_row(axis->rows + row * words, axis->rows + (row - 1) * words, words);
}

/* Puts each term in the row of just what it needs, and then in the row of every superset. */
static void fill_runtime_table(const struct match_index *index, const struct runtime_table *table,
                               const struct box *boxes)
{
	size_t words = index->words;

	for (uint32_t term = 0; term < index->terms; term++)
		flip_term(runtime_row(index, table, boxes[term].runtimes), term);
	for (size_t bit = 1; bit <= table->mask; bit *= 2)
		for (size_t row = bit; row <= table->mask; row = (row + 1) | bit)
			flip_row(table->rows + row * words, table->rows + (row - bit) * words,
			         words);
}

static void fill_rows(struct match_index *index, const struct survey *survey,
                      const struct box *boxes)
{
	uint64_t *rows = (uint64_t *)&index->windows[(size_t)index->terms * index->window_count];

	for (uint32_t i = 0; i < index->axis_count; i++) {
		index->axes[i].rows = rows;
		fill_axis(index, &index->axes[i], &survey->axes[i]);
		rows += (survey->axes[i].cut_count + 1) * index->words;
	}
	for (unsigned byte = 0; byte < MATCH_RUNTIME_ROWS; byte++) {
		unsigned count = runtime_rows(survey->runtimes, byte);

		if (count == 0)
			continue;

		struct runtime_table *table = &index->runtime_tables[index->runtime_table_count++];

		*table = (struct runtime_table){.rows = rows, .shift = 8 * byte, .mask = count - 1};
		fill_runtime_table(index, table, boxes);
		rows += count * index->words;
	}
	index->row_count = index->axis_count + index->runtime_table_count;
	if (index->row_count < QUERY_ROWS_MIN)
		index->row_count = QUERY_ROWS_MIN;
}

struct match_index *match_index_build(struct region *region, const struct box *boxes,
                                      uint32_t terms, enum match_engine engine)
{
	struct survey survey = {0};

	find_axes(&survey, boxes, terms);
	for (uint32_t i = 0; i < survey.axis_count; i++)
		choose_cuts(&survey.axes[i], boxes, terms);

	struct match_index *index = region_alloc(region, ARENA_PLANS, index_size(&survey, terms),
	                                         alignof(struct match_index));

	if (index == NULL)
		return NULL;
#ifdef MATCH_HAS_AVX2
	index->avx2 = engine == MATCH_FASTEST && match_avx2_supported();
#endif
	(void)engine;
	index->terms = terms;
	index->words = match_set_words(terms);
	index->axis_count = survey.axis_count;
	index->window_count = survey.window_count;
	memcpy(index->window_starts, survey.window_starts, sizeof(index->window_starts));
	index->windows = (struct window *)&index->axes[index->axis_count];
	fill_windows(index, boxes);
	fill_rows(index, &survey, boxes);
	return index;
}
