#include "sched/core/plan/budget.h"

#include <glib.h>
#include <math.h>

/* So that one slow or absent device does not hold up a round's last seat. */
#define OFFERS_MIN 16

/* The floor under p, which bounds the ACCEPTs that a fleet turning willing at once can send. */
#define SHARE_MIN (1.0 / 4096)

/* p falls by at most this factor a period: the offers may be slow, not lost. */
#define SHARE_STEP 3

/* Until devices show how quick they are, allow for a phone that has to wake its radio. */
#define FIRST_PERIOD_MS 1500
#define PERIOD_MIN_MS 100

void budget_init(struct budget *budget)
{
	*budget = (struct budget){.share = 1, .period = FIRST_PERIOD_MS};
}

static void note_drawn(struct budget *budget, uint32_t left)
{
	budget->fresh += budget->pool - MIN(left, budget->pool);
	budget->pool = left;
}

void budget_note_accept(struct budget *budget, struct listing *listing, uint32_t offer_age_ms)
{
	double period = fmax(2.0 * offer_age_ms, PERIOD_MIN_MS);

	note_drawn(budget, atomic_load(&listing->budget));
	if (budget->stale >= 1 && (offer_age_ms > budget->period / 2 || budget->fresh < 1))
		budget->stale--;
	else
		budget->fresh = fmax(budget->fresh - 1, 0);
	budget->taken++;
	budget->all_taken++;

	/* Quick to lengthen and slow to shorten: too short a period draws too many ACCEPTs. */
	budget->period += (period - budget->period) / (period > budget->period ? 2 : 8);
}

void budget_forget_offers(struct budget *budget, struct listing *listing)
{
	note_drawn(budget, atomic_load(&listing->budget));
	budget->fresh = 0;
	budget->stale = 0;
}

static void end_period(struct budget *budget, int64_t now)
{
	double decided = budget->taken + budget->stale;

	if (decided > 0) {
		/* The old estimate weighs as one offer, so that a single loss is not taken for all.
		 */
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
	double target = seats > 0 ? fmax(ceil(seats / budget->share), OFFERS_MIN) : 0;
	double wanted = target - budget->fresh - budget->stale;

	return (uint32_t)CLAMP(wanted, 0, INT32_MAX);
}

bool budget_renew(struct budget *budget, struct listing *listing, uint32_t seats, int64_t now,
                  int64_t offer_ttl)
{
	uint32_t left = atomic_load(&listing->budget);
	uint32_t wanted;

	note_drawn(budget, left);
	/* Two periods must fit in a ticket's life, after which it is certainly lost. */
	if ((double)(now - budget->period_start) >= fmin(budget->period, (double)offer_ttl / 2))
		end_period(budget, now);
	/* Workers draw meanwhile, and what they drew must count before more is granted. */
	do {
		note_drawn(budget, left);
		wanted = offers_wanted(budget, seats);
	} while (!atomic_compare_exchange_weak(&listing->budget, &left, wanted));
	budget->pool = wanted;
	return wanted > 0;
}
