/* Every deadline of the core, in one queue. Those due together fire in the order they were set. */
#pragma once

#include "sched/base/pqueue.h"

#define NEVER INT64_MAX

struct core;

/* Zeroed, it is not set. */
struct timer {
	struct pqueue_node node;
	uint32_t sequence;
	int64_t due;
	void (*fire)(struct core *core, struct timer *timer);
};

struct timers {
	struct pqueue queue;
	uint32_t sequence;
};

void timers_init(struct timers *timers);
void timers_free(struct timers *timers);

/* NEVER cancels. */
void timer_set(struct timers *timers, struct timer *timer, int64_t due,
               void (*fire)(struct core *core, struct timer *timer));
void timer_cancel(struct timers *timers, struct timer *timer);

static inline bool timer_is_set(const struct timer *timer)
{
	return timer->node.place != 0;
}

int64_t timers_next_due(const struct timers *timers);

/* Fires up to `limit` of those that are due. */
void timers_run(struct timers *timers, struct core *core, int64_t now, size_t limit);
