/* Reads and changes one device's entry. A history that is full or sparse is replaced whole. */
#include <stdalign.h>

#include "shm/base/invariant.h"
#include "shm/table/history.h"

#define CAPACITY_MIN 4

static_assert(sizeof(struct lease_status) == sizeof(uint64_t), "it is read and written whole");
static_assert(offsetof(struct device_lease, device) == 0 && offsetof(struct history, device) == 0,
              "entry_id() finds it there");

static struct history_item *item_at(const struct history *history, uint32_t number)
{
	debug_assert(number > 0 && number <= history->capacity);
	return (struct history_item *)&history->items[number - 1];
}

static _Atomic uint32_t *chain_of(const struct history *history, uint32_t job)
{
	_Atomic uint32_t *chains = (void *)&history->items[history->capacity];

	/* Fibonacci hashing, so that every n-th job does not fall into one chain. */
	return &chains[(uint64_t)(job * 2654435769U) * history->capacity >> 32];
}

struct lease_walk entry_walk(const struct device_entry *entry, uint32_t job)
{
	const struct history *history = history_of(entry);

	if (history == NULL)
		return (struct lease_walk){entry, entry != NULL, job};
	return (struct lease_walk){entry, job != 0 ? *chain_of(history, job) : history->newest,
	                           job};
}

struct device_lease *lease_walk_next(struct lease_walk *walk)
{
	const struct history *history = history_of(walk->entry);

	while (walk->next != 0) {
		struct device_lease *lease = (struct device_lease *)walk->entry;

		if (history != NULL) {
			const struct history_item *item = item_at(history, walk->next);

			lease = item->lease;
			walk->next = walk->job != 0 ? item->next_in_chain : item->older;
		} else {
			walk->next = 0;
		}
		if (lease != NULL && (walk->job == 0 || lease->round->job == walk->job))
			return lease;
	}
	return NULL;
}

struct device_lease *entry_newest(const struct device_entry *entry)
{
	struct lease_walk walk = entry_walk(entry, 0);

	return lease_walk_next(&walk);
}

/* The number of the first of `used` items that has that serial or a later one, else `used` + 1. */
static uint32_t search_from(const struct history *history, uint32_t used, uint64_t serial)
{
	uint32_t low = 1;

	for (uint32_t high = used; low <= high;) {
		uint32_t middle = low + (high - low) / 2;

		if (item_at(history, middle)->serial < serial)
			low = middle + 1;
		else
			high = middle - 1;
	}
	return low;
}

/* The number of the item with that serial, or 0. */
static uint32_t search(const struct history *history, uint64_t serial)
{
	uint32_t used = history->used;
	uint32_t number = search_from(history, used, serial);

	return number <= used && item_at(history, number)->serial == serial ? number : 0;
}

struct device_lease *entry_oldest_from(const struct device_entry *entry, uint64_t serial)
{
	const struct history *history = history_of(entry);
	struct device_lease *lease = (struct device_lease *)entry;

	if (history == NULL)
		return lease != NULL && lease->token.serial >= serial ? lease : NULL;
	for (uint32_t at = search_from(history, history->used, serial); at <= history->used; at++)
		if ((lease = item_at(history, at)->lease) != NULL)
			return lease;
	return NULL;
}

struct device_lease *entry_by_serial(const struct device_entry *entry, uint64_t serial)
{
	const struct history *history = history_of(entry);
	struct device_lease *only = (struct device_lease *)entry;

	if (history == NULL)
		return only != NULL && only->token.serial == serial ? only : NULL;

	uint32_t number = search(history, serial);

	return number != 0 ? item_at(history, number)->lease : NULL;
}

bool entry_is_revoked(const struct device_entry *entry)
{
	const struct history *history = history_of(entry);

	return history != NULL && history->is_revoked;
}

struct device_lease *shown_live_lease(const struct device_entry *entry)
{
	EACH_DEVICE_LEASE(lease, entry, 0) {
		struct lease_status status = lease_status(lease);

		if (status.is_shown)
			return status.state < LEASE_REPORTED ? lease : NULL;
	}
	return NULL;
}

struct device_lease *shown_tombstone(const struct device_entry *entry, uint32_t job)
{
	EACH_DEVICE_LEASE(lease, entry, job) {
		struct lease_status status = lease_status(lease);

		if (status.is_shown)
			return status.state >= LEASE_REPORTED ? lease : NULL;
	}
	return NULL;
}

struct device_lease *shown_in_round(const struct device_entry *entry, uint32_t job, uint32_t round)
{
	EACH_DEVICE_LEASE(lease, entry, job)
		if (lease->round->number == round && lease_status(lease).is_shown)
			return lease;
	return NULL;
}

struct device_lease *shown_by_serial(const struct device_entry *entry, uint64_t serial)
{
	struct device_lease *lease = entry_by_serial(entry, serial);
	struct lease_status status = lease != NULL ? lease_status(lease) : (struct lease_status){0};

	return status.is_shown && status.state != LEASE_BINDING ? lease : NULL;
}

bool shown_as_barred(const struct device_entry *entry, uint32_t job, uint32_t round, int64_t now)
{
	EACH_DEVICE_LEASE(tombstone, entry, job) {
		struct lease_status status = lease_status(tombstone);

		if ((status.bars_round && tombstone->round->number == round) || status.until > now)
			return true;
	}
	return false;
}

bool shown_as_cooling(const struct device_entry *entry, uint32_t job, int64_t now)
{
	EACH_DEVICE_LEASE(tombstone, entry, job) {
		struct lease_status status = lease_status(tombstone);

		if (status.until > now && status.loss < LOSS_RESTS_FROM_JOB)
			return true;
	}
	return false;
}

