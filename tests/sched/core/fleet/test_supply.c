#include "tests/shm/draw.h"

#include "sched/core/fleet/supply.h"

#define SECOND ((int64_t)1000)
#define HOUR (3600 * SECOND)
#define TTL (25 * SECOND)

#define assert_near(value, expected, tolerance) assert_float_equal((value), (expected), (tolerance))

/* A device's first attribute is its number's last digit. Workers send only those sampled. */
static void check_in(struct supply *supply, uint64_t number, int64_t time)
{
	struct sighting sighting = {
		.id = numbered_id(number),
		.hash = numbered_hash(number),
		.time = time,
		.profile.values[0] = (double)(number % 10),
	};

	if (sighting.hash <= supply_threshold(supply))
		supply_add(supply, &sighting);
}

static void check_in_all(struct supply *supply, uint64_t devices, int64_t time)
{
	for (uint64_t number = 0; number < devices; number++)
		check_in(supply, number, time);
	supply_advance(supply, time);
}

static struct supply_estimate digits_below(const struct supply *supply, int digit)
{
	device_set_auto_t *set = device_set_all(0);

	set->boxes[0].high[0] = digit - 1;
	return supply_estimate(supply, set);
}

static int set_up(void **state)
{
	*state = supply_create(TTL, false);
	return 0;
}

static int tear_down(void **state)
{
	supply_destroy(*state);
	return 0;
}

static void a_lone_device_is_live_at_once_and_for_one_ttl(void **state)
{
	struct supply *supply = *state;
	uint64_t version = supply_version(supply);

	assert_near(digits_below(supply, 10).share, 0, 0);
	check_in(supply, 1, 5);
	assert_near(supply_estimate(supply, NULL).live, 1, 0);
	assert_true(supply_version(supply) > version);
	supply_advance(supply, 5 + TTL);
	assert_near(digits_below(supply, 2).live, 1, 0);
	version = supply_version(supply);
	supply_advance(supply, 6 + TTL);
	assert_near(supply_estimate(supply, NULL).live, 0, 0);
	assert_near(digits_below(supply, 2).share, 1, 0);
	assert_true(supply_version(supply) > version);
	supply_set_ttl(supply, 2 * TTL);
	assert_near(supply_estimate(supply, NULL).live, 1, 0);
	supply_advance(supply, 6 + 24 * HOUR);
	assert_int_equal(supply_estimate(supply, NULL).sampled, 0);
}

static void only_a_return_after_the_ttl_is_an_arrival(void **state)
{
	struct supply *supply = *state;

	for (int64_t time = 0; time < 1000 * SECOND; time += 10 * SECOND) {
		check_in(supply, 0, 1 + time);
		if (time % (50 * SECOND) == 0)
			check_in(supply, 1, 1 + time);
	}
	supply_advance(supply, 1 + 1000 * SECOND);
	assert_near(digits_below(supply, 1).rate, 0.001, 1e-6);
	assert_near(supply_estimate(supply, NULL).rate, 0.021, 1e-6);
}

static void shares_ignore_how_often_a_device_asks(void **state)
{
	struct supply *supply = *state;

	for (int64_t second = 1; second <= 10; second++)
		for (uint64_t number = 0; number < 1000000; number++)
			if (number % 10 < 3 || (int64_t)(number / 10 % 10) == second - 1)
				check_in(supply, number, second * SECOND);
	for (int digit = 1; digit < 10; digit++)
		assert_near(digits_below(supply, digit).share, digit * 0.1, 0.01);
	assert_in_range(supply_estimate(supply, NULL).sampled, 16384, 20480);
	assert_near(supply_estimate(supply, NULL).live, 1000000, 25000);
}

/* The threshold falls many times on the way. */
static void the_rate_is_right_from_the_first_seconds(void **state)
{
	struct supply *supply = *state;

	for (uint64_t number = 0; number < 600000; number++) {
		int64_t time = HOUR + (int64_t)number / 10;

		check_in(supply, number, time);
		if (number % 20000 != 19999)
			continue;
		supply_advance(supply, time);
		assert_near(supply_estimate(supply, NULL).rate, 10000, 300);
		assert_near(digits_below(supply, 3).rate, 3000, 150);
		assert_near(supply_estimate(supply, NULL).live, MIN(number, 250000), number * 0.03);
	}
}

