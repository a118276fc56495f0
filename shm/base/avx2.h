/*
 * Only functions that are marked so are compiled for AVX2, so a program still runs on any x86-64.
 * Ask avx2_supported() before calling one.
 */
#pragma once

#include <stdbool.h>

#ifdef __x86_64__

#include <immintrin.h>

#define HAS_AVX2 1
#define AVX2 __attribute__((target("avx2,bmi,bmi2,popcnt")))
#define AVX2_INLINE inline __attribute__((always_inline)) AVX2

static inline bool avx2_supported(void)
{
	return __builtin_cpu_supports("avx2") && __builtin_cpu_supports("bmi") &&
	       __builtin_cpu_supports("bmi2") && __builtin_cpu_supports("popcnt");
}

#else

static inline bool avx2_supported(void)
{
	return false;
}

#endif
