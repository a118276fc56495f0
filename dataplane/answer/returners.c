/*
 * A returner is a device with a tombstone. It asks again the moment that its task ends, which is
 * when the next round opens, so left alone it would always be first. Instead it is put at a random
 * point of the cycle in which all the others ask, and from then on held to the delays that it is
 * told. The time at which it is due back is kept, negated, in its newest tombstone's `heard`.
 */
#include "dataplane/answer/answerer.h"

/* 0 if the device may ask at any time. */
static int64_t due_back(struct answerer *answerer, struct device_lease *tombstone)
{
	int64_t heard = atomic_load_explicit(&tombstone->heard, memory_order_relaxed);

	if (heard <= 0)
		return -heard;
	/* After so long, its coming has nothing to do with the end of its task. */
	if (answerer->now - heard > answerer->pacing.idle_ms)
		return 0;

	int64_t due =
		answerer->now + pacing_remainder(&answerer->pacing, answerer->pacing.wanted_ms);

	atomic_store_explicit(&tombstone->heard, -due, memory_order_relaxed);
	return due;
}

bool returner_must_wait(struct answerer *answerer, const struct device_entry *entry,
                        const struct listing *listing, uint32_t round)
{
	struct device_lease *tombstone = returner_tombstone(entry, listing, round);

	return tombstone != NULL && due_back(answerer, tombstone) > answerer->now;
}

uint32_t returner_delay(struct answerer *answerer, const struct device_entry *entry,
                        uint32_t delay_ms)
{
	struct device_lease *newest = shown_tombstone(entry, 0);

	if (newest == NULL)
		return delay_ms;

	int64_t early_by = due_back(answerer, newest) - answerer->now;
	int64_t longest = pacing_longest(answerer->pacing.wanted_ms);
	struct lease_status status = lease_status(newest);
	int64_t rest_ms = status.loss >= LOSS_RESTS_FROM_JOB ? status.until - answerer->now : 0;

	/* It may be the only device that its job has. */
	if (rest_ms > 0 && rest_ms < delay_ms)
		delay_ms = rest_ms;
	/* It may have been told of no work, and now be wanted. */
	if (early_by > longest && early_by > delay_ms)
		return delay_ms;
	if (early_by > 0)
		return early_by;
	atomic_store_explicit(&newest->heard, -(answerer->now + delay_ms), memory_order_relaxed);
	return delay_ms;
}

void returner_hear(const struct answerer *answerer, struct device_lease *tombstone)
{
	if (atomic_load_explicit(&tombstone->heard, memory_order_relaxed) >= 0)
		atomic_store_explicit(&tombstone->heard, answerer->now, memory_order_relaxed);
}
