/*
 * Runs one long task a slice at a time, as a coroutine on the caller's thread. The task counts its
 * work, and where it calls slicer_pause() with a slice's worth done, control goes back to the
 * caller until slicer_resume(). No clock is read, so a run repeats exactly.
 *
 * Anything may change during a pause. So a task keeps across one only what it owns, or what it
 * knows will stay.
 */
#pragma once

#include <stdbool.h>
#include <stdint.h>
#include <ucontext.h>

/* A unit of work is a simple operation, about a nanosecond. */
#define SLICE_WORK 4000000

enum slicer_state {
	SLICER_IDLE,
	SLICER_RUNNING,
	SLICER_PAUSED,
};

/* All zeros but for `slice` is idle. */
struct slicer {
	uint64_t slice;       /* how much work that is */
	uint64_t work;        /* all that was ever counted */
	uint64_t slice_start; /* `work`, as the present slice began */
	enum slicer_state state;
	bool is_cancelled;
	void (*task)(void *argument);
	void *argument;
	void *stack;
	ucontext_t inside;
	ucontext_t outside;
};

/* Each returns when the task has paused or ended. */
void slicer_start(struct slicer *slicer, void (*task)(void *argument), void *argument);
void slicer_resume(struct slicer *slicer);

/* Runs a paused task to its end, with slicer_pause() returning false at once. */
void slicer_cancel(struct slicer *slicer);

/* Cancels the task too. */
void slicer_free(struct slicer *slicer);

/* For slicer_pause(). */
void slicer_yield(struct slicer *slicer);

static inline void slicer_count(struct slicer *slicer, uint64_t work)
{
	slicer->work += work;
}

/* Work outside the task has slices too, so that what can wait may be put off. */
static inline void slicer_begin_slice(struct slicer *slicer)
{
	slicer->slice_start = slicer->work;
}

static inline bool slicer_is_spent(const struct slicer *slicer)
{
	return slicer->work - slicer->slice_start >= slicer->slice;
}

/* Whether slicer_pause() would pause now. It never does outside the task. */
static inline bool slicer_would_pause(const struct slicer *slicer)
{
	return slicer_is_spent(slicer) && slicer->state == SLICER_RUNNING && !slicer->is_cancelled;
}

/* Counts the work, and pauses if the slice is spent. False if the task is to clean up and end. */
static inline bool slicer_pause(struct slicer *slicer, uint64_t work)
{
	slicer_count(slicer, work);
	if (slicer_would_pause(slicer))
		slicer_yield(slicer);
	return !slicer->is_cancelled;
}
