/* SipHash-2-4 in the lanes of AVX2 vectors, with libsodium's as the portable fallback. */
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

static void siphash128_one(const struct siphash_task *task)
{
	crypto_shorthash_siphashx24(task->hash, task->message, task->size, task->key);
}

#ifdef __x86_64__

#include <immintrin.h>

#include "shm/base/invariant.h"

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

#define GROUP (2 * LANES)

/* This many or fewer are quicker one by one than as a group. */
#define FEW 2

/* Two words of each of four messages. */
struct word_pair {
	__m256i first, second;
};

static AVX2_INLINE struct word_pair load_pairs(const uint8_t *a, const uint8_t *b, const uint8_t *c,
                                               const uint8_t *d)
{
	__m256i ac = _mm256_loadu2_m128i((const __m128i_u *)c, (const __m128i_u *)a);
	__m256i bd = _mm256_loadu2_m128i((const __m128i_u *)d, (const __m128i_u *)b);

	return (struct word_pair){_mm256_unpacklo_epi64(ac, bd), _mm256_unpackhi_epi64(ac, bd)};
}

static AVX2_INLINE struct word_pair pairs_at(const struct siphash_task *const *tasks, size_t at)
{
	return load_pairs(tasks[0]->message + at, tasks[1]->message + at, tasks[2]->message + at,
	                  tasks[3]->message + at);
}

static AVX2_INLINE __m256i words_at(const struct siphash_task *const *tasks, size_t at)
{
	long long words[LANES];

	memcpy(&words[0], tasks[0]->message + at, 8);
	memcpy(&words[1], tasks[1]->message + at, 8);
	memcpy(&words[2], tasks[2]->message + at, 8);
	memcpy(&words[3], tasks[3]->message + at, 8);
	return _mm256_setr_epi64x(words[0], words[1], words[2], words[3]);
}

/* The bytes after the last whole word, under the length. A shift by 64 leaves none. */
static AVX2_INLINE __m256i last_words(const struct siphash_task *const *tasks, size_t size)
{
	return _mm256_srli_epi64(words_at(tasks, size - 8), 64 - 8 * (size % 8)) |
	       _mm256_set1_epi64x(size << 56);
}

static AVX2_INLINE struct state keyed_state_128(const struct siphash_task *const *tasks)
{
	struct word_pair key =
		load_pairs(tasks[0]->key, tasks[1]->key, tasks[2]->key, tasks[3]->key);
	struct state state = initial_state(key.first, key.second);

	state.v1 ^= _mm256_set1_epi64x(0xee);
	return state;
}

static AVX2_INLINE void store_hashes(const struct siphash_task *const *tasks, __m256i low,
                                     __m256i high)
{
	_mm256_storeu2_m128i((__m128i_u *)tasks[2]->hash, (__m128i_u *)tasks[0]->hash,
	                     _mm256_unpacklo_epi64(low, high));
	_mm256_storeu2_m128i((__m128i_u *)tasks[3]->hash, (__m128i_u *)tasks[1]->hash,
	                     _mm256_unpackhi_epi64(low, high));
}

static AVX2_INLINE void finish_128(struct state *a, struct state *b,
                                   const struct siphash_task *const *tasks)
{
	a->v2 ^= _mm256_set1_epi64x(0xee);
	b->v2 ^= _mm256_set1_epi64x(0xee);
	two_rounds(a, b);
	two_rounds(a, b);

	__m256i low_a = digest(a);
	__m256i low_b = digest(b);

	a->v1 ^= _mm256_set1_epi64x(0xdd);
	b->v1 ^= _mm256_set1_epi64x(0xdd);
	two_rounds(a, b);
	two_rounds(a, b);
	store_hashes(tasks, low_a, digest(a));
	store_hashes(tasks + LANES, low_b, digest(b));
}

/* All the messages have the same size. */
static AVX2 void hash_group(const struct siphash_task *const tasks[GROUP])
{
	struct state a = keyed_state_128(tasks);
	struct state b = keyed_state_128(tasks + LANES);
	size_t size = tasks[0]->size;
	size_t at = 0;

	debug_assert(size >= 8);
	for (; at + 16 <= size; at += 16) {
		struct word_pair for_a = pairs_at(tasks, at);
		struct word_pair for_b = pairs_at(tasks + LANES, at);

		compress(&a, &b, for_a.first, for_b.first);
		compress(&a, &b, for_a.second, for_b.second);
	}
	if (at + 8 <= size)
		compress(&a, &b, words_at(tasks, at), words_at(tasks + LANES, at));
	compress(&a, &b, last_words(tasks, size), last_words(tasks + LANES, size));
	finish_128(&a, &b, tasks);
}

/* `tasks` has space up to a whole group, whose spare lanes repeat a task. */
static void hash_alike(const struct siphash_task **tasks, size_t count)
{
	size_t done = 0;

	for (size_t spare = count; spare % GROUP != 0; spare++)
		tasks[spare] = tasks[count - 1];
	for (; done + FEW < count; done += GROUP)
		hash_group(tasks + done);
	for (; done < count; done++)
		siphash128_one(tasks[done]);
}

/* A burst has few distinct sizes, so this takes one size at a time. */
static void hash_by_size(const struct siphash_task *tasks, size_t count)
{
	uint64_t left = (UINT64_C(1) << count) - 1;

	while (left != 0) {
		const struct siphash_task *alike[SIPHASH_TASKS_MAX];
		size_t size = tasks[__builtin_ctzll(left)].size;
		size_t found = 0;
		uint64_t others = 0;

		for (; left != 0; left &= left - 1) {
			const struct siphash_task *task = &tasks[__builtin_ctzll(left)];

			if (task->size == size)
				alike[found++] = task;
			else
				others |= left & -left;
		}
		hash_alike(alike, found);
		left = others;
	}
}

#endif

void siphash_many(struct siphash_messages *messages, size_t count,
                  const uint8_t key[SIPHASH_KEY_SIZE])
{
	debug_assert(count <= SIPHASH_MESSAGES_MAX);
#ifdef __x86_64__
	if (count > 2 && __builtin_cpu_supports("avx2")) {
		siphash_many_avx2(messages, count, key);
		return;
	}
#endif
	siphash_many_portable(messages, count, key);
}

void siphash128_many(const struct siphash_task *tasks, size_t count)
{
	debug_assert(count <= SIPHASH_TASKS_MAX);
#ifdef __x86_64__
	if (count > FEW && __builtin_cpu_supports("avx2")) {
		hash_by_size(tasks, count);
		return;
	}
#endif
	for (size_t i = 0; i < count; i++)
		siphash128_one(&tasks[i]);
}
