/* Times the binding of one round after another from a full waiting room. Prints each as JSON. */
#include <err.h>
#include <stdio.h>

#include "shm/base/device_hash.h"
#include "shm/room/waiting_room.h"
#include "tools/bench/driver.h"
#include "tools/fleet/fleet.h"

#define SEATS 10000
#define ROUNDS 15
#define TICKS_MAX 100

/* About half of the synthetic fleet. */
#define CONDITION "@cpu_f:[6 +inf] @ram:[4 +inf]"

static void fill_room(const struct driver *driver, uint32_t count)
{
	const struct plan_rules *rules = &plan_current(driver->shm)->rules;
	struct fleet_file *fleet = fleet_file_load(NULL, NULL);
	g_autofree struct waiting_device *rows = g_new0(struct waiting_device, fleet->row_count);

	for (size_t row = 0; row < fleet->row_count; row++) {
		rows[row].seen = driver->now;
		rows[row].expires = driver->now + rules->waiting_ttl_ms;
		fleet_profile(fleet, row, &rules->attributes, &rows[row].profile);
	}
	for (uint32_t i = 0; i < count; i++) {
		struct waiting_device *device = &rows[fleet_row_of(fleet, i)];

		device->id = fleet_device_id(0, i);
		waiting_room_put(rules->room, 0, device_hash(driver->shm->hash_seed, &device->id),
		                 device);
	}
	fleet_file_free(fleet);
}

static double bind_round(struct driver *driver, struct job *job, uint32_t number, int64_t tick)
{
	GError *error = NULL;
	bool created;
	struct round *round =
		core_open_round(driver->turn.core, job, number, 0, NULL, &created, &error);
	double spent = 0;

	if (round == NULL)
		errx(EXIT_FAILURE, "%s", error->message);
	for (int ticks = 0; driver_count(driver, "bindings") < SEATS; ticks++) {
		if (ticks == TICKS_MAX)
			errx(EXIT_FAILURE, "too few devices wait to fill %d seats", SEATS);
		driver->now += tick;
		spent += driver_settle(driver);
	}
	core_end_round(driver->turn.core, round);
	driver_settle(driver);
	return spent;
}

int main(int argc, char **argv)
{
	struct settings settings;

	if (argc != 2)
		errx(2, "usage: binding WAITING");

	uint32_t waiting = parse_count(argv[1]);

	settings_init(&settings);
	settings.mode = MODE_OFFLINE;
	settings.waiting_room.capacity = waiting;
	settings.waiting_room.ttl = (int64_t)ROUNDS * TICKS_MAX * settings.tick;

	struct driver driver = driver_start(&settings, "priority,gang");
	struct job *job = driver_submit(&driver, json_pack("{ss si ss}", "name", "large", "demand",
	                                                   SEATS, "public_constraint", CONDITION));

	fill_room(&driver, waiting);

	json_t *times = json_array();
	json_auto_t *result = json_pack("{sI so}", "waiting",
	                                (json_int_t)driver_count(&driver, "waiting"), "ms", times);

	for (uint32_t number = 1; number <= ROUNDS; number++)
		json_array_append_new(times,
		                      json_real(bind_round(&driver, job, number, settings.tick)));
	json_dumpf(result, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	driver_stop(&driver);
	settings_clear(&settings);
	return EXIT_SUCCESS;
}
