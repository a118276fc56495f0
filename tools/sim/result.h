/* What came of one stack's run, and the ways to show a comparison. Times are milliseconds. */
#pragma once

#include <stdatomic.h>

#include "sched/core/model/objects.h"
#include "tools/sim/scenario.h"

/* From the start. */
struct round_times {
	int64_t opened;
	int64_t filled; /* when all its seats were first taken, or NEVER */
	int64_t closed; /* or NEVER */
	bool failed;
};

struct job_result {
	bool finished;
	int64_t completion_time;
	int64_t waited;
	uint32_t rounds_done;
	uint64_t seats_taken;
	char *reasons; /* why it did not finish, as `job explain` gives them; for the first few */

	/* With --detail. */
	GArray *rounds;    /* struct round_times; NULL before the first */
	int64_t seat_time; /* the sum over its seats of the time that each was running */
};

struct moment {
	int64_t time;
	uint64_t arrivals; /* so far */
	uint64_t assigned;
	uint64_t free_seats;
	uint32_t jobs;       /* unfinished */
	int64_t *seat_times; /* with --detail: each tenant's so far */
	double *resources;   /* with --detail: see crowd_resources() */
};

struct result {
	const struct stack_choice *stack;
	struct job_result *jobs; /* as the scenario lists them */
	GArray *timeline;        /* struct moment, evenly spaced but for the last */
	uint64_t arrivals;
	uint64_t checkins;
	const char *cut_short; /* why some job could not finish, or NULL */
	GError *error;

	/* For the progress bar, on another thread. */
	_Atomic uint64_t reports_counted;
	atomic_bool is_over;
};

void moment_clear(struct moment *moment);
void result_clear(struct result *result, const struct scenario *scenario);

void results_print_json(const struct scenario *scenario, const struct result *results,
                        size_t count);
void results_print_table(const struct scenario *scenario, const struct result *results,
                         size_t count);
