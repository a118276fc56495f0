/* Makes the waiting room, and writes it on behalf of the workers. */
#include <errno.h>

#include "shm/room/write.h"

/* A slot's number then leaves four bits of an index cell for the tag. */
#define SHARD_CAPACITY_MAX ((size_t)1 << 28)

static size_t bucket_count(size_t capacity)
{
	return capacity / BUCKET_LOAD + 1;
}

static size_t tree_bytes(size_t capacity)
{
	return round_up(2 * sizeof(int64_t) * allocator_leaves(capacity), CACHE_LINE);
}

static size_t shard_bytes(size_t capacity, size_t occupant_size)
{
	return bucket_count(capacity) * sizeof(struct index_bucket) + tree_bytes(capacity) +
	       round_up(capacity * occupant_size, CACHE_LINE);
}

static void init_shard(struct room_shard *shard, char *memory, uint32_t capacity, uint64_t seed)
{
	char *tree = memory + bucket_count(capacity) * sizeof(struct index_bucket);

	shard->capacity = capacity;
	shard->occupants = tree + tree_bytes(capacity);
	shard->index = (struct slot_index){
		.buckets = (struct index_bucket *)memory,
		.bucket_count = bucket_count(capacity),
		.tag_mask = UINT32_MAX << (32 - __builtin_clz(capacity)),
	};
	allocator_init(shard, (int64_t *)tree, seed);
}

static void *map_room(size_t bytes)
{
	void *memory = pages_reserve(bytes);

	if (memory != NULL && !pages_commit(memory, bytes, true)) {
		pages_release(memory, bytes);
		return NULL;
	}
	return memory;
}

struct waiting_room *waiting_room_create(size_t capacity, unsigned shards, unsigned attribute_count,
                                         bool has_tags, uint64_t hash_seed)
{
	if (capacity == 0 || shards == 0 || capacity / shards >= SHARD_CAPACITY_MAX ||
	    attribute_count > DEVICE_ATTRIBUTES_MAX) {
		errno = EINVAL;
		return NULL;
	}

	size_t shard_capacity = (capacity + shards - 1) / shards;
	size_t tags_size = has_tags ? sizeof(struct device_profile) - PROFILE_TAGS_AT : 0;
	size_t occupant_size =
		sizeof(struct occupant) + attribute_count * sizeof(double) + tags_size;
	size_t head = sizeof(struct waiting_room) + shards * sizeof(struct room_shard);
	size_t each = shard_bytes(shard_capacity, occupant_size);
	struct waiting_room *room = map_room(head + shards * each);

	if (room == NULL)
		return NULL;
	room->bytes = head + shards * each;
	room->occupant_size = occupant_size;
	room->hash_seed = hash_seed;
	room->attribute_count = attribute_count;
	room->shard_count = shards;
	room->has_tags = has_tags;
	for (unsigned i = 0; i < shards; i++)
		init_shard(&room->shards[i], (char *)room + head + i * each, shard_capacity,
		           hash_seed + i);
	return room;
}

void waiting_room_destroy(struct waiting_room *room)
{
	if (room != NULL)
		pages_release(room, room->bytes);
}

size_t waiting_room_bytes(const struct waiting_room *room)
{
	return room->bytes;
}

static void note_longest_wait(struct waiting_room *room, uint32_t wait)
{
	uint32_t known = atomic_load_explicit(&room->longest_wait, memory_order_relaxed);

	while (wait > known && !atomic_compare_exchange_weak(&room->longest_wait, &known, wait))
		continue;
}

static bool is_waiting(const struct waiting_room *room, uint64_t hash,
                       const struct waiting_device *device)
{
	struct waiting_device known;

	return waiting_room_find(room, &device->id, hash, &known) && known.expires > device->seen;
}

/*
 * Gives a newcomer a slot, and returns whether that evicted a waiting device. A device that is
 * leaving evicts nobody, unless another shard has it as waiting and that must be hidden.
 */
static bool admit(const struct waiting_room *room, struct room_shard *shard, uint64_t hash,
                  const struct waiting_device *device)
{
	uint32_t slot = allocator_take(room, shard, device->seen);
	bool evicted = false;

	if (slot == NO_SLOT) {
		if (wait_of(device) == 0 && !is_waiting(room, hash, device))
			return false;
		slot = allocator_evict(room, shard);
		evicted = occupant_expires(occupant_of(room, shard, slot)) > device->seen;
	}
	write_occupant(room, occupant_of(room, shard, slot), device);
	index_add(&shard->index, hash, slot);
	allocator_note_expiry(room, shard, slot);
	return evicted;
}

/* Rewrites the device's slot. Returns false if the slot is another device's. */
static bool refresh(const struct waiting_room *room, struct room_shard *shard, uint32_t slot,
                    const struct waiting_device *device)
{
	struct occupant *occupant = occupant_of(room, shard, slot);

	if (!device_id_equal(&occupant->id, &device->id))
		return false;

	bool cut_short = device->expires < occupant_expires(occupant);

	write_occupant(room, occupant, device);
	if (cut_short)
		allocator_note_expiry(room, shard, slot);
	return true;
}

bool waiting_room_put(struct waiting_room *room, unsigned shard, uint64_t hash,
                      const struct waiting_device *device)
{
	struct room_shard *own = &room->shards[shard];

	debug_assert(shard < room->shard_count);
	debug_check_owner(&own->writer);
	if (room->shard_count > 1)
		note_longest_wait(room, wait_of(device));
	if (device->expires > atomic_load_explicit(&own->latest_expiry, memory_order_relaxed))
		atomic_store_explicit(&own->latest_expiry, device->expires, memory_order_relaxed);
	if (device->seen != own->allocator.trimmed)
		allocator_trim(room, own, device->seen);

	struct index_cursor search = index_search(&own->index, hash);

	for (uint32_t slot; (slot = index_next(&own->index, &search)) != NO_SLOT;)
		if (refresh(room, own, slot, device))
			return false;
	return admit(room, own, hash, device);
}

struct occupant *room_search_own(const struct waiting_room *room, unsigned shard, uint64_t hash,
                                 const struct device_id *id)
{
	const struct room_shard *own = &room->shards[shard];
	struct index_cursor search = index_search(&own->index, hash);

	for (uint32_t slot; (slot = index_next(&own->index, &search)) != NO_SLOT;)
		if (device_id_equal(&occupant_of(room, own, slot)->id, id))
			return occupant_of(room, own, slot);
	return NULL;
}
