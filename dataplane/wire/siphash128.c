#include <sodium.h>
#include <string.h>

#include "dataplane/wire/siphash.h"

static void hash_one(const struct siphash_job *job)
{
	crypto_shorthash_siphashx24(job->hash, job->message, job->size, job->key);
}

#ifdef __x86_64__

#include "dataplane/wire/siphash_lanes.h"

#define GROUP (2 * LANES)

/* So few are quicker one by one than as a group. */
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

static AVX2_INLINE struct word_pair pairs_at(const struct siphash_job *const *jobs, size_t at)
{
	return load_pairs(jobs[0]->message + at, jobs[1]->message + at, jobs[2]->message + at,
	                  jobs[3]->message + at);
}

static AVX2_INLINE __m256i words_at(const struct siphash_job *const *jobs, size_t at)
{
	long long words[LANES];

	memcpy(&words[0], jobs[0]->message + at, 8);
	memcpy(&words[1], jobs[1]->message + at, 8);
	memcpy(&words[2], jobs[2]->message + at, 8);
	memcpy(&words[3], jobs[3]->message + at, 8);
	return _mm256_setr_epi64x(words[0], words[1], words[2], words[3]);
}

/* The bytes after the last whole word, under the length. A shift by 64 leaves none. */
static AVX2_INLINE __m256i last_words(const struct siphash_job *const *jobs, size_t size)
{
	return _mm256_srli_epi64(words_at(jobs, size - 8), 64 - 8 * (size % 8)) |
	       _mm256_set1_epi64x(size << 56);
}

static AVX2_INLINE struct state keyed_state(const struct siphash_job *const *jobs)
{
	struct word_pair key = load_pairs(jobs[0]->key, jobs[1]->key, jobs[2]->key, jobs[3]->key);
	struct state state = initial_state(key.first, key.second);

	state.v1 ^= _mm256_set1_epi64x(0xee);
	return state;
}

static AVX2_INLINE void store_hashes(const struct siphash_job *const *jobs, __m256i low,
                                     __m256i high)
{
	_mm256_storeu2_m128i((__m128i_u *)jobs[2]->hash, (__m128i_u *)jobs[0]->hash,
	                     _mm256_unpacklo_epi64(low, high));
	_mm256_storeu2_m128i((__m128i_u *)jobs[3]->hash, (__m128i_u *)jobs[1]->hash,
	                     _mm256_unpackhi_epi64(low, high));
}

static AVX2_INLINE void finish(struct state *a, struct state *b,
                               const struct siphash_job *const *jobs)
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
	store_hashes(jobs, low_a, digest(a));
	store_hashes(jobs + LANES, low_b, digest(b));
}

/* All have one size. */
static AVX2 void hash_group(const struct siphash_job *const jobs[GROUP])
{
	struct state a = keyed_state(jobs);
	struct state b = keyed_state(jobs + LANES);
	size_t size = jobs[0]->size;
	size_t at = 0;

	for (; at + 16 <= size; at += 16) {
		struct word_pair for_a = pairs_at(jobs, at);
		struct word_pair for_b = pairs_at(jobs + LANES, at);

		compress(&a, &b, for_a.first, for_b.first);
		compress(&a, &b, for_a.second, for_b.second);
	}
	if (at + 8 <= size)
		compress(&a, &b, words_at(jobs, at), words_at(jobs + LANES, at));
	compress(&a, &b, last_words(jobs, size), last_words(jobs + LANES, size));
	finish(&a, &b, jobs);
}

/* `jobs` has room up to a whole group, whose spare lanes repeat a job. */
static void hash_alike(const struct siphash_job **jobs, size_t count)
{
	size_t done = 0;

	for (size_t spare = count; spare % GROUP != 0; spare++)
		jobs[spare] = jobs[count - 1];
	for (; done + FEW < count; done += GROUP)
		hash_group(jobs + done);
	for (; done < count; done++)
		hash_one(jobs[done]);
}

/* A burst has few distinct sizes, so this takes one size at a time. */
static void hash_by_size(const struct siphash_job *jobs, size_t count)
{
	uint64_t left = (UINT64_C(1) << count) - 1;

	while (left != 0) {
		const struct siphash_job *alike[SIPHASH_JOBS_MAX];
		size_t size = jobs[__builtin_ctzll(left)].size;
		size_t found = 0;
		uint64_t others = 0;

		for (; left != 0; left &= left - 1) {
			const struct siphash_job *job = &jobs[__builtin_ctzll(left)];

			if (job->size == size)
				alike[found++] = job;
			else
				others |= left & -left;
		}
		hash_alike(alike, found);
		left = others;
	}
}

#endif

void siphash128_many(const struct siphash_job *jobs, size_t count)
{
#ifdef __x86_64__
	if (count > FEW && __builtin_cpu_supports("avx2")) {
		hash_by_size(jobs, count);
		return;
	}
#endif
	for (size_t i = 0; i < count; i++)
		hash_one(&jobs[i]);
}
