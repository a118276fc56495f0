#include "shm/device_table.h"

#include <errno.h>

#include "shm/device_filter.h"
#include "shm/rcu.h"

#include <urcu/rculfhash.h>

#define INITIAL_CAPACITY 8192

struct device_table {
	_Atomic(struct device_filter *) filter;
	struct cds_lfht *entries;

	/* The control thread's own, apart from the line that workers read. */
	alignas(CACHE_LINE) struct region *region;
	size_t count;
	size_t capacity; /* what the filter and the buckets are sized for */
};

/* An entry's node lies just before it, in the same allocation. */
static struct device_entry *entry_of(struct cds_lfht_node *node)
{
	return node == NULL ? NULL : (struct device_entry *)(node + 1);
}

static struct cds_lfht_node *node_of(struct device_entry *entry)
{
	return (struct cds_lfht_node *)entry - 1;
}

/* liburcu keeps the hash with its bits reversed. */
static uint64_t hash_of(const struct cds_lfht_node *node)
{
	uint64_t bits = __builtin_bswap64(node->reverse_hash);

	bits = (bits & 0x0f0f0f0f0f0f0f0f) << 4 | (bits >> 4 & 0x0f0f0f0f0f0f0f0f);
	bits = (bits & 0x3333333333333333) << 2 | (bits >> 2 & 0x3333333333333333);
	return (bits & 0x5555555555555555) << 1 | (bits >> 1 & 0x5555555555555555);
}

static int has_id(struct cds_lfht_node *node, const void *id)
{
	return device_id_equal(&entry_of(node)->id, id);
}

static struct device_filter *current_filter(const struct device_table *table)
{
	return atomic_load_explicit(&table->filter, memory_order_acquire);
}

/* At the arena's cap it changes nothing: a crowded table is slower, and still right. */
static bool grow(struct device_table *table, size_t capacity)
{
	size_t lines = capacity / FILTER_DEVICES_PER_LINE;
	struct device_filter *old = current_filter(table);
	struct device_filter *filter = region_alloc(
		table->region, ARENA_DEVICES, sizeof(*filter) + lines * CACHE_LINE, CACHE_LINE);
	struct cds_lfht_iter iter;
	struct cds_lfht_node *node;

	if (filter == NULL)
		return false;
	filter->line_mask = lines - 1;
	cds_lfht_for_each(table->entries, &iter, node)
		filter_count(filter, hash_of(node), 1);
	atomic_store_explicit(&table->filter, filter, memory_order_release);
	region_retire(table->region, ARENA_DEVICES, old);

	/* Only shrinking waits for a grace period, so the table never shrinks. */
	cds_lfht_resize(table->entries, capacity);
	table->capacity = capacity;
	return true;
}

struct device_table *device_table_create(struct region *region)
{
	struct device_table *table = aligned_alloc(CACHE_LINE, sizeof(*table));

	if (table == NULL)
		return NULL;
	*table = (struct device_table){
		.region = region,
		.entries = cds_lfht_new(INITIAL_CAPACITY, INITIAL_CAPACITY, 0, 0, NULL),
	};
	if (table->entries == NULL || !grow(table, INITIAL_CAPACITY)) {
		device_table_destroy(table);
		errno = ENOMEM;
		return NULL;
	}
	return table;
}

static void destroy_entries(struct device_table *table)
{
	struct cds_lfht_iter iter;
	struct cds_lfht_node *node;

	cds_lfht_first(table->entries, &iter);
	while ((node = cds_lfht_iter_get_node(&iter)) != NULL) {
		cds_lfht_next(table->entries, &iter);
		cds_lfht_del(table->entries, node);
		region_free(table->region, ARENA_DEVICES, node);
	}
	cds_lfht_destroy(table->entries, NULL);
}

void device_table_destroy(struct device_table *table)
{
	if (table == NULL)
		return;
	if (table->entries != NULL)
		destroy_entries(table);
	region_free(table->region, ARENA_DEVICES, current_filter(table));
	free(table);
}

void device_table_prefetch(const struct device_table *table, uint64_t hash)
{
	const struct device_filter *filter = current_filter(table);

	__builtin_prefetch(filter->lines[filter_line(filter, hash)]);
}

/* Out of line, so that a miss in the filter needs no stack frame. */
static __attribute__((noinline)) struct device_entry *
look_up(const struct device_table *table, const struct device_id *id, uint64_t hash)
{
	struct cds_lfht_iter iter;

	cds_lfht_lookup(table->entries, hash, has_id, id, &iter);
	return entry_of(cds_lfht_iter_get_node(&iter));
}

struct device_entry *device_table_find(const struct device_table *table, const struct device_id *id,
                                       uint64_t hash)
{
	return filter_may_hold(current_filter(table), hash) ? look_up(table, id, hash) : NULL;
}

struct device_entry *device_entry_create(struct device_table *table, uint32_t lease_count)
{
	size_t size = sizeof(struct cds_lfht_node) + sizeof(struct device_entry) +
	              lease_count * sizeof(struct device_lease);
	struct device_entry *entry =
		entry_of(region_alloc(table->region, ARENA_DEVICES, size, CACHE_LINE));

	if (entry != NULL)
		entry->lease_count = lease_count;
	return entry;
}

static bool same_first_lease(const struct device_entry *a, const struct device_entry *b)
{
	return a->lease_count > 0 && b->lease_count > 0 &&
	       a->leases[0].token.serial == b->leases[0].token.serial &&
	       a->leases[0].state == b->leases[0].state;
}

static void keep_heard(struct device_entry *entry, const struct device_entry *old)
{
	int64_t heard = old->heard;
	int64_t known = entry->heard;

	if (heard > known && same_first_lease(entry, old))
		atomic_compare_exchange_strong(&entry->heard, &known, heard);
}

static void replace(struct device_table *table, struct device_entry *old,
                    struct device_entry *entry, uint64_t hash)
{
	keep_heard(entry, old);
	cds_lfht_add_replace(table->entries, hash, has_id, &entry->id, node_of(entry));
	/* A worker may have stamped the old one meanwhile. */
	keep_heard(entry, old);
	region_retire(table->region, ARENA_DEVICES, node_of(old));
}

void device_table_put(struct device_table *table, struct device_entry *entry, uint64_t hash)
{
	struct device_entry *old = device_table_find(table, &entry->id, hash);

	if (old != NULL) {
		replace(table, old, entry, hash);
		return;
	}
	if (table->count >= table->capacity)
		grow(table, 2 * table->capacity);
	filter_count(current_filter(table), hash, 1);
	cds_lfht_add(table->entries, hash, node_of(entry));
	table->count++;
}

void device_table_remove(struct device_table *table, const struct device_id *id, uint64_t hash)
{
	struct device_entry *entry = device_table_find(table, id, hash);

	if (entry == NULL)
		return;
	cds_lfht_del(table->entries, node_of(entry));
	filter_count(current_filter(table), hash, -1);
	region_retire(table->region, ARENA_DEVICES, node_of(entry));
	table->count--;
}

size_t device_table_count(const struct device_table *table)
{
	return table->count;
}
