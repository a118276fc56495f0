/* Builds a plan of so many random conditions, each bounding four attributes on both sides. Prints
 * the processor time of each build, and the plan's size. */
#include <err.h>
#include <stdio.h>

#include "shm/shm.h"
#include "tools/bench/driver.h"

#define BOUNDED 4
#define BUILDS 9

static struct box random_box(GRand *random)
{
	struct box box = {0};

	for (size_t i = 0; i < DEVICE_VALUES; i++) {
		box.low[i] = i < BOUNDED ? g_rand_double(random) : -INFINITY;
		box.high[i] = i < BOUNDED ? box.low[i] + g_rand_double(random) : INFINITY;
	}
	return box;
}

int main(int argc, char **argv)
{
	if (argc != 2)
		errx(2, "usage: plan JOBS");

	uint32_t jobs = parse_count(argv[1]);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	g_autofree struct box *boxes = g_new(struct box, jobs);
	struct shm *shm = shm_create(&(struct shm_options){.workers = 1, .single_threaded = true});
	json_t *times = json_array();
	json_auto_t *result = json_pack("{so}", "ms", times);

	if (shm == NULL)
		err(EXIT_FAILURE, "cannot reserve memory");
	for (uint32_t i = 0; i < jobs; i++)
		boxes[i] = random_box(random);
	for (int build = 0; build < BUILDS; build++) {
		double started = thread_ms();
		struct plan *plan =
			plan_create(shm->region, &(struct plan_rules){0}, boxes, jobs, NULL);

		if (plan == NULL)
			errx(EXIT_FAILURE, "a plan of %u jobs does not fit", jobs);
		json_array_append_new(times, json_real(thread_ms() - started));
		json_object_set_new(
			result, "bytes",
			json_integer((json_int_t)region_used(shm->region, ARENA_PLANS)));
		plan_free(shm->region, plan);
	}
	json_dumpf(result, stdout, JSON_REAL_PRECISION(6));
	putchar('\n');
	shm_destroy(shm);
	return EXIT_SUCCESS;
}
