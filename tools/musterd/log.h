/* The daemon's log. Call it once, before other threads start; any thread may then log. */
#pragma once

/* Sends g_message() and its kin to standard error, a line each, with the time and the level. */
void log_to_standard_error(void);
