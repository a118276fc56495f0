/* A queue of fixed-size items from one thread to one other: DPDK's ring, needing no EAL. */
#pragma once

#include <stddef.h>

struct ring;

/* `item_size` is a multiple of 4. NULL with errno set on failure. */
struct ring *ring_create(size_t capacity, size_t item_size);
void ring_destroy(struct ring *ring);

/* Each moves as many as it can, up to `count`, and returns how many. */
size_t ring_put(struct ring *ring, const void *items, size_t count);
size_t ring_take(struct ring *ring, void *items, size_t count);

size_t ring_count(const struct ring *ring);
