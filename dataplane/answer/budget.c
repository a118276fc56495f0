/* Draws on an offer budget that all workers share, and that the control thread refills. */
#include "dataplane/answer/budget.h"

#include "shm/base/invariant.h"

#define CHUNK_MAX 64

/* A chunk is at most this fraction of what is left, so the last offers are drawn singly. */
#define CHUNKS_PER_BUDGET 128

static uint32_t draw(_Atomic uint32_t *budget, uint32_t wanted)
{
	uint32_t left = atomic_load_explicit(budget, memory_order_relaxed);
	uint32_t size;

	do {
		if (left == 0)
			return 0;
		size = left / CHUNKS_PER_BUDGET < wanted ? left / CHUNKS_PER_BUDGET : wanted;
		size = size > 0 ? size : 1;
	} while (!atomic_compare_exchange_weak(budget, &left, left - size));
	return size;
}

/* The control thread refills and then sets the bits, and this clears and then looks again. Both are
 * sequentially consistent, so however they interleave, a refilled budget ends up funded. */
static void unfund(struct plan *plan, const struct plan_choice *choice)
{
	plan_set_boxes(plan->funded, choice->first_box, choice->end_box, false);
	if (atomic_load(&choice->listing->budget) > 0)
		plan_set_boxes(plan->funded, choice->first_box, choice->end_box, true);
}

bool budget_draw_chunk(struct budget_chunk *chunk, struct plan *plan,
                       const struct plan_choice *choice, uint32_t round, int64_t now)
{
	struct listing *listing = choice->listing;
	/* Chunks grow only while they are used up in time, so few offers lapse unmade. */
	uint32_t wanted =
		budget_chunk_current(chunk, listing->job, round, now) ? 2 * chunk->size : 1;
	uint32_t size = draw(&listing->budget, wanted < CHUNK_MAX ? wanted : CHUNK_MAX);

	if (size == 0) {
		unfund(plan, choice);
		return false;
	}
	debug_assert(size <= CHUNK_MAX);
	*chunk = (struct budget_chunk){
		.job = listing->job, .round = round, .left = size - 1, .size = size, .drawn = now};
	return true;
}
