/* Allocates plans, and changes their box sets. */
#include "shm/plan/plan.h"

#include "shm/base/pages.h"

/* The plan, its two box sets and its choices are one allocation. The index is another. */
struct plan *plan_create(struct region *region, const struct plan_rules *rules,
                         const struct box *boxes, uint32_t count,
                         const struct match_progress *progress)
{
	size_t head_size = round_up(sizeof(struct plan), MATCH_SET_ALIGNMENT);
	size_t set_size = match_set_words(count) * sizeof(uint64_t);
	size_t size = head_size + 2 * set_size + count * sizeof(struct plan_choice);
	char *memory = region_alloc(region, ARENA_PLANS, size, MATCH_SET_ALIGNMENT);
	struct plan *plan = (struct plan *)memory;

	assert(rules->attributes.count <= DEVICE_ATTRIBUTES_MAX);
	assert(rules->runtime_count <= PLAN_RUNTIMES_MAX);
	assert(rules->fleet_keys.count <= FLEET_KEYS_MAX);
	if (plan == NULL)
		return NULL;
	plan->index = match_index_build(region, boxes, count, MATCH_FASTEST, progress);
	if (plan->index == NULL) {
		region_free(region, ARENA_PLANS, plan);
		return NULL;
	}
	plan->rules = *rules;
	plan->box_count = count;
	plan->has_draws = match_has_draws(plan->index);
	plan->open = (_Atomic uint64_t *)(memory + head_size);
	plan->funded = (_Atomic uint64_t *)(memory + head_size + set_size);
	plan->choice_of = (struct plan_choice *)(memory + head_size + 2 * set_size);
	return plan;
}

void plan_free(struct region *region, struct plan *plan)
{
	if (plan == NULL)
		return;
	region_free(region, ARENA_PLANS, (void *)plan->index);
	region_free(region, ARENA_PLANS, plan);
}

void plan_set_boxes(_Atomic uint64_t *set, uint32_t start, uint32_t end, bool member)
{
	debug_assert(start <= end);
	while (start < end) {
		uint32_t left_in_word = 64 - start % 64;
		uint32_t count = end - start < left_in_word ? end - start : left_in_word;
		uint64_t bits = UINT64_MAX >> (64 - count) << start % 64;

		if (member)
			atomic_fetch_or(&set[start / 64], bits);
		else
			atomic_fetch_and(&set[start / 64], ~bits);
		start += count;
	}
}
