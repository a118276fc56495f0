/* Reads the waiting room while the workers write it. */
#include "shm/base/device_hash.h"
#include "shm/room/layout.h"

/* A writer that takes longer has lost its core, and a reader never waits for a worker. */
#define READ_ATTEMPTS 1000

/* The places that are fetched from memory together. */
#define WALK_BATCH 32

#define COUNT_PROBES 16384

enum knowledge {
	UNKNOWN,
	KNOWN,
	BEING_WRITTEN,
};

static void copy_entry(const struct waiting_room *room, const struct room_entry *entry,
                       struct waiting_device *device)
{
	double *values = device->profile.values;

	device->seen = entry_seen(entry);
	device->expires = device->seen + entry->wait;
	device->id = entry->id;
	device->address = entry->address;
	memcpy(&device->profile.runtimes, entry->runtimes, sizeof(entry->runtimes));
	memcpy(&values[DEVICE_SPEED], entry->speed, sizeof(entry->speed));
	for (size_t i = 0; i < DEVICE_ATTRIBUTES_MAX; i++)
		values[i] = VALUE_MISSING;
	for (size_t i = 0; i < room->attribute_count; i++)
		memcpy(&values[i], entry->values[i], sizeof(double));
}

static bool read_entry(const struct waiting_room *room, const struct room_entry *entry,
                       struct waiting_device *device)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		uint16_t sequence = atomic_load_explicit(&entry->sequence, memory_order_acquire);

		if (sequence % 2 != 0)
			continue;
		copy_entry(room, entry, device);
		atomic_thread_fence(memory_order_acquire);
		/* The sequence may have gone full circle while we had no core, but then the time,
		 * which was copied first, has moved on. */
		if (entry->sequence == sequence && entry_seen(entry) == device->seen)
			return true;
	}
	return false;
}

static enum knowledge find_in_shard(const struct waiting_room *room, const struct room_shard *shard,
                                    const struct device_id *id, uint64_t hash,
                                    struct waiting_device *found)
{
	struct room_search search = index_search(&shard->index, hash);

	for (uint32_t slot; (slot = index_next(&shard->index, &search)) != NO_SLOT;) {
		const struct room_entry *entry = room_entry(room, shard, slot);

		/* A refresh writes the same id again, so even a bare look at it can tell. */
		if (!device_id_equal(&entry->id, id))
			continue;
		if (!read_entry(room, entry, found))
			return BEING_WRITTEN;
		if (device_id_equal(&found->id, id))
			return KNOWN;
	}
	return UNKNOWN;
}

/* Within one millisecond, leaving wins. */
static bool is_newer(const struct waiting_device *a, const struct waiting_device *b)
{
	return a->seen != b->seen ? a->seen > b->seen : a->expires < b->expires;
}

bool waiting_room_find(const struct waiting_room *room, const struct device_id *id, uint64_t hash,
                       struct waiting_device *found)
{
	struct device_id wanted = *id; /* `id` may lie in `found` */
	bool any = false;

	for (unsigned i = 0; i < room->shard_count; i++) {
		struct waiting_device copy;
		enum knowledge knowledge =
			find_in_shard(room, &room->shards[i], &wanted, hash, &copy);

		if (knowledge == BEING_WRITTEN)
			return false;
		if (knowledge == KNOWN && (!any || is_newer(&copy, found))) {
			*found = copy;
			any = true;
		}
	}
	return any;
}

/* Of a device's entries exactly one counts: the newest, and of equals that in the lowest shard. */
static bool is_superseded(const struct waiting_room *room, unsigned shard, uint64_t hash,
                          const struct waiting_device *device)
{
	for (unsigned i = 0; i < room->shard_count; i++) {
		struct waiting_device other;

		if (i == shard)
			continue;

		enum knowledge knowledge =
			find_in_shard(room, &room->shards[i], &device->id, hash, &other);

		if (knowledge == BEING_WRITTEN)
			return true;
		if (knowledge == KNOWN &&
		    (i < shard ? !is_newer(device, &other) : is_newer(&other, device)))
			return true;
	}
	return false;
}

