/* Both engines against box_holds(), on boxes that no condition's text would easily give. */
#include "tests/shm/draw.h"

#include <float.h>
#include <stdlib.h>

#include "shm/match/layout.h"

#define DEVICES 20

/* Where a world with sets has them. It bounds none of these values. */
#define FIRST_TEXT 4
#define TEXTS 3
#define TAGS_AT (FIRST_TEXT + TEXTS)

#define SETS 300

/* How a world's numbers are spread. */
enum spread {
	ODD,
	EVEN,
	GEOMETRIC,
	VAST,
	TINY,
	BUNCHED,
	MOSTLY_ONE,
	SPREADS
};

struct world {
	uint64_t random;
	uint32_t bounded;  /* a bit for each value that boxes may bound */
	uint64_t runtimes; /* those that boxes may need */
	uint64_t numbers;  /* how many ordinary numbers there are */
	enum spread spread;
	bool closed; /* every range has two ordinary numbers as its ends */

	uint64_t words;     /* how many texts or tags an attribute has; 0 in a world without sets */
	uint64_t texts;     /* how many attributes boxes may test */
	uint64_t set_size;  /* at most */
	uint64_t tag_tests; /* in a box, at most */
	struct hash_set *sets[TEXTS + 1][SETS];
	bool has_many_tags; /* some devices do, which sends their burst another way */
	bool has_draws;
	size_t checked_indexes; /* so far */
	size_t sharing_indexes;
};

static double hash_of_word(unsigned attribute, uint64_t word)
{
	uint64_t random = word * 32 + attribute;

	return (double)(draw(&random) >> 11) + 1;
}

static int ascending(const void *a, const void *b)
{
	return (*(const double *)a > *(const double *)b) -
	       (*(const double *)a < *(const double *)b);
}

static struct hash_set *draw_hash_set(struct world *world, unsigned attribute)
{
	size_t size = 1 + draw_below(&world->random, world->set_size);
	struct hash_set *set = calloc(1, sizeof(*set) + size * sizeof(double));

	for (size_t i = 0; i < size; i++)
		set->hashes[i] = hash_of_word(attribute, draw_below(&world->random, world->words));
	qsort(set->hashes, size, sizeof(double), ascending);
	for (size_t i = 0; i < size; i++)
		if (i == 0 || set->hashes[i] != set->hashes[i - 1])
			set->hashes[set->count++] = set->hashes[i];
	return set;
}

/* Half are among a few sets, so that neighbouring boxes share some. */
static struct set_test draw_test(struct world *world, unsigned attribute, bool may_negate)
{
	uint64_t choices = draw(&world->random) % 2 ? 3 : SETS;
	struct hash_set **set =
		&world->sets[attribute - FIRST_TEXT][draw_below(&world->random, choices)];

	if (*set == NULL)
		*set = draw_hash_set(world, attribute);
	return (struct set_test){*set, attribute, attribute == TAGS_AT,
	                         may_negate && draw(&world->random) % 2};
}

static struct set_tests *draw_tests(struct world *world)
{
	size_t tag_tests = draw_below(&world->random, world->tag_tests + 1);
	struct set_tests *tests =
		calloc(1, sizeof(*tests) + (TEXTS + tag_tests) * sizeof(struct set_test));

	for (unsigned attribute = FIRST_TEXT; attribute < FIRST_TEXT + world->texts; attribute++)
		if (draw_below(&world->random, 3) == 0)
			tests->each[tests->count++] = draw_test(world, attribute, true);
	for (size_t i = 0; i < tag_tests; i++)
		tests->each[tests->count++] = draw_test(world, TAGS_AT, i + 1 == tag_tests);
	if (tests->count > 0)
		return tests;
	free(tests);
	return NULL;
}

static void free_sets(struct world *world, struct box *boxes, uint32_t box_count)
{
	for (uint32_t box = 0; box < box_count; box++)
		free((void *)boxes[box].tests);
	for (size_t i = 0; i <= TEXTS; i++)
		for (size_t set = 0; set < SETS; set++)
			free(world->sets[i][set]);
	memset(world->sets, 0, sizeof(world->sets));
}

