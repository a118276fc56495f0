/*
 * Each seed is a storm of faults, with the rules checked at every reply, commit and turn; then a
 * calm, in which every job must finish and everything be pruned.
 *
 * MUSTER_SEEDS=FIRST-LAST runs other seeds. A single seed also prints all that happens.
 */
#include <stdio.h>
#include <sys/prctl.h>

#include "sched/core/state.h"
#include "tests/system/world.h"

#define USUAL_SEEDS 200
#define STORM_STEPS 1200
#define STEP_MAX_MS 50
#define CALM_MAX (600 * SECOND)

static bool tells_story;
static unsigned sights[SIGHTS];
static unsigned seeds_run;

static void storm(struct world *world)
{
	for (int step = 0; step < STORM_STEPS; step++)
		world_step(world,
		           mishap(world, 1000) ? draw_suspension(world) : draw(world, STEP_MAX_MS));
}

static bool is_at_rest(const struct world *world)
{
	const struct core *core = world->server.core;

	return core != NULL && !world->disk.behind && core->model.unfinished.length == 0;
}

static void every_job_finishes(struct world *world)
{
	int64_t limit = world->now + CALM_MAX;

	world_calm(world);
	while (!is_at_rest(world) && world->now < limit)
		world_step(world, draw(world, STEP_MAX_MS));
	require(is_at_rest(world));
	require(world->server.core->model.leases + world->server.core->model.bindings == 0);
}

static void everything_is_pruned(struct world *world)
{
	for (uint8_t phone = 0; phone < REGULARS; phone++)
		core_reinstate(world->server.core, &(struct device_id){{phone}});
	for (int step = 0; step < 8; step++)
		world_step(world, 30 * SECOND);
	require(g_tree_nnodes(world->disk.rows) == 1);
	require(device_table_count(world->server.shm->devices) == 0);
	require(world->server.core->model.tombstones + world->server.core->life.readable_seats ==
	        0);
}

/* Returns the digest of its packets. */
static uint64_t run(unsigned seed)
{
	struct world *world = world_create(seed, tells_story);

	storm(world);
	every_job_finishes(world);
	everything_is_pruned(world);

	uint64_t digest = world->digest;

	for (int i = 0; i < SIGHTS; i++)
		sights[i] += world->sights[i];
	seeds_run++;
	world_destroy(world);
	return digest;
}

static void the_rules_hold(void **state)
{
	run(GPOINTER_TO_UINT(*state));
}

static void a_seed_replays(void **state G_GNUC_UNUSED)
{
	for (unsigned seed = 1; seed <= 5; seed++)
		assert_int_equal(run(seed), run(seed));
	assert_int_not_equal(run(1), run(2));
}

static void the_storms_had_every_fault(void **state G_GNUC_UNUSED)
{
	for (int i = 0; i < SIGHTS; i++) {
		bool is_rare = i >= SAW_CRASH_BEFORE_WRITE && i <= SAW_FORMAT_RAISED;

		print_message("number %d of enum sight came %u times\n", i, sights[i]);
		assert_true(sights[i] >= seeds_run / (is_rare ? 20 : 2));
	}
}

/* The server warns of every failed commit. */
static void log_to_story(const char *domain G_GNUC_UNUSED, GLogLevelFlags level,
                         const char *message, void *unused G_GNUC_UNUSED)
{
	if (tells_story || (level & G_LOG_FLAG_FATAL) != 0)
		printf("         log: %s\n", message);
}

static bool read_seeds(const char *text, guint64 *first, guint64 *last)
{
	g_auto(GStrv) ends = g_strsplit(text, "-", 2);

	return ends[0] != NULL &&
	       g_ascii_string_to_unsigned(ends[0], 10, 0, INT32_MAX, first, NULL) &&
	       g_ascii_string_to_unsigned(ends[ends[1] != NULL], 10, *first, INT32_MAX, last, NULL);
}

int main(void)
{
	const char *chosen = g_getenv("MUSTER_SEEDS");
	const struct CMUnitTest about_the_test[] = {cmocka_unit_test(the_storms_had_every_fault),
	                                            cmocka_unit_test(a_seed_replays)};
	guint64 first = 1;
	guint64 last = USUAL_SEEDS;

	if (chosen != NULL && !read_seeds(chosen, &first, &last)) {
		fprintf(stderr, "MUSTER_SEEDS must be a number or FIRST-LAST, not \"%s\"\n",
		        chosen);
		return 2;
	}
	/* Each start would clear a huge page for a few bytes. */
	prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0);
	tells_story = first == last;
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
	g_log_set_default_handler(log_to_story, NULL);

	/* A test for each seed, so that its number is on the screen before any crash. */
	g_autoptr(GArray) tests = g_array_new(FALSE, FALSE, sizeof(struct CMUnitTest));
	g_autoptr(GPtrArray) names = g_ptr_array_new_with_free_func(g_free);

	for (guint64 seed = first; seed <= last; seed++) {
		struct CMUnitTest test = {.name = g_strdup_printf("seed %" PRIu64, seed),
		                          .test_func = the_rules_hold,
		                          .initial_state = GUINT_TO_POINTER(seed)};

		g_ptr_array_add(names, (char *)test.name);
		g_array_append_val(tests, test);
	}
	if (last - first + 1 >= USUAL_SEEDS)
		g_array_append_vals(tests, about_the_test, G_N_ELEMENTS(about_the_test));
	return _cmocka_run_group_tests("faults", (void *)tests->data, tests->len, NULL, NULL) != 0;
}
