/*
 * Each device's entry, by its id. One thread writes, and workers read under RCU. The writer
 * allocates each lease and retires it after its removal; the table keeps no copy.
 */
#pragma once

#include "shm/base/avx2.h"
#include "shm/base/pages.h"
#include "shm/memory/region.h"
#include "shm/table/entry.h"

/* Growing visits every entry, so the table is in parts that grow one at a time. */
#define DEVICE_TABLE_PARTS 256

struct device_table;

/* `seed` is that of device_hash(). Destroying frees no lease. */
struct device_table *device_table_create(struct region *region, uint64_t seed);
void device_table_destroy(struct device_table *table);

/* Any RCU reader may call this. `hash` is device_hash() of the id. */
struct device_entry *device_table_find(const struct device_table *table, const struct device_id *id,
                                       uint64_t hash);

/*
 * A look-up in two steps, for bursts. device_table_probe() prefetches the device's bucket.
 * device_probe_may_hit() then rules out nearly every device that is not in the table, and the rest
 * need device_table_find().
 */
struct device_probe {
	const _Atomic uint64_t *tags;
};

/* The lowest byte of a hash is the tag, and its top bits pick the sample. */
#define BUCKET_SHIFT 8
#define PART_SHIFT 40

/* A table begins with a word for each part: its buckets' address plus the logarithm of their
 * number, so that one load gives both. */
static inline struct device_probe device_table_probe(const struct device_table *table,
                                                     uint64_t hash)
{
	const _Atomic(char *) *parts = (const void *)table;
	char *both = atomic_load_explicit(&parts[(hash >> PART_SHIFT) % DEVICE_TABLE_PARTS],
	                                  memory_order_acquire);
	unsigned logarithm = (uintptr_t)both % CACHE_LINE;
	size_t bucket = hash >> BUCKET_SHIFT & ((UINT64_C(1) << logarithm) - 1);
	struct device_probe probe = {(const void *)(both - logarithm + bucket * CACHE_LINE)};

	__builtin_prefetch(probe.tags);
	return probe;
}

/* A bucket's tags are the lowest byte of each entry's hash. Its top byte counts the entries that
 * found it full, and went on to the next. */
#define BUCKET_ENTRIES 7
#define BUCKET_PASSED (UINT64_C(1) << 8 * BUCKET_ENTRIES)

/* Sets the top bit of each tag that is this hash's, and now and then of another. */
static inline uint64_t matching_tags(uint64_t tags, uint64_t hash)
{
	uint64_t ones = BUCKET_PASSED / UINT8_MAX;
	uint64_t differences = tags ^ (uint8_t)hash * ones;

	return (differences - ones) & ~differences & ones << 7;
}

static inline bool device_probe_may_hit(struct device_probe probe, uint64_t hash)
{
	uint64_t tags = atomic_load_explicit(probe.tags, memory_order_relaxed);

	if (tags >= BUCKET_PASSED)
		return true;
#ifdef __x86_64__
	__m128i equal =
		_mm_cmpeq_epi8(_mm_cvtsi64_si128((long long)tags), _mm_set1_epi8((char)hash));

	return (_mm_movemask_epi8(equal) & ((1 << BUCKET_ENTRIES) - 1)) != 0;
#else
	return matching_tags(tags, hash) != 0;
#endif
}

/* Only the writer calls the rest. Adding, removing and revoking may replace the device's entry. */

/* Grows the table for about so many devices, as far as there is memory. */
void device_table_reserve(struct device_table *table, size_t devices);

/* The lease is not shown yet. False at the arena's cap, and then nothing has changed. */
bool device_table_add(struct device_table *table, struct device_lease *lease);
void device_table_show(struct device_table *table, struct device_lease *lease,
                       struct lease_status status);

/* Workers lose sight of the lease at once. */
void device_table_remove(struct device_table *table, const struct device_lease *lease);

/* Shows the round as closed, and so each of its live leases as ended. `rests_until` is above 0. */
void device_table_close_round(struct device_table *table, struct round_listing *round,
                              int64_t rests_until);

/* Decides whether a device is revoked, and then shows that. False at the arena's cap. */
bool device_table_revoke(struct device_table *table, const struct device_id *id, bool is_revoked);
void device_table_show_revocation(struct device_table *table, const struct device_id *id);

/* Of devices. */
size_t device_table_count(const struct device_table *table);

/* A change that workers can see, once it has been made. */
struct table_change {
	enum {
		TABLE_LEASE_SHOWN,
		TABLE_LEASE_REMOVED,
		TABLE_REVOCATION_SHOWN,
		TABLE_ROUND_CLOSED,
	} kind;
	const struct device_id *device;    /* NULL for a round */
	const struct device_lease *lease;  /* or NULL */
	const struct round_listing *round; /* NULL for a revocation */
};

typedef void table_watcher(void *context, const struct table_change *change);

/* Has `watch` called for every later change, or stops that if it is NULL. */
void device_table_watch(struct device_table *table, table_watcher *watch, void *context);

/*
 * A walk over the whole table, which may change between its steps. It meets all that stays in the
 * table meanwhile, and some of that twice. A cursor starts as all zeros.
 */
struct table_cursor {
	size_t part;
	size_t buckets; /* that the part had; once it has more, it is walked again */
	size_t slot;
	bool is_in_entry;
	uint64_t serial; /* the least that is still to come in that entry */
};

/* A step meets nothing, an entry, or one of its leases. They follow it, oldest first. */
struct table_step {
	const struct device_id *device;
	const struct device_entry *entry;
	struct device_lease *lease;
};

static inline bool table_cursor_done(const struct table_cursor *cursor)
{
	return cursor->part == DEVICE_TABLE_PARTS;
}

struct table_step device_table_step(const struct device_table *table, struct table_cursor *cursor);

/* True only if the walk is sure to come to this lease, which is in the table. */
bool device_table_is_ahead(const struct device_table *table, const struct table_cursor *cursor,
                           const struct device_lease *lease);

typedef void device_visitor(void *context, const struct device_id *id,
                            const struct device_entry *entry);

/* Visits the entries of one part, which a device never leaves. `visit` may not change the table. */
void device_table_visit(const struct device_table *table, size_t part, device_visitor *visit,
                        void *context);