/* Some are named by no set. A device may also send 0, which no hash is. */
static double draw_word(struct world *world, unsigned attribute)
{
	if (draw_below(&world->random, 8) == 0)
		return draw(&world->random) % 2 ? VALUE_MISSING : 0;
	return hash_of_word(attribute, draw_below(&world->random, world->words + 2));
}

static void draw_words(struct world *world, struct device_profile *profile)
{
	for (unsigned attribute = FIRST_TEXT; attribute < TAGS_AT; attribute++)
		profile->values[attribute] = draw_word(world, attribute);
	profile->tag_count = draw_below(&world->random, TAG_ROWS_MIN + 1);
	if (world->has_many_tags && draw_below(&world->random, 4) == 0)
		profile->tag_count += DEVICE_TAGS_MAX - TAG_ROWS_MIN;
	for (size_t i = 0; i < DEVICE_TAGS_MAX; i++)
		profile->tags[i] = draw_word(world, TAGS_AT);
}

/* Gives the device a member of each of the box's sets, whether the box wants that or not. */
static void move_into_sets(struct world *world, struct device_profile *profile,
                           const struct set_tests *tests)
{
	profile->tag_count = 0;
	for (const struct set_test *test = tests->each; test < tests->each + tests->count; test++) {
		double hash = test->set->hashes[draw_below(&world->random, test->set->count)];

		if (draw_below(&world->random, test->is_negated ? 2 : 8) == 0)
			continue;
		if (test->is_tags)
			profile->tags[profile->tag_count++] = hash;
		else
			profile->values[test->attribute] = hash;
	}
}

/* A device's id is the bits of its first values, so that it need not be passed around. */
static struct device_id id_of(const struct device_profile *profile)
{
	struct device_id id = {{0}};

	memcpy(id.bytes, profile->values, sizeof(id.bytes));
	return id;
}

static double draw_ordinary(struct world *world)
{
	uint64_t step = draw_below(&world->random, world->numbers);
	double share = (double)step / (double)world->numbers;

	switch (world->spread) {
	case GEOMETRIC:
		return exp(20 * share);
	case VAST:
		return (2 * share - 1) * (DBL_MAX / 1.001);
	case TINY:
		return ((double)step - 10) * DBL_TRUE_MIN;
	case BUNCHED:
		return (double)(step % 3) * 1e7 + share / 1000;
	case MOSTLY_ONE:
		return step % 4 == 0 ? 0.5 : share;
	default:
		return (double)step / 10 - 1;
	}
}

static double draw_number(struct world *world)
{
	static const double odd[] = {0.0, -0.0, DBL_MIN, -1e300, 1e300, 20261224, 20261225, 8.1};
	double number = draw_ordinary(world);

	if (world->spread == ODD && draw_below(&world->random, 16) == 0)
		number = odd[draw_below(&world->random, sizeof(odd) / sizeof(odd[0]))];
	if (!world->closed && draw_below(&world->random, 4) == 0)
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
	const double *range = ranges[world->closed ? 2 : draw_below(&world->random, 8)];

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
	if (world->words > 0)
		box.tests = draw_tests(world);
	if (world->has_draws && draw_below(&world->random, 8) != 0)
		box.draws =
			(struct draw_range){draw(&world->random) | 1,
		                            draw(&world->random) % 2 * (draw(&world->random) / 2),
		                            draw(&world->random)};
	return box;
}

static struct device_profile draw_profile(struct world *world)
{
	struct device_profile profile = {0};

	for (int i = 0; i < 2; i++)
		profile.runtimes |= draw(&world->random);
	for (int i = 0; i < DEVICE_VALUES; i++)
		profile.values[i] = draw(&world->random) % 8 ? draw_number(world) : VALUE_MISSING;
	if (world->words > 0)
		draw_words(world, &profile);
	return profile;
}

static bool has(const uint64_t *set, uint32_t box)
{
	return set[box / 64] >> box % 64 & 1;
}

