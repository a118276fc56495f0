#include "dataplane/answer/pacing.h"

/* So many full bursts in a row add the plan's delay once more. */
#define BURSTS_PER_STRETCH 1024
#define STRETCH_MAX 8

/* A worker that paused this long between bursts had no queue. */
#define PAUSE_MS 50

/* So many requests that were put off lately do the same: about a ringful. */
#define PUT_OFF_PER_STRETCH 8192
#define PUT_OFF_HALF_LIFE_MS 1000

/* Leaves room for jitter in 32 bits. */
#define MEAN_MAX_MS (UINT32_MAX / 2)

static uint32_t stretched(const _Atomic uint32_t *mean_ms, uint64_t stretch)
{
	uint64_t delay = atomic_load_explicit(mean_ms, memory_order_relaxed) * stretch;

	return delay < MEAN_MAX_MS ? delay : MEAN_MAX_MS;
}

void pacing_start_burst(struct pacing *pacing, const struct plan *plan, bool full, int64_t now)
{
	if (now - pacing->last_burst > PAUSE_MS)
		pacing->full_bursts = 0;
	if (!full)
		pacing->full_bursts /= 2;
	else if (pacing->full_bursts < (STRETCH_MAX - 1) * BURSTS_PER_STRETCH)
		pacing->full_bursts++;
	pacing->last_burst = now;
	pacing->stretch = 1 + pacing->full_bursts / BURSTS_PER_STRETCH;
	pacing->wanted_ms = stretched(&plan->wanted_delay_ms, pacing->stretch);
	pacing->idle_ms = stretched(&plan->idle_delay_ms, pacing->stretch);
}

uint32_t pacing_put_off(struct pacing *pacing, int64_t now)
{
	uint64_t halvings = (uint64_t)(now - pacing->halved) / PUT_OFF_HALF_LIFE_MS;

	if (halvings > 0) {
		pacing->put_off = halvings < 32 ? pacing->put_off >> halvings : 0;
		pacing->halved = now;
	}
	if (pacing->put_off < (STRETCH_MAX - 1) * PUT_OFF_PER_STRETCH)
		pacing->put_off++;

	/* The greater stretch and not their product, which a ticket might not outlive. */
	uint64_t delay = (uint64_t)pacing->wanted_ms / pacing->stretch *
	                 (1 + pacing->put_off / PUT_OFF_PER_STRETCH);

	if (delay < pacing->wanted_ms)
		return pacing->wanted_ms;
	return delay < MEAN_MAX_MS ? delay : MEAN_MAX_MS;
}
