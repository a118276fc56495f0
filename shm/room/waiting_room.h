/*
 * The devices seen lately, in offline mode. Each worker writes a shard of its own, without locks or
 * allocation. Any thread may read all the shards, and never sees a slot half written.
 */
#pragma once

#include <stddef.h>

#include "shm/types/device.h"

/* A device is late this long after it was due. That allows for a lost datagram and a slow radio. */
#define LATE_MS 2000

/* What a worker knows of whether a device comes back when it is asked to. */
enum punctuality {
	PUNCTUALITY_UNASKED,  /* its latest reply was no WAIT, so it is not due at any time */
	PUNCTUALITY_UNPROVEN, /* it has been asked back for the first time */
	PUNCTUALITY_ON_TIME,  /* these two say how it kept its former appointment */
	PUNCTUALITY_LATE,
};

struct appointment {
	enum punctuality punctuality : 2;
	uint32_t delay_ms : 30; /* from the check-in until the device is due */
};

#define NO_APPOINTMENT ((struct appointment){PUNCTUALITY_UNASKED, 0})

struct waiting_device {
	struct device_id id;
	struct device_address address;
	int64_t seen;    /* its latest check-in */
	int64_t expires; /* it waits until just before this time */
	struct appointment appointment;
	struct device_profile profile; /* the room keeps its speed as a float, as the wire does */
};

static inline int64_t waiting_device_due(const struct waiting_device *device)
{
	return device->seen + device->appointment.delay_ms;
}

/* Until just before this time, a seat may be set aside for the device. */
static inline int64_t waiting_device_expected_until(const struct waiting_device *device)
{
	int64_t late = waiting_device_due(device) + LATE_MS;

	if (device->appointment.punctuality == PUNCTUALITY_UNASKED)
		return device->expires;
	if (device->appointment.punctuality == PUNCTUALITY_LATE)
		return device->seen;
	return late < device->expires ? late : device->expires;
}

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
