/*
 * The devices seen lately, in offline mode. Each worker writes a shard of its own, without locks or
 * allocation. Any thread may read all the shards, and never sees a slot half written.
 */
#pragma once

#include <stddef.h>

#include "shm/types/device.h"

struct waiting_device {
	struct device_id id;
	struct device_address address;
	int64_t seen;    /* its latest check-in */
	int64_t expires; /* it waits until just before this time */
	struct device_profile profile;
};

struct waiting_room;

/*
 * `capacity` is for all shards together. Every `hash` below is device_hash() under `hash_seed`.
 * Pages come as they are used. Returns NULL with errno set on failure.
 */
struct waiting_room *waiting_room_create(size_t capacity, unsigned shards, unsigned attribute_count,
                                         bool has_tags, uint64_t hash_seed);
void waiting_room_destroy(struct waiting_room *room);

/* Prefetches the slots of a burst of devices, and gives a guess at each one's number. */
void waiting_room_locate(const struct waiting_room *room, unsigned shard, const uint64_t *hashes,
                         size_t count, uint32_t *guesses);

/*
 * Adds a device or refreshes it. Only the shard's worker may call this. A device that leaves is put
 * with `expires` equal to `seen`, which also hides what other shards know of it. Returns whether a
 * device that was still waiting was evicted.
 */
bool waiting_room_put(struct waiting_room *room, unsigned shard, uint64_t hash,
                      const struct waiting_device *device);

/* waiting_room_put(), but quicker if `guess` is the device's slot. A wrong guess does no harm. */
bool waiting_room_put_at(struct waiting_room *room, unsigned shard, uint64_t hash, uint32_t guess,
                         const struct waiting_device *device);

/* True only if no device waits. It may stay false a while after the last has left early. */
bool waiting_room_has_emptied(const struct waiting_room *room, int64_t now);

/* A walk of the whole room in an order drawn from a seed, to be resumed at will. */
struct room_walk {
	uint64_t seed;
	uint64_t position;
	uint64_t length;
};

void room_walk_start(const struct waiting_room *room, struct room_walk *walk, uint64_t seed);

static inline bool room_walk_done(const struct room_walk *walk)
{
	return walk->position >= walk->length;
}

/*
 * Looks at up to `probes` more slots, and returns how many devices it put in `found`. A device that
 * several shards know is found once, as the newest of them has it, so that every waiting device is
 * as likely to come first as any other.
 */
size_t room_walk_next(const struct waiting_room *room, struct room_walk *walk, int64_t now,
                      size_t probes, struct waiting_device *found);

/*
 * Finds the newest that any shard knows of the device, even if it has expired or left, until its
 * slot is reused. Returns false as well while a stalled worker has the slot half written.
 */
bool waiting_room_find(const struct waiting_room *room, const struct device_id *id, uint64_t hash,
                       struct waiting_device *found);

/* Returns how many devices wait: exactly in a small room, and from a sample in a large one. */
size_t waiting_room_count(const struct waiting_room *room, int64_t now);

/* Returns the memory that the room takes when it is full. */
size_t waiting_room_bytes(const struct waiting_room *room);