/* Returns how many boxes matched. */
static size_t check_device(const struct match_index *index, const struct box *boxes,
                           uint32_t box_count, const uint64_t *set,
                           const struct match_query *in_burst)
{
	const struct device_profile *profile = in_burst->profile;
	const _Atomic uint64_t *shared = (const _Atomic uint64_t *)set;
	uint64_t *found = test_calloc(match_set_words(box_count), sizeof(*found));
	struct device_id id = id_of(profile);
	struct match_query query;
	size_t matches = 0;
	uint32_t from = 0;

	match_prepare(index, &id, profile, &query);
	assert_int_equal(in_burst->first, match_next(index, &query, shared, 0));
	match_collect(index, &query, shared, found);
	for (uint32_t box = 0; box < box_count; box++) {
		bool holds = box_holds(&boxes[box], profile);
		bool draws = draw_range_has(&boxes[box].draws, query.draw_hash);

		assert_int_equal(match_box_holds(index, box, profile), holds);
		assert_true(!holds || match_box_draws(index, box, &id) == draws);
		assert_true(has(set, box) || !has(found, box));
		if (!holds || !draws || !has(set, box))
			continue;
		assert_true(has(found, box));
		assert_int_equal(match_next(index, &query, shared, from), box);
		assert_int_equal(match_next(index, in_burst, shared, box), box);
		from = box + 1;
		matches++;
	}
	assert_int_equal(match_next(index, &query, shared, from), MATCH_NONE);
	assert_int_equal(match_next(index, &query, shared, MATCH_NONE), MATCH_NONE);
	test_free(found);
	return matches;
}

/* Nearly full, half full, or empty but for a few words. Bits past the last box must not be found.
 */
static uint64_t *draw_set(struct world *world, uint32_t box_count)
{
	size_t words = match_set_words(box_count);
	uint64_t *set = aligned_alloc(MATCH_SET_ALIGNMENT, words * sizeof(*set));
	uint64_t kind = draw_below(&world->random, 3);

	for (size_t word = 0; word < words; word++) {
		set[word] = draw(&world->random);
		for (int i = 0; i < 3 && kind == 0; i++)
			set[word] |= draw(&world->random);
		if (kind == 1 && draw_below(&world->random, 16) != 0)
			set[word] = 0;
	}
	return set;
}

/* Puts a device on a box's corner, or just off it. */
static void move_to_corner(struct world *world, struct device_profile *profile,
                           const struct box *box)
{
	for (int i = 0; i < DEVICE_VALUES; i++) {
		bool low = draw(&world->random) % 2;
		double value = low ? box->low[i] : box->high[i];

		if (draw_below(&world->random, 8) == 0)
			value = nextafter(value, low ? -INFINITY : INFINITY);
		if (isfinite(value))
			profile->values[i] = value;
	}
	if (box->tests != NULL)
		move_into_sets(world, profile, box->tests);
}

static bool shares_rows(const struct set_table *table)
{
	return table->step != 0 && set_table_row(table, &(double){0}) != table->empty_row;
}

static size_t check_world(struct region *region, struct world *world, uint32_t box_count)
{
	uint64_t *set = draw_set(world, box_count);
	struct box *boxes = calloc(box_count + 1, sizeof(*boxes));
	size_t matches = 0;

	for (uint32_t box = 0; box < box_count; box++)
		boxes[box] = draw_box(world);
	for (int engine = MATCH_FASTEST; engine <= MATCH_PORTABLE; engine++) {
		struct match_index *index =
			match_index_build(region, boxes, box_count, engine, NULL);
		struct device_profile profiles[DEVICES];
		struct match_query queries[DEVICES];

		assert_non_null(index);
		world->checked_indexes += index->checks != NULL;
		world->sharing_indexes += shares_rows(&index->texts[0]);
		memset(queries, 0xff, sizeof(queries));
		for (int i = 0; i < DEVICES; i++) {
			profiles[i] = draw_profile(world);
			if (i % 2 == 0 && box_count > 0)
				move_to_corner(world, &profiles[i],
				               &boxes[draw_below(&world->random, box_count)]);

			struct device_id id = id_of(&profiles[i]);

			queries[i].profile = &profiles[i];
			if (match_has_draws(index))
				queries[i].draw_hash = draw_hash(&id);
		}
		match_burst(index, queries, DEVICES, (const _Atomic uint64_t *)set);
		for (int i = 0; i < DEVICES; i++)
			matches += check_device(index, boxes, box_count, set, &queries[i]);
		region_free(region, ARENA_PLANS, index);
	}
	free_sets(world, boxes, box_count);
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
	struct region *region = *state;
	struct world world = {.random = SEED};
	size_t matches = 0;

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
}

