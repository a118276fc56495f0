/*
 * Finds the first of many boxes that holds a device, without walking them. A box is known by its
 * number, which is its place in the array that the index was built from. An index never changes
 * once built, so workers and the binder search the same one. A search passes over the boxes whose
 * `draws` leave the device out.
 */
#pragma once

#include <stdatomic.h>

#include "shm/memory/region.h"
#include "shm/types/device.h"

#define MATCH_NONE UINT32_MAX

/* A box set has a bit for each box, in match_set_words() words that are aligned to this. */
#define MATCH_SET_ALIGNMENT 64

/* A query has at most one row for each byte of a profile's runtimes. */
#define MATCH_RUNTIME_ROWS 8
#define MATCH_QUERY_ROWS (DEVICE_VALUES + MATCH_RUNTIME_ROWS + 1)

enum match_engine {
	MATCH_FASTEST, /* AVX2 where the processor has it */
	MATCH_PORTABLE,
};

struct match_index;

/* One device's place in an index, found once for any number of searches. */
struct match_query {
	const struct device_profile *profile;
	uint32_t first; /* what match_burst() found */
	uint32_t rows[MATCH_QUERY_ROWS];
	uint64_t draw_hash;
	uint32_t tag_rows[DEVICE_TAGS_MAX];
};

static inline size_t match_set_words(uint32_t box_count)
{
	size_t block = (size_t)MATCH_SET_ALIGNMENT * 8;

	return ((box_count > 0 ? box_count : 1) + block - 1) / block * (block / 64);
}

/* How a caller that must not be held up hears of a build's progress. */
struct match_progress {
	/* Called whenever one of the build's passes has gone over MATCH_PROGRESS_BOXES more. */
	void (*note)(void *context);
	void *context;
};

#define MATCH_PROGRESS_BOXES 1024

/* The index is one allocation from ARENA_PLANS, or NULL at its cap. `box_count` may be 0, and
 * `progress` NULL. */
struct match_index *match_index_build(struct region *region, const struct box *boxes,
                                      uint32_t box_count, enum match_engine engine,
                                      const struct match_progress *progress);

/* The query points to `profile`, which must outlive it. */
void match_prepare(const struct match_index *index, const struct device_id *id,
                   const struct device_profile *profile, struct match_query *query);

/* Returns the first box from `from` on that is in `set` and holds the device, or MATCH_NONE. */
uint32_t match_next(const struct match_index *index, const struct match_query *query,
                    const _Atomic uint64_t *set, uint32_t from);

/*
 * Prepares queries whose `profile` is set, and sets each one's `first` as match_next() from box 0
 * would. That takes less work for a burst than one by one. If any box has `draws`, each query's
 * `draw_hash` must be set too.
 */
void match_burst(const struct match_index *index, struct match_query *queries, size_t count,
                 const _Atomic uint64_t *set);

/* Adds to `found` every box of `set` that holds the device, and perhaps a few that do not. */
void match_collect(const struct match_index *index, const struct match_query *query,
                   const _Atomic uint64_t *set, uint64_t *found);

/* Whether any box has `draws`. */
bool match_has_draws(const struct match_index *index);

/* Whether one box's `draws` take the device. */
bool match_box_draws(const struct match_index *index, uint32_t box, const struct device_id *id);

/* Whether one box holds the device, whatever its `draws`. */
bool match_box_holds(const struct match_index *index, uint32_t box,
                     const struct device_profile *profile);

/* Whether any box from `start` up to `end` holds the device. */
static inline bool match_run_holds(const struct match_index *index, uint32_t start, uint32_t end,
                                   const struct device_profile *profile)
{
	for (uint32_t box = start; box < end; box++)
		if (match_box_holds(index, box, profile))
			return true;
	return false;
}
