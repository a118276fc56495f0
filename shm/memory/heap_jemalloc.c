/*
 * The heap of a normal build: a jemalloc arena for each enum arena. Extent hooks feed each from
 * ranges of addresses, which are reserved as they are needed, so that `ulimit -v` need not cover
 * the caps.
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

/* The least that is reserved at a time. */
#define RANGE_SIZE (64 * HUGE_PAGE)

#define SMALL_PAGE 4096

struct range {
	struct range *older;
	char *start;
	size_t size;
	size_t given;     /* bytes from `start` that jemalloc has */
	size_t committed; /* bytes from `start` that have pages behind them */
};

/* What stands behind one enum arena. */
struct source {
	extent_hooks_t hooks; /* first, so that a hook can find its source */
	struct heap *heap;
	struct range *newest; /* extents come from this one alone */
	size_t allowance;     /* bytes that it may still hand out */
	unsigned arena;       /* jemalloc's number for it; 0 until it is made */
	/* The thread's own cache would mix the arenas' memory, so each has a cache apart. */
	unsigned cache;
	bool has_cache;
};

struct heap {
	/* Freeing can make jemalloc ask for metadata, so hooks may run on two threads. */
	pthread_mutex_t lock;
	size_t pool_allowance; /* bytes that it may still take from the hugetlb pool */
	struct source sources[ARENA_COUNT];
};

static bool commit_up_to(struct heap *heap, struct range *range, size_t end)
{
	assert(end <= range->size);
	if (end <= range->committed)
		return true;

	char *start = range->start + range->committed;
	size_t size = round_up(end - range->committed, HUGE_PAGE);
	/* The first extent is jemalloc's own metadata, of which it touches little. */
	bool huge = range->older != NULL || range->committed > 0;

	if (huge && size <= heap->pool_allowance && pages_commit_from_pool(start, size))
		heap->pool_allowance -= size;
	else if (!pages_commit(start, size, huge))
		return false;
	range->committed += size;
	return true;
}

/* Where the next extent would start, from the start of the range. */
static size_t next_offset(const struct range *range, size_t alignment)
{
	uintptr_t base = (uintptr_t)range->start;

	return round_up(base + range->given, alignment) - base;
}

/* A hook runs inside jemalloc and under its locks. So it calls no malloc(), and a range is
 * described on a small page at its own end. */
static struct range *add_range(struct source *source, size_t least)
{
	size_t size = least > RANGE_SIZE ? round_up(least, HUGE_PAGE) : RANGE_SIZE;
	char *start = pages_reserve(size + HUGE_PAGE);

	if (start == NULL)
		return NULL;

	struct range *range = (struct range *)(start + size);

	if (!pages_commit(range, sizeof(*range), false)) {
		pages_release(start, size + HUGE_PAGE);
		return NULL;
	}
	*range = (struct range){.older = source->newest, .start = start, .size = size};
	return source->newest = range;
}

static void *take_extent(struct source *source, size_t size, size_t alignment)
{
	struct range *range = source->newest;

	if (size > source->allowance)
		return NULL;
	if (range == NULL || next_offset(range, alignment) + size > range->size)
		range = add_range(source, size + alignment);
	if (range == NULL)
		return NULL;

	size_t offset = next_offset(range, alignment);

	if (!commit_up_to(source->heap, range, offset + size))
		return NULL;
	range->given = offset + size;
	source->allowance -= size;
	return range->start + offset;
}

static void *give_extent(extent_hooks_t *hooks, void *wanted, size_t size, size_t alignment,
                         bool *zeroed, bool *committed, unsigned arena)
{
	struct source *source = (struct source *)hooks;

	(void)arena;
	if (wanted != NULL)
		return NULL;
	pthread_mutex_lock(&source->heap->lock);
	void *extent = take_extent(source, size, alignment);
	pthread_mutex_unlock(&source->heap->lock);
	if (extent != NULL)
		*zeroed = *committed = true;
	return extent;
}

/* To jemalloc, false is success. Ranges never touch, so any split or merge is fine. */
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