/* It gets no lease meanwhile, so only its newest can say so. */
bool shown_as_resting(const struct device_entry *entry, int64_t now)
{
	const struct device_lease *newest = shown_tombstone(entry, 0);
	struct lease_status status =
		newest != NULL ? lease_status(newest) : (struct lease_status){0};

	return status.loss == LOSS_RESTS_FROM_ALL && status.until > now;
}

bool shown_as_loser(const struct device_entry *entry, uint32_t job)
{
	EACH_DEVICE_LEASE(tombstone, entry, job) {
		struct lease_status status = lease_status(tombstone);

		if (status.loss != LOSS_NONE || status.state == LEASE_REPORTED)
			return status.loss != LOSS_NONE;
	}
	return false;
}

bool shown_as_revoked(const struct device_entry *entry)
{
	const struct history *history = history_of(entry);

	return history != NULL && history->shown_as_revoked;
}

/* The item is whole before anything leads a reader to it. */
static void append(struct history *history, struct device_lease *lease)
{
	_Atomic uint32_t *chain = chain_of(history, lease->round->job);
	uint32_t number = history->used + 1;
	struct history_item *item = item_at(history, number);

	assert(number == 1 || item[-1].serial < lease->token.serial);
	item->serial = lease->token.serial;
	item->older = history->newest;
	atomic_store_explicit(&item->next_in_chain, *chain, memory_order_relaxed);
	atomic_store_explicit(&item->lease, lease, memory_order_release);
	atomic_store_explicit(chain, number, memory_order_release);
	atomic_store_explicit(&history->used, number, memory_order_release);
	atomic_store_explicit(&history->newest, number, memory_order_release);
	history->count++;
}

/* Copies the entry, with `extra` unless that is NULL, into a history that has space to spare. */
static struct device_entry *rebuild(struct region *region, const struct device_entry *entry,
                                    const struct device_id *device, struct device_lease *extra)
{
	const struct history *old = history_of(entry);
	uint32_t capacity = CAPACITY_MIN;

	while (old != NULL && capacity < old->count + old->count / 2 + 1)
		capacity *= 2;

	struct history *history = region_alloc(
		region, ARENA_DEVICES,
		sizeof(*history) + capacity * (sizeof(struct history_item) + sizeof(uint32_t)),
		alignof(struct history));

	if (history == NULL)
		return NULL;
	history->device = *device;
	history->capacity = capacity;
	history->is_revoked = entry_is_revoked(entry);
	atomic_init(&history->shown_as_revoked, shown_as_revoked(entry));
	for (uint32_t i = 0; i < (old != NULL ? old->used : entry != NULL); i++) {
		struct device_lease *lease =
			old != NULL ? old->items[i].lease : (struct device_lease *)entry;

		if (lease == NULL)
			continue;
		if (extra != NULL && extra->token.serial < lease->token.serial) {
			append(history, extra);
			extra = NULL;
		}
		append(history, lease);
	}
	if (extra != NULL)
		append(history, extra);
	return (struct device_entry *)((char *)history + 1);
}

struct device_entry *entry_add(struct region *region, struct device_entry *entry,
                               struct device_lease *lease)
{
	struct history *history = history_of(entry);

	if (entry == NULL)
		return (struct device_entry *)lease;
	/* A cluster's node may hear of an older lease from a new leader. */
	if (history == NULL || history->used == history->capacity ||
	    (history->used > 0 && item_at(history, history->used)->serial >= lease->token.serial))
		return rebuild(region, entry, &lease->device, lease);
	append(history, lease);
	return entry;
}

struct device_entry *entry_expand(struct region *region, struct device_entry *entry,
                                  const struct device_id *device)
{
	return history_of(entry) != NULL ? entry : rebuild(region, entry, device, NULL);
}

struct device_entry *entry_shrink(struct region *region, struct device_entry *entry)
{
	const struct history *history = history_of(entry);
	struct device_entry *smaller = NULL;

	if (history->count <= 1 && !history->is_revoked && !history->shown_as_revoked)
		return (struct device_entry *)entry_newest(entry);
	if (history->capacity > CAPACITY_MIN && history->count <= history->capacity / 8)
		smaller = rebuild(region, entry, &history->device, NULL);
	return smaller != NULL ? smaller : entry;
}

struct device_entry *entry_remove(struct region *region, struct device_entry *entry,
                                  const struct device_lease *lease)
{
	struct history *history = history_of(entry);

	assert(entry_by_serial(entry, lease->token.serial) == lease);
	if (history == NULL)
		return NULL;

	uint32_t number = search(history, lease->token.serial);
	uint32_t newest = history->newest;
	_Atomic uint32_t *from = chain_of(history, lease->round->job);

	while (*from != number)
		from = &item_at(history, *from)->next_in_chain;
	*from = item_at(history, number)->next_in_chain;
	item_at(history, number)->lease = NULL;
	while (newest != 0 && item_at(history, newest)->lease == NULL)
		newest = item_at(history, newest)->older;
	history->newest = newest;
	history->count--;
	return entry_shrink(region, entry);
}

struct briefing lease_briefing(const struct device_lease *lease)
{
	const struct round_listing *round = lease->round;

	if (round->has_briefed_leases) {
		const struct briefing *own = ((const struct briefed_lease *)lease)->briefing;

		return own != NULL ? *own : (struct briefing){0};
	}

	const struct briefing_version *version =
		briefing_version_of(round->briefings, lease->token.serial);
	const struct seat_payloads *payloads = round->payloads;
	struct briefing briefing = version != NULL ? version->briefing : (struct briefing){0};

	if (payloads != NULL && lease->seat < payloads->count)
		briefing.payload = seat_payload(payloads, lease->seat, &briefing.payload_size);
	return briefing;
}
