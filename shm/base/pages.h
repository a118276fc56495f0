/* Reserves address ranges, and backs them with the largest pages that the machine has. */
#pragma once

#include <stdbool.h>
#include <stddef.h>

#include "shm/base/invariant.h"

#define CACHE_LINE 64
#define HUGE_PAGE ((size_t)2 << 20)

static inline size_t round_up(size_t size, size_t unit)
{
	debug_assert(unit > 0 && (unit & (unit - 1)) == 0);
	return (size + unit - 1) & ~(unit - 1);
}

/*
 * Reserves addresses with no memory behind them, aligned to a huge page. Returns NULL with errno
 * set on failure.
 */
void *pages_reserve(size_t size);
void pages_release(void *start, size_t size);

/* Makes reserved addresses usable. Zeroed pages come as they are touched, huge if `huge`. */
bool pages_commit(void *start, size_t size, bool huge);

/*
 * Backs reserved addresses from the machine's hugetlb pool at once. After a failure the caller must
 * call pages_commit(), since the range may have lost its mapping.
 */
bool pages_commit_from_pool(void *start, size_t size);

/* Returns how many bytes are free in the hugetlb pool. */
size_t pages_free_in_pool(void);
