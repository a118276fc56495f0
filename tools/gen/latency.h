/* A histogram of round-trip times, good to about 3%, that costs a few instructions a sample. */
#pragma once

#include <jansson.h>
#include <stdint.h>

/* Each doubling of the time is cut into 2^this buckets. */
#define LATENCY_PRECISION 4

struct latency {
	uint64_t buckets[64 << LATENCY_PRECISION];
};

static inline void latency_record(struct latency *latency, uint64_t ns)
{
	unsigned shift = 63 - __builtin_clzll(ns | 1 << LATENCY_PRECISION) - LATENCY_PRECISION;

	latency->buckets[(shift << LATENCY_PRECISION) + (ns >> shift)]++;
}

/* {p50, p99, p999} in microseconds, each null if there was no sample. */
json_t *latency_to_json(const struct latency *latency);
