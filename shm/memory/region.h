/*
 * The memory that the planes share, in arenas that each have a cap. Only the control thread calls
 * these; liburcu's thread frees what was retired.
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

/*
 * Addresses and pages are taken as they are used. Unless `single_threaded`, it starts
 * liburcu's reclaiming thread. Returns NULL with errno set on failure.
 */
struct region *region_create(const struct region_limits *limits);

/* Every reader must have stopped. Waits until all that was retired has been freed. */
void region_destroy(struct region *region);

/* Returns zeroed memory, or NULL at the arena's cap. `alignment` is a power of two. */
void *region_alloc(struct region *region, enum arena arena, size_t size, size_t alignment);

/* Takes the pages for so many more bytes from the kernel now, as far as there are any. */
void region_prepare(struct region *region, enum arena arena, size_t bytes);

/* Frees at once, so no worker may have seen the memory. This and region_retire() ignore NULL. */
void region_free(struct region *region, enum arena arena, void *memory);

/* Frees after an RCU grace period, without waiting. Workers must already be unable to reach it. */
void region_retire(struct region *region, enum arena arena, void *memory);

/* Calls `release` after a grace period, on liburcu's thread, for memory outside the arenas. */
void region_defer(struct region *region, void (*release)(void *memory), void *memory);

/*
 * Starts a grace period for all that was retired since the last call. A publication ends with it.
 */
void region_flush(struct region *region);

/* Returns the bytes allocated, including those retired and not yet freed. */
size_t region_used(const struct region *region, enum arena arena);

/* Returns the bytes retired and not yet freed, which grow while a worker stalls. */
size_t region_retired(const struct region *region, enum arena arena);

size_t region_cap(const struct region *region, enum arena arena);
