/*
 * The memory that the planes share: one address range, divided among jemalloc arenas that each
 * have a cap. Only the control thread allocates and retires.
 */
#pragma once

#include <stdbool.h>
#include <stddef.h>

enum arena {
	ARENA_PLANS,   /* plans, their indexes, and listings */
	ARENA_DEVICES, /* the device table */
	ARENA_COUNT,
};

struct region_limits {
	size_t bytes[ARENA_COUNT];
	/* No other thread reads, as in a simulation, so retiring frees at once. */
	bool single_threaded;
};

struct region;

/* Reserves addresses only; pages come as they are used. NULL with errno set on failure. */
struct region *region_create(const struct region_limits *limits);

/* Every reader has stopped. Waits for what was retired. */
void region_destroy(struct region *region);

/* Zeroed, and aligned to `alignment`, a power of two. NULL at the arena's cap. */
void *region_alloc(struct region *region, enum arena arena, size_t size, size_t alignment);

/* For memory that no worker has seen. NULL is ignored, here and in region_retire(). */
void region_free(struct region *region, enum arena arena, void *memory);

/* Frees once no worker can hold it any more. Never waits. It must be unreachable already. */
void region_retire(struct region *region, enum arena arena, void *memory);

/* The same for what is not in an arena. `release` runs on another thread. */
void region_defer(struct region *region, void (*release)(void *memory), void *memory);

/* Starts a grace period for all that was retired since the last call. Once per publication. */
void region_flush(struct region *region);

/* Bytes allocated, with those retired and not yet freed. */
size_t region_used(const struct region *region, enum arena arena);

/* Bytes retired and not yet freed. It grows while a worker stalls. */
size_t region_retired(const struct region *region, enum arena arena);

size_t region_cap(const struct region *region, enum arena arena);
