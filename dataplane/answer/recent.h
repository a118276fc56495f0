/*
 * What one worker has heard lately, so that no device gains much by repeating itself. It counts how
 * often a key, such as a device's hash, has come in the present *window*. A window is as long as
 * the shortest delay that WAIT gives, so a device that keeps time comes once in it at most.
 *
 * A bucket has the tags of its latest keys, newest first. However many others pass through, a key
 * that comes often stays, and one that is pushed out came too seldom to matter. A tag is the top of
 * the key plus a clock. So it changes once a window, at a moment of the key's own, and nothing
 * needs emptying. About one new key in 4,000 meets its tag by chance, and counts as having come
 * once.
 */
#pragma once

#include <stdalign.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define RECENT_BUCKETS 4096
#define RECENT_WAYS 16
#define RECENT_TAG_SHIFT 48

/* Counts stop here. Honest devices repeat themselves too, but more than this is a loop. */
#define RECENT_MAX 3

#define WINDOW_MIN_MS 10

struct recent {
	uint64_t clock; /* it adds one to each tag in a window */
	int64_t now;
	/* First check-ins, which the caller counts: in this window of the clock's own, and the
	 * last.
	 */
	uint32_t firsts;
	uint32_t firsts_before;
	alignas(32) uint16_t tags[RECENT_BUCKETS][RECENT_WAYS];
};

static inline void recent_set_time(struct recent *recent, int64_t now, uint32_t window_ms)
{
	if (now <= recent->now)
		return;

	uint64_t window = window_ms > WINDOW_MIN_MS ? window_ms : WINDOW_MIN_MS;
	uint64_t elapsed = now - recent->now;
	uint64_t before = recent->clock >> RECENT_TAG_SHIFT;

	/* It rounds up, so that a whole window changes every tag. Two are as good as any more. */
	recent->clock += (elapsed < 2 * window ? elapsed : 2 * window) *
	                 ((UINT64_C(1) << RECENT_TAG_SHIFT) / window + 1);
	recent->now = now;

	uint16_t windows = (recent->clock >> RECENT_TAG_SHIFT) - before;

	if (windows > 0) {
		recent->firsts_before = windows == 1 ? recent->firsts : 0;
		recent->firsts = 0;
	}
}

/* About how many devices check in during a window. */
static inline uint32_t recent_crowd(const struct recent *recent)
{
	return recent->firsts > recent->firsts_before ? recent->firsts : recent->firsts_before;
}

/* These bits of the key are the bucket's offset as they are. */
static inline uint16_t *recent_bucket(struct recent *recent, uint64_t key)
{
	return recent->tags[key / sizeof(recent->tags[0]) % RECENT_BUCKETS];
}

static inline uint16_t recent_tag(uint64_t clock, uint64_t key)
{
	return (key + clock) >> RECENT_TAG_SHIFT;
}

/* A key for something that the device with this hash does or gets. */
static inline uint64_t recent_key(uint64_t hash, uint64_t what)
{
	uint64_t key = (hash ^ hash >> 32 ^ what) * 0x9e3779b97f4a7c15U;

	return key ^ key >> 32;
}

/* Counts the key, and returns how often it had come before: RECENT_MAX at most. */
static inline unsigned recent_note(struct recent *recent, uint64_t key)
{
	uint16_t *bucket = recent_bucket(recent, key);
	uint16_t tag = recent_tag(recent->clock, key);
	uint16_t older[RECENT_WAYS - 1];
	uint16_t count = 0;

	for (size_t way = 0; way < RECENT_WAYS; way++)
		count += bucket[way] == tag;
	if (count >= RECENT_MAX)
		return RECENT_MAX;
	memcpy(older, bucket, sizeof(older));
	memcpy(bucket + 1, older, sizeof(older));
	bucket[0] = tag;
	return count;
}

static inline void recent_forget(struct recent *recent, uint64_t key)
{
	uint16_t *bucket = recent_bucket(recent, key);
	uint16_t tag = recent_tag(recent->clock, key);

	/* The last window's tag, which the key will not have again. */
	for (size_t way = 0; way < RECENT_WAYS; way++)
		bucket[way] -= bucket[way] == tag;
}
