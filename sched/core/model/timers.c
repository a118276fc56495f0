/* The queue of timers. It only keeps them in order: lifecycle/expiry.c acts on them. */
#include "sched/core/model/model.h"

bool timer_is_due_before(const struct pqueue_node *a, const struct pqueue_node *b)
{
	const struct timer *first = CONTAINER_OF(a, struct timer, node);
	const struct timer *second = CONTAINER_OF(b, struct timer, node);

	if (first->due != second->due)
		return first->due < second->due;
	return first->sequence < second->sequence;
}

void timer_set(struct model *model, struct timer *timer, enum timer_kind kind, int64_t due)
{
	if (due == NEVER) {
		timer_cancel(model, timer);
		return;
	}
	timer->due = due;
	timer->kind = kind;
	timer->sequence = model->timers_set++;
	pqueue_put(&model->timers, &timer->node);
}

void timer_cancel(struct model *model, struct timer *timer)
{
	pqueue_remove(&model->timers, &timer->node);
}
