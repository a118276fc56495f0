/* SipHash's round on four hashes at once, with AVX2. Private to siphash.c and siphash128.c. */
#pragma once

#include <immintrin.h>

#define AVX2 __attribute__((target("avx2")))
#define AVX2_INLINE __attribute__((target("avx2"), always_inline)) inline

#define LANES 4

/* The state of four hashes, one in each lane. */
struct state {
	__m256i v0, v1, v2, v3;
};

static AVX2_INLINE __m256i rotate(__m256i lanes, int bits)
{
	return _mm256_slli_epi64(lanes, bits) | _mm256_srli_epi64(lanes, 64 - bits);
}

/* Rotating by whole bytes takes one shuffle instead of three instructions. */
static AVX2_INLINE __m256i rotate_16(__m256i lanes)
{
	const long long low = 0x0504030201000706;
	const long long high = 0x0d0c0b0a09080f0e;

	return _mm256_shuffle_epi8(lanes, _mm256_setr_epi64x(low, high, low, high));
}

static AVX2_INLINE __m256i rotate_32(__m256i lanes)
{
	return _mm256_shuffle_epi32(lanes, _MM_SHUFFLE(2, 3, 0, 1));
}

static AVX2_INLINE void sip_round(struct state *s)
{
	s->v0 = _mm256_add_epi64(s->v0, s->v1);
	s->v2 = _mm256_add_epi64(s->v2, s->v3);
	s->v1 = rotate(s->v1, 13) ^ s->v0;
	s->v3 = rotate_16(s->v3) ^ s->v2;
	s->v0 = _mm256_add_epi64(rotate_32(s->v0), s->v3);
	s->v2 = _mm256_add_epi64(s->v2, s->v1);
	s->v1 = rotate(s->v1, 17) ^ s->v2;
	s->v3 = rotate(s->v3, 21) ^ s->v0;
	s->v2 = rotate_32(s->v2);
}

/* Each step of a round waits for the one before, so two states take turns to fill the gaps. */
static AVX2_INLINE void two_rounds(struct state *a, struct state *b)
{
	sip_round(a);
	sip_round(b);
	sip_round(a);
	sip_round(b);
}

static AVX2_INLINE struct state initial_state(__m256i key_low, __m256i key_high)
{
	return (struct state){
		key_low ^ _mm256_set1_epi64x(0x736f6d6570736575),
		key_high ^ _mm256_set1_epi64x(0x646f72616e646f6d),
		key_low ^ _mm256_set1_epi64x(0x6c7967656e657261),
		key_high ^ _mm256_set1_epi64x(0x7465646279746573),
	};
}

static AVX2_INLINE void compress(struct state *a, struct state *b, __m256i for_a, __m256i for_b)
{
	a->v3 ^= for_a;
	b->v3 ^= for_b;
	two_rounds(a, b);
	a->v0 ^= for_a;
	b->v0 ^= for_b;
}

static AVX2_INLINE __m256i digest(const struct state *s)
{
	return s->v0 ^ s->v1 ^ s->v2 ^ s->v3;
}
