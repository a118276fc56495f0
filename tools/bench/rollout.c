/* Rolls a job out to so many devices, once each, and then deletes its series. Prints JSON. */
#include <err.h>
#include <stdio.h>
#include <unistd.h>

#include "sched/turn.h"
#include "tools/bench/driver.h"
#include "tools/fleet/fleet.h"

#define SEATS 10000
#define EVENTS_PER_TURN 2048

/* Longer than tombstones last, so each round is pruned during the next. */
#define ROUND_MS 61000

struct rollout {
	struct driver driver;
	struct job *job;
	double longest_ms;
};

static double resident_bytes(void)
{
	g_autofree char *text = NULL;

	if (!g_file_get_contents("/proc/self/statm", &text, NULL, NULL))
		errx(EXIT_FAILURE, "cannot read /proc/self/statm");
	return g_ascii_strtod(strchr(text, ' '), NULL) * (double)sysconf(_SC_PAGESIZE);
}

/* The first turn began at `started`, with its events. */
static void settle(struct rollout *rollout, double started)
{
	struct driver *driver = &rollout->driver;

	core_set_time(driver->turn.core, driver->now);
	do {
		turn_take(&driver->turn);
		rollout->longest_ms = MAX(rollout->longest_ms, thread_ms() - started);
		started = thread_ms();
	} while (core_next_due(driver->turn.core) <= driver->now);
}

/* Returns whether the device got a seat. */
static bool serve(struct rollout *rollout, uint32_t number)
{
	struct core *core = rollout->driver.turn.core;
	struct event event = {.kind = EVENT_ACCEPT,
	                      .device = fleet_device_id(0, number),
	                      .accept = {.job = rollout->job->record.id,
	                                 .round = rollout->job->record.rounds_opened,
	                                 .attribute_list = core_settings(core)->attributes.id}};
	struct answer answer;

	core_handle(core, &event, &answer);
	if (answer.outcome != OUTCOME_SEATED)
		return false;

	const struct device_lease *lease =
		entry_newest(shm_find_device(rollout->driver.shm, &event.device));

	event = (struct event){
		.kind = EVENT_REPORT, .device = event.device, .report.lease = lease->token};
	core_handle(core, &event, &answer);
	return answer.outcome == OUTCOME_OK;
}

static void serve_all(struct rollout *rollout, uint32_t devices)
{
	double started = thread_ms();

	for (uint32_t done = 1; done <= devices; done++) {
		if (!serve(rollout, done))
			errx(EXIT_FAILURE, "device %u got no seat", done);
		if (done % SEATS == 0)
			rollout->driver.now += ROUND_MS;
		if (done % (EVENTS_PER_TURN / 2) == 0 || done % SEATS == 0 || done == devices) {
			settle(rollout, started);
			started = thread_ms();
		}
	}
}

int main(int argc, char **argv)
{
	struct settings settings;

	if (argc != 2)
		errx(2, "usage: rollout DEVICES");
	settings_init(&settings);
	settings.keep.seats = 0;

	uint32_t devices = parse_count(argv[1]);
	struct rollout rollout = {.driver = driver_start(&settings, "priority,gang")};
	struct core *core = rollout.driver.turn.core;
	double idle = resident_bytes();

	rollout.job = driver_submit(&rollout.driver,
	                            json_pack("{ss si sb si}", "name", "update", "demand", SEATS,
	                                      "auto", true, "max_participation", 1));
	serve_all(&rollout, devices);
	rollout.driver.now += ROUND_MS;
	settle(&rollout, thread_ms());

	double grown = resident_bytes() - idle;
	uint64_t counted = driver_count(&rollout.driver, "series_memory");

	if (serve(&rollout, 1) || serve(&rollout, devices))
		errx(EXIT_FAILURE, "a device was served twice");
	core_finish_job(core, rollout.job);
	core_delete_series(core, core_find_series(core, JOB_DEFAULT_TENANT, "update"), NULL);
	settle(&rollout, thread_ms());
	printf("{\"resident\": %.0f, \"counted\": %" G_GUINT64_FORMAT ", \"longest_ms\": %.3f}\n",
	       grown, counted, rollout.longest_ms);
	driver_stop(&rollout.driver);
	settings_clear(&settings);
	return EXIT_SUCCESS;
}
