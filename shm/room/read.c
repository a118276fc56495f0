/* Reads the waiting room, on any thread, while the workers write it. */
#include "shm/base/device_hash.h"
#include "shm/room/layout.h"

/* A writer that takes longer has lost its core, and a reader never waits for a worker. */
#define READ_ATTEMPTS 1000

/* A walk prefetches this many slots together. */
#define WALK_BURST 32

/* waiting_room_count() samples at most this many slots. */
#define COUNT_PROBES 16384

enum lookup {
	ABSENT,
	FOUND,
	BEING_WRITTEN,
};

/* An occupant is two dependent loads away, so one pass fetches buckets and a second the slots. */
void waiting_room_locate(const struct waiting_room *room, unsigned shard, const uint64_t *hashes,
                         size_t count, uint32_t *restrict guesses)
{
	const struct room_shard *own = &room->shards[shard];
	const struct slot_index index = own->index;

	debug_assert(shard < room->shard_count);
	for (size_t i = 0; i < count; i++)
		index_prefetch(&index, hashes[i]);
	for (size_t i = 0; i < count; i++) {
		struct index_cursor search = index_search(&index, hashes[i]);

		guesses[i] = index_next(&index, &search);
		if (guesses[i] != NO_SLOT)
			occupant_prefetch(room, occupant_of(room, own, guesses[i]));
		/* In a large shard tags are short, and another device may have the same. */
		while (search.matches != 0)
			occupant_prefetch(room,
			                  occupant_of(room, own, index_next(&index, &search)));
	}
}

static void copy_occupant(const struct waiting_room *room, const struct occupant *occupant,
                          struct waiting_device *device)
{
	double *values = device->profile.values;
	uint64_t tag_count = 0;

	device->seen = occupant_seen(occupant);
	device->expires = device->seen + occupant->wait;
	device->id = occupant->id;
	device->address = occupant->address;
	device->appointment = occupant->appointment;
	values[DEVICE_SPEED] = occupant->speed;
	memcpy(&device->profile.runtimes, occupant->runtimes, sizeof(occupant->runtimes));
	for (size_t i = 0; i < DEVICE_ATTRIBUTES_MAX; i++)
		values[i] = VALUE_MISSING;
	for (size_t i = 0; i < room->attribute_count; i++)
		memcpy(&values[i], occupant->values[i], sizeof(double));
	if (room->has_tags)
		memcpy(&tag_count, occupant->values[room->attribute_count], sizeof(tag_count));
	/* The count may be half written; the sequence tells only afterwards. */
	device->profile.tag_count = tag_count < DEVICE_TAGS_MAX ? tag_count : DEVICE_TAGS_MAX;
	for (size_t i = 0; i < device->profile.tag_count; i++)
		memcpy(&device->profile.tags[i], occupant->values[room->attribute_count + 1 + i],
		       sizeof(double));
}

/* The reader's side of the sequence lock. Returns false if the writer stays in the way. */
static bool read_occupant(const struct waiting_room *room, const struct occupant *occupant,
                          struct waiting_device *device)
{
	for (int attempt = 0; attempt < READ_ATTEMPTS; attempt++) {
		uint16_t sequence = atomic_load_explicit(&occupant->sequence, memory_order_acquire);

		if (sequence % 2 != 0)
			continue;
		copy_occupant(room, occupant, device);
		atomic_thread_fence(memory_order_acquire);
		/* The sequence may have gone full circle while we had no core, but then the time,
		 * which was copied first, has moved on. */
		if (occupant->sequence == sequence && occupant_seen(occupant) == device->seen)
			return true;
	}
	return false;
}

static enum lookup find_in_shard(const struct waiting_room *room, const struct room_shard *shard,
                                 const struct device_id *id, uint64_t hash,
                                 struct waiting_device *found)
{
	struct index_cursor search = index_search(&shard->index, hash);

