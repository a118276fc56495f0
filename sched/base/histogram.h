/* Counts times in buckets whose bounds run 1, 2.5, 5, 10 and so on from a unit. */
#pragma once

#include <stdint.h>

#define HISTOGRAM_BOUNDS 18

/* The first bound of each histogram that the server keeps is a second divided by this. */
#define FILL_TIME_PARTS 10
#define COMMIT_TIME_PARTS 10000
#define STEP_TIME_PARTS 10000

/* All zeros is empty. The last count is of those beyond every bound. */
struct histogram {
	uint64_t counts[HISTOGRAM_BOUNDS + 1];
	double sum;
};

static inline double histogram_bound(unsigned parts, unsigned index)
{
	static const double steps[] = {1, 2.5, 5};
	double bound = steps[index % 3];

	for (unsigned decade = 0; decade < index / 3; decade++)
		bound *= 10;
	return bound / parts;
}

static inline void histogram_add(struct histogram *histogram, unsigned parts, double seconds)
{
	unsigned index = 0;

	while (index < HISTOGRAM_BOUNDS && seconds > histogram_bound(parts, index))
		index++;
	histogram->counts[index]++;
	histogram->sum += seconds;
}
