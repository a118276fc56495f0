/* One stack's run through a scenario. Runs share nothing that changes, so each may have a thread.
 */
#pragma once

#include "tools/sim/result.h"

/* Whether the core takes the stack and each job, so that a mistake shows before any long run. */
bool run_check(const struct scenario *scenario, const struct stack_choice *stack, GError **error);

/* `result` comes with its stack and nothing else. */
void run_stack(const struct scenario *scenario, struct result *result);
