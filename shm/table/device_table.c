/*
 * A hash table with open addressing, in buckets of one cache line as in Folly's F14. So one line
 * tells a worker that a device is absent, and a device costs about 17 bytes besides its leases.
 */
#include "shm/table/device_table.h"

#include <errno.h>
#include <stdalign.h>
#include <stdlib.h>

#include "shm/base/device_hash.h"
#include "shm/base/invariant.h"
#include "shm/table/history.h"

#define PARTS DEVICE_TABLE_PARTS

struct bucket {
	_Atomic uint64_t tags;
	_Atomic(struct device_entry *) entries[BUCKET_ENTRIES]; /* NULL, with tag 0, if free */
};

static_assert(sizeof(struct bucket) == CACHE_LINE, "a look-up reads one line");

struct buckets {
	struct bucket *first;
	size_t mask; /* their number, less one */
};

struct device_table {
	alignas(CACHE_LINE) _Atomic(char *) parts[PARTS]; /* as device_table_probe() reads them */

	/* Only the writer uses the rest, which lies on other lines than workers read. */
	size_t counts[PARTS];
	size_t count;
	uint64_t seed;
	struct region *region;
	table_watcher *watcher;
	void *watcher_context;
	struct thread_owner writer;
};

/* Where an entry is. */
struct position {
	struct bucket *bucket;
	unsigned index;
};

static size_t part_of(uint64_t hash)
{
	return (hash >> PART_SHIFT) % PARTS;
}

static struct buckets buckets_of(const struct device_table *table, size_t part)
{
	char *both = atomic_load_explicit(&table->parts[part], memory_order_acquire);
	unsigned logarithm = (uintptr_t)both % CACHE_LINE;

	return (struct buckets){(struct bucket *)(both - logarithm), ((size_t)1 << logarithm) - 1};
}

static struct bucket *bucket_at(struct buckets buckets, uint64_t hash, size_t steps)
{
	return &buckets.first[((hash >> BUCKET_SHIFT) + steps) & buckets.mask];
}

static inline struct device_entry *locate(const struct device_table *table,
                                          const struct device_id *id, uint64_t hash,
                                          struct position *position)
{
	struct buckets buckets = buckets_of(table, part_of(hash));

	for (size_t steps = 0; steps <= buckets.mask; steps++) {
		struct bucket *bucket = bucket_at(buckets, hash, steps);
		uint64_t tags = atomic_load_explicit(&bucket->tags, memory_order_acquire);

		for (uint64_t left = matching_tags(tags, hash); left != 0; left &= left - 1) {
			unsigned index = __builtin_ctzll(left) / 8;
			struct device_entry *entry = bucket->entries[index];

			*position = (struct position){bucket, index};
			if (entry != NULL && device_id_equal(entry_id(entry), id))
				return entry;
		}
		if (tags < BUCKET_PASSED)
			break;
	}
	return NULL;
}

struct device_entry *device_table_find(const struct device_table *table, const struct device_id *id,
                                       uint64_t hash)
{
	struct position position;

	return locate(table, id, hash, &position);
}

static void set_tags(struct bucket *bucket, uint64_t tags)
{
	atomic_store_explicit(&bucket->tags, tags, memory_order_release);
}

/* A count that reaches its maximum stays there, since it has lost count. */
static void count_passed(struct bucket *bucket, int step)
{
	uint64_t tags = bucket->tags;

	assert(step > 0 || tags >= BUCKET_PASSED);
	if (tags / BUCKET_PASSED != UINT8_MAX)
		set_tags(bucket, tags + step * BUCKET_PASSED);
}

/* The buckets are never all full. */
static void place(struct buckets buckets, struct device_entry *entry, uint64_t hash)
{
	for (size_t steps = 0;; steps++) {
		struct bucket *bucket = bucket_at(buckets, hash, steps);
		uint64_t tags = bucket->tags;

		for (uint64_t left = matching_tags(tags, 0); left != 0; left &= left - 1) {
			unsigned index = __builtin_ctzll(left) / 8;

			if (bucket->entries[index] != NULL)
				continue;
			atomic_store_explicit(&bucket->entries[index], entry, memory_order_release);
			set_tags(bucket, tags | (uint64_t)(uint8_t)hash << 8 * index);
			return;
		}
		count_passed(bucket, +1);
	}
}