	for (uint32_t slot; (slot = index_next(&shard->index, &search)) != NO_SLOT;) {
		const struct occupant *occupant = occupant_of(room, shard, slot);

		/* A refresh writes the same id again, so even a bare look at it can tell. */
		if (!device_id_equal(&occupant->id, id))
			continue;
		if (!read_occupant(room, occupant, found))
			return BEING_WRITTEN;
		if (device_id_equal(&found->id, id))
			return FOUND;
	}
	return ABSENT;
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
		enum lookup lookup = find_in_shard(room, &room->shards[i], &wanted, hash, &copy);

		if (lookup == BEING_WRITTEN)
			return false;
		if (lookup == FOUND && (!any || is_newer(&copy, found))) {
			*found = copy;
			any = true;
		}
	}
	return any;
}

/* Of a device's copies exactly one counts: the newest, and of equals that in the lowest shard. */
static bool is_superseded(const struct waiting_room *room, unsigned shard, uint64_t hash,
                          const struct waiting_device *device)
{
	for (unsigned i = 0; i < room->shard_count; i++) {
		struct waiting_device other;

		if (i == shard)
			continue;

		enum lookup lookup =
			find_in_shard(room, &room->shards[i], &device->id, hash, &other);

		if (lookup == BEING_WRITTEN)
			return true;
		if (lookup == FOUND &&
		    (i < shard ? !is_newer(device, &other) : is_newer(&other, device)))
			return true;
	}
	return false;
}

/* `shards` says where each device was found. Returns how many are left. */
static size_t drop_superseded(const struct waiting_room *room, const unsigned *shards,
                              struct waiting_device *devices, size_t count)
{
	uint64_t hashes[WALK_BURST];
	size_t kept = 0;

	assert(count <= WALK_BURST);
	for (size_t i = 0; i < count; i++)
		hashes[i] = device_hash(room->hash_seed, &devices[i].id);
	for (unsigned shard = 0; shard < room->shard_count; shard++) {
		uint64_t elsewhere[WALK_BURST];
		uint32_t guesses[WALK_BURST];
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
bool waiting_room_has_emptied(const struct waiting_room *room, int64_t now)
{
	for (unsigned i = 0; i < room->shard_count; i++)
		if (room->shards[i].latest_expiry > now)
			return false;
	return true;
}

void room_walk_start(const struct waiting_room *room, struct room_walk *walk, uint64_t seed)
{
	uint64_t longest = 0;

	for (unsigned i = 0; i < room->shard_count; i++) {
		uint32_t used = room->shards[i].used;

		longest = used > longest ? used : longest;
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

static size_t walk_burst(const struct waiting_room *room, struct room_walk *walk, int64_t now,
                         size_t probes, struct waiting_device *found)
{
	uint64_t side = (uint64_t)fmax(4, ceil(sqrt((double)walk->length)));
	const struct occupant *occupants[WALK_BURST];
	unsigned shards[WALK_BURST];
	size_t fetched = 0;
	size_t count = 0;

	assert(probes <= WALK_BURST && walk->position + probes <= walk->length);
	for (size_t i = 0; i < probes; i++) {
		uint64_t place = shuffled_place(walk, side, walk->position++);
		uint64_t slot = place / room->shard_count;

		shards[fetched] = place % room->shard_count;
		if (slot >= room->shards[shards[fetched]].used)
			continue;
		occupants[fetched] = occupant_of(room, &room->shards[shards[fetched]], slot);
		occupant_prefetch(room, occupants[fetched++]);
	}
	for (size_t i = 0; i < fetched; i++)
		if (read_occupant(room, occupants[i], &found[count]) &&
		    found[count].expires > now && found[count].expires > found[count].seen)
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
		size_t burst = probes < WALK_BURST ? probes : WALK_BURST;

		count += walk_burst(room, walk, now, burst, found + count);
		probes -= burst;
	}
	return count;
}

size_t waiting_room_count(const struct waiting_room *room, int64_t now)
{
	struct waiting_device found[WALK_BURST];
	struct room_walk walk;
	size_t count = 0;

	room_walk_start(room, &walk, 0);
	while (!room_walk_done(&walk) && walk.position < COUNT_PROBES)
		count += room_walk_next(room, &walk, now, WALK_BURST, found);
	return count == 0 ? 0 : count * walk.length / walk.position;
}
