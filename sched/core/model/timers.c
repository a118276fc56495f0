#include "sched/core/model/timers.h"

static bool fires_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	const struct timer *first = CONTAINER_OF(a, struct timer, node);
	const struct timer *second = CONTAINER_OF(b, struct timer, node);

	if (first->due != second->due)
		return first->due < second->due;
	return first->sequence < second->sequence;
}

void timers_init(struct timers *timers)
{
	*timers = (struct timers){.queue.before = fires_before};
}

void timers_free(struct timers *timers)
{
	pqueue_free(&timers->queue);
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
	pqueue_put(&timers->queue, &timer->node);
}

void timer_cancel(struct timers *timers, struct timer *timer)
{
	pqueue_remove(&timers->queue, &timer->node);
}

int64_t timers_next_due(const struct timers *timers)
{
	const struct pqueue_node *first = pqueue_first(&timers->queue);

	return first != NULL ? CONTAINER_OF(first, struct timer, node)->due : NEVER;
}

void timers_run(struct timers *timers, struct core *core, int64_t now, size_t limit)
{
	for (; limit > 0 && timers_next_due(timers) <= now; limit--) {
		struct timer *timer =
			CONTAINER_OF(pqueue_first(&timers->queue), struct timer, node);

		timer_cancel(timers, timer);
		timer->fire(core, timer);
	}
}
