/* Both engines against box_holds(), on boxes that no condition's text would easily give. */
#include "tests/shm/draw.h"

#include <float.h>
#include <stdlib.h>

#include "shm/match/match_index.h"

struct world {
	uint64_t random;
	uint32_t bounded;  /* a bit for each value that boxes may bound */
	uint64_t runtimes; /* those that boxes may need */
	uint64_t numbers;  /* how many ordinary numbers there are */
};

static double draw_number(struct world *world)
{
	static const double odd[] = {0.0, -0.0, DBL_MIN, -1e300, 1e300, 20261224, 20261225, 8.1};
	double number = (double)draw_below(&world->random, world->numbers) / 10 - 1;

	if (draw_below(&world->random, 16) == 0)
		number = odd[draw_below(&world->random, sizeof(odd) / sizeof(odd[0]))];
	if (draw_below(&world->random, 4) == 0)
		return nextafter(number, draw(&world->random) % 2 ? INFINITY : -INFINITY);
	return number;
}

static void draw_range(struct world *world, double *low, double *high)
{
	double a = draw_number(world);
	double b = draw_number(world);
	const double ranges[][2] = {
		{a, INFINITY}, {-DBL_MAX, a},  {fmin(a, b), fmax(a, b)},
		{a, b},        {-INFINITY, a}, {-INFINITY, -INFINITY},
		{a, DBL_MAX},  {a, a},
	};
	const double *range = ranges[draw_below(&world->random, 8)];

	*low = range[0];
	*high = range[1];
}

static struct box draw_box(struct world *world)
{
	struct box box = {.runtimes = world->runtimes};
	int bounded = __builtin_popcount(world->bounded);

	for (int i = 0; i < 3; i++)
		box.runtimes &= draw(&world->random);
	for (int i = 0; i < DEVICE_VALUES; i++) {
		box.low[i] = -INFINITY;
		box.high[i] = INFINITY;
		if ((world->bounded >> i & 1) && draw_below(&world->random, bounded) < 3)
			draw_range(world, &box.low[i], &box.high[i]);
	}
	return box;
}

static struct device_profile draw_profile(struct world *world)
{
	struct device_profile profile = {0};

	for (int i = 0; i < 2; i++)
		profile.runtimes |= draw(&world->random);
	for (int i = 0; i < DEVICE_VALUES; i++)
		profile.values[i] = draw(&world->random) % 8 ? draw_number(world) : VALUE_MISSING;
	return profile;
}

static bool has(const uint64_t *set, uint32_t box)
{
	return set[box / 64] >> box % 64 & 1;
}

/* Returns how many boxes matched. */
static size_t check_device(const struct match_index *index, const struct box *boxes,
                           uint32_t box_count, const uint64_t *set,
                           const struct device_profile *profile)
{
	const _Atomic uint64_t *shared = (const _Atomic uint64_t *)set;
	uint64_t *found = test_calloc(match_set_words(box_count), sizeof(*found));
	struct match_query alone = {.profile = profile};
	struct match_query query;
	size_t matches = 0;
	uint32_t from = 0;

	match_prepare(index, profile, &query);
	match_burst(index, &alone, 1, shared);
	assert_int_equal(alone.first, match_next(index, &query, shared, 0));
	match_collect(index, &query, shared, found);
	for (uint32_t box = 0; box < box_count; box++) {
		bool holds = box_holds(&boxes[box], profile);

		assert_int_equal(match_box_holds(index, box, profile), holds);
		assert_true(has(set, box) || !has(found, box));
		if (!holds || !has(set, box))
			continue;
		assert_true(has(found, box));
		assert_int_equal(match_next(index, &query, shared, from), box);
		assert_int_equal(match_next(index, &query, shared, box), box);
		from = box + 1;
		matches++;
	}
	assert_int_equal(match_next(index, &query, shared, from), MATCH_NONE);
	assert_int_equal(match_next(index, &query, shared, MATCH_NONE), MATCH_NONE);
	test_free(found);
	return matches;
}

static size_t check_world(struct region *region, struct world *world, uint32_t box_count)
{
	size_t words = match_set_words(box_count);
	uint64_t *set = aligned_alloc(MATCH_SET_ALIGNMENT, words * sizeof(*set));
	struct box *boxes = calloc(box_count + 1, sizeof(*boxes));
	uint64_t sparseness = 1 + draw_below(&world->random, 2) * 15;
	size_t matches = 0;

	for (uint32_t box = 0; box < box_count; box++)
		boxes[box] = draw_box(world);
	/* With stray bits past the last box, which must never be found. */
	for (size_t word = 0; word < words; word++)
		set[word] = draw_below(&world->random, sparseness) == 0 ? draw(&world->random) : 0;
	for (int engine = MATCH_FASTEST; engine <= MATCH_PORTABLE; engine++) {
		struct match_index *index = match_index_build(region, boxes, box_count, engine);

		assert_non_null(index);
		for (int device = 0; device < 20; device++) {
			struct device_profile profile = draw_profile(world);

			matches += check_device(index, boxes, box_count, set, &profile);
		}
		region_free(region, ARENA_PLANS, index);
	}
	free(boxes);
	free(set);
	return matches;
}

static void both_engines_find_just_the_boxes_that_hold(void **state)
{
	static const uint32_t sizes[] = {0,   1,   63,  64,   65,   255,  256,
	                                 257, 512, 513, 1000, 5000, 20000};
	static const uint32_t bounded[] = {0, 0x1, 0xf, 0x10000, 0x1a421, 0x1ffff};
	static const uint64_t runtimes[] = {0, 0x5, 0x8000000000100fff};
	struct region_limits limits = {.bytes[ARENA_PLANS] = 1 << 30, .single_threaded = true};
	struct region *region = region_create(&limits);
	struct world world = {.random = SEED};
	size_t matches = 0;

	(void)state;
	for (size_t size = 0; size < sizeof(sizes) / sizeof(sizes[0]); size++) {
		for (size_t i = 0; i < sizeof(bounded) / sizeof(bounded[0]); i++) {
			for (size_t j = 0; j < sizeof(runtimes) / sizeof(runtimes[0]); j++) {
				world.bounded = bounded[i];
				world.runtimes = runtimes[j];
				world.numbers = draw(&world.random) % 2 ? 20 : 3000;
				matches += check_world(region, &world, sizes[size]);
			}
		}
	}
	assert_true(matches > 100000);
	region_destroy(region);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_engines_find_just_the_boxes_that_hold),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
