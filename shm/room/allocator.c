/*
 * Chooses a newcomer's slot in a shard: a vacant one, else one not used yet, else that of a device
 * evicted at random. It runs on the shard's worker.
 */
#include "shm/base/device_hash.h"
#include "shm/room/layout.h"

/*
 * A refresh leaves the tree alone, so a block can turn out to have no vacant slot after all.
 * These bound the blocks that one newcomer scans in vain.
 */
#define SCANS_BEFORE_GROWING 4
#define SCANS_BEFORE_EVICTING 512

#define VICTIMS_AHEAD 8
#define TRIM_SLOTS 64

uint32_t allocator_leaves(uint32_t capacity)
{
	uint32_t leaves = 1;

	while ((size_t)leaves * BLOCK_SLOTS < capacity)
		leaves *= 2;
	return leaves;
}

void allocator_init(struct room_shard *shard, int64_t *tree, uint64_t seed)
{
	shard->allocator = (struct slot_allocator){
		.earliest = tree,
		.leaves = allocator_leaves(shard->capacity),
		.draws = scramble(seed),
	};
	for (size_t node = 1; node < 2 * (size_t)shard->allocator.leaves; node++)
		tree[node] = INT64_MAX;
}

static int64_t vacant_from(const struct waiting_room *room, const struct room_shard *shard,
                           uint32_t slot)
{
	const struct occupant *occupant = occupant_of(room, shard, slot);
	uint32_t longest = atomic_load_explicit(&room->longest_wait, memory_order_relaxed);

	return occupant_seen(occupant) + (occupant->wait > longest ? occupant->wait : longest);
}

void allocator_note_expiry(const struct waiting_room *room, struct room_shard *shard, uint32_t slot)
{
	int64_t *earliest = shard->allocator.earliest;
	int64_t time = vacant_from(room, shard, slot);
	size_t node = shard->allocator.leaves + slot / BLOCK_SLOTS;

	for (; node > 0 && earliest[node] > time; node /= 2)
		earliest[node] = time;
}

static void set_leaf(struct slot_allocator *allocator, uint32_t block, int64_t time)
{
	size_t node = allocator->leaves + block;

	for (; node > 1; node /= 2) {
		allocator->earliest[node] = time;
		if (allocator->earliest[node ^ 1] < time)
			time = allocator->earliest[node ^ 1];
	}
	allocator->earliest[1] = time;
}

/* Finds the vacant slots of the lowest block that may have any. */
static void scan_next_block(const struct waiting_room *room, struct room_shard *shard, int64_t now)
{
	struct slot_allocator *allocator = &shard->allocator;
	int64_t earliest = INT64_MAX;
	size_t node = 1;

	debug_assert(allocator->vacant == 0 && allocator->earliest[1] <= now);
	while (node < allocator->leaves)
		node = 2 * node + (allocator->earliest[2 * node] > now);
	allocator->block = node - allocator->leaves;

	uint32_t first = allocator->block * BLOCK_SLOTS;

	for (uint32_t i = 0; i < BLOCK_SLOTS && first + i < shard->used; i++) {
		int64_t time = vacant_from(room, shard, first + i);

		if (time <= now)
			allocator->vacant |= 1U << i;
		else if (time < earliest)
			earliest = time;
	}
	set_leaf(allocator, allocator->block, earliest);
}

static uint32_t take_from_block(const struct waiting_room *room, struct room_shard *shard,
                                int64_t now)
{
	struct slot_allocator *allocator = &shard->allocator;

	while (allocator->vacant != 0) {
		uint32_t slot = allocator->block * BLOCK_SLOTS + __builtin_ctz(allocator->vacant);

		allocator->vacant &= allocator->vacant - 1;
		if (slot >= shard->used)
			continue;
		if (vacant_from(room, shard, slot) <= now)
			return slot;
		/* The slot's device has checked in again since the scan. */
		allocator_note_expiry(room, shard, slot);
	}
	return NO_SLOT;
}

static uint32_t unindex(const struct waiting_room *room, struct room_shard *shard, uint32_t slot)
{
	const struct occupant *occupant = occupant_of(room, shard, slot);

	debug_assert(slot < shard->used);
	index_remove(&shard->index, device_hash(room->hash_seed, &occupant->id), slot);
	return slot;
}

uint32_t allocator_take(const struct waiting_room *room, struct room_shard *shard, int64_t now)
{
	uint32_t used = shard->used;
	unsigned scans = used < shard->capacity ? SCANS_BEFORE_GROWING : SCANS_BEFORE_EVICTING;
	uint32_t slot = take_from_block(room, shard, now);

	debug_assert(used <= shard->capacity);
	for (; slot == NO_SLOT && scans > 0 && shard->allocator.earliest[1] <= now; scans--) {
		scan_next_block(room, shard, now);
		slot = take_from_block(room, shard, now);
	}
	if (slot != NO_SLOT)
		return unindex(room, shard, slot);
	if (used == shard->capacity)
		return NO_SLOT;
	/* A reader may see the slot before it is filled. It then holds no device that waits. */
	atomic_store_explicit(&shard->used, used + 1, memory_order_relaxed);
	return used;
}

static uint32_t victim(const struct room_shard *shard, uint64_t draw)
{
	return (scramble(draw) >> 32) * shard->capacity >> 32;
}

/* Victims are known in advance, so their occupants and then their buckets are fetched in time. */
uint32_t allocator_evict(const struct waiting_room *room, struct room_shard *shard)
{
	uint64_t draw = shard->allocator.draws++;
	const struct occupant *soon =
		occupant_of(room, shard, victim(shard, draw + VICTIMS_AHEAD / 2));

	debug_assert(shard->used == shard->capacity);
	occupant_prefetch(room, occupant_of(room, shard, victim(shard, draw + VICTIMS_AHEAD)));
	index_prefetch(&shard->index, device_hash(room->hash_seed, &soon->id));
	return unindex(room, shard, victim(shard, draw));
}

void allocator_trim(const struct waiting_room *room, struct room_shard *shard, int64_t now)
{
	uint32_t used = shard->used;

	shard->allocator.trimmed = now;
	for (int i = 0; i < TRIM_SLOTS && used > 0 && vacant_from(room, shard, used - 1) <= now;
	     i++)
		unindex(room, shard, --used);
	atomic_store_explicit(&shard->used, used, memory_order_relaxed);
}