static bool grow(struct device_table *table, size_t part, size_t count)
{
	struct buckets old =
		table->parts[part] != NULL ? buckets_of(table, part) : (struct buckets){0};
	struct buckets grown = {
		region_alloc(table->region, ARENA_DEVICES, count * CACHE_LINE, CACHE_LINE),
		count - 1};

	if (grown.first == NULL)
		return false;
	for (size_t at = 0; old.first != NULL && at <= old.mask; at++) {
		for (unsigned i = 0; i < BUCKET_ENTRIES; i++) {
			struct device_entry *entry = old.first[at].entries[i];

			/* The ids lie all over memory, so they are fetched a few buckets ahead. */
			__builtin_prefetch(old.first[(at + 4) & old.mask].entries[i]);
			if (entry != NULL)
				place(grown, entry, device_hash(table->seed, entry_id(entry)));
		}
	}
	table->parts[part] = (char *)grown.first + __builtin_ctzll(count);
	region_retire(table->region, ARENA_DEVICES, old.first);
	return true;
}

/* The parts fill evenly, and would all grow at once. So each has a limit of its own, between four
 * and five entries a bucket. */
static bool make_space(struct device_table *table, size_t part)
{
	size_t count = buckets_of(table, part).mask + 1;

	return table->counts[part] < count * (4 * PARTS + part) / PARTS ||
	       grow(table, part, 2 * count);
}

void device_table_reserve(struct device_table *table, size_t devices)
{
	size_t count = 1;

	while (4 * count * PARTS < devices)
		count *= 2;
	for (size_t part = 0; part < PARTS; part++)
		if (buckets_of(table, part).mask + 1 < count && !grow(table, part, count))
			return;
}

struct device_table *device_table_create(struct region *region, uint64_t seed)
{
	struct device_table *table = aligned_alloc(alignof(struct device_table), sizeof(*table));

	if (table == NULL)
		return NULL;
	*table = (struct device_table){.region = region, .seed = seed};
	for (size_t part = 0; part < PARTS; part++) {
		if (!grow(table, part, 1)) {
			device_table_destroy(table);
			errno = ENOMEM;
			return NULL;
		}
	}
	return table;
}

void device_table_visit(const struct device_table *table, size_t part, device_visitor *visit,
                        void *context)
{
	assert(part < PARTS);

	struct buckets buckets = buckets_of(table, part);

	for (size_t at = 0; at <= buckets.mask; at++) {
		for (unsigned i = 0; i < BUCKET_ENTRIES; i++) {
			const struct device_entry *entry = buckets.first[at].entries[i];

			if (entry != NULL)
				visit(context, entry_id(entry), entry);
		}
	}
}

struct table_step device_table_step(const struct device_table *table, struct table_cursor *cursor)
{
	assert(!table_cursor_done(cursor));

	struct buckets buckets = buckets_of(table, cursor->part);

	if (cursor->buckets != buckets.mask + 1)
		*cursor = (struct table_cursor){.part = cursor->part, .buckets = buckets.mask + 1};

	size_t at = cursor->slot / BUCKET_ENTRIES;
	unsigned index = cursor->slot % BUCKET_ENTRIES;
	const struct device_entry *entry = buckets.first[at].entries[index];

	if (entry != NULL && !cursor->is_in_entry) {
		cursor->is_in_entry = true;
		return (struct table_step){entry_id(entry), entry, NULL};
	}

	struct device_lease *lease = entry_oldest_from(entry, cursor->serial);

	if (lease != NULL) {
		cursor->serial = lease->token.serial + 1;
		return (struct table_step){entry_id(entry), entry, lease};
	}
	do {
		__builtin_prefetch(buckets.first[(at + 4) & buckets.mask].entries[index]);
		cursor->slot++;
	} while (++index < BUCKET_ENTRIES && buckets.first[at].entries[index] == NULL);
	cursor->is_in_entry = false;
	cursor->serial = 0;
	if (cursor->slot == cursor->buckets * BUCKET_ENTRIES)
		*cursor = (struct table_cursor){.part = cursor->part + 1};
	return (struct table_step){0};
}

bool device_table_is_ahead(const struct device_table *table, const struct table_cursor *cursor,
                           const struct device_lease *lease)
{
	uint64_t hash = device_hash(table->seed, &lease->device);
	struct buckets buckets = buckets_of(table, part_of(hash));
	struct position position;

	if (part_of(hash) != cursor->part)
		return part_of(hash) > cursor->part;
	if (cursor->buckets != buckets.mask + 1)
		return true;
	if (locate(table, &lease->device, hash, &position) == NULL)
		return false;

	size_t slot = (position.bucket - buckets.first) * BUCKET_ENTRIES + position.index;

	return slot != cursor->slot ? slot > cursor->slot : lease->token.serial >= cursor->serial;
}

static void free_history(void *region, const struct device_id *id, const struct device_entry *entry)
{
	(void)id;
	region_free(region, ARENA_DEVICES, history_of(entry));
}

