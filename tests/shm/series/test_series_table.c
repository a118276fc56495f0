#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <pthread.h>

#include "shm/base/device_hash.h"
#include "shm/memory/rcu.h"
#include "shm/shm.h"

#define SEED 7

static int set_up(void **state)
{
	*state = shm_create(&(struct shm_options){.workers = 1, .hash_seed = SEED});
	return *state == NULL;
}

static int tear_down(void **state)
{
	shm_destroy(*state);
	return 0;
}

static struct participant numbered(uint32_t number)
{
	struct participant participant = {.count = 1, .round = 5, .job = 9, .time = number};

	memcpy(participant.device.bytes, &number, sizeof(number));
	return participant;
}

static void add(struct series_table *table, uint32_t series, uint32_t number)
{
	struct participant participant = numbered(number);

	assert_int_equal(series_table_put(table, series, &participant), number);
}

static enum series_bar bar(const struct series_table *table, struct series_limits limits,
                           uint32_t round, uint32_t number)
{
	struct device_id id = numbered(number).device;
	uint32_t last_job;

	return series_table_bars(table, &limits, round, &id, device_hash(SEED, &id), &last_job);
}

static const struct series_limits once = {.series = 1, .max_participation = 1};

static void every_size_finds_its_devices_in_48_bytes_each(void **state)
{
	struct series_table *table = ((struct shm *)*state)->series;

	for (uint32_t count = 0; count < 120000; count++) {
		size_t foreseen = series_table_bytes(table) + series_table_next_bytes(table, 1);

		assert_int_equal(bar(table, once, 1, count), BAR_NONE);
		add(table, 1, count);
		assert_int_equal(bar(table, once, 1, count), BAR_PARTICIPATION);
		assert_int_equal(
			series_table_find(table, 1,
		                          (struct device_id[]){numbered(count / 3).device}),
			count / 3);
		assert_true(series_table_bytes(table) <= foreseen);
		assert_true(count < 5000 || series_table_bytes(table) <= (size_t)48 * count);
	}
	series_table_remove(table, 1);
	assert_int_equal(series_table_bytes(table), 0);
	assert_int_equal(bar(table, once, 1, 0), BAR_NONE);
}

static void each_limit_bars_just_what_it_says(void **state)
{
	struct series_table *table = ((struct shm *)*state)->series;
	struct series_limits apart = {.series = 1, .min_separation = 2};
	struct series_limits outside = {.excluded_count = 2, .excluded = {3, 1}};
	struct participant held = {.device = numbered(1).device};

	add(table, 1, 0);
	series_table_put(table, 1, &held);
	assert_int_equal(
		bar(table, (struct series_limits){.series = 1, .max_participation = 2}, 6, 0),
		BAR_NONE);
	assert_int_equal(bar(table, apart, 4, 0), BAR_SEPARATION);
	assert_int_equal(bar(table, apart, 5, 0), BAR_NONE);
	assert_int_equal(bar(table, apart, 7, 0), BAR_SEPARATION);
	assert_int_equal(bar(table, apart, 8, 0), BAR_NONE);
	assert_int_equal(bar(table, outside, 0, 0), BAR_EXCLUDED);
	assert_int_equal(bar(table, outside, 0, 1), BAR_NONE);
	assert_int_equal(bar(table, apart, 1, 1), BAR_NONE);
}

static void a_walk_meets_all_that_stays_while_series_come_and_go(void **state)
{
	/* These share a bucket. */
	static const uint32_t ids[] = {32769, 1, 49153, 2};
	struct series_table *table = ((struct shm *)*state)->series;
	struct series_cursor cursor = {0};
	struct participant met;
	uint32_t sums[2] = {0};

	for (size_t i = 0; i < sizeof(ids) / sizeof(*ids); i++)
		for (uint32_t number = 0; number < 100; number++)
			add(table, ids[i], number);
	while (series_table_step(table, &cursor, &met)) {
		if (cursor.series == 32769 && met.time == 50) {
			series_table_remove(table, 32769);
			add(table, 16385, 0);
		}
		sums[0] += cursor.series == 49153 ? met.time : 0;
		sums[1] += cursor.series <= 2 ? met.time : 0;
	}
	assert_int_equal(sums[0], 4950);
	assert_int_equal(sums[1], 2 * 4950);
}

struct race {
	struct shm *shm;
	_Atomic uint32_t added;
	_Atomic bool is_over;
	_Atomic uint32_t looks;
	uint32_t misses;
};

static void *look_up(void *argument)
{
	struct race *race = argument;

	rcu_register_thread();
	while (!race->is_over) {
		uint32_t added = race->added;

		race->misses +=
			bar(race->shm->series, once, 1, race->looks++ * 7919 % added) == BAR_NONE;
		rcu_quiescent_state();
	}
	rcu_unregister_thread();
	return NULL;
}

static void a_reader_misses_nobody_while_the_index_grows(void **state)
{
	struct race race = {.shm = *state, .added = 1};
	pthread_t reader;

	add(race.shm->series, 1, 0);
	pthread_create(&reader, NULL, look_up, &race);
	while (race.looks == 0)
		sched_yield();
	for (; race.added < 60000; race.added++) {
		add(race.shm->series, 1, race.added);
		region_flush(race.shm->region);
	}
	race.is_over = true;
	pthread_join(reader, NULL);
	assert_int_equal(race.misses, 0);
}

#define table_test(test) cmocka_unit_test_setup_teardown(test, set_up, tear_down)

int main(void)
{
	const struct CMUnitTest tests[] = {
		table_test(every_size_finds_its_devices_in_48_bytes_each),
		table_test(each_limit_bars_just_what_it_says),
		table_test(a_walk_meets_all_that_stays_while_series_come_and_go),
		table_test(a_reader_misses_nobody_while_the_index_grows),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
