/* Goes on in the background, while the process that was started waits to tell how the start went.
 */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

/* Call it before any thread starts. It returns only in the background, with a descriptor for
 * background_report(); or with -1 and an error. */
int background_enter(GError **error);

/* Has the waiting process exit with that status, and sets the descriptor to -1. If it is -1
 * already, nothing happens. */
void background_report(int *descriptor, int status);