void device_table_destroy(struct device_table *table)
{
	if (table == NULL)
		return;
	for (size_t part = 0; part < PARTS && table->parts[part] != NULL; part++) {
		device_table_visit(table, part, free_history, table->region);
		region_free(table->region, ARENA_DEVICES, buckets_of(table, part).first);
	}
	free(table);
}

/* One device's entry, while the writer changes it. */
struct edit {
	uint64_t hash;
	struct position position;
	struct device_entry *entry; /* as it was found, or NULL */
};

static struct edit begin_edit(struct device_table *table, const struct device_id *id)
{
	struct edit edit = {.hash = device_hash(table->seed, id)};

	debug_check_owner(&table->writer);
	edit.entry = locate(table, id, edit.hash, &edit.position);
	return edit;
}

static void vacate(struct device_table *table, const struct edit *edit)
{
	size_t part = part_of(edit->hash);
	struct buckets buckets = buckets_of(table, part);
	struct bucket *bucket = edit->position.bucket;

	assert(table->counts[part] > 0);
	set_tags(bucket, bucket->tags & ~((uint64_t)UINT8_MAX << 8 * edit->position.index));
	for (size_t steps = 0; bucket_at(buckets, edit->hash, steps) != bucket; steps++)
		count_passed(bucket_at(buckets, edit->hash, steps), -1);
	table->counts[part]--;
	table->count--;
}

/* A device that is new to the table must have had make_space(). */
static void finish_edit(struct device_table *table, const struct edit *edit,
                        struct device_entry *entry)
{
	if (entry == edit->entry)
		return;
	if (edit->entry == NULL) {
		place(buckets_of(table, part_of(edit->hash)), entry, edit->hash);
		table->counts[part_of(edit->hash)]++;
		table->count++;
		return;
	}
	edit->position.bucket->entries[edit->position.index] = entry;
	if (entry == NULL)
		vacate(table, edit);
	region_retire(table->region, ARENA_DEVICES, history_of(edit->entry));
}

static void tell(const struct device_table *table, struct table_change change)
{
	if (table->watcher != NULL)
		table->watcher(table->watcher_context, &change);
}

bool device_table_add(struct device_table *table, struct device_lease *lease)
{
	struct edit edit = begin_edit(table, &lease->device);

	if (edit.entry == NULL && !make_space(table, part_of(edit.hash)))
		return false;

	struct device_entry *entry = entry_add(table->region, edit.entry, lease);

	if (entry != NULL)
		finish_edit(table, &edit, entry);
	return entry != NULL;
}

void device_table_show(struct device_table *table, struct device_lease *lease,
                       struct lease_status status)
{
	debug_check_owner(&table->writer);
	status.is_shown = true;
	atomic_store_explicit(&lease->shown, status, memory_order_release);
	tell(table, (struct table_change){TABLE_LEASE_SHOWN, &lease->device, lease, lease->round});
}

void device_table_remove(struct device_table *table, const struct device_lease *lease)
{
	struct edit edit = begin_edit(table, &lease->device);
	struct lease_status status = lease->shown;

	finish_edit(table, &edit, entry_remove(table->region, edit.entry, lease));
	if (status.is_shown)
		tell(table, (struct table_change){TABLE_LEASE_REMOVED, &lease->device, lease,
		                                  lease->round});
}

void device_table_close_round(struct device_table *table, struct round_listing *round,
                              int64_t rests_until)
{
	assert(rests_until > 0);
	round->rests_until = rests_until < LEASE_TIME_MAX ? rests_until : LEASE_TIME_MAX;
	tell(table, (struct table_change){.kind = TABLE_ROUND_CLOSED, .round = round});
}

bool device_table_revoke(struct device_table *table, const struct device_id *id, bool is_revoked)
{
	struct edit edit = begin_edit(table, id);

	if (entry_is_revoked(edit.entry) == is_revoked)
		return true;
	if (edit.entry == NULL && !make_space(table, part_of(edit.hash)))
		return false;

	struct device_entry *entry = entry_expand(table->region, edit.entry, id);

	if (entry == NULL)
		return false;
	history_of(entry)->is_revoked = is_revoked;
	finish_edit(table, &edit, entry);
	return true;
}

void device_table_show_revocation(struct device_table *table, const struct device_id *id)
{
	struct edit edit = begin_edit(table, id);
	struct history *history = history_of(edit.entry);

	if (history == NULL)
		return;
	history->shown_as_revoked = history->is_revoked;
	finish_edit(table, &edit, entry_shrink(table->region, edit.entry));
	tell(table, (struct table_change){.kind = TABLE_REVOCATION_SHOWN, .device = id});
}

size_t device_table_count(const struct device_table *table)
{
	return table->count;
}

void device_table_watch(struct device_table *table, table_watcher *watch, void *context)
{
	table->watcher = watch;
	table->watcher_context = context;
}
