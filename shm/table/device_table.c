/* The device table: liburcu's lock-free hash tables, each behind a Bloom filter. */
#include "shm/table/device_table.h"

#include <errno.h>
#include <stdalign.h>

#include "shm/memory/rcu.h"

#include <urcu/rculfhash.h>

/*
 * Growing visits every entry, which takes seconds for millions of them. So the table is in parts
 * that grow one at a time, each with its own filter and hash table.
 */
#define PARTS DEVICE_TABLE_PARTS
#define PART_SHIFT 40
#define INITIAL_CAPACITY 128

struct device_table {
	alignas(CACHE_LINE) _Atomic struct device_filter filters[PARTS];
	struct cds_lfht *entries[PARTS];

	/* Only the control thread uses the rest, which lies on other lines than workers read. */
	size_t counts[PARTS];
	size_t capacities[PARTS]; /* what the filter and the buckets are sized for */
	size_t count;
	struct region *region;
	device_visitor *watcher;
	void *watcher_context;
	struct thread_owner writer;
};

static size_t part_of(uint64_t hash)
{
	return (hash >> PART_SHIFT) % PARTS;
}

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

static struct device_filter current_filter(const struct device_table *table, size_t part)
{
	return atomic_load_explicit(&table->filters[part], memory_order_acquire);
}

/* At the arena's cap this changes nothing: a crowded table is slower, but still right. */
static bool grow(struct device_table *table, size_t part, size_t capacity)
{
	size_t lines = capacity / FILTER_DEVICES_PER_LINE;
	void *memory = region_alloc(table->region, ARENA_DEVICES, lines * CACHE_LINE, CACHE_LINE);

	if (memory == NULL)
		return false;

	struct device_filter old = current_filter(table, part);
	struct device_filter filter = filter_over(memory, lines);
	struct cds_lfht_iter iter;
	struct cds_lfht_node *node;

	cds_lfht_for_each(table->entries[part], &iter, node)
		filter_count(filter, hash_of(node), 1);
	atomic_store_explicit(&table->filters[part], filter, memory_order_release);
	region_retire(table->region, ARENA_DEVICES, filter_memory(old));

	/* Only shrinking waits for a grace period, so the table never shrinks. */
	cds_lfht_resize(table->entries[part], capacity);
	table->capacities[part] = capacity;
	return true;
}

/*
 * The parts fill evenly, and would all grow at once. So each has a limit of its own, between half
 * its capacity and all of it.
 */
static bool is_crowded(const struct device_table *table, size_t part)
{
	return table->counts[part] * 2 * PARTS >= table->capacities[part] * (PARTS + 1 + part);
}

struct device_table *device_table_create(struct region *region)
{
	struct device_table *table = aligned_alloc(alignof(struct device_table), sizeof(*table));

	if (table == NULL)
		return NULL;
	*table = (struct device_table){.region = region};
	for (size_t part = 0; part < PARTS; part++) {
		table->entries[part] = cds_lfht_new(INITIAL_CAPACITY, INITIAL_CAPACITY, 0, 0, NULL);
		if (table->entries[part] == NULL || !grow(table, part, INITIAL_CAPACITY)) {
			device_table_destroy(table);
			errno = ENOMEM;
			return NULL;
		}
	}
	return table;
}

static void destroy_part(struct device_table *table, size_t part)
{
	struct cds_lfht *entries = table->entries[part];
	struct cds_lfht_iter iter;
	struct cds_lfht_node *node;

	cds_lfht_first(entries, &iter);
	while ((node = cds_lfht_iter_get_node(&iter)) != NULL) {
		cds_lfht_next(entries, &iter);
		cds_lfht_del(entries, node);
		region_free(table->region, ARENA_DEVICES, node);
	}
	cds_lfht_destroy(entries, NULL);
	region_free(table->region, ARENA_DEVICES, filter_memory(current_filter(table, part)));
}

void device_table_destroy(struct device_table *table)
{
	if (table == NULL)
		return;
	for (size_t part = 0; part < PARTS && table->entries[part] != NULL; part++)
		destroy_part(table, part);
	free(table);
}

