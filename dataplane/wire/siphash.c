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

#include "dataplane/wire/siphash_lanes.h"

static AVX2_INLINE void absorb(struct state *a, struct state *b, const uint64_t *words,
                               uint64_t length_byte)
{
	__m256i extra = _mm256_set1_epi64x(length_byte << 56);
	__m256i for_a = _mm256_load_si256((const __m256i *)words) | extra;
	__m256i for_b = _mm256_load_si256((const __m256i *)(words + LANES)) | extra;

	compress(a, b, for_a, for_b);
}

static AVX2_INLINE void finish(struct state *a, struct state *b, uint64_t *hashes)
{
	a->v2 ^= _mm256_set1_epi64x(0xff);
	b->v2 ^= _mm256_set1_epi64x(0xff);
	two_rounds(a, b);
	two_rounds(a, b);
	_mm256_store_si256((__m256i *)hashes, digest(a));
	_mm256_store_si256((__m256i *)(hashes + LANES), digest(b));
}

static AVX2_INLINE struct state keyed_state(const uint8_t key[SIPHASH_KEY_SIZE])
{
	long long halves[2];

	memcpy(halves, key, sizeof(halves));
	return initial_state(_mm256_set1_epi64x(halves[0]), _mm256_set1_epi64x(halves[1]));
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
