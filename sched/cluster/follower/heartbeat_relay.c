/* Keeps each live lease or binding that has a timeout in the queue of its period. */
#include "sched/cluster/follower/heartbeat_relay.h"

/* A heartbeat reaches the leader late by up to this part of its timeout. */
#define LOOKS_PER_TIMEOUT 8
#define PERIOD_MIN_MS 16

static_assert(UINT32_MAX / LOOKS_PER_TIMEOUT >> HEARTBEAT_PERIODS == 0, "each has a queue");

static uint32_t now_ms(void)
{
	return g_get_monotonic_time() / G_TIME_SPAN_MILLISECOND;
}

void heartbeat_relay_init(struct heartbeat_relay *relay)
{
	for (unsigned period = 0; period < HEARTBEAT_PERIODS; period++)
		TAILQ_INIT(&relay->queues[period]);
}

static void requeue(struct heartbeat_relay *relay, struct copied_lease *watched, unsigned period,
                    uint32_t now)
{
	if (watched->period != 0)
		TAILQ_REMOVE(&relay->queues[watched->period], watched, queued);
	watched->period = period;
	watched->due = now + (1U << period);
	if (period != 0)
		TAILQ_INSERT_TAIL(&relay->queues[period], watched, queued);
}

void heartbeat_relay_watch(struct heartbeat_relay *relay, struct copied_lease *watched,
                           uint32_t timeout_ms)
{
	uint32_t longest = MAX(timeout_ms / LOOKS_PER_TIMEOUT, PERIOD_MIN_MS);
	unsigned period = timeout_ms > 0 ? g_bit_storage(longest) - 1 : 0;

	if (period != watched->period)
		requeue(relay, watched, period, now_ms());
}

/* Returns whether the lease is still live. */
static bool look(struct copied_lease *watched, int64_t clock, GByteArray *frame)
{
	const struct device_lease *lease = &watched->lease;
	int64_t heard = atomic_load_explicit(&lease->heard, memory_order_relaxed);

	if (lease_status(lease).state >= LEASE_REPORTED)
		return false;
	if ((uint32_t)heard != watched->relayed)
		code_heartbeat(NEW_MESSAGE(frame, MESSAGE_HEARTBEAT),
		               &(struct heartbeat){lease->device, lease->token.serial, heard});
	/* A leader may set the clock back. A later PING can then leave the very same time. */
	watched->relayed = (uint32_t)MIN(heard, clock);
	return true;
}

void heartbeat_relay_report(struct heartbeat_relay *relay, int64_t clock, GByteArray *frame)
{
	uint32_t now = now_ms();

	for (unsigned period = 1; period < HEARTBEAT_PERIODS; period++) {
		for (int looks = 0; looks < HEARTBEAT_LOOKS_MAX; looks++) {
			struct copied_lease *first = TAILQ_FIRST(&relay->queues[period]);

			if (first == NULL || (int32_t)(first->due - now) > 0)
				break;
			requeue(relay, first, look(first, clock, frame) ? period : 0, now);
		}
	}
}
