/* The generator's timers and its histogram. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>

#include <cmocka.h>
#include <glib.h>

#include "tools/gen/latency.h"
#include "tools/gen/wheel.h"

#define DEVICES 1000
#define HORIZON_MS 200000

static void every_timer_fires_once_and_on_time_however_far_ahead(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct wheel *wheel = wheel_new(DEVICES);
	int64_t due[DEVICES];
	unsigned fired = 0;
	uint32_t device;

	(void)state;
	for (uint32_t i = 0; i < 2 * DEVICES; i++) {
		due[i % DEVICES] = g_rand_int_range(random, 0, HORIZON_MS);
		wheel_set(wheel, i % DEVICES, due[i % DEVICES], g_rand_int(random) % LANE_COUNT);
	}
	for (int64_t now = 0; now < HORIZON_MS; now++) {
		for (; wheel_take(wheel, now, &device); fired++)
			assert_int_equal(due[device], now);
	}
	assert_int_equal(fired, DEVICES);
	wheel_free(wheel);
}

static void a_backlog_is_served_urgent_first_and_then_oldest_first(void **state)
{
	static const uint32_t order[] = {2, 1, 0};
	struct wheel *wheel = wheel_new(4);
	uint32_t device;

	(void)state;
	wheel_set(wheel, 0, 20, LANE_ORDINARY);
	wheel_set(wheel, 1, 10, LANE_ORDINARY);
	wheel_set(wheel, 2, 30, LANE_URGENT);
	wheel_set(wheel, 3, 5, LANE_URGENT);
	wheel_set(wheel, 3, INT64_MAX, LANE_URGENT);
	for (size_t i = 0; i < G_N_ELEMENTS(order); i++) {
		assert_true(wheel_take(wheel, HORIZON_MS, &device));
		assert_int_equal(device, order[i]);
	}
	assert_false(wheel_take(wheel, HORIZON_MS, &device));
	wheel_free(wheel);
}

static void assert_near(const json_t *percentiles, const char *name, double us)
{
	assert_float_equal(json_real_value(json_object_get(percentiles, name)), us, us / 32);
}

static void percentiles_are_within_a_bucket_of_the_truth(void **state)
{
	struct latency latency = {0};
	json_t *percentiles = latency_to_json(&latency);

	(void)state;
	assert_true(json_is_null(json_object_get(percentiles, "p50")));
	json_decref(percentiles);
	for (uint64_t i = 1; i <= 1000; i++)
		latency_record(&latency, i <= 990 ? i * 1000 : i * 1000000);
	percentiles = latency_to_json(&latency);
	assert_near(percentiles, "p50", 500);
	assert_near(percentiles, "p99", 990);
	assert_near(percentiles, "p999", 999000);
	json_decref(percentiles);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(every_timer_fires_once_and_on_time_however_far_ahead),
		cmocka_unit_test(a_backlog_is_served_urgent_first_and_then_oldest_first),
		cmocka_unit_test(percentiles_are_within_a_bucket_of_the_truth),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
