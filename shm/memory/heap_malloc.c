/* The heap of a build with sanitizers: plain malloc, which they can watch. */
#include "shm/memory/heap.h"

#include <malloc.h>
#include <stdlib.h>
#include <string.h>

struct heap {
	char unused; /* malloc keeps all the state */
};

struct heap *heap_create(const size_t caps[ARENA_COUNT])
{
	(void)caps;
	return calloc(1, sizeof(struct heap));
}

void heap_destroy(struct heap *heap)
{
	free(heap);
}

void *heap_alloc(struct heap *heap, enum arena arena, size_t size, size_t alignment)
{
	void *memory = memalign(alignment, size);

	(void)heap;
	(void)arena;
	return memory == NULL ? NULL : memset(memory, 0, size);
}

void heap_free(struct heap *heap, enum arena arena, void *memory)
{
	(void)heap;
	(void)arena;
	free(memory);
}

void heap_prepare(struct heap *heap, enum arena arena, size_t bytes)
{
	(void)heap;
	(void)arena;
	(void)bytes;
}

void heap_free_elsewhere(void *memory)
{
	free(memory);
}

size_t heap_cost(size_t size, size_t alignment)
{
	(void)alignment;
	return size;
}

size_t heap_size(void *memory)
{
	return malloc_usable_size(memory);
}
