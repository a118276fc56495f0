#include "dataplane/wire/siphash.h"

#include <sodium.h>
#include <string.h>

uint64_t siphash_one(const uint64_t words[SIPHASH_WORDS], const uint8_t key[SIPHASH_KEY_SIZE])
{
	uint64_t hash;

	crypto_shorthash_siphash24((uint8_t *)&hash, (const uint8_t *)words, SIPHASH_MESSAGE_SIZE,
	                           key);
	return hash;
}

void siphash_many_portable(struct siphash_batch *batch, size_t count,
                           const uint8_t key[SIPHASH_KEY_SIZE])
{
	for (size_t message = 0; message < count; message++) {
		uint64_t words[SIPHASH_WORDS];

		for (size_t word = 0; word < SIPHASH_WORDS; word++)
			words[word] = batch->words[word][message];
		batch->hashes[message] = siphash_one(words, key);
	}
}

#ifdef __x86_64__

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

static AVX2_INLINE void absorb(struct state *a, struct state *b, const uint64_t *words,
                               uint64_t length_byte)
{
	__m256i extra = _mm256_set1_epi64x(length_byte << 56);
	__m256i for_a = _mm256_load_si256((const __m256i *)words) | extra;
	__m256i for_b = _mm256_load_si256((const __m256i *)(words + LANES)) | extra;

	a->v3 ^= for_a;
	b->v3 ^= for_b;
	two_rounds(a, b);
	a->v0 ^= for_a;
	b->v0 ^= for_b;
}

static AVX2_INLINE void finish(struct state *a, struct state *b, uint64_t *hashes)
{
	a->v2 ^= _mm256_set1_epi64x(0xff);
	b->v2 ^= _mm256_set1_epi64x(0xff);
	two_rounds(a, b);
	two_rounds(a, b);
	_mm256_store_si256((__m256i *)hashes, a->v0 ^ a->v1 ^ a->v2 ^ a->v3);
	_mm256_store_si256((__m256i *)(hashes + LANES), b->v0 ^ b->v1 ^ b->v2 ^ b->v3);
}

static AVX2_INLINE struct state keyed_state(const uint8_t key[SIPHASH_KEY_SIZE])
{
	long long halves[2];

	memcpy(halves, key, sizeof(halves));
	return (struct state){
		_mm256_set1_epi64x(halves[0] ^ 0x736f6d6570736575),
		_mm256_set1_epi64x(halves[1] ^ 0x646f72616e646f6d),
		_mm256_set1_epi64x(halves[0] ^ 0x6c7967656e657261),
		_mm256_set1_epi64x(halves[1] ^ 0x7465646279746573),
	};
}

/* Lanes past `count` hash whatever the batch held before, and nobody reads them. */
static AVX2 void siphash_many_avx2(struct siphash_batch *batch, size_t count,
                                   const uint8_t key[SIPHASH_KEY_SIZE])
{
	for (size_t first = 0; first < count; first += 2 * LANES) {
		struct state a = keyed_state(key);
		struct state b = a;

		for (size_t word = 0; word < SIPHASH_WORDS - 1; word++)
			absorb(&a, &b, &batch->words[word][first], 0);
		absorb(&a, &b, &batch->words[SIPHASH_WORDS - 1][first], SIPHASH_MESSAGE_SIZE);
		finish(&a, &b, &batch->hashes[first]);
	}
}

#endif

void siphash_many(struct siphash_batch *batch, size_t count, const uint8_t key[SIPHASH_KEY_SIZE])
{
#ifdef __x86_64__
	if (count > 2 && __builtin_cpu_supports("avx2")) {
		siphash_many_avx2(batch, count, key);
		return;
	}
#endif
	siphash_many_portable(batch, count, key);
}
