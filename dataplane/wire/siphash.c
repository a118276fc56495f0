/* SipHash-2-4 in the lanes of AVX2 vectors, with libsodium's as the portable fallback. */
#include "dataplane/wire/siphash.h"

#include <sodium.h>
#include <string.h>

#include "shm/base/avx2.h"
#include "shm/base/invariant.h"

uint64_t siphash_one(const uint64_t words[SIPHASH_WORDS], const uint8_t key[SIPHASH_KEY_SIZE])
{
	uint64_t hash;

	crypto_shorthash_siphash24((uint8_t *)&hash, (const uint8_t *)words, SIPHASH_MESSAGE_SIZE,
	                           key);
	return hash;
}

void siphash_many_portable(struct siphash_messages *messages, size_t count,
                           const uint8_t key[SIPHASH_KEY_SIZE])
{
	for (size_t message = 0; message < count; message++) {
		uint64_t words[SIPHASH_WORDS];

		for (size_t word = 0; word < SIPHASH_WORDS; word++)
			words[word] = messages->words[word][message];
		messages->hashes[message] = siphash_one(words, key);
	}
}

static void siphash128_one(const struct siphash_group *group, size_t i)
{
	if (group->root != NULL)
		crypto_shorthash_siphashx24(group->keys[i], group->messages[i] + group->name_offset,
		                            SIPHASH_KEY_SIZE, group->root);
	crypto_shorthash_siphashx24(group->hashes[i], group->messages[i], group->size,
	                            group->keys[i]);
}

#ifdef HAS_AVX2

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

/* 64-bit hashes of messages of one size, under one key: tickets. */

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

/* Lanes past `count` hash whatever was left there before, and nobody reads them. */
static AVX2 void siphash_many_avx2(struct siphash_messages *messages, size_t count,
                                   const uint8_t key[SIPHASH_KEY_SIZE])
{
	for (size_t first = 0; first < count; first += 2 * LANES) {
		struct state a = keyed_state(key);
		struct state b = a;

		for (size_t word = 0; word < SIPHASH_WORDS - 1; word++)
			absorb(&a, &b, &messages->words[word][first], 0);
		absorb(&a, &b, &messages->words[SIPHASH_WORDS - 1][first], SIPHASH_MESSAGE_SIZE);
		finish(&a, &b, &messages->hashes[first]);
	}
}

/* 128-bit hashes, each under its own key: MACs and device keys. */

static_assert(SIPHASH_GROUP == 2 * LANES, "a group fills two states");

/* Two words of each of four messages. */
struct word_pair {
	__m256i first, second;
};

static AVX2_INLINE struct word_pair pairs_at(const uint8_t *const *from, size_t at)
{
	__m256i even =
		_mm256_loadu2_m128i((const void *)(from[2] + at), (const void *)(from[0] + at));
	__m256i odd =
		_mm256_loadu2_m128i((const void *)(from[3] + at), (const void *)(from[1] + at));

	return (struct word_pair){_mm256_unpacklo_epi64(even, odd),
	                          _mm256_unpackhi_epi64(even, odd)};
}

static AVX2_INLINE void store_pairs(uint8_t *const *to, struct word_pair pairs)
{
	_mm256_storeu2_m128i((void *)to[2], (void *)to[0],
	                     _mm256_unpacklo_epi64(pairs.first, pairs.second));
	_mm256_storeu2_m128i((void *)to[3], (void *)to[1],
	                     _mm256_unpackhi_epi64(pairs.first, pairs.second));
}

static AVX2_INLINE __m256i words_at(const uint8_t *const *from, size_t at)
{
	long long words[LANES];

#pragma GCC unroll 4
	for (size_t lane = 0; lane < LANES; lane++)
		memcpy(&words[lane], from[lane] + at, 8);
	return _mm256_setr_epi64x(words[0], words[1], words[2], words[3]);
}

/* The bytes after the last whole word, under the length. */
static AVX2_INLINE __m256i last_words(const uint8_t *const *from, size_t end, size_t size)
{
	__m256i length = _mm256_set1_epi64x(size << 56);

	if (size % 8 == 0)
		return length;
	return _mm256_srli_epi64(words_at(from, end - 8), 64 - 8 * (size % 8)) | length;
}

