#include "tests/shm/draw.h"

#include <errno.h>
#include <pthread.h>
#include <stdatomic.h>

#include "shm/room/write.h"

#define TTL 25000
#define ATTRIBUTES 4

static struct waiting_room *make_room(size_t capacity, unsigned shards)
{
	struct waiting_room *room = waiting_room_create(capacity, shards, ATTRIBUTES, false, SEED);

	assert_non_null(room);
	return room;
}

/* Every field follows from the number and the time, so a mix of two writes shows. */
static struct waiting_device make_device(uint64_t number, int64_t seen, int64_t wait)
{
	struct waiting_device device = {
		.id = numbered_id(number),
		.seen = seen,
		.expires = seen + wait,
		.appointment = {number % 4, seen % 1000},
		.profile.runtimes = number * 31 + seen,
	};

	memset(device.address.bytes, (uint8_t)(number + seen), sizeof(device.address));
	for (int i = 0; i < DEVICE_VALUES; i++)
		device.profile.values[i] = i < ATTRIBUTES || i == DEVICE_SPEED
		                                   ? (double)seen * 0.1 + (double)number + i
		                                   : VALUE_MISSING;
	device.profile.values[DEVICE_SPEED] = (float)device.profile.values[DEVICE_SPEED];
	return device;
}

static bool is_whole(const struct waiting_device *device)
{
	struct waiting_device expected = make_device(id_number(&device->id), device->seen, 0);

	for (int i = 0; i < DEVICE_VALUES; i++)
		if (device->profile.values[i] != expected.profile.values[i])
			return false;
	return device->profile.runtimes == expected.profile.runtimes &&
	       device->appointment.punctuality == expected.appointment.punctuality &&
	       device->appointment.delay_ms == expected.appointment.delay_ms &&
	       memcmp(&device->address, &expected.address, sizeof(expected.address)) == 0;
}

static bool put(struct waiting_room *room, unsigned shard, uint64_t number, int64_t seen,
                int64_t wait)
{
	struct waiting_device device = make_device(number, seen, wait);
	uint64_t hash = numbered_hash(number);
	uint32_t guess;

	waiting_room_locate(room, shard, &hash, 1, &guess);
	return waiting_room_put_at(room, shard, hash,
	                           waiting_room_own_slot(room, shard, hash, guess, &device.id),
	                           &device);
}

static bool find(const struct waiting_room *room, uint64_t number, struct waiting_device *found)
{
	struct device_id id = numbered_id(number);

	return waiting_room_find(room, &id, numbered_hash(number), found);
}

static uint64_t walk_length(const struct waiting_room *room)
{
	struct room_walk walk;

	room_walk_start(room, &walk, 1);
	return walk.length;
}

static void a_device_waits_as_it_last_came_until_its_time(void **state)
{
	const int64_t start = 1800000000000;
	struct waiting_room *room = make_room(100, 1);
	struct waiting_device found;

	(void)state;
	assert_int_equal(waiting_room_count(room, start), 0);
	put(room, 0, 7, start, TTL);
	put(room, 0, 7, start + 5, TTL);
	assert_false(find(room, 8, &found));
	assert_true(find(room, 7, &found));
	assert_int_equal(found.seen, start + 5);
	assert_int_equal(found.expires, start + 5 + TTL);
	assert_true(is_whole(&found));
	assert_int_equal(waiting_room_count(room, start + 4 + TTL), 1);
	assert_int_equal(waiting_room_count(room, start + 5 + TTL), 0);
	waiting_room_destroy(room);
}

static void the_newest_shard_wins_and_the_device_counts_once(void **state)
{
	struct waiting_room *room = make_room(300, 3);
	struct waiting_device found;

	(void)state;
	put(room, 0, 7, 10, TTL);
	put(room, 2, 7, 10, TTL);
	assert_int_equal(waiting_room_count(room, 10), 1);
	put(room, 1, 7, 20, 5);
	assert_int_equal(waiting_room_count(room, 24), 1);
	assert_int_equal(waiting_room_count(room, 25), 0);
	assert_true(find(room, 7, &found));
	assert_int_equal(found.seen, 20);
	waiting_room_destroy(room);
}