static void they_do_however_the_bounds_are_spread(void **state)
{
	static const uint32_t sizes[] = {9, 128, 400, 1024, 1025, 4100};
	static const uint32_t bounded[] = {0x2, 0xf, 0x1e000, 0x3f};
	struct world world = {.random = SEED};

	for (world.spread = EVEN; world.spread < SPREADS; world.spread++) {
		size_t matches = 0;

		for (size_t size = 0; size < sizeof(sizes) / sizeof(sizes[0]); size++) {
			for (size_t i = 0; i < 2 * sizeof(bounded) / sizeof(bounded[0]); i++) {
				world.bounded = bounded[i / 2];
				world.closed = i % 2;
				world.numbers = draw(&world.random) % 3 ? 100000 : 60;
				matches += check_world(*state, &world, sizes[size]);
			}
		}
		assert_true(matches > 10000);
	}
}

static void they_do_with_text_tags_and_draws(void **state)
{
	static const uint32_t sizes[] = {1, 65, 513, 1100, 5000};
	static const struct {
		uint64_t words;
		uint64_t set_size;
		uint64_t tag_tests;
	} kinds[] = {
		{0, 0, 0},
		{6, 3, 0},
		{6, 3, 1},
		{200, 80, TAG_LAYERS_MAX},
		{4, 3, TAG_LAYERS_MAX + 2},
		{1000000, 60, 2},
	};
	struct world world = {.random = SEED};

	for (size_t kind = 0; kind < sizeof(kinds) / sizeof(kinds[0]); kind++) {
		size_t matches = 0;

		world.words = kinds[kind].words;
		world.set_size = kinds[kind].set_size;
		world.tag_tests = kinds[kind].tag_tests;
		for (size_t i = 0; i < 6 * sizeof(sizes) / sizeof(sizes[0]); i++) {
			world.has_draws = i % 2;
			/* Two rows for a query, then four, and then many, with inexact axes. */
			world.texts = i / 2 % 3 == 0 ? 1 : TEXTS;
			world.has_many_tags = i / 2 % 3 == 2;
			world.bounded = world.has_many_tags ? 0x1000b : 0x1;
			world.runtimes = world.has_many_tags ? 0x101 : 0;
			world.numbers = world.has_many_tags ? 3000 : 20;
			matches += check_world(*state, &world, sizes[i / 6]);
		}
		assert_true(matches > 1000);
		/* The rows settle all but too many tests on tags, and too many words. */
		assert_int_equal(world.checked_indexes > 0, kind >= 4);
		assert_int_equal(world.sharing_indexes > 0, kind >= 5);
	}
}

struct cost {
	size_t bytes;
	size_t pauses;
	size_t in_vain; /* candidates for each device */
};

static void count_pause(void *cost)
{
	((struct cost *)cost)->pauses++;
}

/* Each job lists 1,000 texts that no other does, and has so many boxes. */
static struct cost cost_of_lists(struct region *region, uint32_t jobs, uint32_t boxes_each)
{
	uint32_t count = jobs * boxes_each;
	size_t words = match_set_words(count);
	struct world world = {.random = SEED};
	struct box *boxes = calloc(count, sizeof(*boxes));
	uint64_t *all = aligned_alloc(MATCH_SET_ALIGNMENT, words * sizeof(*all));
	uint64_t *found = malloc(words * sizeof(*found));
	struct cost cost = {0};

