/*
 * The allocator under the region, private to it: heap_jemalloc.c, or heap_malloc.c in a build with
 * sanitizers, which can only watch malloc. One thread allocates and frees.
 */
#pragma once

#include "shm/memory/region.h"

struct heap;

/* Returns NULL with errno set on failure. */
struct heap *heap_create(const size_t caps[ARENA_COUNT]);
void heap_destroy(struct heap *heap);

/* Returns zeroed memory, or NULL. */
void *heap_alloc(struct heap *heap, enum arena arena, size_t size, size_t alignment);
void heap_free(struct heap *heap, enum arena arena, void *memory);

/* See region_prepare(). */
void heap_prepare(struct heap *heap, enum arena arena, size_t bytes);

/* Frees on any other thread. */
void heap_free_elsewhere(void *memory);

/* The bytes that an allocation will take, and those that one took. The two are equal. */
size_t heap_cost(size_t size, size_t alignment);
size_t heap_size(void *memory);
