#include "sched/core/lifecycle/pruning.h"

#include "sched/core/lifecycle/jobs.h"
#include "sched/core/lifecycle/leases.h"
#include "sched/core/lifecycle/progress.h"
#include "sched/core/state.h"

/* Time enough for a device on a poor network to repeat its last request and be answered. */
#define TOMBSTONE_MIN_MS 60000

/* Past this many, the oldest rounds lose their seats before `keep.seats` is up. */
#define READABLE_SEATS_MAX 1000000

#define ROUND_SUMMARIES_MAX 1000

static int64_t tombstone_time(const struct core *core, const struct job *job)
{
	return MAX(MAX(core->settings.offer_ttl, job->record.spec->cooldown), TOMBSTONE_MIN_MS);
}

static void drop_seats(struct core *core, struct round *round)
{
	timer_cancel(&core->timers, &round->limit);
	if (round->link.data != NULL) {
		g_queue_unlink(&core->readable_rounds, &round->link);
		round->link.data = NULL;
		core->readable_seats -= round->leases.length;
	}
	while (!g_queue_is_empty(&round->leases))
		lease_discard(core, g_queue_peek_head(&round->leases));
	feed_clear(&round->feed);
	g_queue_init(&round->vacant);
	g_ptr_array_unref(round->gangs);
	round->gangs = g_ptr_array_new_with_free_func(g_free);
}

static void drop_oldest_round(struct core *core, struct job *job)
{
	struct round *round = g_queue_pop_head(&job->rounds);

	drop_seats(core, round);
	journal_erase(&core->journal, &round->mark, RECORD_ROUND, &round->record);
	round_free_memory(round);
}

static void forget_seats(struct core *core, struct timer *timer)
{
	drop_seats(core, CONTAINER_OF(timer, struct round, limit));
}

static void forget_tombstones(struct core *core, struct timer *timer)
{
	struct round *round = CONTAINER_OF(timer, struct round, limit);
	struct job *job = round->job;

	for (GList *link = round->leases.head; link != NULL; link = link->next)
		lease_bury(core, link->data);
	round->link.data = round;
	g_queue_push_tail_link(&core->readable_rounds, &round->link);
	core->readable_seats += round->leases.length;
	timer_set(&core->timers, timer, round->record.closed + core->settings.keep.seats,
	          forget_seats);

	while (core->readable_seats > READABLE_SEATS_MAX)
		drop_seats(core, g_queue_peek_head(&core->readable_rounds));
	/* Rounds older than this one have no tombstones left either. */
	while (job->rounds.length > ROUND_SUMMARIES_MAX &&
	       ((struct round *)g_queue_peek_head(&job->rounds))->record.number <
	               round->record.number)
		drop_oldest_round(core, job);
}

void round_schedule_pruning(struct core *core, struct round *round)
{
	timer_set(&core->timers, &round->limit,
	          round->record.closed + tombstone_time(core, round->job), forget_tombstones);
}

static void forget_job(struct core *core, struct timer *timer)
{
	struct job *job = CONTAINER_OF(timer, struct job, pruning);

	/* Its listing goes with it, so no plan or entry that a worker can reach may still name it.
	 */
	if (job->entries != NULL || job->unpublished || !planner_is_published(core)) {
		timer_set(&core->timers, timer, core->now + TOMBSTONE_MIN_MS, forget_job);
		return;
	}
	while (!g_queue_is_empty(&job->rounds))
		drop_oldest_round(core, job);
	journal_erase(&core->journal, &job->mark, RECORD_JOB, &job->record);
	job_forget(core, job);
}

void job_schedule_pruning(struct core *core, struct job *job)
{
	int64_t kept = MAX(core->settings.keep.jobs, tombstone_time(core, job));

	timer_set(&core->timers, &job->pruning, job->record.finished + kept, forget_job);
}
