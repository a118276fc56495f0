/* Puts the server's parts together and takes them apart. For the main thread. */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

/* With a `config_path` of NULL, the defaults hold. `error` may not be NULL. */

/* Reads the settings and builds the policy stack as a server would, but with no ports or state. */
bool daemon_check(const char *config_path, GError **error);

/* Until SIGTERM or SIGINT. The calling thread becomes the control thread. */
bool daemon_serve(const char *config_path, GError **error);
