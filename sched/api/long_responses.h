/*
 * The responses that grow with jobs, rounds or seats. Each turn makes a few slices of them, and a
 * thread of its own turns a large one into text. Only the API's thread calls these.
 */
#pragma once

#include "sched/api/routes/routes.h"

/* It starts zeroed. A command moves down the queues, and may be done after any. */
struct long_responses {
	GQueue fresh;     /* each gets its first slice at once, which is all that most need */
	GQueue begun;     /* only the first goes on, so that few take much memory */
	GQueue unprinted; /* the printer has the first */
	GThread *printer;
	struct command *printing;
	_Atomic bool has_printed;
};

/* Whether long_responses_make() has anything to do. Then it reads the core. */
bool long_responses_are_due(const struct long_responses *responses);

/* Both move the commands that can be given back to `done`. */
void long_responses_make(struct long_responses *responses, const struct api_context *context,
                         const struct command_source *source, GQueue *done);
void long_responses_print(struct long_responses *responses, GQueue *done);

/* Waits for the printer, and moves every command to `left`. */
void long_responses_stop(struct long_responses *responses, GQueue *left);
