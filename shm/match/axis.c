/*
 * Chooses an axis's intervals. Any choice gives right answers. A good one leaves few bounds inside
 * an interval, since a device there may be checked against those boxes in vain.
 */
#include "shm/match/axis.h"

#include "shm/base/invariant.h"

#define CUTS_MAX (AXIS_INTERVALS - 1)
#define SAMPLE_MAX 1024

/* A grid has up to this many cells for each cut. */
#define CELLS_PER_CUT 8

/* Past this, rows outgrow a core's cache, and half as many repay the further exact checks. */
#define CACHED_BOXES_MAX 4096

/* Bounds, each as the least value on its upper side. One that many boxes share comes many times. */
struct sample {
	uint32_t count;
	double bounds[SAMPLE_MAX];
};

static uint32_t cut_count(const struct axis *axis)
{
	return axis->interval_count - 1;
}

static void add_bound(struct axis *axis, struct sample *sample, double bound)
{
	if (sample->count < SAMPLE_MAX)
		sample->bounds[sample->count++] = bound;
	if (!axis->exact)
		return;

	size_t place = cuts_at_or_below(axis->cuts, bound);

	if (place > 0 && axis->cuts[place - 1] == bound)
		return;
	if (cut_count(axis) == CUTS_MAX) {
		axis->exact = false;
		return;
	}
	memmove(&axis->cuts[place + 1], &axis->cuts[place],
	        (cut_count(axis) - place) * sizeof(bound));
	axis->cuts[place] = bound;
	axis->interval_count++;
}

/*
 * Cuts at the bounds. When there are too many, those met first are a fair sample: a golden-ratio
 * stride spreads them over the boxes.
 */
static void choose_cuts(struct axis *axis, struct sample *sample, const struct box *boxes,
                        uint32_t box_count, const struct match_progress *progress)
{
	uint64_t span = 1;

	while (span < box_count)
		span *= 2;

	uint64_t stride = (uint64_t)((double)span * 0.6180339887) | 1;

	for (uint64_t i = 0; i < span && (axis->exact || sample->count < SAMPLE_MAX); i++) {
		uint64_t box = i * stride & (span - 1);

		note_progress(progress, i);
		if (box >= box_count)
			continue;
		if (boxes[box].low[axis->value] > -INFINITY)
			add_bound(axis, sample, boxes[box].low[axis->value]);
		if (boxes[box].high[axis->value] < INFINITY)
			add_bound(axis, sample, nextafter(boxes[box].high[axis->value], INFINITY));
	}
}

/* The origin lies `lead` times the grid's length below it. Cells are as small as `cells` allows. */
static struct grid make_grid(double low, double high, double lead, uint64_t cells)
{
	struct grid grid = {.low = low, .high = high, .origin = low - (high - low) * lead};

	/* A distance must be positive, for its bits to ascend with it. */
	if (!(grid.origin < low))
		grid.origin = nextafter(low, -INFINITY);

	uint64_t first = distance_bits(low, grid.origin);
	uint64_t last = distance_bits(high, grid.origin);

	if (last - first > cells)
		grid.shift = __builtin_clzll(cells) - __builtin_clzll(last - first);
	while ((last >> grid.shift) - (first >> grid.shift) >= cells)
		grid.shift++;
	grid.bias = (first >> grid.shift) - 1;
	grid.last_cell = (last >> grid.shift) - grid.bias + 1;
	assert(grid.last_cell < GRID_CELLS_MAX);
	return grid;
}

/* With so many crowded cuts, a search that is always made is quicker than one that often is. */
static uint32_t crowded_limit(const struct axis *axis)
{
	return cut_count(axis) / 8;
}

/* Counts, up to `limit`, the cuts past which a value needs a search: their cell has too many. */
static uint32_t crowded_cuts(const struct axis *axis, const struct grid *grid, uint32_t limit)
{
	size_t previous = SIZE_MAX;
	uint32_t in_cell = 0;
	uint32_t crowded = 0;

	for (uint32_t i = 0; i < cut_count(axis) && crowded < limit; i++) {
		size_t cell = grid_cell(grid, axis->cuts[i]);

		in_cell = in_cell * (cell == previous) + 1;
		crowded += in_cell >= CELL_CUTS;
		previous = cell;
	}
	return crowded;
}

