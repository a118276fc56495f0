/* Makes the core's slices so small that a few leases need several, and tells what is half done. */
#include "sched/core/state.h"
#include "tests/system/world.h"

static_assert(SAW_CRASH_IN_ALLOTMENTS < 32, "each task has a bit");

void slices_draw(struct world *world)
{
	static const uint32_t items[] = {1, 1, 2, 3, SLICE_ITEMS};
	static const uint64_t work[] = {300, 3000, SLICE_WORK};
	struct model *model = &world->server.core->model;

	model->slice_left = model->slice = DRAW_FROM(world, items);
	model->slicer.slice = DRAW_FROM(world, work);
}

static uint32_t bit_if(bool is_so, enum sight task)
{
	return (uint32_t)is_so << task;
}

static uint32_t unfinished_in_round(const struct round *round)
{
	if (!round_is_closed(round))
		return bit_if(timer_is_set(&round->shedding), SAW_CRASH_IN_SHEDDING);
	return bit_if(round->stage == STAGE_CUT_OFF, SAW_CRASH_IN_CUT_OFF) |
	       bit_if(round->stage == STAGE_TOMBSTONES && round->tidied > 0,
	              SAW_CRASH_IN_TOMBSTONES) |
	       bit_if(round->stage == STAGE_PRUNING && round->tidied > 0,
	              SAW_CRASH_IN_ROUND_PRUNING);
}

uint32_t slices_unfinished(const struct world *world)
{
	struct core *core = world->server.core;
	const struct timer *timer = timer_first(&core->model);
	bool has_timeouts = timer != NULL && timer->kind == TIMER_LEASES &&
	                    timer->due <= world->server.stepped_at;
	uint32_t tasks =
		world->server.tick_stages | bit_if(has_timeouts, SAW_CRASH_IN_TIMEOUTS) |
		bit_if(!planner_fits_settings(&core->planner), SAW_CRASH_IN_RELOAD) |
		bit_if(core->model.former_attributes->len > 0, SAW_CRASH_WITH_FORMER_ATTRIBUTES);

	EACH_JOB(job, &core->model, kept) {
		tasks |= bit_if((uint32_t)g_tree_nnodes(job->rounds) < job->record.rounds_opened,
		                SAW_CRASH_IN_JOB_PRUNING);
		EACH_ROUND(round, job)
			tasks |= unfinished_in_round(round);
	}
	return tasks;
}
