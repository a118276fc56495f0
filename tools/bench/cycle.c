/* Times the core's ticks while jobs of distinct conditions compete for a fleet that is too small.
 * Prints the means of a tick as JSON. */
#include <err.h>
#include <stdio.h>

#include "tools/bench/crowd.h"
#include "tools/bench/driver.h"

#define DEVICES 20000
#define WORK_MS 2000
#define TENANTS 20
#define GANG_SIZE 4

/* The slowest devices take five times as long as the median one. */
#define WARM_UP_TICKS 100
#define TIMED_TICKS 50

/* From a thousandth of the synthetic fleet's range of cpu_f to all of it, and a least ram. */
static char *draw_condition(GRand *random)
{
	double width = 20 * pow(10, g_rand_double_range(random, -3, 0));
	double middle = g_rand_int_range(random, 10, 211) / 10.0;

	return g_strdup_printf("@cpu_f:[%.6f %.6f] @ram:[%.6f +inf]", middle - width / 2,
	                       middle + width / 2, g_rand_double_range(random, 0, 6));
}

static void open_jobs(struct driver *driver, uint32_t count, bool gangs)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (uint32_t i = 0; i < count; i++) {
		g_autofree char *condition = draw_condition(random);
		int demand = g_rand_int_range(random, 20, 200);

		driver_submit(driver,
		              json_pack("{so so ss si si sb}", "name", json_sprintf("job-%u", i),
		                        "tenant", json_sprintf("tenant-%u", i % TENANTS),
		                        "public_constraint", condition, "demand", demand,
		                        "gang_size", gangs ? GANG_SIZE : 1, "auto", true));
	}
}

/* Devices are served just before the tick, so that its time is its own. */
static double run_ticks(struct driver *driver, struct crowd *crowd, int64_t tick, int count)
{
	double spent = 0;

	for (int i = 0; i < count; i++) {
		driver->now += tick - 1;
		while (crowd_ask(crowd, driver->now) > 0) {
			driver_settle(driver);
			crowd_listen(crowd, driver->now);
		}
		driver->now++;
		spent += driver_settle(driver);
	}
	return spent;
}

int main(int argc, char **argv)
{
	struct settings settings;

	if (argc != 4 || (!g_str_equal(argv[1], "online") && !g_str_equal(argv[1], "offline")))
		errx(2, "usage: cycle online|offline POLICY,... JOBS");
	settings_init(&settings);
	settings.mode = g_str_equal(argv[1], "online") ? MODE_ONLINE : MODE_OFFLINE;

	struct driver driver = driver_start(&settings, argv[2]);
	struct crowd *crowd = crowd_create(driver.shm, DEVICES, WORK_MS);

	open_jobs(&driver, parse_count(argv[3]), strstr(argv[2], "gang") != NULL);
	run_ticks(&driver, crowd, settings.tick, WARM_UP_TICKS);

	uint64_t assigned = driver_count(&driver, "assigned");
	uint64_t plans = driver_count(&driver, "plans");
	double spent = run_ticks(&driver, crowd, settings.tick, TIMED_TICKS);

	printf("{\"ms\": %g, \"seats\": %g, \"plans\": %g}\n", spent / TIMED_TICKS,
	       (double)(driver_count(&driver, "assigned") - assigned) / TIMED_TICKS,
	       (double)(driver_count(&driver, "plans") - plans) / TIMED_TICKS);
	crowd_destroy(crowd);
	driver_stop(&driver);
	settings_clear(&settings);
	return EXIT_SUCCESS;
}
