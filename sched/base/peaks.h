/* The greatest of a stream of values since any moment, in constant space. */
#pragma once

#include <stdint.h>

#define PEAKS_MAX 256

/* All zeros is empty. It keeps each value that no later one has reached, so the values fall. */
struct peaks {
	unsigned count;
	struct peak {
		int64_t time;
		int64_t value;
	} items[PEAKS_MAX];
};

/* Times never go back. When it is full, the least peak stands in for the new value. */
static inline void peaks_add(struct peaks *peaks, int64_t time, int64_t value)
{
	while (peaks->count > 0 && peaks->items[peaks->count - 1].value <= value)
		peaks->count--;
	if (peaks->count == PEAKS_MAX)
		peaks->items[PEAKS_MAX - 1].time = time;
	else
		peaks->items[peaks->count++] = (struct peak){time, value};
}

/* 0 if no value has come since. */
static inline int64_t peaks_greatest_since(const struct peaks *peaks, int64_t time)
{
	for (unsigned i = 0; i < peaks->count; i++)
		if (peaks->items[i].time >= time)
			return peaks->items[i].value;
	return 0;
}
