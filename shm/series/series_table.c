/*
 * A series' participants are an array that only grows, in pages that never move. An index finds
 * their positions by linear probing. The next index is built beside the present one, a few
 * participants for each that is added, so growing is never a long step.
 */
#include "shm/series/series_table.h"

#include <stdatomic.h>
#include <stdlib.h>

#include "shm/base/device_hash.h"
#include "shm/base/invariant.h"

/* Series' ids are mostly neighbours, so their remainders spread them well. */
#define BUCKETS 16384

#define PAGE_PARTICIPANTS 64
#define CAPACITY_MAX (UINT32_C(1) << 31)

/* The next index is begun at this load, and is whole at 0.84. Both together then take 15 bytes a
 * participant, and one alone 5 to 10. */
#define GROWTH_SIXTEENTHS 13
#define MOVES_PER_ADDITION 32

struct kept_participant {
	struct device_id device;
	_Atomic uint32_t count;
	_Atomic uint32_t round;
	_Atomic uint32_t job;
	uint32_t time; /* only the writer reads it */
};

#define PAGE_BYTES (PAGE_PARTICIPANTS * sizeof(struct kept_participant))

struct index {
	uint32_t capacity; /* a power of two */
	uint32_t count;    /* of the participants that it has: those from position 0 */
	struct kept_participant **pages;
	/* 0: free. Else a position plus 1, and bits of the hash above those that can be one. */
	_Atomic uint32_t slots[];
};

struct participants {
	_Atomic(struct participants *) next; /* in its bucket, which is in the order of ids */
	uint32_t series;
	_Atomic(struct index *) index;
	struct index *next_index; /* or NULL */
	size_t bytes;
};

struct series_table {
	struct region *region;
	uint64_t seed;
	size_t bytes;
	series_watcher *watch;
	void *context;
	_Atomic(struct participants *) buckets[BUCKETS];
};

static size_t index_bytes(size_t capacity)
{
	return sizeof(struct index) + capacity * sizeof(uint32_t) +
	       capacity / PAGE_PARTICIPANTS * sizeof(void *);
}

/* The pages of a large one come as they are used. */
static struct index *index_create(uint32_t capacity)
{
	struct index *index = calloc(1, index_bytes(capacity));

	if (index != NULL) {
		index->capacity = capacity;
		index->pages = (void *)&index->slots[capacity];
	}
	return index;
}

static struct kept_participant *index_at(const struct index *index, uint32_t position)
{
	return &index->pages[position / PAGE_PARTICIPANTS][position % PAGE_PARTICIPANTS];
}

static uint32_t index_find(const struct index *index, const struct device_id *id, uint64_t hash)
{
	uint32_t mask = index->capacity - 1;

	for (uint32_t at = hash & mask;; at = (at + 1) & mask) {
		uint32_t slot = atomic_load_explicit(&index->slots[at], memory_order_acquire);

		if (slot == 0)
			return NO_PARTICIPANT;
		if (((slot ^ hash >> 32) & ~mask) == 0 &&
		    device_id_equal(&index_at(index, (slot & mask) - 1)->device, id))
			return (slot & mask) - 1;
	}
}

/* Takes in the next position, whose page it has. */
static void index_extend(struct index *index, uint64_t seed)
{
	uint64_t hash = device_hash(seed, &index_at(index, index->count)->device);
	uint32_t mask = index->capacity - 1;
	uint32_t at = hash & mask;

	assert(index->count < mask);
	while (atomic_load_explicit(&index->slots[at], memory_order_relaxed) != 0)
		at = (at + 1) & mask;
	atomic_store_explicit(&index->slots[at], (hash >> 32 & ~mask) | ++index->count,
	                      memory_order_release);
}

/* The link to the series, or to where it would be. */
static _Atomic(struct participants *) *link_to(struct series_table *table, uint32_t bucket,
                                               uint32_t series)
{
	_Atomic(struct participants *) *link = &table->buckets[bucket];

	while (*link != NULL && (*link)->series < series)
		link = &(*link)->next;
	return link;
}

/* NULL until the series has had a participant. */
static struct participants *find_series(const struct series_table *table, uint32_t series)
{
	struct participants *each = table->buckets[series % BUCKETS];

