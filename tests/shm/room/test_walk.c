/* Whom a walk finds first must not depend on id, worker or place. Seeded, so never flaky. */
#include "tests/shm/draw.h"

#include "shm/room/waiting_room.h"

static void put(struct waiting_room *room, unsigned shard, uint64_t number, int64_t seen)
{
	struct waiting_device device = {.id = numbered_id(number), .seen = seen, .expires = 1000};

	waiting_room_put(room, shard, numbered_hash(number), &device);
}

/* Ids follow places. The shards are unequal, and every fifth device is in two of them. */
static struct waiting_room *make_fleet(uint64_t devices)
{
	struct waiting_room *room = waiting_room_create(3 * devices, 3, 4, false, SEED);

	for (uint64_t number = 0; number < devices; number++) {
		unsigned shard = number < devices * 6 / 10 ? 0 : 1 + (number >= devices * 9 / 10);

		put(room, shard, number, 1);
		if (number % 5 == 0)
			put(room, (shard + 1) % 3, number, 1 + (int64_t)number % 2);
	}
	return room;
}

static uint64_t next_device(const struct waiting_room *room, struct room_walk *walk)
{
	struct waiting_device found;

	while (room_walk_next(room, walk, 2, 1, &found) == 0)
		assert_false(room_walk_done(walk));
	return id_number(&found.id);
}

/* Pearson's statistic lies within four and a half standard deviations of its mean. */
static void assert_uniform(const unsigned *counts, size_t cells)
{
	double freedom = (double)cells - 1;
	double expected = 0;
	double statistic = 0;

	for (size_t i = 0; i < cells; i++)
		expected += counts[i] / (double)cells;
	for (size_t i = 0; i < cells; i++)
		statistic += pow(counts[i] - expected, 2) / expected;
	if (fabs(statistic - freedom) > 4.5 * sqrt(2 * freedom))
		fail_msg("chi-squared is %.1f, with %.0f degrees of freedom", statistic, freedom);
}

static void a_walk_finds_each_device_once_however_it_is_cut_up(void **state)
{
	uint64_t random = SEED;

	(void)state;
	for (uint64_t devices = 1; devices < 30000; devices += 1 + devices / 3) {
		struct waiting_room *room = make_fleet(devices);
		unsigned *times = test_calloc(devices, sizeof(*times));
		struct waiting_device found[100];
		struct room_walk walk;

		for (room_walk_start(room, &walk, devices); !room_walk_done(&walk);) {
			size_t count =
				room_walk_next(room, &walk, 2, draw_below(&random, 101), found);

			for (size_t i = 0; i < count; i++)
				times[id_number(&found[i].id)]++;
		}
		for (uint64_t number = 0; number < devices; number++)
			assert_int_equal(times[number], 1);
		test_free(times);
		waiting_room_destroy(room);
	}
}

static void each_device_is_as_likely_to_come_first(void **state)
{
	(void)state;
	for (uint64_t devices = 3; devices < 4000; devices *= 4) {
		struct waiting_room *room = make_fleet(devices);
		unsigned *firsts = test_calloc(devices, sizeof(*firsts));
		struct room_walk walk;

		for (uint64_t seed = 0; seed < 100000; seed++) {
			room_walk_start(room, &walk, seed);
			firsts[next_device(room, &walk)]++;
		}
		assert_uniform(firsts, devices);
		test_free(firsts);
		waiting_room_destroy(room);
	}
}

static void the_second_device_does_not_follow_from_the_first(void **state)
{
	enum {
		DEVICES = 12
	};
	struct waiting_room *room = make_fleet(DEVICES);
	unsigned pairs[DEVICES * (DEVICES - 1)] = {0};
	struct room_walk walk;

	(void)state;
	for (uint64_t seed = 0; seed < 200000; seed++) {
		room_walk_start(room, &walk, seed);

		uint64_t first = next_device(room, &walk);
		uint64_t second = next_device(room, &walk);

		pairs[first * (DEVICES - 1) + second - (second > first)]++;
	}
	assert_uniform(pairs, sizeof(pairs) / sizeof(pairs[0]));
	waiting_room_destroy(room);
}

/* Both by their stretch of the table, and by their ids' low digits. */
static void neighbours_in_a_long_walk_are_unrelated(void **state)
{
	enum {
		DEVICES = 160000,
		PARTS = 16
	};
	struct waiting_room *room = make_fleet(DEVICES);
	unsigned by_stretch[PARTS * PARTS] = {0};
	unsigned by_digit[PARTS * PARTS] = {0};
	struct room_walk walk;

	(void)state;
	for (uint64_t seed = 0; seed < 50; seed++) {
		room_walk_start(room, &walk, seed);
		for (int pair = 0; pair < 2000; pair++) {
			uint64_t first = next_device(room, &walk);
			uint64_t second = next_device(room, &walk);

			by_stretch[first * PARTS / DEVICES * PARTS + second * PARTS / DEVICES]++;
			by_digit[first % PARTS * PARTS + second % PARTS]++;
		}
	}
	assert_uniform(by_stretch, sizeof(by_stretch) / sizeof(by_stretch[0]));
	assert_uniform(by_digit, sizeof(by_digit) / sizeof(by_digit[0]));
	waiting_room_destroy(room);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_walk_finds_each_device_once_however_it_is_cut_up),
		cmocka_unit_test(each_device_is_as_likely_to_come_first),
		cmocka_unit_test(the_second_device_does_not_follow_from_the_first),
		cmocka_unit_test(neighbours_in_a_long_walk_are_unrelated),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
