/* A store whose commits fail now and then, some of them after they have taken effect. */
#include "tests/sched/core/memory_store.h"
#include "tests/system/ledger.h"

static struct world *world_of(struct store *store)
{
	return CONTAINER_OF(store, struct world, disk.store);
}

static bool load(struct store *store, store_visitor *visit, void *context, GError **error)
{
	return memory_store_load(world_of(store)->disk.rows, visit, context, error);
}

static enum commit_outcome draw_outcome(struct world *world)
{
	if (mishap(world, 60))
		world->disk.failing_until = world->now + 1 + draw(world, 2) * draw(world, 2000);
	if (world->now >= world->disk.failing_until)
		return COMMIT_STORED;
	return draw(world, 2) == 0 ? COMMIT_NOT_STORED : COMMIT_UNKNOWN;
}

static enum commit_outcome commit(struct store *store, const struct change *changes, size_t count,
                                  GError **error)
{
	struct world *world = world_of(store);
	enum commit_outcome outcome = draw_outcome(world);
	bool takes_effect =
		outcome == COMMIT_STORED || (outcome == COMMIT_UNKNOWN && draw(world, 2) == 0);

	if (takes_effect) {
		memory_store_commit(world->disk.rows, changes, count);
		ledger_enter(world, changes, count);
	}
	world->disk.behind = outcome != COMMIT_STORED;
	if (world->disk.behind) {
		tell(world, "a commit fails, %s", takes_effect ? "but is stored" : "and is lost");
		world->sights[takes_effect ? SAW_UNKNOWN_COMMIT : SAW_FAILED_COMMIT]++;
		refuse(error, PROBLEM_FAILED, "the disk fails");
	}
	return outcome;
}

void disk_init(struct world *world)
{
	static const struct store_operations operations = {.load = load, .commit = commit};

	world->disk.store.operations = &operations;
	world->disk.rows = memory_store_create();
}
