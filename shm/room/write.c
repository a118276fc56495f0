/* Makes the waiting room, and writes it on behalf of the workers. */
#include <errno.h>

#include "shm/room/layout.h"

/* It leaves a cell four bits for its tag. */
#define SHARD_CAPACITY_MAX ((size_t)1 << 28)

static size_t bucket_count(size_t capacity)
{
	return capacity / BUCKET_LOAD + 1;
}

static size_t tree_bytes(size_t capacity)
{
	return round_up(2 * sizeof(int64_t) * hand_leaves(capacity), CACHE_LINE);
}

static size_t shard_bytes(size_t capacity, size_t entry_size)
{
	return bucket_count(capacity) * sizeof(struct room_bucket) + tree_bytes(capacity) +
	       round_up(capacity * entry_size, CACHE_LINE);
}

static void init_shard(struct room_shard *shard, char *memory, uint32_t capacity, uint64_t seed)
{
	char *tree = memory + bucket_count(capacity) * sizeof(struct room_bucket);

	shard->capacity = capacity;
	shard->entries = tree + tree_bytes(capacity);
	shard->index = (struct room_index){
		.buckets = (struct room_bucket *)memory,
		.bucket_count = bucket_count(capacity),
		.tag_mask = UINT32_MAX << (32 - __builtin_clz(capacity)),
	};
	hand_init(shard, (int64_t *)tree, seed);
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
                                         uint64_t hash_seed)
{
	if (capacity == 0 || shards == 0 || capacity / shards >= SHARD_CAPACITY_MAX ||
	    attribute_count > DEVICE_ATTRIBUTES_MAX) {
		errno = EINVAL;
		return NULL;
	}

	size_t shard_capacity = (capacity + shards - 1) / shards;
	size_t entry_size = sizeof(struct room_entry) + attribute_count * sizeof(double);
	size_t head = sizeof(struct waiting_room) + shards * sizeof(struct room_shard);
	size_t each = shard_bytes(shard_capacity, entry_size);
	struct waiting_room *room = map_room(head + shards * each);

	if (room == NULL)
		return NULL;
	room->bytes = head + shards * each;
	room->entry_size = entry_size;
	room->hash_seed = hash_seed;
	room->attribute_count = attribute_count;
	room->shard_count = shards;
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

/* An entry is two dependent loads away, hence two passes. */
void waiting_room_locate(const struct waiting_room *room, unsigned shard, const uint64_t *hashes,
                         size_t count, uint32_t *restrict guesses)
{
	const struct room_shard *own = &room->shards[shard];
	const struct room_index index = own->index;

	for (size_t i = 0; i < count; i++)
		index_prefetch(&index, hashes[i]);
	for (size_t i = 0; i < count; i++) {
		struct room_search search = index_search(&index, hashes[i]);

		guesses[i] = index_next(&index, &search);
		if (guesses[i] != NO_SLOT)
			entry_prefetch(room, room_entry(room, own, guesses[i]));
		/* In a large shard tags are short, and another device may have the same. */
		while (search.matches != 0)
			entry_prefetch(room, room_entry(room, own, index_next(&index, &search)));
	}
}

static inline uint32_t wait_of(const struct waiting_device *device)
{
	int64_t wait = device->expires - device->seen;

	if (__builtin_expect(wait == (uint32_t)wait, true))
		return wait;
	return wait < 0 ? 0 : UINT32_MAX;
}

static inline void write_entry(const struct waiting_room *room, struct room_entry *entry,
                               const struct waiting_device *device)
{
	uint16_t sequence = atomic_load_explicit(&entry->sequence, memory_order_relaxed);
	size_t count = room->attribute_count;

	atomic_store_explicit(&entry->sequence, sequence + 1, memory_order_relaxed);
	/* A reader that sees any of what follows must also see the odd number. */
	atomic_thread_fence(memory_order_release);
	entry->seen_high = device->seen >> 32;
	entry->seen_low = device->seen;
	entry->wait = wait_of(device);
	entry->id = device->id;
	entry->address = device->address;
	memcpy(entry->runtimes, &device->profile.runtimes, sizeof(entry->runtimes));
	memcpy(entry->speed, &device->profile.values[DEVICE_SPEED], sizeof(entry->speed));
	for (size_t i = 0; i < count; i++)
		memcpy(entry->values[i], &device->profile.values[i], sizeof(double));
	atomic_store_explicit(&entry->sequence, sequence + 2, memory_order_release);
}

static void extend_hiding_time(struct waiting_room *room, uint32_t wait)
{
	uint32_t known = atomic_load_explicit(&room->hiding_time, memory_order_relaxed);

	while (wait > known && !atomic_compare_exchange_weak(&room->hiding_time, &known, wait))
		continue;
}

static bool hides_a_waiting_entry(const struct waiting_room *room, uint64_t hash,
                                  const struct waiting_device *device)
{
	struct waiting_device known;

	return waiting_room_find(room, &device->id, hash, &known) && known.expires > device->seen;
}

static bool admit(const struct waiting_room *room, struct room_shard *shard, uint64_t hash,
                  const struct waiting_device *device)
{
	uint32_t slot = hand_take(room, shard, device->seen);
	bool evicted = false;

	if (slot == NO_SLOT) {
		if (wait_of(device) == 0 && !hides_a_waiting_entry(room, hash, device))
			return false;
		slot = hand_evict(room, shard);
		evicted = entry_expires(room_entry(room, shard, slot)) > device->seen;
	}
	write_entry(room, room_entry(room, shard, slot), device);
	index_add(&shard->index, hash, slot);
	hand_note(room, shard, slot);
	return evicted;
}

/* False if the slot is another device's. */
static inline bool refresh(const struct waiting_room *room, struct room_shard *shard, uint32_t slot,
                           const struct waiting_device *device)
{
	struct room_entry *entry = room_entry(room, shard, slot);

	if (!device_id_equal(&entry->id, &device->id))
		return false;

	bool cut_short = device->expires < entry_expires(entry);

	write_entry(room, entry, device);
	if (cut_short)
		hand_note(room, shard, slot);
	return true;
}

/* Out of line, to keep the far more common good guess short. */
static __attribute__((noinline)) bool search_and_put(const struct waiting_room *room,
                                                     struct room_shard *shard, uint64_t hash,
                                                     const struct waiting_device *device)
{
	struct room_search search = index_search(&shard->index, hash);

	for (uint32_t slot; (slot = index_next(&shard->index, &search)) != NO_SLOT;)
		if (refresh(room, shard, slot, device))
			return false;
	return admit(room, shard, hash, device);
}

bool waiting_room_put_at(struct waiting_room *room, unsigned shard, uint64_t hash, uint32_t guess,
                         const struct waiting_device *device)
{
	struct room_shard *own = &room->shards[shard];

	if (room->shard_count > 1)
		extend_hiding_time(room, wait_of(device));
	if (device->seen != own->hand.trimmed)
		hand_trim(room, own, device->seen);
	/* A slot past the mark may still bear the id, but has left the index. */
	if (guess < own->mark && refresh(room, own, guess, device))
		return false;
	return search_and_put(room, own, hash, device);
}

bool waiting_room_put(struct waiting_room *room, unsigned shard, uint64_t hash,
                      const struct waiting_device *device)
{
	return waiting_room_put_at(room, shard, hash, NO_SLOT, device);
}
