/*
 * An input to the pair costs milliseconds, and most changes of a byte only break its framing. So
 * those targets mostly change one whole number in it, and leave the rest readable.
 */
#pragma once

#include <glib.h>
#include <math.h>
#include <stdint.h>

size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t most);
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed);

/* One that is small, near the former, or at the edge of a type. */
static inline uint64_t odd_number(GRand *random, uint64_t former)
{
	static const unsigned widths[] = {8, 16, 23, 31, 46, 47};
	uint64_t edge = UINT64_C(1) << widths[g_rand_int(random) % G_N_ELEMENTS(widths)];
	uint64_t small = g_rand_int(random) % 8;
	uint64_t choices[] = {0,        small,      former + 1, former - 1,          former + 1000,
	                      edge - 1, UINT32_MAX, INT64_MAX,  (uint64_t)INT64_MIN, UINT64_MAX};

	return choices[g_rand_int(random) % G_N_ELEMENTS(choices)];
}

static inline double odd_real(GRand *random)
{
	static const double choices[] = {NAN, INFINITY, -INFINITY, 0, -1, 1e300, 1e-300};

	return choices[g_rand_int(random) % G_N_ELEMENTS(choices)];
}
