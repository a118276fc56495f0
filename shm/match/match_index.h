/*
 * Finds the first of many boxes that holds a device, without walking them. A box's place is its
 * term. Immutable once built; workers and the binder search the same index.
 */
#pragma once

#include <stdatomic.h>

#include "shm/types/device.h"
#include "shm/memory/region.h"

#define MATCH_NONE UINT32_MAX

/* A set of terms is an array of match_set_words() words, aligned to this. */
#define MATCH_SET_ALIGNMENT 64

/* One for each byte of a profile's runtimes. */
#define MATCH_RUNTIME_ROWS 8

enum match_engine {
	MATCH_FASTEST, /* AVX2 where the processor has it */
	MATCH_PORTABLE,
};

struct match_index;

/* One device's place in an index, found once for any number of searches. */
struct match_query {
	const struct device_profile *profile;
	const uint64_t *rows[DEVICE_VALUES + MATCH_RUNTIME_ROWS];
	uint32_t first; /* what match_burst() found */
};

size_t match_set_words(uint32_t terms);

/* One allocation from ARENA_PLANS; NULL at its cap. No terms is a valid index. */
struct match_index *match_index_build(struct region *region, const struct box *boxes,
                                      uint32_t terms, enum match_engine engine);

void match_prepare(const struct match_index *index, const struct device_profile *profile,
                   struct match_query *query);

/* The first term from `from` on that is in `set` and holds the device exactly, or MATCH_NONE. */
uint32_t match_next(const struct match_index *index, const struct match_query *query,
                    const _Atomic uint64_t *set, uint32_t from);

/* Prepares queries whose `profile` is set, and gives each its `first`: match_next() from term 0.
 * It takes less work than doing so one by one. */
void match_burst(const struct match_index *index, struct match_query *queries, size_t count,
                 const _Atomic uint64_t *set);

/* Adds to `found` every term of `set` that holds the device, and perhaps a few that do not. */
void match_collect(const struct match_index *index, const struct match_query *query,
                   const _Atomic uint64_t *set, uint64_t *found);

/* Whether one term holds the device. */
bool match_term_holds(const struct match_index *index, uint32_t term,
                      const struct device_profile *profile);

/* Whether any term from `start` up to `end` does. */
static inline bool match_run_holds(const struct match_index *index, uint32_t start, uint32_t end,
                                   const struct device_profile *profile)
{
	for (uint32_t term = start; term < end; term++)
		if (match_term_holds(index, term, profile))
			return true;
	return false;
}