	for (uint32_t box = 0; box < count; box += boxes_each) {
		struct hash_set *set = malloc(sizeof(*set) + 1000 * sizeof(double));
		struct set_tests *tests = malloc(sizeof(*tests) + sizeof(struct set_test));

		for (set->count = 0; set->count < 1000; set->count++)
			set->hashes[set->count] =
				(double)(set->count << 42 | (draw(&world.random) >> 22 | 1));
		tests->count = 1;
		tests->each[0] = (struct set_test){.set = set};
		for (uint32_t i = box; i < box + boxes_each; i++) {
			boxes[i] = draw_box(&world);
			boxes[i].tests = tests;
		}
	}

	size_t before = region_used(region, ARENA_PLANS);
	struct match_index *index = match_index_build(region, boxes, count, MATCH_FASTEST,
	                                              &(struct match_progress){count_pause, &cost});

	cost.bytes = region_used(region, ARENA_PLANS) - before;
	memset(all, 0xff, words * sizeof(*all));
	for (uint32_t i = 0; i < DEVICES; i++) {
		uint32_t box = draw_below(&world.random, jobs) * boxes_each;
		struct device_profile profile = {
			.values = {boxes[box].tests->each[0].set->hashes[i]}};
		struct match_query query;

		memset(found, 0, words * sizeof(*found));
		match_prepare(index, &(struct device_id){0}, &profile, &query);
		match_collect(index, &query, (const _Atomic uint64_t *)all, found);
		assert_int_equal(match_next(index, &query, (const _Atomic uint64_t *)all, 0), box);
		for (size_t word = 0; word < words; word++)
			cost.in_vain += __builtin_popcountll(found[word]);
		cost.in_vain -= boxes_each;
	}
	cost.in_vain /= DEVICES;
	region_free(region, ARENA_PLANS, index);
	for (uint32_t box = 0; box < count; box += boxes_each) {
		free((void *)boxes[box].tests->each[0].set);
		free((void *)boxes[box].tests);
	}
	free(found);
	free(all);
	free(boxes);
	return cost;
}

static void long_lists_cost_in_proportion(void **state)
{
	struct cost few = cost_of_lists(*state, 512, 1);
	struct cost many = cost_of_lists(*state, 2048, 1);
	struct cost shared = cost_of_lists(*state, 32, 64);

	/* A text costs 8 bytes each in own rows, shared rows and its copy, and up to 24 in cells.
	 * A row for each would be 64 and 256 bytes alone. */
	assert_in_range(few.bytes, 1, 48 * 512 * 1000);
	assert_in_range(many.bytes, 1, 48 * 2048 * 1000);
	assert_in_range(many.in_vain, 0, 2048 / 32);
	/* The build pauses at least once for every 10,000 texts, and its work grows as they do. */
	assert_in_range(few.pauses, 512 / 10, 2 * 512);
	assert_in_range(many.pauses, 2048 / 10, 5 * few.pauses);
	/* A job's boxes pay for their list once. */
	assert_in_range(shared.bytes, 1, many.bytes / 8);
	assert_in_range(shared.pauses, 1, many.pauses / 8);
}

/* Returns the index of 1,000 ranges of the first value. */
static struct match_index *index_ranges(struct region *region, struct world *world,
                                        struct box boxes[1000], enum match_engine engine)
{
	world->bounded = 1;
	world->closed = true;
	for (uint32_t box = 0; box < 1000; box++)
		boxes[box] = draw_box(world);
	/* One range starts at the greatest bound of all, where a grid ends. */
	for (uint32_t box = 0; box < 1000; box++)
		boxes[0].low[0] = fmax(boxes[0].low[0], nextafter(boxes[box].high[0], INFINITY));
	boxes[0].high[0] = INFINITY;
	return match_index_build(region, boxes, 1000, engine, NULL);
}

/* Returns the least value whose cell is `cell` or a later one, by halving. */
static double start_of_cell(const struct grid *grid, size_t cell)
{
	double below = nextafter(grid->low, -INFINITY);
	double start = grid->high;

	while (nextafter(below, INFINITY) < start) {
		double middle = fmax(below / 2 + start / 2, nextafter(below, INFINITY));

		middle = fmin(middle, nextafter(start, -INFINITY));
		*(grid_cell(grid, middle) < cell ? &below : &start) = middle;
	}
	return start;
}

