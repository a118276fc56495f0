/* Keeps each arena within its cap, and frees what was retired once no worker can read it. */
#include "shm/memory/region.h"

#include <errno.h>
#include <signal.h>
#include <stdatomic.h>
#include <stdlib.h>

#include "shm/base/invariant.h"
#include "shm/base/thread_signals.h"
#include "shm/memory/heap.h"
#include "shm/memory/rcu.h"

#define CHUNK_ITEMS 250
#define ARENA_BYTES_MAX ((size_t)1 << 44)

struct retired_item {
	void *memory;
	void (*release)(void *memory);
};

/* Items that await a grace period. The chunks of one flush are chained, and share the period. */
struct chunk {
	struct rcu_head head;
	struct region *region;
	struct chunk *older;
	size_t bytes[ARENA_COUNT];
	size_t count;
	struct retired_item items[CHUNK_ITEMS];
};

struct region {
	struct region_limits limits;
	struct heap *heap;
	struct rcu_head first_call;
	struct chunk *pending;       /* retired since the last flush */
	struct thread_owner retirer; /* the one thread that may add to `pending` */
	/* Bytes since the start. Each count has one writer, so none needs a locked instruction. */
	size_t allocated[ARENA_COUNT]; /* less those that were freed at once */
	size_t retired[ARENA_COUNT];
	_Atomic size_t reclaimed[ARENA_COUNT]; /* by liburcu's thread */
};

/* Newer releases of liburcu start their thread with every signal blocked, whatever it inherits. */
static void set_signals(struct rcu_head *head __attribute__((unused)))
{
	sigset_t blocked = thread_blocked_signals();

	pthread_sigmask(SIG_SETMASK, &blocked, NULL);
}

/* liburcu takes this call only from a thread that is registered and online. The retirer is that
 * for no longer, so that its commits and sleeps delay no grace period. */
static void call_after_grace(struct rcu_head *head, void (*function)(struct rcu_head *head))
{
	bool is_reader = rcu_read_ongoing();

	if (!is_reader)
		rcu_register_thread();
	call_rcu(head, function);
	if (!is_reader)
		rcu_unregister_thread();
}

/* If the first call_rcu() started it, the thread would inherit that caller's CPU and signals. */
static void start_reclaiming_thread(struct region *region)
{
	sigset_t all;
	sigset_t before;

	sigfillset(&all);
	pthread_sigmask(SIG_SETMASK, &all, &before);
	get_default_call_rcu_data();
	pthread_sigmask(SIG_SETMASK, &before, NULL);
	call_after_grace(&region->first_call, set_signals);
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
		start_reclaiming_thread(region);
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
	if (size > cap)
		return NULL;

	size_t cost = heap_cost(size, alignment);
	void *memory = region_used(region, arena) + cost <= cap
	                       ? heap_alloc(region->heap, arena, size, alignment)
	                       : NULL;

	if (memory == NULL)
		return NULL;
	debug_assert(heap_size(memory) == cost);
	region->allocated[arena] += cost;
	return memory;
}

void region_prepare(struct region *region, enum arena arena, size_t bytes)
{
	size_t left = region->limits.bytes[arena] - region_used(region, arena);

	heap_prepare(region->heap, arena, bytes < left ? bytes : left);
}

void region_free(struct region *region, enum arena arena, void *memory)
{
	if (memory == NULL)
		return;

	size_t size = heap_size(memory);

	assert(region_used(region, arena) >= size);
	heap_free(region->heap, arena, memory);
	region->allocated[arena] -= size;
}

/* On liburcu's thread. */
static void reclaim_chunks(struct rcu_head *head)
{
	struct chunk *chunk = caa_container_of(head, struct chunk, head);

	while (chunk != NULL) {
		struct chunk *older = chunk->older;

		for (size_t i = 0; i < chunk->count; i++)
			chunk->items[i].release(chunk->items[i].memory);
		for (int i = 0; i < ARENA_COUNT; i++)
			chunk->region->reclaimed[i] += chunk->bytes[i];
		free(chunk);
		chunk = older;
	}
}

/* Returns the chunk that has the item. */
static struct chunk *add_retired(struct region *region, struct retired_item item)
{
	debug_check_owner(&region->retirer);
	if (region->pending == NULL || region->pending->count == CHUNK_ITEMS) {
		struct chunk *chunk = calloc(1, sizeof(*chunk));

		/* GLib aborts likewise elsewhere on this thread. Nothing committed is lost. */
		if (chunk == NULL)
			abort();
		chunk->region = region;
		chunk->older = region->pending;
		region->pending = chunk;
	}
	region->pending->items[region->pending->count++] = item;
	return region->pending;
}

void region_retire(struct region *region, enum arena arena, void *memory)
{
	if (memory == NULL || region->limits.single_threaded) {
		region_free(region, arena, memory);
		return;
	}

	size_t size = heap_size(memory);

	region->retired[arena] += size;
	add_retired(region, (struct retired_item){memory, heap_free_elsewhere})->bytes[arena] +=
		size;
}

void region_defer(struct region *region, void (*release)(void *memory), void *memory)
{
	assert(release != NULL);
	if (region->limits.single_threaded)
		release(memory);
	else
		add_retired(region, (struct retired_item){memory, release});
}

void region_flush(struct region *region)
{
	if (region->pending == NULL)
		return;
	call_after_grace(&region->pending->head, reclaim_chunks);
	region->pending = NULL;
}

size_t region_used(const struct region *region, enum arena arena)
{
	return region->allocated[arena] - region->reclaimed[arena];
}

size_t region_retired(const struct region *region, enum arena arena)
{
	return region->retired[arena] - region->reclaimed[arena];
}

size_t region_cap(const struct region *region, enum arena arena)
{
	return region->limits.bytes[arena];
}
