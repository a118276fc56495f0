/*
 * Spot checks: check-ins and offers that one worker picks at random and passes to the control
 * thread, which learns from them who asks too often and who leaves offers unanswered.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>

/* Counts check-ins, or offers, up to the next that is picked. The gaps follow the load. */
struct countdown {
	uint64_t due; /* the value that the worker's counter has after that one */
	uint32_t gap; /* how many it stands for */
	uint32_t mean_gap;
	int64_t picked; /* when the last one was */
};

struct spot_checks {
	struct countdown checkins;
	struct countdown offers;
	uint64_t random;
	int64_t next_review; /* of gaps that a fall in the load has left too long */
};

/* `checkins` and `offers` are the worker's counters, after a burst. */
static inline bool spot_check_is_due(const struct spot_checks *checks, uint64_t checkins,
                                     uint64_t offers, int64_t now)
{
	return checkins >= checks->checkins.due || offers >= checks->offers.due ||
	       now >= checks->next_review;
}
