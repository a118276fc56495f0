/*
 * Each seed is a storm of faults, with the rules checked at every reply, commit and turn; then a
 * calm, in which every job must finish and everything be pruned.
 */
#include "sched/core/state.h"
#include "tests/system/world.h"

#define USUAL_SEEDS 200
#define STORM_STEPS 1200
#define STEP_MAX_MS 50
#define CALM_MAX (600 * SECOND)

static unsigned sights[SIGHTS];
static unsigned seeds_run;

static void world_step(struct world *world, int64_t ms)
{
	world->now += ms;
	phones_step(world);
	server_step(world);
}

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
	struct world *world = world_create(seed);

	disk_init(world);
	server_init(world);
	storm(world);
	every_job_finishes(world);
	everything_is_pruned(world);

	uint64_t digest = world->digest;

	for (int i = 0; i < SIGHTS; i++)
		sights[i] += world->sights[i];
	seeds_run++;
	server_stop(world);
	g_tree_unref(world->disk.rows);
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

int main(void)
{
	const struct CMUnitTest about_the_test[] = {cmocka_unit_test(the_storms_had_every_fault),
	                                            cmocka_unit_test(a_seed_replays)};

	return seeds_test(the_rules_hold, USUAL_SEEDS, about_the_test,
	                  G_N_ELEMENTS(about_the_test));
}
