/* Puts the server's parts together and takes them apart. For the main thread. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sched/spec/problem.h"

/* With a `config_path` of NULL, the defaults hold. `error` may not be NULL. */

/* Fails as a start would, but opens no port and changes no state. If it passes, `settings` is a new
 * string with those in force. */
bool daemon_check(const char *config_path, char **settings, GError **error);

struct start_options {
	bool takes_over;
	int64_t timeout_ms; /* for the takeover */
	int *report;        /* for background_report(), once the server is ready */
};

/* Until SIGTERM or SIGINT, or a takeover. The calling thread becomes the control thread. */
bool daemon_serve(const char *config_path, const struct start_options *start, GError **error);
