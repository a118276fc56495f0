/* The inside of the waiting room, shared by the files that write it and read it. */
#pragma once

#include "shm/room/slot_index.h"
#include "shm/room/waiting_room.h"

#define STRETCH_SLOTS 32

/* Packed by hand, with no 8-byte alignment: it is 92 bytes with four attributes. */
struct room_entry {
	_Atomic uint16_t sequence; /* odd while the entry is being written */
	uint16_t seen_high;
	uint32_t seen_low;
	uint32_t wait; /* `expires` less `seen` */
	struct device_id id;
	struct device_address address;
	uint8_t runtimes[sizeof(uint64_t)];
	uint8_t speed[sizeof(double)];
	uint8_t values[][sizeof(double)];
};

/* Finds slots to reuse, lowest first. Only the shard's worker touches it. */
struct room_hand {
	/* A binary tree of minima, with its root at 1 and a leaf for each stretch of slots. No slot
	 * under a node falls vacant before the node's time, but for those in `vacant`. */
	int64_t *earliest;
	uint32_t leaves;
	uint32_t stretch;
	uint32_t vacant; /* a bit for each slot of `stretch` that was vacant at the last look */
	uint64_t draws;  /* of victims, from a seed */
	int64_t trimmed; /* when the mark was last looked at */
};

struct room_shard {
	alignas(CACHE_LINE) struct room_index index;
	char *entries;
	uint32_t capacity;

	alignas(CACHE_LINE) _Atomic uint32_t mark; /* the slots below it are in use, and indexed */
	struct room_hand hand;
};

struct waiting_room {
	size_t bytes;
	size_t entry_size;
	uint64_t hash_seed;
	unsigned attribute_count;
	unsigned shard_count;
	/* The longest wait so far, if there are several shards. For so long an entry may be hiding
	 * an older one in another shard. */
	_Atomic uint32_t hiding_time;
	struct room_shard shards[];
};

static inline struct room_entry *room_entry(const struct waiting_room *room,
                                            const struct room_shard *shard, size_t slot)
{
	return (struct room_entry *)(shard->entries + slot * room->entry_size);
}

static inline int64_t entry_seen(const struct room_entry *entry)
{
	return (int64_t)entry->seen_high << 32 | entry->seen_low;
}

static inline int64_t entry_expires(const struct room_entry *entry)
{
	return entry_seen(entry) + entry->wait;
}

static inline void entry_prefetch(const struct waiting_room *room, const struct room_entry *entry)
{
	const char *bytes = (const char *)entry;

	/* With its 16 attributes an entry is still under three lines long. */
	__builtin_prefetch(bytes);
	__builtin_prefetch(bytes + CACHE_LINE);
	if (room->entry_size > 2 * (size_t)CACHE_LINE)
		__builtin_prefetch(bytes + 2 * (size_t)CACHE_LINE);
	__builtin_prefetch(bytes + room->entry_size - 1);
}

/* The finaliser of SplitMix64: every bit of the result depends on every bit given. */
static inline uint64_t scramble(uint64_t bits)
{
	bits = (bits ^ bits >> 30) * 0xbf58476d1ce4e5b9;
	bits = (bits ^ bits >> 27) * 0x94d049bb133111eb;
	return bits ^ bits >> 31;
}

/* The leaves of the tree for a shard of this capacity. */
uint32_t hand_leaves(uint32_t capacity);
void hand_init(struct room_shard *shard, int64_t *tree, uint64_t seed);

/* Each gives a slot that is not in the index. hand_take() gives NO_SLOT if the shard is full. */
uint32_t hand_take(const struct waiting_room *room, struct room_shard *shard, int64_t now);
uint32_t hand_evict(const struct waiting_room *room, struct room_shard *shard);

/* After a slot is filled, or its entry's time is cut short. */
void hand_note(const struct waiting_room *room, struct room_shard *shard, uint32_t slot);

/* Lowers the mark past a few vacant slots. */
void hand_trim(const struct waiting_room *room, struct room_shard *shard, int64_t now);
