/*
 * An axis is one of a profile's values, cut into intervals. Where it can, a value finds its
 * interval without a search: its top bits name a cell of a grid, and a table gives the cell's
 * interval.
 */
#pragma once

#include <stdalign.h>

#include "shm/match/match_index.h"

#define AXIS_FANOUT 16
#define AXIS_INTERVALS (AXIS_FANOUT * AXIS_FANOUT)

/* A grid has at most this many cells, with the two at its ends. */
#define GRID_CELLS_MAX (1024 + 2)

/* So many cuts, from the start of its cell, are compared with a value at once. */
#define CELL_CUTS 4

/*
 * The first cell has all that is below `low`, and the last all from `high` on. Between them, cells
 * go by the top bits of the distance from `origin`. So they are even if the origin is far below
 * `low`, and grow geometrically if it is close. No greater value is in an earlier cell.
 */
struct grid {
	double low;
	double high;
	double origin;
	uint64_t shift;
	uint64_t bias;
	uint64_t last_cell;
};

/* How a value finds its interval. */
enum axis_lookup {
	LOOKUP_SEARCH,        /* among the cuts, which are few, or too bunched for any grid */
	LOOKUP_CELL,          /* each interval is a run of whole cells, and there are no cuts */
	LOOKUP_CELL_AND_CUTS, /* from its cell's first interval, it passes the cuts in the cell */
};

struct axis {
	/* Each pivot is the last of AXIS_FANOUT cuts, so two vector steps search them all. */
	alignas(64) double pivots[AXIS_FANOUT];
	/* A value's interval is the number of cuts at or below it. They ascend, and end in NaNs,
	 * which are below nothing. */
	double cuts[AXIS_INTERVALS + CELL_CUTS];
	enum axis_lookup lookup;
	uint32_t value; /* its position in a profile */
	uint32_t interval_count;
	/* Every bound is a cut, so a range that touches an interval holds all of it. */
	bool exact;
	struct grid grid;
	uint8_t intervals[GRID_CELLS_MAX]; /* by cell: its first interval */
};

/* Chooses the intervals of an axis whose `value` is set. */
void axis_divide(struct axis *axis, const struct box *boxes, uint32_t box_count,
                 const struct match_progress *progress);

static inline void note_progress(const struct match_progress *progress, uint64_t done)
{
	if ((done + 1) % MATCH_PROGRESS_BOXES == 0 && progress != NULL)
		progress->note(progress->context);
}

static inline uint64_t distance_bits(double value, double origin)
{
	double distance = value - origin;
	uint64_t bits;

	memcpy(&bits, &distance, sizeof(bits));
	return bits;
}

/* It is written so as to need no branch, which could not be predicted. */
static inline size_t grid_cell(const struct grid *grid, double value)
{
	uint64_t cell = (distance_bits(value, grid->origin) >> grid->shift) - grid->bias;

	cell = value >= grid->high ? grid->last_cell : cell;
	return cell & -(uint64_t)(value >= grid->low);
}

/* A binary search without branches. */
static inline size_t cuts_at_or_below(const double cuts[AXIS_INTERVALS], double value)
{
	size_t interval = 0;

#pragma GCC unroll 8
	for (size_t step = AXIS_INTERVALS / 2; step > 0; step /= 2)
		interval += (cuts[interval + step - 1] <= value) * step;
	return interval;
}

static inline size_t axis_interval(const struct axis *axis, double value)
{
	if (axis->lookup == LOOKUP_SEARCH)
		return cuts_at_or_below(axis->cuts, value);

	size_t interval = axis->intervals[grid_cell(&axis->grid, value)];

	if (axis->lookup == LOOKUP_CELL)
		return interval;
	if (axis->cuts[interval + CELL_CUTS - 1] <= value)
		return cuts_at_or_below(axis->cuts, value);
	_Static_assert(CELL_CUTS == 4, "two steps search the other three");
	interval += (size_t)(axis->cuts[interval + 1] <= value) * 2;
	return interval + (axis->cuts[interval] <= value);
}
