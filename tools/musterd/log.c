#include "tools/musterd/log.h"

#include <stdio.h>

#include "sched/spec/wording.h"

static const char *level_name(GLogLevelFlags level)
{
	if ((level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL)) != 0)
		return "error";
	return (level & G_LOG_LEVEL_WARNING) != 0 ? "warning" : "info";
}

static void write_line(const char *domain G_GNUC_UNUSED, GLogLevelFlags level, const char *message,
                       void *context G_GNUC_UNUSED)
{
	if ((level & G_LOG_LEVEL_DEBUG) != 0)
		return;

	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *second = g_date_time_format(now, "%FT%T");
	/* A message may quote what a user sent, which must not forge a line or steer a terminal. */
	g_autofree char *printable = wording_escape(message);

	fprintf(stderr, "%s.%03dZ %s: %s\n", second, g_date_time_get_microsecond(now) / 1000,
	        level_name(level), printable);
}

void log_to_standard_error(void)
{
	g_log_set_default_handler(write_line, NULL);
}