/* For the first four of a group, and the last four. Work on a half that is not used is dropped by
 * the compiler. */
struct halves {
	struct word_pair a, b;
};

static AVX2_INLINE struct halves finish_128(struct state *a, struct state *b)
{
	struct halves hashes;

	a->v2 ^= _mm256_set1_epi64x(0xee);
	b->v2 ^= _mm256_set1_epi64x(0xee);
	two_rounds(a, b);
	two_rounds(a, b);
	hashes.a.first = digest(a);
	hashes.b.first = digest(b);
	a->v1 ^= _mm256_set1_epi64x(0xdd);
	b->v1 ^= _mm256_set1_epi64x(0xdd);
	two_rounds(a, b);
	two_rounds(a, b);
	hashes.a.second = digest(a);
	hashes.b.second = digest(b);
	return hashes;
}

/* Hashes the bytes of each message from `start` up to `end`. */
static AVX2_INLINE struct halves hash_128(const uint8_t *const *messages, size_t start, size_t end,
                                          struct halves keys)
{
	struct state a = initial_state(keys.a.first, keys.a.second);
	struct state b = initial_state(keys.b.first, keys.b.second);
	size_t at = start;

	a.v1 ^= _mm256_set1_epi64x(0xee);
	b.v1 ^= _mm256_set1_epi64x(0xee);
	for (; at + 16 <= end; at += 16) {
		struct word_pair for_a = pairs_at(messages, at);
		struct word_pair for_b = pairs_at(messages + LANES, at);

		compress(&a, &b, for_a.first, for_b.first);
		compress(&a, &b, for_a.second, for_b.second);
	}
	if (at + 8 <= end)
		compress(&a, &b, words_at(messages, at), words_at(messages + LANES, at));
	compress(&a, &b, last_words(messages, end, end - start),
	         last_words(messages + LANES, end, end - start));
	return finish_128(&a, &b);
}

static AVX2_INLINE void store_halves(uint8_t *const *to, struct halves halves, bool both)
{
	store_pairs(to, halves.a);
	if (both)
		store_pairs(to + LANES, halves.b);
}

static AVX2_INLINE void hash_lanes(const struct siphash_group *group, bool both)
{
	struct halves keys;

	if (group->root != NULL) {
		long long words[2];

		memcpy(words, group->root, sizeof(words));
		keys.a = keys.b = (struct word_pair){_mm256_set1_epi64x(words[0]),
		                                     _mm256_set1_epi64x(words[1])};
		keys = hash_128(group->messages, group->name_offset,
		                group->name_offset + SIPHASH_KEY_SIZE, keys);
		store_halves(group->keys, keys, both);
	} else {
		keys.a = pairs_at((const uint8_t *const *)group->keys, 0);
		keys.b = pairs_at((const uint8_t *const *)group->keys + LANES, 0);
	}
	store_halves(group->hashes, hash_128(group->messages, 0, group->size, keys), both);
}

/* Spare lanes repeat the first message. */
static AVX2 void hash_group(struct siphash_group *group)
{
	for (size_t spare = group->count; spare < SIPHASH_GROUP; spare++) {
		group->messages[spare] = group->messages[0];
		group->keys[spare] = group->keys[0];
		group->hashes[spare] = group->hashes[0];
	}
	if (group->count > LANES)
		hash_lanes(group, true);
	else
		hash_lanes(group, false);
}

#endif

void siphash_many(struct siphash_messages *messages, size_t count,
                  const uint8_t key[SIPHASH_KEY_SIZE])
{
	debug_assert(count <= SIPHASH_MESSAGES_MAX);
#ifdef HAS_AVX2
	if (count > 2 && avx2_supported()) {
		siphash_many_avx2(messages, count, key);
		return;
	}
#endif
	siphash_many_portable(messages, count, key);
}

void siphash128_group(struct siphash_group *group)
{
	debug_assert(group->count <= SIPHASH_GROUP && group->size >= 8);
#ifdef HAS_AVX2
	if (group->count > 1 && avx2_supported()) {
		hash_group(group);
		group->count = 0;
	}
#endif
	for (size_t i = 0; i < group->count; i++)
		siphash128_one(group, i);
	group->count = 0;
}