static void a_device_on_either_side_of_any_cell_s_edge_finds_its_boxes(void **state)
{
	static const struct {
		enum spread spread;
		uint32_t numbers;
		enum axis_lookup lookup;
	} cases[] = {
		{EVEN, 100000, LOOKUP_CELL},
		{GEOMETRIC, 100000, LOOKUP_CELL},
		{EVEN, 60, LOOKUP_CELL_AND_CUTS},
		{MOSTLY_ONE, 100000, LOOKUP_CELL_AND_CUTS},
	};
	static struct box boxes[1000];

	for (size_t i = 0; i < 2 * sizeof(cases) / sizeof(cases[0]); i++) {
		struct world world = {.random = SEED,
		                      .spread = cases[i / 2].spread,
		                      .numbers = cases[i / 2].numbers};
		struct match_index *index = index_ranges(*state, &world, boxes, i % 2);
		const struct grid *grid = &index->axes[0].grid;
		uint64_t *set = draw_set(&world, 1000);

		set[0] |= 1;
		assert_int_equal(index->axes[0].lookup, cases[i / 2].lookup);
		for (size_t cell = 1; cell <= grid->last_cell; cell++) {
			double start = start_of_cell(grid, cell);
			struct device_profile sides[] = {{.values = {start}},
			                                 {.values = {nextafter(start, -INFINITY)}}};
			struct match_query queries[] = {{.profile = &sides[0]},
			                                {.profile = &sides[1]}};

			match_burst(index, queries, 2, (const _Atomic uint64_t *)set);
			check_device(index, boxes, 1000, set, &queries[0]);
			check_device(index, boxes, 1000, set, &queries[1]);
		}
		free(set);
		region_free(*state, ARENA_PLANS, index);
	}
}

/* Each box that is collected in vain costs a search an exact check. */
static void few_boxes_are_checked_in_vain(void **state)
{
	static struct box boxes[1000];
	alignas(MATCH_SET_ALIGNMENT) uint64_t set[16];

	memset(set, 0xff, sizeof(set));
	for (enum spread spread = EVEN; spread < SPREADS; spread++) {
		struct world world = {.random = SEED, .spread = spread, .numbers = 100000};
		struct match_index *index = index_ranges(*state, &world, boxes, MATCH_FASTEST);
		size_t in_vain = 0;

		for (int device = 0; device < 200; device++) {
			struct device_profile profile = {.values = {draw_number(&world)}};
			struct match_query query;
			uint64_t found[16] = {0};

			match_prepare(index, &(struct device_id){0}, &profile, &query);
			match_collect(index, &query, (const _Atomic uint64_t *)set, found);
			for (uint32_t box = 0; box < 1000; box++)
				in_vain += has(found, box) && !box_holds(&boxes[box], &profile);
		}
		/* An even share of the 2,000 bounds is 8 an interval, and a device is past half. */
		assert_in_range(in_vain / 200, 0, 12);
		region_free(*state, ARENA_PLANS, index);
	}
}

static int make_region(void **state)
{
	struct region_limits limits = {.bytes[ARENA_PLANS] = 1 << 30, .single_threaded = true};

	*state = region_create(&limits);
	return *state == NULL;
}

static int destroy_region(void **state)
{
	region_destroy(*state);
	return 0;
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_engines_find_just_the_boxes_that_hold),
		cmocka_unit_test(they_do_however_the_bounds_are_spread),
		cmocka_unit_test(they_do_with_text_tags_and_draws),
		cmocka_unit_test(long_lists_cost_in_proportion),
		cmocka_unit_test(a_device_on_either_side_of_any_cell_s_edge_finds_its_boxes),
		cmocka_unit_test(few_boxes_are_checked_in_vain),
	};

	return cmocka_run_group_tests(tests, make_region, destroy_region);
}