/* `shards` says where each device was found. Returns how many are left. */
static size_t drop_superseded(const struct waiting_room *room, const unsigned *shards,
                              struct waiting_device *devices, size_t count)
{
	uint64_t hashes[WALK_BATCH];
	size_t kept = 0;

	for (size_t i = 0; i < count; i++)
		hashes[i] = device_hash(room->hash_seed, &devices[i].id);
	for (unsigned shard = 0; shard < room->shard_count; shard++) {
		uint64_t elsewhere[WALK_BATCH];
		uint32_t guesses[WALK_BATCH];
		size_t asked = 0;

		for (size_t i = 0; i < count; i++)
			if (shards[i] != shard)
				elsewhere[asked++] = hashes[i];
		if (asked > 0)
			waiting_room_locate(room, shard, elsewhere, asked, guesses);
	}
	for (size_t i = 0; i < count; i++)
		if (!is_superseded(room, shards[i], hashes[i], &devices[i]))
			devices[kept++] = devices[i];
	return kept;
}

/* Place p is slot p / shards of shard p % shards, so every shard counts as long as the longest. */
void room_walk_start(const struct waiting_room *room, struct room_walk *walk, uint64_t seed)
{
	uint64_t longest = 0;

	for (unsigned i = 0; i < room->shard_count; i++) {
		uint32_t mark = room->shards[i].mark;

		longest = mark > longest ? mark : longest;
	}
	*walk = (struct room_walk){.seed = scramble(seed), .length = longest * room->shard_count};
}

/*
 * A Feistel network shuffles a square of `side` by `side` places, and is applied again to a result
 * that lies past the walk's end. A small square needs more rounds to mix as well.
 */
static uint64_t shuffled_place(const struct room_walk *walk, uint64_t side, uint64_t place)
{
	uint64_t rounds = side < 64 ? 10 : 4;
	uint64_t row = place / side;
	uint64_t column = place % side;

	do {
		for (uint64_t round = 0; round < rounds; round++) {
			uint64_t noise = scramble(walk->seed + (round << 32) + column) >> 32;
			uint64_t sum = row + (noise * side >> 32);

			row = column;
			column = sum < side ? sum : sum - side;
		}
		place = row * side + column;
	} while (place >= walk->length);
	return place;
}

static size_t walk_batch(const struct waiting_room *room, struct room_walk *walk, int64_t now,
                         size_t probes, struct waiting_device *found)
{
	uint64_t side = (uint64_t)fmax(4, ceil(sqrt((double)walk->length)));
	const struct room_entry *entries[WALK_BATCH];
	unsigned shards[WALK_BATCH];
	size_t used = 0;
	size_t count = 0;

	for (size_t i = 0; i < probes; i++) {
		uint64_t place = shuffled_place(walk, side, walk->position++);
		uint64_t slot = place / room->shard_count;

		shards[used] = place % room->shard_count;
		if (slot >= room->shards[shards[used]].mark)
			continue;
		entries[used] = room_entry(room, &room->shards[shards[used]], slot);
		entry_prefetch(room, entries[used++]);
	}
	for (size_t i = 0; i < used; i++)
		if (read_entry(room, entries[i], &found[count]) && found[count].expires > now &&
		    found[count].expires > found[count].seen)
			shards[count++] = shards[i];
	return room->shard_count > 1 ? drop_superseded(room, shards, found, count) : count;
}

size_t room_walk_next(const struct waiting_room *room, struct room_walk *walk, int64_t now,
                      size_t probes, struct waiting_device *found)
{
	size_t count = 0;

	if (room_walk_done(walk))
		return 0;
	if (probes > walk->length - walk->position)
		probes = walk->length - walk->position;
	while (probes > 0) {
		size_t batch = probes < WALK_BATCH ? probes : WALK_BATCH;

		count += walk_batch(room, walk, now, batch, found + count);
		probes -= batch;
	}
	return count;
}

size_t waiting_room_count(const struct waiting_room *room, int64_t now)
{
	struct waiting_device found[WALK_BATCH];
	struct room_walk walk;
	size_t count = 0;

	room_walk_start(room, &walk, 0);
	while (!room_walk_done(&walk) && walk.position < COUNT_PROBES)
		count += room_walk_next(room, &walk, now, WALK_BATCH, found);
	return count == 0 ? 0 : count * walk.length / walk.position;
}
