/*
 * A counting Bloom filter that keeps most look-ups out of the device table. Only device_table.c
 * makes and writes one, on the control thread; workers read it. A device has two 4-bit counters in
 * one cache line: the low half of one byte, and the high half of another.
 */
#pragma once

#include <stdatomic.h>
#include <stdbool.h>
#include <stdint.h>

#include "shm/base/pages.h"

/* At this load, the highest, about one absent device in sixty gets past the filter. */
#define FILTER_DEVICES_PER_LINE 8

#define FILTER_COUNTER_BITS 4
#define FILTER_COUNTER_MAX 15U
#define FILTER_PLACE_BITS 6

/* `tagged` is the lines' address plus the logarithm of their number, so one load gives both. */
struct device_filter {
	char *tagged;
};

/* Makes a filter of zeroed memory. */
static inline struct device_filter filter_over(void *memory, size_t lines)
{
	assert((uintptr_t)memory % CACHE_LINE == 0 && lines > 0 && (lines & (lines - 1)) == 0);
	return (struct device_filter){(char *)memory + __builtin_ctzll(lines)};
}

static inline void *filter_memory(struct device_filter filter)
{
	return (void *)((uintptr_t)filter.tagged / CACHE_LINE * CACHE_LINE);
}

static inline _Atomic uint8_t *filter_line(struct device_filter filter, uint64_t hash)
{
	size_t lines = (size_t)1 << (uintptr_t)filter.tagged % CACHE_LINE;
	size_t line = hash >> 2 * FILTER_PLACE_BITS & (lines - 1);

	return (_Atomic uint8_t *)filter_memory(filter) + line * CACHE_LINE;
}

static inline unsigned filter_byte(const _Atomic uint8_t *line, uint64_t place)
{
	return atomic_load_explicit(&line[place % CACHE_LINE], memory_order_relaxed);
}

static inline bool filter_may_hold(const _Atomic uint8_t *line, uint64_t hash)
{
	unsigned low = filter_byte(line, hash) & FILTER_COUNTER_MAX;
	unsigned high = filter_byte(line, hash >> FILTER_PLACE_BITS) >> FILTER_COUNTER_BITS;

	/* A product leaves one branch, and one that is easy to predict. */
	return low * high != 0;
}

/* A counter that reaches its maximum stays there, since it has lost count. */
static inline void filter_step(_Atomic uint8_t *line, uint64_t place, unsigned shift, int step)
{
	unsigned byte = filter_byte(line, place);

	assert(step == 1 || (step == -1 && (byte >> shift & FILTER_COUNTER_MAX) > 0));
	if ((byte >> shift & FILTER_COUNTER_MAX) != FILTER_COUNTER_MAX)
		atomic_store_explicit(&line[place % CACHE_LINE], byte + step * (1 << shift),
		                      memory_order_relaxed);
}

/* `step` is 1 to add a device and -1 to remove it. */
static inline void filter_count(struct device_filter filter, uint64_t hash, int step)
{
	_Atomic uint8_t *line = filter_line(filter, hash);

	filter_step(line, hash, 0, step);
	filter_step(line, hash >> FILTER_PLACE_BITS, FILTER_COUNTER_BITS, step);
}
