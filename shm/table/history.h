/*
 * How an entry is laid out, for this folder alone. Nearly every device has one lease, and then that
 * is its entry. Any other has a history, which finds a lease in a few steps however many there are.
 */
#pragma once

#include "shm/memory/region.h"
#include "shm/table/entry.h"

/* Items are numbered from 1, in order of serial. One is never used again after its lease goes. */
struct history_item {
	_Atomic(struct device_lease *) lease; /* NULL once it has gone */
	uint64_t serial;
	uint32_t older;                 /* the item that was the newest when this one came */
	_Atomic uint32_t next_in_chain; /* the next older one whose job has the same chain */
};

struct history {
	struct device_id device;
	uint32_t capacity; /* of items, and as many chains follow them; a power of two */
	uint32_t count;    /* of leases */
	_Atomic uint32_t used;
	_Atomic uint32_t newest;
	bool is_revoked;
	_Atomic bool shown_as_revoked;
	struct history_item items[];
};

/* The lowest bit of an entry's address tells which of the two it is. */
static inline struct history *history_of(const struct device_entry *entry)
{
	return (uintptr_t)entry % 2 == 1 ? (struct history *)((const char *)entry - 1) : NULL;
}

/* Both begin with the device's id. */
static inline const struct device_id *entry_id(const struct device_entry *entry)
{
	return (const void *)((const char *)entry - (uintptr_t)entry % 2);
}

/*
 * Only the table's writer calls these. Each returns the entry as it is now, which may be another
 * than it was given. The caller then puts that in the table, and retires any history that is out.
 */

/* NULL if there is no memory, and then nothing has changed. */
struct device_entry *entry_add(struct region *region, struct device_entry *entry,
                               struct device_lease *lease);

/* Returns an entry that has a history, or NULL if there is no memory. */
struct device_entry *entry_expand(struct region *region, struct device_entry *entry,
                                  const struct device_id *device);

/* These two return NULL if nothing is left. */
struct device_entry *entry_remove(struct region *region, struct device_entry *entry,
                                  const struct device_lease *lease);
struct device_entry *entry_shrink(struct region *region, struct device_entry *entry);
