/* What a device's entry in the device table says of it. Each takes NULL for a device with none. */
#pragma once

#include "shm/table/device_table.h"

/* Its newest lease, binding or tombstone in a round, or NULL. */
static inline const struct device_lease *newest_in_round(const struct device_entry *entry,
                                                         uint32_t job, uint32_t round)
{
	for (size_t i = 0; entry != NULL && i < entry->lease_count; i++)
		if (entry->leases[i].job == job && entry->leases[i].round == round)
			return &entry->leases[i];
	return NULL;
}

static inline uint16_t next_turn(const struct device_entry *entry, uint32_t job, uint32_t round)
{
	const struct device_lease *newest = newest_in_round(entry, job, round);

	return newest != NULL ? newest->turn + 1 : 0;
}

/* A binding is not found, since nobody has been told its token. */
static inline const struct device_lease *lease_by_serial(const struct device_entry *entry,
                                                         uint64_t serial)
{
	for (size_t i = 0; entry != NULL && i < entry->lease_count; i++)
		if (entry->leases[i].token.serial == serial &&
		    entry->leases[i].state != LEASE_BINDING)
			return &entry->leases[i];
	return NULL;
}

static inline bool is_bound(const struct device_entry *entry)
{
	return entry != NULL && entry->leases[0].state == LEASE_BINDING;
}

/* The lease that it holds or runs, or NULL. */
static inline const struct device_lease *held_lease(const struct device_entry *entry)
{
	return is_bound(entry) ? NULL : device_live_lease(entry);
}
