/* Puts the server's parts together and takes them apart. For the main thread. */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

/* With a `config_path` of NULL, the defaults hold. `error` may not be NULL. */

/* Fails as a start would, but opens no port and changes no state. If it passes, `settings` is a new
 * string with those in force. */
bool daemon_check(const char *config_path, char **settings, GError **error);

/* Until SIGTERM or SIGINT. The calling thread becomes the control thread. */
bool daemon_serve(const char *config_path, GError **error);
