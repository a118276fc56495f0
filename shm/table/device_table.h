/*
 * Bindings, leases and tombstones by device id. The control thread writes, replacing a device's
 * entry whole; workers read under RCU, and write only an entry's atomic fields.
 */
#pragma once

#include <stddef.h>

#include "shm/table/device_filter.h"
#include "shm/types/device.h"
#include "shm/types/lease.h"

#include "shm/memory/region.h"

#define DEVICE_TABLE_PARTS 64

struct listing;

/* A binding, a lease or a tombstone, as workers see it. */
struct device_lease {
	struct lease_token token;
	uint32_t job;
	uint32_t round;
	uint32_t seat; /* its gang and rank are the quotient and remainder by gang_size */
	uint32_t attempt;
	/* How many leases the device had in this round before. A ticket names the turn that it is
	 * for, so a late copy of an ACCEPT cannot take a second seat. */
	uint16_t turn;
	uint8_t state;   /* enum lease_state */
	uint8_t reason;  /* enum gone_reason, when LEASE_ENDED */
	bool bars_round; /* a tombstone that keeps the device out of this round */
	float speed;     /* what its report showed, or 0 */
	/* Running: its deadline. A tombstone: the device is kept from this job until then. */
	int64_t until;
	const struct listing *listing; /* NULL in a tombstone */
};

/* All that workers know of one device. It has at least one device_lease. */
struct device_entry {
	struct device_id id;
	struct device_address address; /* where the live lease was accepted from, so it is proven */
	/* When a worker last heard the holder, or first offered it its binding. 0: not yet. */
	_Atomic int64_t heard;
	uint32_t lease_count;
	bool revoked;                 /* then its only lease is a blank tombstone */
	struct device_lease leases[]; /* newest first; only the first can be live */
};

struct device_table;

struct device_table *device_table_create(struct region *region);
void device_table_destroy(struct device_table *table);

/* Any RCU reader may call this. `hash` is device_hash() of the id, here and below. */
struct device_entry *device_table_find(const struct device_table *table, const struct device_id *id,
                                       uint64_t hash);

/*
 * A look-up in two steps, for bursts. device_table_probe() prefetches the device's line of the
 * filter. device_probe_may_hit() then rules out nearly every device that is not in the table, and
 * the rest need device_table_find().
 */
struct device_probe {
	const _Atomic uint8_t *line;
};

struct device_probe device_table_probe(const struct device_table *table, uint64_t hash);

static inline bool device_probe_may_hit(struct device_probe probe, uint64_t hash)
{
	return filter_may_hold(probe.line, hash);
}

/*
 * Only the control thread calls this and the functions after it, up to device_table_visit().
 *
 * Returns an entry to fill in and put, zeroed but for `lease_count`, or NULL at the arena's cap.
 */
struct device_entry *device_entry_create(struct device_table *table, uint32_t lease_count);

/* Frees an entry that was never put. */
void device_entry_free(struct device_table *table, struct device_entry *entry);

/*
 * Putting cannot fail. It retires any entry that it replaces, and keeps that entry's `heard` if the
 * first lease is the same one in the same state.
 */
void device_table_put(struct device_table *table, struct device_entry *entry, uint64_t hash);
void device_table_remove(struct device_table *table, const struct device_id *id, uint64_t hash);
size_t device_table_count(const struct device_table *table);

/* A visitor may not change the table. `entry` is NULL for a device that was removed. */
typedef void device_visitor(void *context, const struct device_id *id,
                            const struct device_entry *entry);

/* Has `visit` called for every later put and removal, or stops that if it is NULL. */
void device_table_watch(struct device_table *table, device_visitor *visit, void *context);

/* Visits the entries of one of the DEVICE_TABLE_PARTS. A device never changes its part. */
void device_table_visit(const struct device_table *table, size_t part, device_visitor *visit,
                        void *context);

/*
 * Returns the device's binding, or the lease that it holds or runs, or NULL. `entry` may be NULL.
 */
static inline const struct device_lease *device_live_lease(const struct device_entry *entry)
{
	if (entry == NULL || entry->leases[0].state >= LEASE_REPORTED)
		return NULL;
	return &entry->leases[0];
}

/* Whether a device with no live lease has served in the round, or still rests from the job. */
static inline bool kept_from_round(const struct device_entry *entry, uint32_t job, uint32_t round,
                                   int64_t now)
{
	for (size_t i = 0; entry != NULL && i < entry->lease_count; i++) {
		const struct device_lease *tombstone = &entry->leases[i];

		if (tombstone->job == job &&
		    ((tombstone->bars_round && tombstone->round == round) ||
		     tombstone->until > now))
			return true;
	}
	return false;
}
