#include "sched/core/fleet/suspects.h"

#include <glib.h>
#include <math.h>

#include "shm/base/invariant.h"

/* An honest device leaves at its next success, so these outlast the mishaps of a million. */
#define BUCKETS 8192
#define WAYS 8

/* Long enough for a device that gets a seat only now and then. */
#define EVIDENCE_HALF_LIFE_MS (6 * 3600 * 1000.0)

/* The tags come first, so that looking for a device that is none reads nothing else. */
struct suspect_bucket {
	uint32_t tags[WAYS]; /* 0: the way is free */
	struct suspect ways[WAYS];
};

static uint32_t tag_of(uint64_t hash)
{
	return (uint32_t)(hash / BUCKETS) | 1;
}

void suspects_free(struct suspects *suspects)
{
	g_clear_pointer(&suspects->buckets, g_free);
}

double suspect_evidence(const struct suspect *suspect, int64_t now)
{
	return suspect->evidence *
	       exp2((double)MIN(suspect->last - now, 0) / EVIDENCE_HALF_LIFE_MS);
}

struct suspect *suspects_find(const struct suspects *suspects, uint64_t hash)
{
	if (suspects->buckets == NULL)
		return NULL;

	struct suspect_bucket *bucket = &suspects->buckets[hash % BUCKETS];

	for (unsigned way = 0; way < WAYS; way++)
		if (bucket->tags[way] == tag_of(hash))
			return &bucket->ways[way];
	return NULL;
}

static unsigned weakest_way(const struct suspect_bucket *bucket, int64_t now)
{
	unsigned weakest = 0;
	double least = INFINITY;

	for (unsigned way = 0; way < WAYS; way++) {
		if (bucket->tags[way] == 0)
			return way;

		double evidence = suspect_evidence(&bucket->ways[way], now);

		if (evidence < least) {
			least = evidence;
			weakest = way;
		}
	}
	return weakest;
}

struct suspect *suspects_add(struct suspects *suspects, uint64_t hash, int64_t now)
{
	debug_assert(suspects_find(suspects, hash) == NULL);
	if (suspects->buckets == NULL)
		suspects->buckets = g_new0(struct suspect_bucket, BUCKETS);

	struct suspect_bucket *bucket = &suspects->buckets[hash % BUCKETS];
	unsigned way = weakest_way(bucket, now);

	bucket->tags[way] = tag_of(hash);
	bucket->ways[way] = (struct suspect){.first = now, .last = now};
	return &bucket->ways[way];
}

void suspects_remove(struct suspects *suspects, uint64_t hash)
{
	struct suspect *suspect = suspects_find(suspects, hash);

	assert(suspect != NULL);

	struct suspect_bucket *bucket = &suspects->buckets[hash % BUCKETS];

	bucket->tags[suspect - bucket->ways] = 0;
}
