/* Chooses a newcomer's slot: a vacant one, else a new one, else that of a device drawn by lot. */
#include "shm/base/device_hash.h"
#include "shm/room/layout.h"

/*
 * A refresh leaves the tree alone, so a stretch can turn out to have no vacant slot after all.
 * These bound the stretches that one newcomer looks at in vain.
 */
#define LOOKS_BEFORE_GROWING 4
#define LOOKS_BEFORE_EVICTING 512

#define VICTIMS_AHEAD 8
#define TRIM_SLOTS 64

uint32_t hand_leaves(uint32_t capacity)
{
	uint32_t leaves = 1;

	while ((size_t)leaves * STRETCH_SLOTS < capacity)
		leaves *= 2;
	return leaves;
}

void hand_init(struct room_shard *shard, int64_t *tree, uint64_t seed)
{
	shard->hand = (struct room_hand){
		.earliest = tree,
		.leaves = hand_leaves(shard->capacity),
		.draws = scramble(seed),
	};
	for (size_t node = 1; node < 2 * (size_t)shard->hand.leaves; node++)
		tree[node] = INT64_MAX;
}

static int64_t vacant_from(const struct waiting_room *room, const struct room_shard *shard,
                           uint32_t slot)
{
	const struct room_entry *entry = room_entry(room, shard, slot);
	uint32_t hiding = atomic_load_explicit(&room->hiding_time, memory_order_relaxed);

	return entry_seen(entry) + (entry->wait > hiding ? entry->wait : hiding);
}

void hand_note(const struct waiting_room *room, struct room_shard *shard, uint32_t slot)
{
	int64_t *earliest = shard->hand.earliest;
	int64_t time = vacant_from(room, shard, slot);
	size_t node = shard->hand.leaves + slot / STRETCH_SLOTS;

	for (; node > 0 && earliest[node] > time; node /= 2)
		earliest[node] = time;
}

static void set_leaf(struct room_hand *hand, uint32_t stretch, int64_t time)
{
	size_t node = hand->leaves + stretch;

	for (; node > 1; node /= 2) {
		hand->earliest[node] = time;
		if (hand->earliest[node ^ 1] < time)
			time = hand->earliest[node ^ 1];
	}
	hand->earliest[1] = time;
}

/* Moves the hand to the lowest stretch that may have a vacant slot. There is one. */
static void look_at_next_stretch(const struct waiting_room *room, struct room_shard *shard,
                                 int64_t now)
{
	struct room_hand *hand = &shard->hand;
	int64_t earliest = INT64_MAX;
	size_t node = 1;

	while (node < hand->leaves)
		node = 2 * node + (hand->earliest[2 * node] > now);
	hand->stretch = node - hand->leaves;

	uint32_t first = hand->stretch * STRETCH_SLOTS;

	for (uint32_t i = 0; i < STRETCH_SLOTS && first + i < shard->mark; i++) {
		int64_t time = vacant_from(room, shard, first + i);

		if (time <= now)
			hand->vacant |= 1U << i;
		else if (time < earliest)
			earliest = time;
	}
	set_leaf(hand, hand->stretch, earliest);
}

static uint32_t take_from_stretch(const struct waiting_room *room, struct room_shard *shard,
                                  int64_t now)
{
	struct room_hand *hand = &shard->hand;

	while (hand->vacant != 0) {
		uint32_t slot = hand->stretch * STRETCH_SLOTS + __builtin_ctz(hand->vacant);

		hand->vacant &= hand->vacant - 1;
		if (slot >= shard->mark)
			continue;
		if (vacant_from(room, shard, slot) <= now)
			return slot;
		/* Its device has come back since. */
		hand_note(room, shard, slot);
	}
	return NO_SLOT;
}

static uint32_t unindex(const struct waiting_room *room, struct room_shard *shard, uint32_t slot)
{
	const struct room_entry *entry = room_entry(room, shard, slot);

	index_remove(&shard->index, device_hash(room->hash_seed, &entry->id), slot);
	return slot;
}

uint32_t hand_take(const struct waiting_room *room, struct room_shard *shard, int64_t now)
{
	uint32_t mark = shard->mark;
	unsigned looks = mark < shard->capacity ? LOOKS_BEFORE_GROWING : LOOKS_BEFORE_EVICTING;
	uint32_t slot = take_from_stretch(room, shard, now);

	for (; slot == NO_SLOT && looks > 0 && shard->hand.earliest[1] <= now; looks--) {
		look_at_next_stretch(room, shard, now);
		slot = take_from_stretch(room, shard, now);
	}
	if (slot != NO_SLOT)
		return unindex(room, shard, slot);
	if (mark == shard->capacity)
		return NO_SLOT;
	/* A reader may see the slot before it is filled, when it holds nobody who waits. */
	atomic_store_explicit(&shard->mark, mark + 1, memory_order_relaxed);
	return mark;
}

static uint32_t victim(const struct room_shard *shard, uint64_t draw)
{
	return (scramble(draw) >> 32) * shard->capacity >> 32;
}

/* Victims are known in advance, so their entries and then their buckets are fetched in time. */
uint32_t hand_evict(const struct waiting_room *room, struct room_shard *shard)
{
	uint64_t draw = shard->hand.draws++;
	const struct room_entry *soon =
		room_entry(room, shard, victim(shard, draw + VICTIMS_AHEAD / 2));

	entry_prefetch(room, room_entry(room, shard, victim(shard, draw + VICTIMS_AHEAD)));
	index_prefetch(&shard->index, device_hash(room->hash_seed, &soon->id));
	return unindex(room, shard, victim(shard, draw));
}

void hand_trim(const struct waiting_room *room, struct room_shard *shard, int64_t now)
{
	uint32_t mark = shard->mark;

	shard->hand.trimmed = now;
	for (int i = 0; i < TRIM_SLOTS && mark > 0 && vacant_from(room, shard, mark - 1) <= now;
	     i++)
		unindex(room, shard, --mark);
	atomic_store_explicit(&shard->mark, mark, memory_order_relaxed);
}
