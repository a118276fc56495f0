/* Addresses, and the best pages that the machine has to put behind them. Private to shm/. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#define CACHE_LINE 64
#define HUGE_PAGE ((size_t)2 << 20)

/* `unit` is a power of two. */
static inline size_t round_up(size_t size, size_t unit)
{
	return (size + unit - 1) & ~(unit - 1);
}

/* Addresses alone, aligned to a huge page. NULL with errno set on failure. */
void *pages_reserve(size_t size);
void pages_release(void *start, size_t size);

/* Makes reserved addresses usable. Zeroed pages come as they are touched, huge if `huge`. */
bool pages_commit(void *start, size_t size, bool huge);

/* The same from the machine's hugetlb pool, at once. After a failure, call pages_commit(). */
bool pages_commit_from_pool(void *start, size_t size);

/* The bytes free in that pool. */
size_t pages_free_in_pool(void);
