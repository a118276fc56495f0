/* Times the core's ticks while jobs of distinct conditions compete for a fleet that is too small.
 * Prints the means of a tick as JSON, and the time of each tick once the fleet has gone. */
#include <err.h>
#include <stdio.h>

#include "dataplane/answer/answer.h"
#include "tools/bench/driver.h"
#include "tools/gen/population.h"

#define DEVICES 20000
#define WORK_MS 2000
#define TENANTS 20
#define GANG_SIZE 4

/* The slowest devices take five times as long as the median one. */
#define WARM_UP_TICKS 100
#define TIMED_TICKS 50

/* Time enough for every offer and binding to lapse, and for the waiting room to empty. */
#define LULL_MS 600000
#define LULL_TICKS 100

/* muster-gen's devices, wired straight to one worker's answering code. */
struct crowd {
	struct population *population;
	struct answerer *answerer;
};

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

/* A reply names its device, which is all the address that it needs. */
static void save_path(G_GNUC_UNUSED void *context, G_GNUC_UNUSED size_t index,
                      struct return_path *path)
{
	*path = (struct return_path){0};
}

/* Serves the requests that are due, but no more than the rings hold. False if none was. */
static bool serve(struct driver *driver, struct crowd *crowd)
{
	uint8_t payload[MUSTER_DATAGRAM_MAX];
	struct datagram datagram = {.payload = payload, .source = {{0xfd, [15] = 1}}};
	int64_t now = driver->now;
	struct return_path path;
	uint32_t device;
	size_t sent = 0;

	for (; sent < MIN(CHANNEL_EVENTS, CHANNEL_SIGHTINGS) / 2; sent++) {
		datagram.size = population_send(crowd->population, now, &device, payload);
		if (datagram.size == 0)
			break;
		answer_requests(crowd->answerer, &datagram, 1,
		                &(struct path_source){.save = save_path}, now);
		if (datagram.size > 0)
			population_receive(crowd->population, now, payload, datagram.size, &device);
	}
	if (sent == 0)
		return false;
	driver_settle(driver);
	while ((datagram.size = answer_next_decided(crowd->answerer, payload, &path, now)) > 0)
		population_receive(crowd->population, now, payload, datagram.size, &device);
	return true;
}

/* Devices are served just before the tick, so that its time is its own. */
static double run_ticks(struct driver *driver, struct crowd *crowd, int64_t tick, int count)
{
	double spent = 0;

	for (int i = 0; i < count; i++) {
		driver->now += tick - 1;
		while (serve(driver, crowd))
			continue;
		driver->now++;
		spent += driver_settle(driver);
	}
	return spent;
}

/* Returns the time of each tick. */
static json_t *run_lull(struct driver *driver, int64_t tick)
{
	json_t *times = json_array();

	for (int i = 0; i < LULL_TICKS; i++) {
		driver->now += tick;
		json_array_append_new(times, json_real(driver_settle(driver)));
	}
	return times;
}

int main(int argc, char **argv)
{
	struct settings settings;

	if (argc != 4 || (!g_str_equal(argv[1], "online") && !g_str_equal(argv[1], "offline")))
		errx(2, "usage: cycle online|offline POLICY,... JOBS");
	settings_init(&settings);
	settings.mode = g_str_equal(argv[1], "online") ? MODE_ONLINE : MODE_OFFLINE;

	struct driver driver = driver_start(&settings, argv[2]);
	struct fleet_file *fleet = fleet_file_load(NULL, NULL);
	struct options options = {.count = DEVICES, .work_ms = WORK_MS};
	struct crowd crowd = {population_new(&options, fleet, NULL),
	                      answerer_create(driver.shm, 0, 1)};

	open_jobs(&driver, parse_count(argv[3]), strstr(argv[2], "gang") != NULL);
	run_ticks(&driver, &crowd, settings.tick, WARM_UP_TICKS);

	uint64_t assigned = driver_count(&driver, "assigned");
	uint64_t plans = driver_count(&driver, "plans");
	double spent = run_ticks(&driver, &crowd, settings.tick, TIMED_TICKS);
	json_auto_t *result =
		json_pack("{sf sf sf}", "ms", spent / TIMED_TICKS, "seats",
	                  (double)(driver_count(&driver, "assigned") - assigned) / TIMED_TICKS,
	                  "plans", (double)(driver_count(&driver, "plans") - plans) / TIMED_TICKS);

	json_decref(run_lull(&driver, LULL_MS / LULL_TICKS));
	json_object_set_new(result, "uneventful_ms", run_lull(&driver, settings.tick));
	json_dumpf(result, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	answerer_destroy(crowd.answerer);
	population_free(crowd.population);
	fleet_file_free(fleet);
	driver_stop(&driver);
	settings_clear(&settings);
	return EXIT_SUCCESS;
}
