#include "sched/core/timers.h"

static bool fires_before(const struct heap_node *a, const struct heap_node *b)
{
	const struct timer *first = CONTAINER_OF(a, struct timer, node);
	const struct timer *second = CONTAINER_OF(b, struct timer, node);

	if (first->due != second->due)
		return first->due < second->due;
	return first->sequence < second->sequence;
}

void timers_init(struct timers *timers)
{
	*timers = (struct timers){.heap.before = fires_before};
}

void timers_free(struct timers *timers)
{
	heap_free(&timers->heap);
}

void timer_set(struct timers *timers, struct timer *timer, int64_t due,
               void (*fire)(struct core *core, struct timer *timer))
{
	if (due == NEVER) {
		timer_cancel(timers, timer);
		return;
	}
	timer->due = due;
	timer->fire = fire;
	timer->sequence = timers->sequence++;
	heap_put(&timers->heap, &timer->node);
}

void timer_cancel(struct timers *timers, struct timer *timer)
{
	heap_remove(&timers->heap, &timer->node);
}

int64_t timers_next_due(const struct timers *timers)
{
	const struct heap_node *first = heap_first(&timers->heap);

	return first != NULL ? CONTAINER_OF(first, struct timer, node)->due : NEVER;
}

void timers_run(struct timers *timers, struct core *core, int64_t now, size_t limit)
{
	for (; limit > 0 && timers_next_due(timers) <= now; limit--) {
		struct timer *timer = CONTAINER_OF(heap_first(&timers->heap), struct timer, node);

		timer_cancel(timers, timer);
		timer->fire(core, timer);
	}
}
