#include "tests/shm/draw.h"

#include <unistd.h>

#include "shm/memory/rcu.h"
#include "shm/table/device_table.h"

#define READERS 3
#define STEADY_DEVICES 64

struct fixture {
	struct region *region;
	struct device_table *table;
	_Atomic bool stop;
	_Atomic uint64_t reads;
	_Atomic uint64_t faults;
};

static void open_table(struct fixture *fixture, size_t bytes, bool single_threaded)
{
	struct region_limits limits = {.bytes[ARENA_DEVICES] = bytes,
	                               .single_threaded = single_threaded};

	*fixture = (struct fixture){.region = region_create(&limits)};
	fixture->table = device_table_create(fixture->region);
	assert_non_null(fixture->table);
}

static void close_table(struct fixture *fixture)
{
	device_table_destroy(fixture->table);
	region_flush(fixture->region);
	rcu_barrier();
	assert_int_equal(region_used(fixture->region, ARENA_DEVICES), 0);
	region_destroy(fixture->region);
}

static bool put_hashed(struct fixture *fixture, uint64_t number, uint64_t hash, uint64_t serial,
                       enum lease_state lease_state)
{
	struct device_entry *entry = device_entry_create(fixture->table, 1);

	if (entry == NULL)
		return false;
	entry->id = numbered_id(number);
	entry->leases[0].token = (struct lease_token){serial, serial ^ number};
	entry->leases[0].state = lease_state;
	device_table_put(fixture->table, entry, hash);
	return true;
}

static bool put(struct fixture *fixture, uint64_t number, uint64_t serial)
{
	return put_hashed(fixture, number, numbered_hash(number), serial, LEASE_RUNNING);
}

static struct device_entry *find(const struct fixture *fixture, uint64_t number)
{
	struct device_id id = numbered_id(number);

	return device_table_find(fixture->table, &id, numbered_hash(number));
}

static void drop(struct fixture *fixture, uint64_t number)
{
	struct device_id id = numbered_id(number);

	device_table_remove(fixture->table, &id, numbered_hash(number));
}

static void it_agrees_with_an_array_as_it_grows(void **state)
{
	enum {
		DEVICES = 100000
	};
	uint64_t *serials = test_calloc(DEVICES, sizeof(*serials));
	uint64_t random = SEED;
	struct fixture fixture;
	size_t count = 0;

	(void)state;
	open_table(&fixture, 64 << 20, true);
	for (uint64_t step = 1; step <= 4 * (uint64_t)DEVICES; step++) {
		uint64_t number = draw_below(&random, DEVICES);

		serials[number] = draw_below(&random, 4) == 0 ? 0 : step;
		if (serials[number] == 0)
			drop(&fixture, number);
		else
			assert_true(put(&fixture, number, step));
	}
	for (uint64_t number = 0; number < DEVICES; number++) {
		const struct device_entry *entry = find(&fixture, number);

		assert_int_equal(entry == NULL ? 0 : entry->leases[0].token.serial,
		                 serials[number]);
		count += entry != NULL;
	}
	assert_int_equal(device_table_count(fixture.table), count);
	close_table(&fixture);
	test_free(serials);
}

/* More of them than the filter's counters can count. */
static void devices_with_one_hash_are_told_apart(void **state)
{
	struct fixture fixture;

	(void)state;
	open_table(&fixture, 1 << 20, true);
	for (uint64_t number = 0; number < 40; number++)
		assert_true(put_hashed(&fixture, number, 1234, number, LEASE_RUNNING));
	for (uint64_t number = 0; number < 40; number++) {
		struct device_id id = numbered_id(number);
		const struct device_entry *entry = device_table_find(fixture.table, &id, 1234);

		assert_non_null(entry);
		assert_int_equal(entry->leases[0].token.serial, number);
		device_table_remove(fixture.table, &id, 1234);
		assert_null(device_table_find(fixture.table, &id, 1234));
	}
	close_table(&fixture);
}

static void heard_lasts_as_long_as_the_lease_and_its_state(void **state)
{
	struct fixture fixture;

	(void)state;
	open_table(&fixture, 1 << 20, true);
	put(&fixture, 1, 10);
	find(&fixture, 1)->heard = 500;
	put(&fixture, 1, 10);
	assert_int_equal(find(&fixture, 1)->heard, 500);
	put(&fixture, 1, 11);
	assert_int_equal(find(&fixture, 1)->heard, 0);
	find(&fixture, 1)->heard = 600;
	put_hashed(&fixture, 1, numbered_hash(1), 11, LEASE_HELD);
	assert_int_equal(find(&fixture, 1)->heard, 0);
	close_table(&fixture);
}