static void newcomers_do_not_bring_back_a_device_that_left(void **state)
{
	struct waiting_room *room = make_room(300, 2);

	(void)state;
	put(room, 0, 7, 10, TTL);
	put(room, 1, 7, 10, 0);
	for (uint64_t number = 100; number < 200; number++)
		put(room, 1, number, (int64_t)number, TTL);
	assert_int_equal(waiting_room_count(room, 200), 100);
	waiting_room_destroy(room);
}

/* Against an array of deadlines, in a room that is now full and now not. */
static void it_evicts_just_when_every_slot_is_waiting(void **state)
{
	enum {
		CAPACITY = 200,
		DEVICES = 500
	};
	struct waiting_room *room = make_room(CAPACITY, 1);
	int64_t expires[DEVICES] = {0};
	uint64_t random = SEED;
	int evictions = 0;

	(void)state;
	for (int64_t now = 1; now < 20000; now++) {
		uint64_t number = draw_below(&random, DEVICES);
		int64_t wait = (int64_t)draw_below(&random, now / 2000 % 2 ? 1000 : 100);
		struct waiting_device found;
		size_t waiting = 0;

		for (int i = 0; i < DEVICES; i++)
			waiting += expires[i] > now;
		assert_int_equal(waiting_room_count(room, now), waiting);

		bool evicts = waiting == CAPACITY && expires[number] <= now && wait > 0;

		assert_int_equal(put(room, 0, number, now, wait), evicts);
		expires[number] = now + wait;
		evictions += evicts;
		for (int i = 0; evicts && i < DEVICES; i++)
			if (!find(room, i, &found))
				expires[i] = 0;
	}
	assert_true(evictions > 100);
	waiting_room_destroy(room);
}

static void eviction_favours_no_part_of_the_room(void **state)
{
	enum {
		CAPACITY = 40000,
		PARTS = 8
	};
	struct waiting_room *room = make_room(CAPACITY, 1);
	struct waiting_device found;
	int left[PARTS] = {0};

	(void)state;
	for (uint64_t number = 0; number < 2 * (uint64_t)CAPACITY; number++)
		assert_int_equal(put(room, 0, number, 1, TTL), number >= CAPACITY);
	for (uint64_t number = 0; number < CAPACITY; number++)
		left[number * PARTS / CAPACITY] += find(room, number, &found);
	/* 5000 / e survive in each part, give or take 34. */
	for (int part = 0; part < PARTS; part++)
		assert_in_range(left[part], 1839 - 140, 1839 + 140);
	waiting_room_destroy(room);
}

static void a_small_fleet_keeps_the_walk_short(void **state)
{
	struct waiting_room *room = make_room(1000000, 1);

	(void)state;
	for (uint64_t number = 0; number < 50000; number++)
		put(room, 0, number, 1, 100);
	assert_int_equal(walk_length(room), 50000);
	/* After that crowd, 100 at a time, all of them new. */
	for (int64_t now = 101; now < 100000; now++)
		put(room, 0, 50000 + now, now, 100);
	assert_in_range(walk_length(room), 100, 200);
	waiting_room_destroy(room);
}

/* Among the guesses are other devices' slots, and its own old one after that was given up. */
static void any_guess_at_a_slot_is_harmless(void **state)
{
	(void)state;
	for (uint32_t guess = 0; guess < 20; guess++) {
		for (int64_t now = 50; now <= 500; now *= 10) {
			struct waiting_room *room = make_room(16, 1);
			struct waiting_device device = make_device(5, now, TTL);
			struct waiting_device found;

			for (uint64_t number = 0; number < 8; number++)
				put(room, 0, number, 1, number < 3 ? TTL : 100);
			assert_false(waiting_room_put_at(
				room, 0, numbered_hash(5),
				waiting_room_own_slot(room, 0, numbered_hash(5), guess, &device.id),
				&device));
			assert_true(find(room, 5, &found));
			assert_int_equal(found.seen, now);
			assert_int_equal(waiting_room_count(room, now), now == 50 ? 8 : 4);
			waiting_room_destroy(room);
		}
	}
}

