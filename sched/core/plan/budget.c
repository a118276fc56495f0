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

/* One answer pulls the period toward at most this many times its length, however slow it was. */
#define PERIOD_STEP 2

/*
 * For every so many seats that are free or were taken lately, one more offer may be out. A few of
 * any large number are lost, and until those are written off they would keep a round's last seats
 * from being offered.
 */
#define SEATS_PER_SPARE 16

/* Counts the offers that workers have drawn from the pool, which has `left` now. */
static void note_drawn(struct budget *budget, uint32_t left)
{
	budget->fresh += budget->pool - MIN(left, budget->pool);
	budget->pool = left;
}

static void count_accept(struct job *job, uint32_t offer_age_ms)
{
	struct budget *budget = &job->budget;
	double period = CLAMP(2.0 * offer_age_ms, PERIOD_MIN_MS, PERIOD_STEP * budget->period);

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

static uint64_t refusal_hash(const struct planner *planner, const struct event *accept)
{
	return hash_of_device(planner->model, &accept->device) + accept->accept.job;
}

void budget_note_accept(struct planner *planner, struct job *job, const struct event *accept)
{
	int64_t offered = planner->model->now - accept->accept.offer_age_ms;
	int64_t refused = expiring_set_time(&planner->refusals, refusal_hash(planner, accept));

	/* A refusal settles every offer of the job that the device had by then. */
	if (refused == 0 || offered > refused)
		count_accept(job, accept->accept.offer_age_ms);
}

void budget_note_refusal(struct planner *planner, const struct event *accept)
{
	/* Without budgets a whole fleet may be refused, and nothing rests on the count. */
	if (planner->model->settings.offer_budget)
		expiring_set_add(&planner->refusals, refusal_hash(planner, accept),
		                 planner->model->now);
}

/*
 * Offers that were lost while more lay undrawn held nothing up, and may all be one looper's. They
 * count only under a private constraint, where they are the one sign of how many devices fail it.
 */
static double losses_that_count(const struct job *job)
{
	const struct budget *budget = &job->budget;

	return budget->stale > budget->pool || job->constraint_hash != 0 ? budget->stale : 0;
}

static void end_period(struct job *job, int64_t now)
{
	struct budget *budget = &job->budget;
	double decided = budget->taken + losses_that_count(job);

	if (decided > 0) {
		/* The old estimate weighs as the offers that were taken beside those now lost, and
		 * as one more. Or else one loss after a round has filled would be taken for all. */
		double weight = 1 + fmax(budget->taken_before - budget->taken, 0);
		double seen = (budget->taken + budget->share * weight) / (decided + weight);

		budget->share = fmax(seen, fmax(budget->share / SHARE_STEP, SHARE_MIN));
	}
	budget->all_lost += budget->stale;
	budget->stale = budget->fresh;
	budget->fresh = 0;
	budget->taken_before = budget->taken;
	budget->taken = 0;
	budget->period_start = now;
}

/* A tenant at its quota is always at its last seats, so spare offers would draw GONE at each. Under
 * a private constraint most are passed over, and cost no device anything. */
static uint32_t least_offers(const struct model *model, const struct job *job)
{
	if (job->open == NULL || job->constraint_hash != 0 ||
	    !tenant_is_limited(model, job->tenant))
		return OFFERS_MIN;

	int64_t room = tenant_room(model, job->tenant);

	return (uint32_t)CLAMP(room, 1, OFFERS_MIN);
}

static uint32_t offers_wanted(const struct budget *budget, uint32_t seats, uint32_t least)
{
	assert(budget->share >= SHARE_MIN);
	if (seats == 0)
		return 0;

	double spare = floor((seats + budget->taken + budget->taken_before) / SEATS_PER_SPARE);
	double target = ceil((seats + spare) / budget->share);
	double wanted = MAX(target, least) - budget->fresh - budget->stale;

	return (uint32_t)CLAMP(wanted, 0, INT32_MAX);
}

bool budget_renew(const struct model *model, struct job *job, uint32_t seats)
{
	struct budget *budget = &job->budget;
	struct listing *listing = job->listing;
	/* Two periods must fit in a ticket's life, after which it is certainly lost. */
	double period = MIN(budget->period, (double)model->settings.offer_ttl / 2);
	uint32_t left = atomic_load(&listing->budget);
	uint32_t wanted;

	note_drawn(budget, left);
	/* Offers for the last round say nothing of how many are out for the next. */
	if (budget->round != job->record.rounds_opened) {
		budget->round = job->record.rounds_opened;
		budget->fresh = budget->stale = 0;
	}
	if ((double)(model->now - budget->period_start) >= period)
		end_period(job, model->now);
	/* Workers draw meanwhile, and what they drew must count before more is granted. */
	do {
		note_drawn(budget, left);
		wanted = offers_wanted(budget, seats, least_offers(model, job));
	} while (wanted != left && !atomic_compare_exchange_weak(&listing->budget, &left, wanted));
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
	bool has_offers_out = budget->fresh > 0 || budget->stale > 0 || budget->taken > 0 ||
	                      budget->taken_before > 0;

	/* quotas.c looks after a job that is withheld. */
	if (is_held_back(job) && !job_is_withheld(model, job))
		budget->resting = RESTLESS;
	else if (!model->settings.offer_budget)
		budget->resting = job->listing->budget;
	else
		budget->resting = has_offers_out ? RESTLESS : budget->pool;
	for (struct choice *choice = job->choices; choice != NULL; choice = choice->next)
		choice->resting = budget->resting;
}