static void a_full_arena_refuses_entries_and_loses_none(void **state)
{
	struct fixture fixture;
	uint64_t count = 0;

	(void)state;
	open_table(&fixture, 1200000, true);
	while (put(&fixture, count, count))
		count++;
	assert_in_range(count, 7000, 9375);
	for (uint64_t number = 0; number < count; number++)
		assert_non_null(find(&fixture, number));
	drop(&fixture, 0);
	assert_true(put(&fixture, count, count));
	close_table(&fixture);
}

static void it_takes_entries_that_it_has_no_space_to_grow_for(void **state)
{
	enum {
		DEVICES = 20000
	};
	struct device_entry **entries = test_calloc(DEVICES, sizeof(*entries));
	struct fixture fixture;

	(void)state;
	open_table(&fixture, 4 << 20, true);
	for (uint64_t number = 0; number < DEVICES; number++) {
		entries[number] = device_entry_create(fixture.table, 1);
		entries[number]->id = numbered_id(number);
	}

	void **filler = NULL;

	for (void **next; (next = region_alloc(fixture.region, ARENA_DEVICES, 1024, 64));
	     filler = next)
		*next = filler;
	for (uint64_t number = 0; number < DEVICES; number++)
		device_table_put(fixture.table, entries[number], numbered_hash(number));
	for (uint64_t number = 0; number < DEVICES; number++)
		assert_ptr_equal(find(&fixture, number), entries[number]);
	for (void **next; filler != NULL; filler = next) {
		next = *filler;
		region_free(fixture.region, ARENA_DEVICES, filler);
	}
	close_table(&fixture);
	test_free(entries);
}

static bool is_sound(const struct device_entry *entry, uint64_t number)
{
	return entry != NULL && id_number(&entry->id) == number &&
	       entry->leases[0].token.secret == (entry->leases[0].token.serial ^ number);
}

/* Holds its entries over a pause, in which one that was freed too early would be reused. */
static void *read_steady_devices(void *argument)
{
	struct fixture *fixture = argument;
	const struct device_entry *held[STEADY_DEVICES];

	rcu_register_thread();
	for (uint64_t burst = 0; !fixture->stop; burst++) {
		for (uint64_t number = 0; number < STEADY_DEVICES; number++)
			held[number] = find(fixture, number);
		if (burst % 64 == 0)
			usleep(200);
		for (uint64_t number = 0; number < STEADY_DEVICES; number++)
			if (!is_sound(held[number], number))
				fixture->faults++;
		fixture->reads++;
		rcu_quiescent_state();
	}
	rcu_unregister_thread();
	return NULL;
}

static void readers_never_miss_an_entry_or_see_one_freed(void **state)
{
	enum {
		PASSING_DEVICES = 200000
	};
	pthread_t readers[READERS];
	uint64_t random = SEED;
	struct fixture fixture;

	(void)state;
	open_table(&fixture, 1 << 30, false);
	for (uint64_t number = 0; number < STEADY_DEVICES; number++)
		put(&fixture, number, 0);
	for (int i = 0; i < READERS; i++)
		assert_int_equal(pthread_create(&readers[i], NULL, read_steady_devices, &fixture),
		                 0);
	for (uint64_t step = 1; step < RACES(400000) || fixture.reads < RACES(10000); step++) {
		put(&fixture, draw_below(&random, STEADY_DEVICES), step);
		put(&fixture, STEADY_DEVICES + draw_below(&random, PASSING_DEVICES), step);
		drop(&fixture, STEADY_DEVICES + draw_below(&random, PASSING_DEVICES));
		if (step % 100 == 0)
			region_flush(fixture.region);
	}
	fixture.stop = true;
	for (int i = 0; i < READERS; i++)
		pthread_join(readers[i], NULL);
	assert_int_equal(fixture.faults, 0);
	close_table(&fixture);
}

/* Were growing to wait for a grace period, it would wait here for ever. */
static void it_grows_while_a_reader_stalls(void **state)
{
	struct fixture fixture;

	(void)state;
	open_table(&fixture, 64 << 20, false);
	rcu_register_thread();
	for (uint64_t number = 0; number < 70000; number++) {
		put(&fixture, number, number);
		region_flush(fixture.region);
	}
	assert_true(region_retired(fixture.region, ARENA_DEVICES) > 0);
	rcu_unregister_thread();
	assert_int_equal(device_table_count(fixture.table), 70000);
	close_table(&fixture);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_agrees_with_an_array_as_it_grows),
		cmocka_unit_test(devices_with_one_hash_are_told_apart),
		cmocka_unit_test(heard_lasts_as_long_as_the_lease_and_its_state),
		cmocka_unit_test(a_full_arena_refuses_entries_and_loses_none),
		cmocka_unit_test(it_takes_entries_that_it_has_no_space_to_grow_for),
		cmocka_unit_test(readers_never_miss_an_entry_or_see_one_freed),
		cmocka_unit_test(it_grows_while_a_reader_stalls),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
