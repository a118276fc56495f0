/* The daemon's log. Any thread may log. */
#pragma once

#include "sched/config/config.h"

/* Sends g_message() and its kin to standard error, a line each, with the time and the level. Of
 * messages that begin alike, only so many are written. Call it before other threads start. */
void log_to_standard_error(void);

void log_set_format(enum log_format format);
