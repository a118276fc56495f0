/* The inside of the waiting room, shared by the files that write it and read it. */
#pragma once

#include "shm/room/slot_index.h"
#include "shm/room/waiting_room.h"

/* The allocator scans slots in blocks of as many as its `vacant` has bits. */
#define BLOCK_SLOTS 32

/*
 * What a slot holds, under a sequence lock. No field needs 8-byte alignment, so with four
 * attributes it takes 92 bytes.
 */
struct occupant {
	_Atomic uint16_t sequence; /* odd while the slot is being written */
	uint16_t seen_high;
	uint32_t seen_low;
	uint32_t wait; /* `expires` less `seen` */
	struct device_id id;
	struct device_address address;
	struct appointment appointment;
	float speed;
	uint8_t runtimes[sizeof(uint64_t)];
	/* In a room with tags, the attributes are followed by the profile's count and tags. */
	uint8_t values[][sizeof(double)];
};

#define PROFILE_TAGS_AT offsetof(struct device_profile, tag_count)

static_assert(PROFILE_TAGS_AT + sizeof(double) == offsetof(struct device_profile, tags),
              "the two are copied as one");

/* Finds slots to reuse, lowest first. Only the shard's worker touches it. */
struct slot_allocator {
	/* A binary tree of minima, with its root at 1 and a leaf for each block of slots. No slot
	 * under a node falls vacant before the node's time, except those in `vacant`. */
	int64_t *earliest;
	uint32_t leaves;
	uint32_t block;  /* the one scanned last */
	uint32_t vacant; /* a bit for each of its slots that was vacant then */
	uint64_t draws;  /* seeds the choice of the next device to evict */
	int64_t trimmed; /* when allocator_trim() last ran */
};

struct room_shard {
	alignas(CACHE_LINE) struct slot_index index;
	char *occupants;
	uint32_t capacity;

	alignas(CACHE_LINE) _Atomic uint32_t used; /* the slots below this are in the index */
	_Atomic int64_t latest_expiry;             /* no occupant waits beyond this */
	struct slot_allocator allocator;
	struct thread_owner writer;
};

struct waiting_room {
	size_t bytes;
	size_t occupant_size;
	uint64_t hash_seed;
	unsigned attribute_count;
	unsigned shard_count;
	bool has_tags;
	/* The longest wait so far, if there are several shards. No slot is reused sooner, since its
	 * occupant may be hiding an older copy of the device in another shard. */
	_Atomic uint32_t longest_wait;
	struct room_shard shards[];
};

static inline struct occupant *occupant_of(const struct waiting_room *room,
                                           const struct room_shard *shard, size_t slot)
{
	debug_assert(slot < shard->capacity);
	return (struct occupant *)(shard->occupants + slot * room->occupant_size);
}

static inline int64_t occupant_seen(const struct occupant *occupant)
{
	return (int64_t)occupant->seen_high << 32 | occupant->seen_low;
}

static inline int64_t occupant_expires(const struct occupant *occupant)
{
	return occupant_seen(occupant) + occupant->wait;
}

static inline void occupant_prefetch(const struct waiting_room *room,
                                     const struct occupant *occupant)
{
	const char *bytes = (const char *)occupant;

	/* Three lines hold 16 attributes, or a few with their tags. */
	__builtin_prefetch(bytes);
	__builtin_prefetch(bytes + CACHE_LINE);
	if (room->occupant_size > 2 * (size_t)CACHE_LINE)
		__builtin_prefetch(bytes + 2 * (size_t)CACHE_LINE);
	__builtin_prefetch(bytes + room->occupant_size - 1);
}

/* The finaliser of SplitMix64: every bit of the result depends on every bit given. */
static inline uint64_t scramble(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

/* Returns how many leaves the tree of a shard of this capacity has. */
uint32_t allocator_leaves(uint32_t capacity);
void allocator_init(struct room_shard *shard, int64_t *tree, uint64_t seed);

/*
 * Each returns a slot that is not in the index. allocator_take() returns NO_SLOT if the shard is
 * full, and only then may allocator_evict() be called.
 */
uint32_t allocator_take(const struct waiting_room *room, struct room_shard *shard, int64_t now);
uint32_t allocator_evict(const struct waiting_room *room, struct room_shard *shard);

/* Must be called after a slot is filled, and after its occupant's wait is cut short. */
void allocator_note_expiry(const struct waiting_room *room, struct room_shard *shard,
                           uint32_t slot);

/* Lowers `used` past a few vacant slots, so that walks shorten as the room empties. */
void allocator_trim(const struct waiting_room *room, struct room_shard *shard, int64_t now);
