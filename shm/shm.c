/* Makes the shared state, publishes plans, and keeps the service clock. */
#include "shm/shm.h"

#include <errno.h>
#include <stdlib.h>

#include "shm/base/clock.h"
#include "shm/base/device_hash.h"
#include "shm/base/pages.h"
#include "shm/room/waiting_room.h"

/* These hold 100,000 jobs, and 10 million devices with a lease and a few tombstones each. */
static const size_t default_arena_bytes[ARENA_COUNT] = {
	[ARENA_PLANS] = (size_t)2 << 30,
	[ARENA_DEVICES] = (size_t)8 << 30,
};

static bool create_region(struct shm *shm, const struct shm_options *options)
{
	struct region_limits limits = {.single_threaded = options->single_threaded};

	for (int i = 0; i < ARENA_COUNT; i++)
		limits.bytes[i] = options->arena_bytes[i] ?: default_arena_bytes[i];
	shm->region = region_create(&limits);
	if (shm->region == NULL)
		return false;
	shm->devices = device_table_create(shm->region, shm->hash_seed);
	shm->series = series_table_create(shm->region, shm->hash_seed);
	return shm->devices != NULL && shm->series != NULL;
}

static bool create_replay_filter(struct shm *shm)
{
	shm->replays = pages_reserve(sizeof(*shm->replays));
	return shm->replays != NULL && pages_commit(shm->replays, sizeof(*shm->replays), true);
}

static bool create_channels(struct shm *shm)
{
	size_t size = shm->worker_count * sizeof(*shm->counters);

	shm->counters = aligned_alloc(alignof(struct worker_counters), size);
	if (shm->counters == NULL)
		return false;
	memset(shm->counters, 0, size);
	for (unsigned i = 0; i < shm->worker_count; i++) {
		struct channel *channel = &shm->channels[i];

		channel->counters = &shm->counters[i];
		channel->events = ring_create(CHANNEL_EVENTS, sizeof(struct event));
		channel->sightings = ring_create(CHANNEL_SIGHTINGS, sizeof(struct sighting));
		channel->answers = ring_create(CHANNEL_ANSWERS, sizeof(struct answer));
		if (channel->events == NULL || channel->sightings == NULL ||
		    channel->answers == NULL)
			return false;
	}
	return true;
}

struct shm *shm_create(const struct shm_options *options)
{
	if (options->workers == 0 || options->workers > WORKERS_MAX) {
		errno = EINVAL;
		return NULL;
	}

	struct shm *shm = calloc(1, sizeof(*shm));

	if (shm == NULL)
		return NULL;
	shm->hash_seed = options->hash_seed;
	shm->sample_threshold = UINT64_MAX;
	shm->unseen_serial = UINT64_MAX;
	shm->worker_count = options->workers;
	pthread_mutex_init(&shm->port.lock, NULL);
	shm_set_clock(shm, 1);
	if (!create_region(shm, options) || !create_replay_filter(shm) || !create_channels(shm)) {
		int cause = errno;

		shm_destroy(shm);
		errno = cause;
		return NULL;
	}
	return shm;
}

void shm_destroy(struct shm *shm)
{
	if (shm == NULL)
		return;

	struct plan *plan = plan_current(shm);

	if (plan != NULL)
		waiting_room_destroy(plan->rules.room);
	plan_free(shm->region, plan);
	device_table_destroy(shm->devices);
	series_table_destroy(shm->series);
	region_destroy(shm->region);
	if (shm->replays != NULL)
		pages_release(shm->replays, sizeof(*shm->replays));
	for (unsigned i = 0; i < shm->worker_count; i++) {
		ring_destroy(shm->channels[i].events);
		ring_destroy(shm->channels[i].sightings);
		ring_destroy(shm->channels[i].answers);
	}
	free(shm->counters);
	free(shm);
}

static void release_room(void *room)
{
	waiting_room_destroy(room);
}

static void count_plan_freed(void *context)
{
	struct shm *shm = context;

	assert(shm->retired_plans > 0);
	shm->retired_plans--;
}