static void control_arena(const struct source *source, const char *setting, void *value,
                          size_t size)
{
	char name[64];

	snprintf(name, sizeof(name), "arena.%u.%s", source->arena, setting);
	mallctl(name, NULL, NULL, value, size);
}

/* With no hook to purge or return an extent, jemalloc keeps each for reuse, huge pages intact. */
static bool create_arena(struct source *source)
{
	extent_hooks_t *hooks = &source->hooks;
	size_t size = sizeof(unsigned);
	size_t step = GROWTH_STEP_MAX;

	*hooks = (extent_hooks_t){.alloc = give_extent, .split = allow_split, .merge = allow_merge};
	if (mallctl("arenas.create", &source->arena, &size, &hooks, sizeof(hooks)) != 0)
		return false;
	control_arena(source, "retain_grow_limit", &step, sizeof(step));
	source->has_cache = mallctl("tcache.create", &source->cache, &size, NULL, 0) == 0;
	return source->has_cache;
}

struct heap *heap_create(const size_t caps[ARENA_COUNT])
{
	struct heap *heap = calloc(1, sizeof(*heap));

	if (heap == NULL)
		return NULL;
	pthread_mutex_init(&heap->lock, NULL);
	heap->pool_allowance = pages_free_in_pool() / POOL_SHARE_DIVISOR;
	for (int i = 0; i < ARENA_COUNT; i++) {
		heap->sources[i].heap = heap;
		/* The surplus is for metadata and fragmentation, so that the cap runs out first. */
		heap->sources[i].allowance = 2 * round_up(caps[i], HUGE_PAGE) + 2 * GROWTH_STEP_MAX;
		if (!create_arena(&heap->sources[i])) {
			heap_destroy(heap);
			errno = ENOMEM;
			return NULL;
		}
	}
	return heap;
}

static void destroy_source(struct source *source)
{
	if (source->has_cache)
		mallctl("tcache.destroy", NULL, NULL, &source->cache, sizeof(source->cache));
	if (source->arena != 0)
		control_arena(source, "destroy", NULL, 0);
	for (struct range *range = source->newest, *older; range != NULL; range = older) {
		older = range->older;
		pages_release(range->start, range->size + HUGE_PAGE);
	}
}

void heap_destroy(struct heap *heap)
{
	for (int i = 0; i < ARENA_COUNT; i++)
		destroy_source(&heap->sources[i]);
	pthread_mutex_destroy(&heap->lock);
	free(heap);
}

void *heap_alloc(struct heap *heap, enum arena arena, size_t size, size_t alignment)
{
	const struct source *source = &heap->sources[arena];

	return mallocx(size, MALLOCX_ARENA(source->arena) | MALLOCX_TCACHE(source->cache) |
	                             MALLOCX_ALIGN(alignment) | MALLOCX_ZERO);
}

void heap_free(struct heap *heap, enum arena arena, void *memory)
{
	dallocx(memory, MALLOCX_TCACHE(heap->sources[arena].cache));
}

void heap_prepare(struct heap *heap, enum arena arena, size_t bytes)
{
	const struct source *source = &heap->sources[arena];
	void **blocks = NULL; /* each begins with a pointer to the one before */

	for (size_t taken = 0; taken < bytes; taken += HUGE_PAGE) {
		void **block =
			mallocx(HUGE_PAGE, MALLOCX_ARENA(source->arena) | MALLOCX_TCACHE_NONE);

		if (block == NULL)
			break;
		for (size_t at = 0; at < HUGE_PAGE; at += SMALL_PAGE)
			((volatile char *)block)[at] = 0;
		*block = blocks;
		blocks = block;
	}
	for (void **next; blocks != NULL; blocks = next) {
		next = *blocks;
		dallocx(blocks, MALLOCX_TCACHE_NONE);
	}
	/* Only after a purge does jemalloc cut a large extent into slabs. The pages stay. */
	control_arena(source, "purge", NULL, 0);
}

void heap_free_elsewhere(void *memory)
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
