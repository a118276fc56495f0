#include "tools/bench/driver.h"

#include <err.h>
#include <time.h>

#include "sched/view/view.h"

static json_t *policy_list(const char *policies)
{
	g_auto(GStrv) names = g_strsplit(policies, ",", -1);
	json_t *list = json_array();

	for (char **name = names; *name != NULL; name++)
		json_array_append_new(list, json_pack("{ss}", "name", *name));
	return list;
}

struct driver driver_start(struct settings *settings, const char *policies)
{
	static const uint8_t seed[CORE_SEED_SIZE] = {1};
	struct shm *shm = shm_create(
		&(struct shm_options){.workers = 1, .hash_seed = 1, .single_threaded = true});
	GError *error = NULL;

	if (shm == NULL)
		err(EXIT_FAILURE, "cannot make the shared region");
	json_decref(settings->policies);
	settings->policies = policy_list(policies);

	struct driver driver = {.shm = shm};

	if (!turn_init(&driver.turn, shm, settings, seed, &error) ||
	    !turn_start(&driver.turn, &error))
		errx(EXIT_FAILURE, "%s", error->message);
	driver.now = core_now(driver.turn.core);
	return driver;
}

void driver_stop(struct driver *driver)
{
	turn_free(&driver->turn);
	shm_destroy(driver->shm);
}

struct job *driver_submit(struct driver *driver, json_t *keys)
{
	GError *error = NULL;
	bool created;
	struct job_spec *spec = job_spec_from_json(keys, NULL, &error);
	struct job *job =
		spec != NULL ? core_submit(driver->turn.core, spec, &created, &error) : NULL;

	if (job == NULL)
		errx(EXIT_FAILURE, "%s", error->message);
	json_decref(keys);
	return job;
}

double thread_ms(void)
{
	struct timespec time;

	clock_gettime(CLOCK_THREAD_CPUTIME_ID, &time);
	return (double)time.tv_sec * 1e3 + (double)time.tv_nsec / 1e6;
}

double driver_settle(struct driver *driver)
{
	double started = thread_ms();

	core_set_time(driver->turn.core, driver->now);
	do
		turn_take(&driver->turn);
	while (core_next_due(driver->turn.core) <= driver->now);
	return thread_ms() - started;
}

uint64_t driver_count(const struct driver *driver, const char *name)
{
	json_auto_t *stats = view_stats(driver->turn.core);
	const json_t *count = json_object_get(json_object_get(stats, "seats"), name);

	return json_integer_value(count != NULL ? count : json_object_get(stats, name));
}

uint32_t parse_count(const char *text)
{
	guint64 count;
	GError *error = NULL;

	if (!g_ascii_string_to_unsigned(text, 10, 1, 1000000000, &count, &error))
		errx(2, "%s", error->message);
	return count;
}