/*
 * Tries even cells and then ever more geometric ones, until few cuts are crowded, and returns how
 * many are. Each shape is also tried with the outermost cuts left to the end cells, since a range
 * that shuts out only missing values starts at -DBL_MAX.
 */
static uint32_t choose_grid(struct axis *axis)
{
	static const double leads[] = {1, 0x1p-12, 0x1p-60};
	uint32_t count = cut_count(axis);
	uint64_t cells = (uint64_t)count * CELLS_PER_CUT;
	uint32_t fewest = crowded_limit(axis);

	if (cells > GRID_CELLS_MAX - 2)
		cells = GRID_CELLS_MAX - 2;
	for (size_t i = 0; i < sizeof(leads) / sizeof(leads[0]); i++) {
		for (uint32_t outer = 0; outer < CELL_CUTS; outer += 2) {
			struct grid grid = make_grid(
				axis->cuts[outer], axis->cuts[count - 1 - outer], leads[i], cells);
			uint32_t crowded = crowded_cuts(axis, &grid, fewest);

			if (crowded < fewest) {
				fewest = crowded;
				axis->grid = grid;
			}
			if (fewest <= count / 32)
				return fewest;
		}
	}
	return fewest;
}

/*
 * Makes each interval a run of cells, with an equal share of the bounds. Refuses if a cell has far
 * more than that share, as where many boxes have one bound: only a cut there keeps devices apart.
 */
static bool divide_by_cells(struct axis *axis, const struct sample *sample, uint32_t intervals)
{
	const struct grid *grid = &axis->grid;
	uint32_t cell_limit = 4 + 3 * sample->count / AXIS_INTERVALS;
	uint16_t bounds_in[GRID_CELLS_MAX] = {0};
	uint32_t total = grid->last_cell; /* a cell counts as a bound too, to smooth the sample */

	for (uint32_t i = 0; i < sample->count; i++) {
		double bound = sample->bounds[i];

		/* The grid's ends are cuts. */
		if (bound == grid->low || bound == grid->high)
			continue;
		if (++bounds_in[grid_cell(grid, bound)] > cell_limit)
			return false;
		total++;
	}

	uint32_t interval = 1;
	uint32_t owed = 0;

	axis->intervals[0] = 0;
	for (size_t cell = 1; cell < grid->last_cell; cell++) {
		axis->intervals[cell] = interval;
		owed += (bounds_in[cell] + 1) * (intervals - 2);

		bool ends = owed >= total;

		interval += ends;
		owed -= ends * total;
	}
	axis->intervals[grid->last_cell] = ++interval;
	assert(interval < intervals);
	axis->interval_count = interval + 1;
	return true;
}

static void divide_by_cuts(struct axis *axis)
{
	size_t cell = 0;

	for (uint32_t i = 0; i <= cut_count(axis); i++) {
		size_t last = i < cut_count(axis) ? grid_cell(&axis->grid, axis->cuts[i])
		                                  : axis->grid.last_cell;

		memset(&axis->intervals[cell], (int)i, last + 1 - cell);
		cell = last + 1;
	}
}

void axis_divide(struct axis *axis, const struct box *boxes, uint32_t box_count,
                 const struct match_progress *progress)
{
	uint32_t intervals = box_count > CACHED_BOXES_MAX ? AXIS_INTERVALS / 2 : AXIS_INTERVALS;
	struct sample sample;

	sample.count = 0;
	axis->interval_count = 1;
	axis->exact = true;
	for (size_t i = 0; i < AXIS_INTERVALS + CELL_CUTS; i++)
		axis->cuts[i] = NAN;
	choose_cuts(axis, &sample, boxes, box_count, progress);
	for (size_t i = 0; i < AXIS_FANOUT; i++)
		axis->pivots[i] = axis->cuts[(i + 1) * AXIS_FANOUT - 1];
	if (axis->interval_count <= AXIS_FANOUT || choose_grid(axis) == crowded_limit(axis)) {
		axis->lookup = LOOKUP_SEARCH;
	} else if (!axis->exact && divide_by_cells(axis, &sample, intervals)) {
		axis->lookup = LOOKUP_CELL;
	} else {
		axis->lookup = LOOKUP_CELL_AND_CUTS;
		divide_by_cuts(axis);
	}
}