	while (each != NULL && each->series != series)
		each = each->next;
	return each;
}

static const struct kept_participant *find_served(const struct series_table *table, uint32_t series,
                                                  const struct device_id *id, uint64_t hash)
{
	const struct participants *all = find_series(table, series);
	const struct index *index = all != NULL ? all->index : NULL;
	uint32_t position = index != NULL ? index_find(index, id, hash) : NO_PARTICIPANT;

	if (position == NO_PARTICIPANT || index_at(index, position)->count == 0)
		return NULL;
	return index_at(index, position);
}

enum series_bar series_table_bars(const struct series_table *table,
                                  const struct series_limits *limits, uint32_t round,
                                  const struct device_id *id, uint64_t hash, uint32_t *last_job)
{
	const struct kept_participant *own = find_served(table, limits->series, id, hash);
	uint64_t served = own != NULL ? own->round : 0;

	*last_job = own != NULL ? own->job : 0;
	if (own != NULL && limits->max_participation > 0 && own->count >= limits->max_participation)
		return BAR_PARTICIPATION;
	/* Whether a device may serve the same round again is for `reuse` to say. */
	if (own != NULL && limits->min_separation > 0 && round != served &&
	    round <= served + limits->min_separation)
		return BAR_SEPARATION;
	for (uint32_t i = 0; i < limits->excluded_count; i++)
		if (find_served(table, limits->excluded[i], id, hash) != NULL)
			return BAR_EXCLUDED;
	return BAR_NONE;
}

struct series_table *series_table_create(struct region *region, uint64_t seed)
{
	struct series_table *table = calloc(1, sizeof(*table));

	if (table != NULL) {
		table->region = region;
		table->seed = seed;
	}
	return table;
}

static void free_participants(void *memory)
{
	struct participants *all = memory;
	struct index *index = all->index;

	for (uint32_t page = 0; page < index->capacity / PAGE_PARTICIPANTS; page++)
		free(index->pages[page]);
	free(index);
	free(all->next_index);
	free(all);
}

void series_table_destroy(struct series_table *table)
{
	for (uint32_t bucket = 0; table != NULL && bucket < BUCKETS; bucket++) {
		for (struct participants *each = table->buckets[bucket], *next; each != NULL;
		     each = next) {
			next = each->next;
			free_participants(each);
		}
	}
	free(table);
}

uint32_t series_table_count(const struct series_table *table, uint32_t series)
{
	const struct participants *all = find_series(table, series);

	return all != NULL ? all->index->count : 0;
}

uint32_t series_table_find(const struct series_table *table, uint32_t series,
                           const struct device_id *id)
{
	const struct participants *all = find_series(table, series);

	return all != NULL ? index_find(all->index, id, device_hash(table->seed, id))
	                   : NO_PARTICIPANT;
}

struct participant series_table_get(const struct series_table *table, uint32_t series,
                                    uint32_t position)
{
	assert(position < series_table_count(table, series));

	const struct kept_participant *kept = index_at(find_series(table, series)->index, position);

	return (struct participant){kept->device, kept->count, kept->round, kept->job, kept->time};
}

static void count_bytes(struct series_table *table, struct participants *all, size_t bytes)
{
	all->bytes += bytes;
	table->bytes += bytes;
}

#define NEW_SERIES_BYTES (sizeof(struct participants) + index_bytes(PAGE_PARTICIPANTS))

static struct participants *add_series(struct series_table *table, uint32_t series)
{
	_Atomic(struct participants *) *link = link_to(table, series % BUCKETS, series);
	struct participants *all = calloc(1, sizeof(*all));
	struct index *index = index_create(PAGE_PARTICIPANTS);

	if (all == NULL || index == NULL) {
		free(all);
		free(index);
		return NULL;
	}
	all->next = *link;
	all->series = series;
	all->index = index;
	count_bytes(table, all, NEW_SERIES_BYTES);
	*link = all;
	return all;
}

static bool must_grow(const struct participants *all)
{
	const struct index *index = all->index;

	return all->next_index == NULL && index->count >= index->capacity / 16 * GROWTH_SIXTEENTHS;
}

