#include "sched/core/lifecycle/progress.h"

#include "sched/core/lifecycle/holds.h"
#include "sched/core/lifecycle/jobs.h"
#include "sched/core/lifecycle/leases.h"
#include "sched/core/lifecycle/pruning.h"
#include "sched/core/model/seats.h"
#include "sched/core/rank/rank.h"
#include "sched/core/state.h"
#include "sched/view/view.h"

bool round_is_closed(const struct round *round)
{
	return round->record.state != ROUND_OPEN;
}

bool round_is_filled(const struct round *round)
{
	return round_is_closed(round) || round->running + round->reported >= round->seats;
}

void round_store(struct core *core, struct round *round)
{
	journal_write(&core->journal, &round->mark, RECORD_ROUND, &round->record);
}

void round_set_demand(struct round *round, uint32_t demand)
{
	const struct job_spec *spec = round_spec(round);

	round->record.demand = demand;
	round->tasks = (uint32_t)job_spec_tasks(spec, demand);
	round->seats = (uint32_t)job_spec_seats(spec, demand);
	round->quorum = job_spec_quorum(spec, demand);
}

struct round *round_restore(struct core *core, struct job *job, const struct round_record *record)
{
	struct round *round = g_new(struct round, 1);

	*round = (struct round){
		.record = *record,
		.job = job,
		.opening_tick = core->ticks,
		.gangs = g_ptr_array_new_with_free_func(g_free),
	};
	round_set_demand(round, record->demand);
	g_queue_push_tail(&job->rounds, round);
	if (record->state == ROUND_OPEN) {
		job->open = round;
		g_queue_push_tail_link(&core->active, &job->active_link);
	}
	return round;
}

static void free_leases(GQueue *list)
{
	while (!g_queue_is_empty(list))
		lease_free(g_queue_pop_head_link(list)->data);
}

void round_free_memory(struct round *round)
{
	free_leases(&round->leases);
	free_leases(&round->bindings);
	feed_clear(&round->feed);
	g_ptr_array_unref(round->gangs);
	g_free(round);
}

static void run_out(struct core *core, struct timer *timer)
{
	struct round *round = CONTAINER_OF(timer, struct round, limit);

	if (round->record.quorum_met == 0)
		round_close(core, round, ROUND_FAILED, FAILURE_SCHED_TIMEOUT);
	else if (round->counted < round->quorum)
		round_close(core, round, ROUND_FAILED, FAILURE_DEADLINE);
	else
		round_close(core, round, ROUND_DONE, FAILURE_NONE);
}

static void set_limit(struct core *core, struct round *round)
{
	const struct round_record *record = &round->record;
	const struct job_spec *spec = round_spec(round);
	int64_t since = record->quorum_met != 0 ? record->quorum_met : record->opened;
	int64_t limit = record->quorum_met != 0 ? spec->deadline : spec->sched_timeout;

	timer_set(&core->timers, &round->limit, limit > 0 ? since + limit : NEVER, run_out);
}

struct round *round_open(struct core *core, struct job *job, uint32_t demand)
{
	const struct round_record record = {
		.job = job->record.id,
		.number = ++job->record.rounds_opened,
		.demand = demand,
		.opened = core->now,
	};
	struct round *round = round_restore(core, job, &record);

	round_store(core, round);
	job_store(core, job);
	set_limit(core, round);
	core->totals.rounds[ROUND_OPEN]++;
	core_end_quiet(core);
	job->quota = 0;
	budget_forget_offers(&job->budget, job->listing);
	if (job->entries == NULL)
		planner_invalidate(core);
	job_tell(core, job, JOB_ROUND_OPENED);
	job_changed(core, job);
	return round;
}

void round_resume(struct core *core, struct round *round)
{
	if (round_is_closed(round)) {
		round_schedule_pruning(core, round);
		return;
	}
	set_limit(core, round);
	hold_review(core, round);
}

int64_t round_waited(const struct round *round, int64_t now)
{
	const struct round_record *record = &round->record;

	if (record->filled != 0)
		return record->filled - record->opened;
	return (record->closed != 0 ? record->closed : now) - record->opened;
}

static void note_progress(struct core *core, struct round *round)
{
	struct round_record *record = &round->record;
	uint32_t started = round->running + round->reported;

	if (record->quorum_met == 0 && started >= round->quorum) {
		record->quorum_met = core->now;
		set_limit(core, round);
		round_store(core, round);
	}
	if (record->filled == 0 && started >= round->seats) {
		record->filled = core->now;
		histogram_add(&core->totals.fill_times, FILL_TIME_PARTS,
		              in_seconds(round_waited(round, core->now)));
		core_end_quiet(core);
		round_store(core, round);
	}
}

void round_review(struct core *core, struct round *round)
{
	uint32_t max_attempts = round_spec(round)->max_attempts;

	note_progress(core, round);
	if (round->counted >= round->record.demand) {
		round_close(core, round, ROUND_DONE, FAILURE_NONE);
	} else if (max_attempts > 0 && round->worst_attempt >= max_attempts) {
		round_close(core, round, ROUND_FAILED, FAILURE_MAX_ATTEMPTS);
	} else {
		hold_review(core, round);
		job_changed(core, round->job);
	}
}

void round_drop_bindings(struct core *core, struct round *round)
{
	while (!g_queue_is_empty(&round->bindings))
		binding_drop(core, g_queue_peek_tail(&round->bindings));
}

static void end_leases(struct core *core, struct round *round)
{
	round_drop_bindings(core, round);
	for (GList *link = round->leases.head; link != NULL; link = link->next)
		if (lease_is_live(link->data))
			lease_end(core, link->data, GONE_ROUND_CLOSED);
	for (GList *link = round->vacant.head; link != NULL; link = link->next)
		timer_cancel(&core->timers, &((struct gang *)link->data)->replacement);
	timer_cancel(&core->timers, &round->hold);
}

void round_close(struct core *core, struct round *round, enum round_state state,
                 enum round_failure failure)
{
	struct round_record *record = &round->record;
	struct job *job = round->job;

	record->state = state;
	record->failure = failure;
	record->closed = core->now;
	record->allocated = round->running + round->reported;
	record->reported = round->reported;
	record->confirmed = round->confirmed;
	round_store(core, round);
	job->open = NULL;
	g_queue_unlink(&core->active, &job->active_link);
	core->totals.rounds[state]++;
	core_end_quiet(core);
	end_leases(core, round);
	round_schedule_pruning(core, round);
	job_move_on(core, job, round);
}
