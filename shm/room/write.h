/*
 * What a worker does to its own shard at every check-in, inline: it finds the device's slot, reads
 * when the device was due, and writes the slot again. Only the shard's worker may call these.
 */
#pragma once

#include "shm/room/layout.h"

struct occupant *room_search_own(const struct waiting_room *room, unsigned shard, uint64_t hash,
                                 const struct device_id *id);

/* The device's slot, or NULL. It is good until the next put. A wrong `guess` only costs time. */
static inline struct occupant *waiting_room_own_slot(const struct waiting_room *room,
                                                     unsigned shard, uint64_t hash, uint32_t guess,
                                                     const struct device_id *id)
{
	const struct room_shard *own = &room->shards[shard];

	debug_assert(shard < room->shard_count);
	/* A slot from `used` on may still bear the id, but has left the index. */
	if (__builtin_expect(guess < atomic_load_explicit(&own->used, memory_order_relaxed) &&
	                             device_id_equal(&occupant_of(room, own, guess)->id, id),
	                     true))
		return occupant_of(room, own, guess);
	return room_search_own(room, shard, hash, id);
}

/* When the slot's device was asked to come back. 0 if it was not, or for NULL. */
static inline int64_t occupant_due(const struct occupant *occupant)
{
	if (occupant == NULL || occupant->appointment.punctuality == PUNCTUALITY_UNASKED)
		return 0;
	return occupant_seen(occupant) + occupant->appointment.delay_ms;
}

static inline uint32_t wait_of(const struct waiting_device *device)
{
	int64_t wait = device->expires - device->seen;

	if (__builtin_expect(wait == (uint32_t)wait, true))
		return wait;
	return wait < 0 ? 0 : UINT32_MAX;
}

static inline __attribute__((always_inline)) void
write_occupant(const struct waiting_room *room, struct occupant *occupant,
               const struct waiting_device *device)
{
	uint16_t sequence = atomic_load_explicit(&occupant->sequence, memory_order_relaxed);
	const char *profile = (const char *)&device->profile;
	size_t count = room->attribute_count;

	debug_assert(sequence % 2 == 0);
	atomic_store_explicit(&occupant->sequence, sequence + 1, memory_order_relaxed);
	/* A reader that sees any of what follows must also see the odd number. */
	atomic_thread_fence(memory_order_release);
	occupant->seen_high = device->seen >> 32;
	occupant->seen_low = device->seen;
	occupant->wait = wait_of(device);
	occupant->id = device->id;
	occupant->address = device->address;
	occupant->appointment = device->appointment;
	occupant->speed = (float)device->profile.values[DEVICE_SPEED];
	memcpy(occupant->runtimes, &device->profile.runtimes, sizeof(occupant->runtimes));
	/* Loops, since a call to memcpy() would cost every check-in its registers. */
	for (size_t i = count; i >= 2; i -= 2)
		memcpy(occupant->values[i - 2], &device->profile.values[i - 2], 2 * sizeof(double));
	if (count % 2 != 0)
		memcpy(occupant->values[0], &device->profile.values[0], sizeof(double));
	for (size_t i = 0;
	     __builtin_expect(room->has_tags, false) && i <= device->profile.tag_count; i++)
		memcpy(occupant->values[count + i], profile + PROFILE_TAGS_AT + i * sizeof(double),
		       sizeof(double));
	atomic_store_explicit(&occupant->sequence, sequence + 2, memory_order_release);
}

/* Whether an earlier put has left nothing to do for this one but to write its slot. */
static inline bool is_routine(const struct waiting_room *room, const struct room_shard *shard,
                              const struct waiting_device *device)
{
	return device->seen == shard->allocator.trimmed &&
	       device->expires <=
	               atomic_load_explicit(&shard->latest_expiry, memory_order_relaxed) &&
	       (room->shard_count == 1 ||
	        wait_of(device) <= atomic_load_explicit(&room->longest_wait, memory_order_relaxed));
}

/* waiting_room_put(), but quicker if it is given the device's slot and not NULL. */
static inline __attribute__((always_inline)) bool
waiting_room_put_at(struct waiting_room *room, unsigned shard, uint64_t hash, struct occupant *slot,
                    const struct waiting_device *device)
{
	struct room_shard *own = &room->shards[shard];

	debug_check_owner(&own->writer);
	debug_assert(slot == NULL || device_id_equal(&slot->id, &device->id));
	if (__builtin_expect(slot == NULL || device->expires < occupant_expires(slot) ||
	                             !is_routine(room, own, device),
	                     false))
		return waiting_room_put(room, shard, hash, device);
	write_occupant(room, slot, device);
	return false;
}
