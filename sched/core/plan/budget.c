/*
 * A job's offer budget keeps the offers that may still be taken near its free seats divided by the
 * share of offers that are being taken. An offer that has gone unanswered for a few times as long
 * as answers take is written off, so a lost one does not stall a round for a whole offer_ttl.
 */
#include "sched/core/plan/planner.h"

/* At least this many offers are out, so that one slow device does not hold up a round's last seat.
 */
#define OFFERS_MIN 16

/* The least share, which bounds the ACCEPTs that a fleet turning willing at once can send. */
#define SHARE_MIN (1.0 / 4096)

/* The share falls by at most this factor a period: the offers may be slow, not lost. */
#define SHARE_STEP 3

#define PERIOD_MIN_MS 100

/* Counts the offers that workers have drawn from the pool, which has `left` now. */
static void note_drawn(struct budget *budget, uint32_t left)
{
	budget->fresh += budget->pool - MIN(left, budget->pool);
	budget->pool = left;
}

void budget_note_accept(struct job *job, uint32_t offer_age_ms)
{
	struct budget *budget = &job->budget;
	double period = fmax(2.0 * offer_age_ms, PERIOD_MIN_MS);

	note_drawn(budget, atomic_load(&job->listing->budget));
	if (budget->stale >= 1 && (offer_age_ms > budget->period / 2 || budget->fresh < 1))
		budget->stale--;
	else
		budget->fresh = fmax(budget->fresh - 1, 0);
	budget->taken++;
	budget->all_taken++;

	/* Quick to lengthen and slow to shorten: too short a period draws too many ACCEPTs. */
	budget->period += (period - budget->period) / (period > budget->period ? 2 : 8);
}

static void end_period(struct budget *budget, int64_t now)
{
	double decided = budget->taken + budget->stale;

	if (decided > 0) {
		/* The old estimate weighs as one offer, so that one loss is not taken for all. */
		double seen = (budget->taken + budget->share) / (decided + 1);

		budget->share = fmax(seen, fmax(budget->share / SHARE_STEP, SHARE_MIN));
	}
	budget->all_lost += budget->stale;
	budget->stale = budget->fresh;
	budget->fresh = 0;
	budget->taken = 0;
	budget->period_start = now;
}

static uint32_t offers_wanted(const struct budget *budget, uint32_t seats)
{
	assert(budget->share >= SHARE_MIN);

	double target = seats > 0 ? fmax(ceil(seats / budget->share), OFFERS_MIN) : 0;
	double wanted = target - budget->fresh - budget->stale;

	return (uint32_t)CLAMP(wanted, 0, INT32_MAX);
}

bool budget_renew(const struct model *model, struct job *job, uint32_t seats)
{
	struct budget *budget = &job->budget;
	struct listing *listing = job->listing;
	/* Two periods must fit in a ticket's life, after which it is certainly lost. */
	double period = fmin(budget->period, (double)model->settings.offer_ttl / 2);
	uint32_t left = atomic_load(&listing->budget);
	uint32_t wanted;

	note_drawn(budget, left);
	/* Offers for the last round say nothing of how many are out for the next. */
	if (budget->round != job->record.rounds_opened) {
		budget->round = job->record.rounds_opened;
		budget->fresh = budget->stale = 0;
	}
	if ((double)(model->now - budget->period_start) >= period)
		end_period(budget, model->now);
	/* Workers draw meanwhile, and what they drew must count before more is granted. */
	do {
		note_drawn(budget, left);
		wanted = offers_wanted(budget, seats);
	} while (!atomic_compare_exchange_weak(&listing->budget, &left, wanted));
	budget->pool = wanted;
	return wanted > 0;
}

/* A policy's limit, or the server's, may lift with no change of the job. */
static bool is_held_back(const struct job *job)
{
	const struct job_spec *spec = job->record.spec;
	uint64_t more = (uint64_t)job->wanted + spec->gang_size;

	return job->open != NULL && more <= round_free(job->open) &&
	       (spec->concurrency == 0 || round_in_use(job->open) + more <= spec->concurrency);
}

void budget_note_rest(const struct model *model, struct job *job)
{
	struct budget *budget = &job->budget;
	bool has_offers_out = budget->fresh > 0 || budget->stale > 0 || budget->taken > 0;

	if (is_held_back(job))
		budget->resting = RESTLESS;
	else if (!model->settings.offer_budget)
		budget->resting = job->listing->budget;
	else
		budget->resting = has_offers_out ? RESTLESS : budget->pool;
	for (struct choice *choice = job->choices; choice != NULL; choice = choice->next)
		choice->resting = budget->resting;
}
