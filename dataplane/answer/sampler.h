/* Which check-ins one worker passes on for the supply sample. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#define SAMPLER_SLOTS 8192
#define SAMPLER_PERIOD_MS 1000

struct sampler {
	uint64_t threshold;
	struct sampled {
		uint32_t tag;
		uint32_t time; /* the low bits of the service clock */
	} recent[SAMPLER_SLOTS];
};

/* True for a device in the sample, once a period, or sooner if another took its slot. */
static inline bool sampler_takes(struct sampler *sampler, uint64_t hash, int64_t now)
{
	struct sampled *recent;
	uint32_t tag;

	if (hash > sampler->threshold)
		return false;
	recent = &sampler->recent[hash % SAMPLER_SLOTS];
	tag = hash / SAMPLER_SLOTS;
	if (recent->tag == tag && (uint32_t)now - recent->time < SAMPLER_PERIOD_MS)
		return false;
	*recent = (struct sampled){tag, now};
	return true;
}
