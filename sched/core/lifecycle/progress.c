/*
 * What follows when a seat changes. Its round may meet its quorum, fill or close, and the job then
 * opens its next round, waits for its owner, or finishes.
 */
#include "sched/core/lifecycle/lifecycle.h"

/* Until its quorum is met a round runs against sched_timeout, and from then on against deadline. */
void round_time(struct model *model, struct round *round)
{
	const struct round_record *record = &round->record;
	const struct job_spec *spec = round_spec(round);
	int64_t since = round_timed_since(round) + record->paused_for;
	int64_t limit = record->quorum_met != 0 ? spec->deadline : spec->sched_timeout;

	timer_set(model, &round->timer, TIMER_ROUND,
	          limit > 0 && !job_is_paused(round->job) ? since + limit : NEVER);
}

void round_time_hold(struct model *model, struct round *round)
{
	if (round->held == 0 && round_partial(round) == 0)
		timer_cancel(model, &round->hold);
	else if (!timer_is_set(&round->hold))
		timer_set(model, &round->hold, TIMER_HOLD,
		          model->now + (model->settings.hold_timeout << round->job->failed_holds));
}

static struct round *open_with(struct lifecycle *life, struct job *job, uint32_t demand,
                               struct kept_input *input)
{
	struct model *model = life->model;
	const struct round_record record = {
		.job = job->record.id,
		.number = ++job->record.rounds_opened,
		.demand = demand,
		.has_payloads = input != NULL && input->input->payloads.count > 0,
		.opened = model->now,
	};
	struct round *round = round_add(model, job, &record);

	journal_round(model, round);
	if (input != NULL)
		input_attach(model, round, input);
	journal_job(model, job);
	series_number_round(model, round);
	round_time(model, round);
	model->totals.rounds[ROUND_OPEN]++;
	model->dirty.rounds = true;
	job_notify(life->ranker, job, JOB_ROUND_OPENED);
	job_changed(life->ranker, job);
	return round;
}

struct round *round_open(struct lifecycle *life, struct job *job, uint32_t demand)
{
	input_unstage(life->model, job);
	return open_with(life, job, demand, NULL);
}

struct round *round_open_with(struct lifecycle *life, struct job *job, uint32_t demand,
                              struct round_input *input)
{
	struct model *model = life->model;

	input_stage(model, job, input);
	if (job->staged->piece_count > 1) {
		timer_set(model, &job->staging, TIMER_STAGING, model->now);
		return NULL;
	}
	input_store_piece(model, job);
	return open_with(life, job, demand, g_steal_pointer(&job->staged));
}

void job_store_staged(struct lifecycle *life, struct job *job)
{
	struct model *model = life->model;
	uint32_t demand = round_input_seats(job->staged->input);

	/* One piece is work enough for a commit. */
	model->slice_left = 0;
	if (!input_store_piece(model, job)) {
		timer_set(model, &job->staging, TIMER_STAGING, model->now);
		return;
	}
	model->dirty.owner_waits = true;
	open_with(life, job, demand, g_steal_pointer(&job->staged));
}

void round_resume(struct lifecycle *life, struct round *round)
{
	briefings_resume(life->model, round);
	job_info_note_round(round->job, round);
	feed_restart(&round->feed, round->seats_made);
	if (round_is_closed(round)) {
		round_resume_tidying(life, round);
		return;
	}
	job_restore_charges(life->model, round->job);
	for (uint32_t seat = 0; seat < round->seats_made; seat++) {
		struct lease *lease = round_lease(round, seat);

		if (lease != NULL && lease_is_live(lease)) {
			lease_set_timer(life, lease);
		} else if (lease != NULL && !lease_holds_seat(lease) &&
		           !seat_has_failed(round, seat)) {
			seat_vacate(lease);
		}
		round->lowest_unused += lease != NULL && round->lowest_unused == seat;
	}
	round_time(life->model, round);
	round_time_hold(life->model, round);
}

static void note_progress(struct model *model, struct round *round)
{
	struct round_record *record = &round->record;

	if (record->quorum_met == 0 && round_started(round) >= round->quorum) {
		record->quorum_met = model->now;
		record->paused_for = 0;
		round_time(model, round);
		journal_round(model, round);
	}
	if (record->filled == 0 && round_is_filled(round)) {
		record->filled = model->now;
		histogram_add(&model->totals.fill_times, FILL_TIME_PARTS,
		              in_seconds(round_waited(round, model->now)));
		model->dirty.rounds = true;
		journal_round(model, round);
	}
}