static void retire_plan(struct shm *shm, struct plan *old, const struct plan *successor)
{
	if (old->rules.room != NULL && old->rules.room != successor->rules.room)
		region_defer(shm->region, release_room, old->rules.room);
	region_retire(shm->region, ARENA_PLANS, (void *)old->index);
	region_retire(shm->region, ARENA_PLANS, old);
	shm->retired_plans++;
	region_defer(shm->region, count_plan_freed, shm);
}

/* Large plans reach a limit in bytes first, so that they leave space for new jobs' listings. */
bool shm_takes_plan(const struct shm *shm)
{
	return shm->retired_plans < RETIRED_PLANS_MAX &&
	       region_retired(shm->region, ARENA_PLANS) <= region_cap(shm->region, ARENA_PLANS) / 4;
}

static void publish_key_numbers(struct shm *shm, const struct fleet_keys *keys)
{
	uint32_t packed = 0;

	static_assert(FLEET_KEYS_MAX <= sizeof(packed), "each key's number takes a byte");
	for (size_t i = keys->count; i > 0; i--)
		packed = packed << 8 | keys->keys[i - 1].number;
	shm->key_numbers = packed;
}

bool shm_publish_plan(struct shm *shm, struct plan *plan)
{
	struct plan *old = plan_current(shm);

	assert(plan != NULL && plan != old);
	if (old != NULL && !shm_takes_plan(shm))
		return false;
	atomic_store_explicit(&shm->plan, plan, memory_order_release);
	publish_key_numbers(shm, &plan->rules.fleet_keys);
	if (old != NULL)
		retire_plan(shm, old, plan);
	return true;
}

struct device_entry *shm_find_device(const struct shm *shm, const struct device_id *id)
{
	return device_table_find(shm->devices, id, device_hash(shm->hash_seed, id));
}

bool shm_bars_device(const struct shm *shm, const struct listing *listing, uint32_t round,
                     const struct device_id *id, uint64_t hash, const struct device_entry *entry,
                     int64_t now)
{
	uint32_t last_job = 0;

	if (shown_as_barred(entry, listing->job, round, now) || shown_as_resting(entry, now) ||
	    (listing_says(listing, ROUND_KEEPS_SEAT) && shown_as_loser(entry, listing->job)))
		return true;
	if (!listing->has_limits)
		return false;
	if (series_table_bars(shm->series, &listing->limits, listing->series_round, id, hash,
	                      &last_job) != BAR_NONE)
		return true;
	return last_job != 0 && shown_as_cooling(entry, last_job, now);
}

void shm_set_drained(struct shm *shm, bool is_drained)
{
	if (shm_is_drained(shm) != is_drained)
		shm->drained_at = is_drained ? clock_ns() / NS_PER_US : 0;
}

int64_t shm_now(const struct shm *shm)
{
	return clock_ns() / NS_PER_MS +
	       atomic_load_explicit(&shm->clock_offset, memory_order_relaxed);
}

void shm_set_clock(struct shm *shm, int64_t now)
{
	shm->clock_offset = now - clock_ns() / NS_PER_MS;
}

uint64_t shm_count(const struct shm *shm, enum counter counter)
{
	uint64_t total = 0;

	for (unsigned i = 0; i < shm->worker_count; i++)
		total += shm->channels[i].counters->counts[counter];
	return total;
}

uint64_t shm_drops(const struct shm *shm, enum drop_reason reason)
{
	uint64_t total = 0;

	for (unsigned i = 0; i < shm->worker_count; i++)
		total += shm->channels[i].counters->drops[reason];
	return total;
}

uint64_t shm_key_requests(const struct shm *shm, uint8_t number)
{
	uint64_t total = 0;

	for (unsigned i = 0; i < shm->worker_count; i++)
		total += shm->channels[i].counters->key_requests[number];
	return total;
}

size_t shm_key_numbers(const struct shm *shm, uint8_t numbers[FLEET_KEYS_MAX])
{
	size_t count = 0;

	/* No key has the number 0. */
	for (uint32_t packed = shm->key_numbers; packed != 0; packed >>= 8)
		numbers[count++] = packed & UINT8_MAX;
	return count;
}