static const _Atomic uint8_t *line_of(const struct device_table *table, uint64_t hash)
{
	return filter_line(current_filter(table, part_of(hash)), hash);
}

struct device_probe device_table_probe(const struct device_table *table, uint64_t hash)
{
	struct device_probe probe = {line_of(table, hash)};

	__builtin_prefetch(probe.line);
	return probe;
}

/* This is out of line, so that a miss in the filter needs no stack frame. */
static __attribute__((noinline)) struct device_entry *
look_up(const struct device_table *table, const struct device_id *id, uint64_t hash)
{
	struct cds_lfht_iter iter;

	cds_lfht_lookup(table->entries[part_of(hash)], hash, has_id, id, &iter);
	return entry_of(cds_lfht_iter_get_node(&iter));
}

struct device_entry *device_table_find(const struct device_table *table, const struct device_id *id,
                                       uint64_t hash)
{
	if (!filter_may_hold(line_of(table, hash), hash))
		return NULL;
	return look_up(table, id, hash);
}

struct device_entry *device_entry_create(struct device_table *table, uint32_t lease_count)
{
	size_t size = sizeof(struct cds_lfht_node) + sizeof(struct device_entry) +
	              lease_count * sizeof(struct device_lease);
	struct device_entry *entry =
		entry_of(region_alloc(table->region, ARENA_DEVICES, size, CACHE_LINE));

	assert(lease_count > 0);
	if (entry != NULL)
		entry->lease_count = lease_count;
	return entry;
}

void device_entry_free(struct device_table *table, struct device_entry *entry)
{
	region_free(table->region, ARENA_DEVICES, node_of(entry));
}

static bool same_first_lease(const struct device_entry *a, const struct device_entry *b)
{
	return a->leases[0].token.serial == b->leases[0].token.serial &&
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
	cds_lfht_add_replace(table->entries[part_of(hash)], hash, has_id, &entry->id,
	                     node_of(entry));
	/* A worker may have stamped the old one meanwhile. */
	keep_heard(entry, old);
	region_retire(table->region, ARENA_DEVICES, node_of(old));
}

void device_table_put(struct device_table *table, struct device_entry *entry, uint64_t hash)
{
	struct device_entry *old = device_table_find(table, &entry->id, hash);
	size_t part = part_of(hash);

	debug_check_owner(&table->writer);
	if (table->watcher != NULL)
		table->watcher(table->watcher_context, &entry->id, entry);
	if (old != NULL) {
		replace(table, old, entry, hash);
		return;
	}
	if (is_crowded(table, part))
		grow(table, part, 2 * table->capacities[part]);
	/* The filter comes first, so that it never hides an entry from a worker. */
	filter_count(current_filter(table, part), hash, 1);
	cds_lfht_add(table->entries[part], hash, node_of(entry));
	table->counts[part]++;
	table->count++;
}

void device_table_remove(struct device_table *table, const struct device_id *id, uint64_t hash)
{
	struct device_entry *entry = device_table_find(table, id, hash);
	size_t part = part_of(hash);

	debug_check_owner(&table->writer);
	if (entry == NULL)
		return;
	if (table->watcher != NULL)
		table->watcher(table->watcher_context, id, NULL);
	assert(table->counts[part] > 0 && table->count >= table->counts[part]);
	cds_lfht_del(table->entries[part], node_of(entry));
	filter_count(current_filter(table, part), hash, -1);
	region_retire(table->region, ARENA_DEVICES, node_of(entry));
	table->counts[part]--;
	table->count--;
}

size_t device_table_count(const struct device_table *table)
{
	return table->count;
}

void device_table_watch(struct device_table *table, device_visitor *visit, void *context)
{
	table->watcher = visit;
	table->watcher_context = context;
}

void device_table_visit(const struct device_table *table, size_t part, device_visitor *visit,
                        void *context)
{
	struct cds_lfht_iter iter;
	struct cds_lfht_node *node;

	assert(part < PARTS);
	cds_lfht_for_each(table->entries[part], &iter, node)
		visit(context, &entry_of(node)->id, entry_of(node));
}
