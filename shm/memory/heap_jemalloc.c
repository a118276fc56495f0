/*
 * The heap of a normal build: a jemalloc arena for each enum arena. Extent hooks feed each from its
 * own range of one address range.
 */
#include "shm/memory/heap.h"

#include <errno.h>
#include <jemalloc/jemalloc.h>
#include <pthread.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

#include "shm/base/invariant.h"
#include "shm/base/pages.h"

/* Most of the hugetlb pool is left for DPDK's buffers and for other programs. */
#define POOL_SHARE_DIVISOR 4

/* jemalloc asks for ever larger extents, and pages from the pool are taken when it asks. */
#define GROWTH_STEP_MAX (8 * HUGE_PAGE)

/* The addresses of one arena. */
struct range {
	extent_hooks_t hooks; /* first, so that a hook can find its range */
	struct heap *heap;
	char *start;
	size_t size;
	size_t given;     /* bytes from `start` that jemalloc has */
	size_t committed; /* bytes from `start` that have pages behind them */
	unsigned arena;   /* jemalloc's number for it; 0 until it is made */
};

struct heap {
	char *start;
	size_t size;
	/* Freeing can make jemalloc ask for metadata, so hooks may run on two threads. */
	pthread_mutex_t lock;
	size_t pool_allowance; /* bytes that it may still take from the hugetlb pool */
	struct range ranges[ARENA_COUNT];
};

static bool commit_up_to(struct range *range, size_t end)
{
	assert(end <= range->size);
	if (end <= range->committed)
		return true;

	char *start = range->start + range->committed;
	size_t size = round_up(end - range->committed, HUGE_PAGE);
	/* The first extent is jemalloc's own metadata, of which it touches little. */
	bool huge = range->committed > 0;

	if (huge && size <= range->heap->pool_allowance && pages_commit_from_pool(start, size))
		range->heap->pool_allowance -= size;
	else if (!pages_commit(start, size, huge))
		return false;
	range->committed += size;
	return true;
}

static void *take_extent(struct range *range, size_t size, size_t alignment)
{
	uintptr_t base = (uintptr_t)range->start;
	size_t offset = round_up(base + range->given, alignment) - base;

	if (offset > range->size || size > range->size - offset ||
	    !commit_up_to(range, offset + size))
		return NULL;
	range->given = offset + size;
	return range->start + offset;
}

static void *give_extent(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment,
                         bool *zeroed, bool *committed, unsigned arena)
{
	struct range *range = (struct range *)hooks;

	(void)arena;
	if (wanted != NULL)
		return NULL;
	pthread_mutex_lock(&range->heap->lock);
	void *extent = take_extent(range, size, alignment);
	pthread_mutex_unlock(&range->heap->lock);
	if (extent != NULL)
		*zeroed = *committed = true;
	return extent;
}

/* To jemalloc, false is success. A range is one range, so any split or merge is fine. */
static bool allow_split(extent_hooks_t *hooks, void *extent, size_t size, size_t first_size,
                        size_t second_size, bool committed, unsigned arena)
{
	(void)hooks, (void)extent, (void)size, (void)first_size, (void)second_size;
	(void)committed, (void)arena;
	return false;
}

static bool allow_merge(extent_hooks_t *hooks, void *first, size_t first_size, void *second,
                        size_t second_size, bool committed, unsigned arena)
{
	(void)hooks, (void)first, (void)first_size, (void)second, (void)second_size;
	(void)committed, (void)arena;
	return false;
}

static void control_arena(const struct range *range, const char *setting, void *value, size_t size)
{
	char name[64];

	snprintf(name, sizeof(name), "arena.%u.%s", range->arena, setting);
	mallctl(name, NULL, NULL, value, size);
}

/* With no hook to purge or return an extent, jemalloc keeps each for reuse, huge pages intact. */
static bool create_arena(struct range *range)
{
	extent_hooks_t *hooks = &range->hooks;
	size_t size = sizeof(range->arena);
	size_t step = GROWTH_STEP_MAX;

	*hooks = (extent_hooks_t){.alloc = give_extent, .split = allow_split, .merge = allow_merge};
	if (mallctl("arenas.create", &range->arena, &size, &hooks, sizeof(hooks)) != 0)
		return false;
	control_arena(range, "retain_grow_limit", &step, sizeof(step));
	return true;
}

static bool create_arenas(struct heap *heap)
{
	char *next = heap->start;

	for (int i = 0; i < ARENA_COUNT; i++) {
		heap->ranges[i].heap = heap;
		heap->ranges[i].start = next;
		next += heap->ranges[i].size;
		if (!create_arena(&heap->ranges[i]))
			return false;
	}
	return true;
}

struct heap *heap_create(const size_t caps[ARENA_COUNT])
{
	struct heap *heap = calloc(1, sizeof(*heap));

	if (heap == NULL)
		return NULL;
	pthread_mutex_init(&heap->lock, NULL);
	heap->pool_allowance = pages_free_in_pool() / POOL_SHARE_DIVISOR;
	for (int i = 0; i < ARENA_COUNT; i++) {
		/* The surplus is for metadata and fragmentation, so that the cap runs out first. */
		heap->ranges[i].size = 2 * round_up(caps[i], HUGE_PAGE) + 2 * GROWTH_STEP_MAX;
		heap->size += heap->ranges[i].size;
	}
	heap->start = pages_reserve(heap->size);
	if (heap->start == NULL || !create_arenas(heap)) {
		heap_destroy(heap);
		errno = ENOMEM;
		return NULL;
	}
	return heap;
}

void heap_destroy(struct heap *heap)
{
	for (int i = 0; i < ARENA_COUNT; i++)
		if (heap->ranges[i].arena != 0)
			control_arena(&heap->ranges[i], "destroy", NULL, 0);
	if (heap->start != NULL)
		pages_release(heap->start, heap->size);
	pthread_mutex_destroy(&heap->lock);
	free(heap);
}

/* A thread's cache would mix the arenas' memory, so it is bypassed both ways. */
void *heap_alloc(struct heap *heap, enum arena arena, size_t size, size_t alignment)
{
	return mallocx(size, MALLOCX_ARENA(heap->ranges[arena].arena) | MALLOCX_TCACHE_NONE |
	                             MALLOCX_ALIGN(alignment) | MALLOCX_ZERO);
}

void heap_free(void *memory)
{
	dallocx(memory, MALLOCX_TCACHE_NONE);
}

size_t heap_cost(size_t size, size_t alignment)
{
	return nallocx(size, MALLOCX_ALIGN(alignment));
}

size_t heap_size(void *memory)
{
	return sallocx(memory, 0);
}
