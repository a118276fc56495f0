/* What follows when a job is paused, resumed or updated. A restart must come to the same. */
#include "sched/core/lifecycle/lifecycle.h"

static void note_paused(struct model *model, struct job *job, bool paused)
{
	struct round *round = job->open;

	if (paused == job_is_paused(job))
		return;
	if (!paused && round != NULL) {
		round->record.paused_for +=
			model->now - MAX(job->record.paused, round_timed_since(round));
		journal_round(model, round);
	}
	if (!paused)
		job->record.failures = 0;
	job->record.paused = paused ? model->now : 0;
	journal_job(model, job);
	if (round != NULL)
		round_time(model, round);
}

void job_set_paused(struct lifecycle *life, struct job *job, bool paused)
{
	if (paused == job_is_paused(job))
		return;
	note_paused(life->model, job, paused);
	if (job->open != NULL)
		round_shed(life, job->open);
}

/* Returns whether it has paused the job. */
static bool pause_if_failing(struct model *model, struct job *job)
{
	const struct job_spec *spec = job->record.spec;

	if (spec->max_failures == 0 || job->record.failures < spec->max_failures ||
	    job_is_paused(job))
		return false;
	g_warning("the job %s is paused: %u device%s reported failure, and its "
	          "max_failures is %u; `musterctl job resume %s` goes on",
	          spec->name, job->record.failures, job->record.failures == 1 ? " has" : "s have",
	          spec->max_failures, spec->name);
	note_paused(model, job, true);
	return true;
}

void job_note_failure(struct lifecycle *life, const struct lease *lease)
{
	struct model *model = life->model;
	struct job *job = lease_round(lease)->job;

	if (job->record.spec->max_failures == 0 ||
	    !series_note_failure(model, job, &lease->shared.device))
		return;
	job->record.failures += job->record.failures < UINT32_MAX;
	journal_job(model, job);
	/* Its bindings are void from now on, and the next step drops them. */
	if (pause_if_failing(model, job))
		timer_set(model, &job->open->shedding, TIMER_SHEDDING, model->now);
}

static void follow_listing(struct model *model, struct job *job, struct listing *listing)
{
	uint64_t constraint_hash = job->constraint_hash;

	series_join(model, job);
	series_set_limits(model, job);
	listing_set_limits(listing, &job->limits);
	if (job_replace_listing(model, job, listing))
		job->oldest_binding = model->server.next_lease;
	if (job->constraint_hash == constraint_hash)
		return;
	/* Workers offer the former constraint until this is committed, however long that takes. */
	job->oldest_offer = job->open != NULL && job->constraint_hash != 0 ? NEVER : 0;
	timer_cancel(model, &job->withdrawal);
	/* These tell how many devices meet the private constraint. */
	job->bindings_taken = job->bindings_declined = 0;
	job->budget.all_taken = job->budget.all_lost = 0;
}

static void update_round(struct lifecycle *life, struct round *round, const struct job_spec *former)
{
	const struct job_spec *spec = round_spec(round);

	if (spec->owner_confirms != former->owner_confirms) {
		uint32_t counted = round->counted;

		round->counted = round->counted_otherwise;
		round->counted_otherwise = counted;
	}
	/* A restart forgets this too, so a lower max_attempts holds from a seat's next loss on. */
	round->worst_attempt = 0;
	briefings_follow_update(life->model, round, former);
	round_time(life->model, round);
	round_resize(life, round, round_demand_under(round, former, spec));
}

void job_follow_update(struct lifecycle *life, struct job *job, const struct job_spec *former,
                       struct listing *listing, bool paused)
{
	struct model *model = life->model;
	const struct job_spec *spec = job->record.spec;

	journal_job(model, job);
	follow_listing(model, job, listing);
	note_paused(model, job, paused);
	if (spec->max_failures == 0)
		job->record.failures = 0;
	pause_if_failing(model, job);
	if (spec->cooldown != former->cooldown || spec->reuse != former->reuse ||
	    spec->owner_confirms != former->owner_confirms)
		job_begin_reshowing(model, job, former);
	if (job->open != NULL)
		update_round(life, job->open, former);
	else if (spec->total_round > 0 && job->record.rounds_done >= spec->total_round)
		job_finish(life, job);
	else if (spec->auto_open)
		round_open(life, job, spec->demand);
}