void round_changed(struct lifecycle *life, struct round *round)
{
	uint32_t max_attempts =
		round_spec(round)->skip_failed ? 0 : round_spec(round)->max_attempts;

	assert(round == round->job->open);
	assert(round->counted <= round->reported && round->confirmed <= round->reported);
	note_progress(life->model, round);
	if (round_has_results(round, round->record.demand)) {
		round_close(life, round, ROUND_DONE, FAILURE_NONE);
	} else if (max_attempts > 0 && round->worst_attempt >= max_attempts) {
		round_close(life, round, ROUND_FAILED, FAILURE_MAX_ATTEMPTS);
	} else {
		round_time_hold(life->model, round);
		job_changed(life->ranker, round->job);
	}
}

void lease_take_away(struct lifecycle *life, struct lease *lease, enum gone_reason reason)
{
	struct round *round = lease_round(lease);

	if (lease_is_binding(lease))
		binding_drop(life->model, lease);
	else
		lease_end(life, lease, reason);
	round_changed(life, round);
}

void round_shed(struct lifecycle *life, struct round *round)
{
	bool is_done = round_drop_surplus(life, round);

	timer_set(life->model, &round->shedding, TIMER_SHEDDING,
	          is_done ? NEVER : life->model->now);
	if (is_done && round_started(round) + round->gaps >= round_seat_limit(round))
		round_release_partial(life, round, true);
	round_changed(life, round);
}

void round_resize(struct lifecycle *life, struct round *round, uint32_t demand)
{
	uint32_t seats = round->seats;

	round_set_demand(round, demand);
	if (round->seats != seats && round_started(round) < round->seats)
		round->record.filled = 0;
	journal_round(life->model, round);
	round_shed(life, round);
}

/* The job has no open round any more. */
static void retire(struct lifecycle *life, struct job *job)
{
	struct model *model = life->model;

	job->record.finished = model->now;
	job->record.paused = 0;
	job_changed(life->ranker, job);
	job_retire(model, job);
	job_unregister(life->ranker, job);
	timer_cancel(model, &job->backoff);
	journal_job(model, job);
	job_schedule_pruning(life, job);
	model->dirty.plan = true;
}

static void advance_job(struct lifecycle *life, struct job *job, const struct round *closed)
{
	struct job_record *record = &job->record;
	const struct job_spec *spec = record->spec;

	record->waited += round_waited(closed, life->model->now);
	if (closed->record.state != ROUND_FAILED) {
		record->rounds_done++;
		record->allocated_total += closed->record.allocated;
	}
	job_info_note_round(job, closed);
	journal_job(life->model, job);
	if (job_is_finished(job) ||
	    (spec->total_round > 0 && record->rounds_done >= spec->total_round))
		retire(life, job);
	else if (spec->auto_open)
		round_open(life, job, spec->demand);
	else
		job_changed(life->ranker, job);
}

void round_close(struct lifecycle *life, struct round *round, enum round_state state,
                 enum round_failure failure)
{
	struct model *model = life->model;
	struct round_record *record = &round->record;
	struct job *job = round->job;

	assert(round == job->open && state != ROUND_OPEN);
	assert((state == ROUND_FAILED) == (failure != FAILURE_NONE));
	debug_assert(round_counts_add_up(round));
	record->state = state;
	record->failure = failure;
	record->closed = model->now;
	record->allocated = round_started(round);
	record->reported = round->reported;
	record->confirmed = round->confirmed;
	record->seats = model->keeps_old_format ? 0 : round->seats;
	record->owner_confirmed = record->seats > 0 && round_spec(round)->owner_confirms;
	record->failed = round->failed;
	input_note_closed(model, round);
	journal_round(model, round);
	job->open = NULL;
	g_queue_unlink(&model->active, &job->active_node);
	model->totals.rounds[state]++;
	model->dirty.rounds = true;
	timer_cancel(model, &round->hold);
	timer_cancel(model, &round->shedding);
	round_begin_tidying(life, round);
	advance_job(life, job, round);
}

void job_finish(struct lifecycle *life, struct job *job)
{
	assert(!job_is_finished(job));
	job->record.finished = life->model->now;
	if (job->open != NULL)
		round_close(life, job->open, ROUND_ENDED, FAILURE_NONE);
	else
		retire(life, job);
}
