/* Keeps each arena within its cap, and frees what was retired once no worker can read it. */
#include "shm/memory/region.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shm/base/invariant.h"
#include "shm/memory/heap.h"
#include "shm/memory/rcu.h"

#define CHUNK_ITEMS 160
#define ARENA_BYTES_MAX ((size_t)1 << 44)

struct retired_item {
	void *memory;
	void (*release)(void *memory); /* NULL: the memory is from `arena` */
	enum arena arena;
};

/* Items that await a grace period. The chunks of one flush are chained, and share the period. */
struct chunk {
	struct rcu_head head;
	struct region *region;
	struct chunk *older;
	size_t count;
	struct retired_item items[CHUNK_ITEMS];
};

struct region {
	struct region_limits limits;
	struct heap *heap;
	struct chunk *pending;       /* retired since the last flush */
	struct thread_owner retirer; /* the one thread that may add to `pending` */
	/* liburcu's reclaiming thread lowers these. */
	_Atomic size_t used[ARENA_COUNT];
	_Atomic size_t retired[ARENA_COUNT];
};

/* If the first call_rcu() started it, the thread would inherit that caller's CPU and signals. */
static void start_reclaiming_thread(void)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	get_default_call_rcu_data();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
}

struct region *region_create(const struct region_limits *limits)
{
	for (int i = 0; i < ARENA_COUNT; i++) {
		if (limits->bytes[i] > ARENA_BYTES_MAX) {
			errno = EINVAL;
			return NULL;
		}
	}

	struct region *region = calloc(1, sizeof(*region));

	if (region == NULL)
		return NULL;
	region->limits = *limits;
	region->heap = heap_create(limits->bytes);
	if (region->heap == NULL) {
		free(region);
		return NULL;
	}
	if (!limits->single_threaded)
		start_reclaiming_thread();
	return region;
}

void region_destroy(struct region *region)
{
	if (region == NULL)
		return;
	if (!region->limits.single_threaded) {
		region_flush(region);
		rcu_barrier();
	}
	heap_destroy(region->heap);
	free(region);
}

void *region_alloc(struct region *region, enum arena arena, size_t size, size_t alignment)
{
	size_t cap = region->limits.bytes[arena];

	assert(alignment > 0 && (alignment & (alignment - 1)) == 0);
	if (size == 0)
		size = 1;
	if (size > cap || region->used[arena] + heap_cost(size, alignment) > cap)
		return NULL;

	void *memory = heap_alloc(region->heap, arena, size, alignment);

	if (memory != NULL)
		region->used[arena] += heap_size(memory);
	return memory;
}

void region_free(struct region *region, enum arena arena, void *memory)
{
	if (memory == NULL)
		return;

	size_t size = heap_size(memory);

	assert(region->used[arena] >= size);
	heap_free(memory);
	region->used[arena] -= size;
}

static void reclaim(struct region *region, const struct retired_item *item)
{
	if (item->release != NULL) {
		item->release(item->memory);
		return;
	}

	size_t size = heap_size(item->memory);

	assert(region->retired[item->arena] >= size);
	region_free(region, item->arena, item->memory);
	region->retired[item->arena] -= size;
}

static void reclaim_chunks(struct rcu_head *head)
{
	struct chunk *chunk = caa_container_of(head, struct chunk, head);

	while (chunk != NULL) {
		struct chunk *older = chunk->older;

		for (size_t i = 0; i < chunk->count; i++)
			reclaim(chunk->region, &chunk->items[i]);
		free(chunk);
		chunk = older;
	}
}

static void add_retired(struct region *region, struct retired_item item)
{
	debug_check_owner(&region->retirer);
	if (region->limits.single_threaded) {
		reclaim(region, &item);
		return;
	}
	if (region->pending == NULL || region->pending->count == CHUNK_ITEMS) {
		struct chunk *chunk = malloc(sizeof(*chunk));

		/* GLib aborts likewise elsewhere on this thread. Nothing committed is lost. */
		if (chunk == NULL)
			abort();
		chunk->region = region;
		chunk->older = region->pending;
		chunk->count = 0;
		region->pending = chunk;
	}
	region->pending->items[region->pending->count++] = item;
}

void region_retire(struct region *region, enum arena arena, void *memory)
{
	if (memory == NULL)
		return;
	region->retired[arena] += heap_size(memory);
	add_retired(region, (struct retired_item){.memory = memory, .arena = arena});
}

void region_defer(struct region *region, void (*release)(void *memory), void *memory)
{
	assert(release != NULL);
	add_retired(region, (struct retired_item){.memory = memory, .release = release});
}

void region_flush(struct region *region)
{
	if (region->pending == NULL)
		return;
	call_rcu(&region->pending->head, reclaim_chunks);
	region->pending = NULL;
}

size_t region_used(const struct region *region, enum arena arena)
{
	return region->used[arena];
}

size_t region_retired(const struct region *region, enum arena arena)
{
	return region->retired[arena];
}

size_t region_cap(const struct region *region, enum arena arena)
{
	return region->limits.bytes[arena];
}