static void a_large_room_is_counted_from_a_sample(void **state)
{
	struct waiting_room *room = make_room(400000, 2);

	(void)state;
	for (uint64_t number = 0; number < 300000; number++)
		put(room, number % 3 == 0, number, 1, number < 100000 ? 10 : TTL);
	assert_in_range(waiting_room_count(room, 11), 194000, 206000);
	waiting_room_destroy(room);
}

static void it_knows_its_size_and_refuses_nonsense(void **state)
{
	struct waiting_room *room = make_room(10000000, 4);

	(void)state;
	assert_in_range(waiting_room_bytes(room), 80 * 10000000, 100 * 10000000);
	waiting_room_destroy(room);
	assert_null(waiting_room_create(0, 1, 4, false, SEED));
	assert_null(waiting_room_create(10, 0, 4, false, SEED));
	assert_null(waiting_room_create(SIZE_MAX, 1, 4, false, SEED));
	assert_null(waiting_room_create(10, 1, DEVICE_ATTRIBUTES_MAX + 1, false, SEED));
	assert_int_equal(errno, EINVAL);
}

struct writer {
	struct waiting_room *room;
	unsigned shard;
	_Atomic bool *stop;
	_Atomic int64_t puts;
};

/* More devices than slots, so slots are refreshed, reused and emptied under the reader. */
static void *write_until_stopped(void *argument)
{
	struct writer *writer = argument;
	uint64_t random = (uint64_t)writer->shard << 40;

	while (!*writer->stop)
		put(writer->room, writer->shard, draw_below(&random, 12), ++writer->puts,
		    1 + (int64_t)draw_below(&random, 40));
	return NULL;
}

static void a_reader_never_sees_a_torn_slot(void **state)
{
	struct waiting_room *room = make_room(16, 2);
	_Atomic bool stop = false;
	struct writer writers[] = {{room, 0, &stop, 0}, {room, 1, &stop, 0}};
	pthread_t threads[2];
	uint64_t torn = 0;

	(void)state;
	for (int i = 0; i < 2; i++)
		assert_int_equal(
			pthread_create(&threads[i], NULL, write_until_stopped, &writers[i]), 0);
	for (uint64_t i = 0; i < RACES(200000) || writers[0].puts < RACES(500000) ||
	                     writers[1].puts < RACES(500000);
	     i++) {
		struct waiting_device found[16];
		struct room_walk walk;

		room_walk_start(room, &walk, i);
		for (size_t count = room_walk_next(room, &walk, 0, 16, found); count > 0; count--)
			torn += !is_whole(&found[count - 1]);
		if (find(room, i % 12, found))
			torn += !is_whole(found) || id_number(&found->id) != i % 12;
	}
	stop = true;
	for (int i = 0; i < 2; i++)
		pthread_join(threads[i], NULL);
	assert_int_equal(torn, 0);
	assert_in_range(waiting_room_count(room, 0), 1, 12);
	waiting_room_destroy(room);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_device_waits_as_it_last_came_until_its_time),
		cmocka_unit_test(the_newest_shard_wins_and_the_device_counts_once),
		cmocka_unit_test(newcomers_do_not_bring_back_a_device_that_left),
		cmocka_unit_test(it_evicts_just_when_every_slot_is_waiting),
		cmocka_unit_test(eviction_favours_no_part_of_the_room),
		cmocka_unit_test(a_small_fleet_keeps_the_walk_short),
		cmocka_unit_test(any_guess_at_a_slot_is_harmless),
		cmocka_unit_test(a_large_room_is_counted_from_a_sample),
		cmocka_unit_test(it_knows_its_size_and_refuses_nonsense),
		cmocka_unit_test(a_reader_never_sees_a_torn_slot),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
