/* What came of one stack's run, and the ways to show a comparison. Times are milliseconds. */
#pragma once

#include <stdatomic.h>

#include "tools/sim/scenario.h"

struct job_result {
	bool finished;
	int64_t completion_time;
	int64_t waited;
	uint32_t rounds_done;
	uint64_t seats_taken;
	char *reasons; /* why it did not finish, as `job explain` gives them; for the first few */
};

struct moment {
	int64_t time;
	uint64_t arrivals; /* so far */
	uint64_t assigned;
	uint64_t free_seats;
	uint32_t jobs; /* unfinished */
};

struct result {
	const struct stack_choice *stack;
	struct job_result *jobs; /* as the scenario lists them */
	GArray *timeline;        /* struct moment, evenly spaced but for the last */
	uint64_t arrivals;
	const char *cut_short; /* why some job did not finish, or NULL */
	GError *error;

	/* For the progress bar, on another thread. */
	_Atomic uint64_t reports_counted;
	atomic_bool is_over;
};

void result_clear(struct result *result, const struct scenario *scenario);

void results_print_json(const struct scenario *scenario, const struct result *results,
                        size_t count);
void results_print_table(const struct scenario *scenario, const struct result *results,
                         size_t count);