static bool make_space(struct series_table *table, struct participants *all)
{
	struct index *index = all->index;
	struct kept_participant **page = &index->pages[index->count / PAGE_PARTICIPANTS];

	if (must_grow(all)) {
		if (index->capacity == CAPACITY_MAX ||
		    (all->next_index = index_create(2 * index->capacity)) == NULL)
			return false;
		count_bytes(table, all, index_bytes(all->next_index->capacity));
	}
	if (*page == NULL) {
		if ((*page = calloc(1, PAGE_BYTES)) == NULL)
			return false;
		count_bytes(table, all, PAGE_BYTES);
	}
	return true;
}

static void grow_a_little(struct series_table *table, struct participants *all)
{
	struct index *index = all->index;
	struct index *next = all->next_index;

	for (int i = 0; i < MOVES_PER_ADDITION && next->count < index->count; i++) {
		uint32_t page = next->count / PAGE_PARTICIPANTS;

		next->pages[page] = index->pages[page];
		index_extend(next, table->seed);
	}
	if (next->count < index->count)
		return;
	all->index = next;
	all->next_index = NULL;
	count_bytes(table, all, -index_bytes(index->capacity));
	region_defer(table->region, free, index);
}

uint32_t series_table_put(struct series_table *table, uint32_t series,
                          const struct participant *participant)
{
	struct participants *all = find_series(table, series) ?: add_series(table, series);
	uint32_t position = series_table_find(table, series, &participant->device);

	assert(series != 0);
	if (position == NO_PARTICIPANT) {
		if (all == NULL || !make_space(table, all))
			return NO_PARTICIPANT;
		position = all->index->count;
		index_at(all->index, position)->device = participant->device;
		index_extend(all->index, table->seed);
		if (all->next_index != NULL)
			grow_a_little(table, all);
	}

	struct kept_participant *kept = index_at(all->index, position);

	/* A reader that finds a count finds the rest. */
	kept->time = participant->time;
	atomic_store_explicit(&kept->round, participant->round, memory_order_relaxed);
	atomic_store_explicit(&kept->job, participant->job, memory_order_relaxed);
	atomic_store_explicit(&kept->count, participant->count, memory_order_release);
	if (table->watch != NULL)
		table->watch(table->context, series, participant);
	return position;
}

void series_table_remove(struct series_table *table, uint32_t series)
{
	struct participants *all = find_series(table, series);

	if (all == NULL)
		return;
	*link_to(table, series % BUCKETS, series) = all->next;
	table->bytes -= all->bytes;
	region_defer(table->region, free_participants, all);
	if (table->watch != NULL)
		table->watch(table->context, series, NULL);
}

void series_table_clear(struct series_table *table)
{
	for (uint32_t bucket = 0; bucket < BUCKETS && table->bytes > 0; bucket++)
		while (table->buckets[bucket] != NULL)
			series_table_remove(table, table->buckets[bucket]->series);
}

size_t series_table_bytes(const struct series_table *table)
{
	return table->bytes;
}

size_t series_table_bytes_of(const struct series_table *table, uint32_t series)
{
	const struct participants *all = find_series(table, series);

	return all != NULL ? all->bytes : 0;
}

size_t series_table_next_bytes(const struct series_table *table, uint32_t series)
{
	const struct participants *all = find_series(table, series);

	if (all == NULL)
		return NEW_SERIES_BYTES + PAGE_BYTES;
	return (all->index->count % PAGE_PARTICIPANTS == 0 ? PAGE_BYTES : 0) +
	       (must_grow(all) ? index_bytes(2 * (size_t)all->index->capacity) : 0);
}

void series_table_watch(struct series_table *table, series_watcher *watch, void *context)
{
	table->watch = watch;
	table->context = context;
}

bool series_table_step(const struct series_table *table, struct series_cursor *cursor,
                       struct participant *participant)
{
	for (; cursor->bucket < BUCKETS;
	     *cursor = (struct series_cursor){cursor->bucket + 1, 0, 0}) {
		for (const struct participants *each = table->buckets[cursor->bucket]; each != NULL;
		     each = each->next) {
			if (each->series > cursor->series)
				*cursor = (struct series_cursor){cursor->bucket, each->series, 0};
			if (each->series == cursor->series &&
			    cursor->position < each->index->count) {
				*participant =
					series_table_get(table, each->series, cursor->position++);
				return true;
			}
		}
	}
	return false;
}