static void live_follows_when_half_the_fleet_leaves(void **state)
{
	struct supply *supply = *state;

	check_in_all(supply, 200000, SECOND);
	check_in_all(supply, 100000, 20 * SECOND);
	assert_near(supply_estimate(supply, NULL).live, 200000, 5000);
	supply_advance(supply, 30 * SECOND);
	assert_near(supply_estimate(supply, NULL).live, 100000, 3500);
	assert_near(digits_below(supply, 5).live, 50000, 2500);
}

static void the_sample_fills_again_after_the_fleet_shrinks(void **state)
{
	struct supply *supply = *state;
	int64_t time = 24 * HOUR;

	check_in_all(supply, 400000, SECOND);
	for (; time < 24 * HOUR + 4 * TTL; time += 5 * SECOND) {
		check_in_all(supply, 60000, time);
		assert_near(supply_estimate(supply, NULL).live, 60000, 3500);
	}
	assert_in_range(supply_estimate(supply, NULL).sampled, 16384, 20480);
	/* They came back once in a window of 21 hours; entering the sample is no arrival. */
	assert_near(supply_estimate(supply, NULL).rate * 21 * 3600, 60000, 3500);

	supply_advance(supply, time + 25 * HOUR);
	check_in_all(supply, 9, time + 25 * HOUR);
	assert_near(supply_estimate(supply, NULL).live, 9, 0);
}

static void old_arrivals_leave_the_rate(void **state)
{
	struct supply *supply = *state;

	for (int64_t minute = 0; minute <= (int64_t)60 * 60; minute++)
		check_in_all(supply, minute < (int64_t)30 * 60 ? 120 : 60,
		             1 + minute * 60 * SECOND);
	assert_near(supply_estimate(supply, NULL).rate, 1, 0.01);
}

static void a_prefix_of_the_samples_is_fair_and_their_rates_add_up(void **state)
{
	struct supply *supply = *state;
	double rate = 0;
	size_t early = 0;
	size_t count;

	for (uint64_t number = 0; number < 30000; number++)
		check_in(supply, number, 1 + (int64_t)number);

	const struct supply_sample *const *samples = supply_samples(supply, &count);

	for (size_t i = 0; i < count; i++) {
		rate += samples[i]->arrival_rate;
		early += i < 2000 && id_number(&samples[i]->id) < 15000;
	}
	assert_in_range(early, 920, 1080);
	assert_near(rate, 1000, 20);
	assert_near((double)count * supply_weight(supply), 30000, 600);
}

#define supply_test(name) cmocka_unit_test_setup_teardown(name, set_up, tear_down)

static void a_device_that_comes_and_goes_is_a_few_arrivals(void **state)
{
	struct supply *supply = *state;

	check_in_all(supply, 1000, 0);
	for (int64_t time = 0; time <= 20 * HOUR; time += TTL + 1)
		for (uint64_t number = 0; number < 10; number++)
			check_in(supply, number, time);
	supply_advance(supply, 20 * HOUR);
	assert_near(supply_estimate(supply, NULL).rate * 20 * 3600, 1000, 40);
}

static void a_device_that_keeps_changing_is_one_change(void **state)
{
	struct supply *supply = *state;

	check_in_all(supply, 1000, 0);

	uint64_t version = supply_version(supply);

	for (int i = 0; i < 1000; i++)
		supply_add(supply, &(struct sighting){.id = numbered_id(1),
		                                      .hash = numbered_hash(1),
		                                      .profile.values[0] = i});
	assert_in_range(supply_version(supply), version, version + 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		supply_test(a_lone_device_is_live_at_once_and_for_one_ttl),
		supply_test(only_a_return_after_the_ttl_is_an_arrival),
		supply_test(shares_ignore_how_often_a_device_asks),
		supply_test(the_rate_is_right_from_the_first_seconds),
		supply_test(live_follows_when_half_the_fleet_leaves),
		supply_test(the_sample_fills_again_after_the_fleet_shrinks),
		supply_test(old_arrivals_leave_the_rate),
		supply_test(a_prefix_of_the_samples_is_fair_and_their_rates_add_up),
		supply_test(a_device_that_comes_and_goes_is_a_few_arrivals),
		supply_test(a_device_that_keeps_changing_is_one_change),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
