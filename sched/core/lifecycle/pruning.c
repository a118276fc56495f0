/* What is over is forgotten in steps, so that neither memory nor the store grows for ever. */
#include "sched/core/lifecycle/lifecycle.h"

/* Time enough for a device on a poor network to repeat its last request and be answered. */
#define TOMBSTONE_MIN_MS 60000

/* Past this many, the oldest rounds lose their seats before `keep.seats` is up. */
#define READABLE_SEATS_MAX 1000000

/* For each job. */
#define ROUND_SUMMARIES_MAX 1000

static int64_t tombstone_time(const struct model *model, const struct job *job)
{
	return MAX(MAX(model->settings.offer_ttl, job->record.spec->cooldown), TOMBSTONE_MIN_MS);
}

void round_schedule_pruning(struct model *model, struct round *round)
{
	assert(round_is_closed(round));
	timer_set(model, &round->timer, TIMER_TOMBSTONES,
	          round->record.closed + tombstone_time(model, round->job));
}

void job_schedule_pruning(struct model *model, struct job *job)
{
	int64_t kept = MAX(model->settings.keep.jobs, tombstone_time(model, job));

	assert(job_is_finished(job));
	timer_set(model, &job->pruning, TIMER_JOB, job->record.finished + kept);
}

void prune_seats(struct lifecycle *life, struct round *round)
{
	assert(round_is_closed(round));
	timer_cancel(life->model, &round->timer);
	if (round->readable_node.data != NULL) {
		assert(life->readable_seats >= round->leases.length);
		g_queue_unlink(&life->readable_rounds, &round->readable_node);
		round->readable_node.data = NULL;
		life->readable_seats -= round->leases.length;
	}
	while (!g_queue_is_empty(&round->leases))
		lease_erase(life->model, g_queue_peek_head(&round->leases));
	round_clear_seats(round);
}

static void prune_oldest_round(struct lifecycle *life, struct job *job)
{
	struct round *round = g_queue_pop_head(&job->rounds);

	prune_seats(life, round);
	journal_erase(life->model, &round->mark, RECORD_ROUND, &round->record);
	round_free_memory(round);
}

void prune_tombstones(struct lifecycle *life, struct round *round)
{
	struct job *job = round->job;
	uint32_t number = round->record.number;

	for (GList *node = round->leases.head; node != NULL; node = node->next)
		tombstone_expire(life->model, node->data);
	round->readable_node.data = round;
	g_queue_push_tail_link(&life->readable_rounds, &round->readable_node);
	life->readable_seats += round->leases.length;
	timer_set(life->model, &round->timer, TIMER_SEATS,
	          round->record.closed + life->model->settings.keep.seats);

	while (life->readable_seats > READABLE_SEATS_MAX)
		prune_seats(life, g_queue_peek_head(&life->readable_rounds));
	/* Rounds older than this one have no tombstones left either. */
	while (job->rounds.length > ROUND_SUMMARIES_MAX &&
	       ((struct round *)g_queue_peek_head(&job->rounds))->record.number < number)
		prune_oldest_round(life, job);
}

void prune_job(struct lifecycle *life, struct job *job)
{
	struct model *model = life->model;

	/* The job's listing goes with it, so nothing that a worker can reach may still name that.
	 */
	if (job->choices != NULL || job->lists != 0 || job->is_dirty || model->dirty.plan_unseen) {
		timer_set(model, &job->pruning, TIMER_JOB, model->now + TOMBSTONE_MIN_MS);
		return;
	}
	while (!g_queue_is_empty(&job->rounds))
		prune_oldest_round(life, job);
	journal_erase(model, &job->mark, RECORD_JOB, &job->record);
	job_remove(model, job);
}
