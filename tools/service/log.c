/* Writes log lines as text or JSON, and limits the rate of each kind. */
#include "tools/service/log.h"

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

#include "sched/spec/wording.h"

/* Messages that begin alike are of one kind, so a flood of one kind hides no other. */
#define KIND_LENGTH 12
#define KINDS_MAX 64

#define BURST_LINES 20
#define LINE_INTERVAL G_TIME_SPAN_SECOND

struct kind {
	char start[KIND_LENGTH];
	int64_t paid_until; /* each line that is written moves it on by one interval */
	uint64_t suppressed;
};

/* The process has one log, as it has one standard error. */
static struct {
	GMutex lock;
	enum log_format format;
	struct kind kinds[KINDS_MAX];
} logger;

/* A new kind takes the place of the one that has been quiet longest. */
static struct kind *kind_of(const char *message)
{
	struct kind *quietest = logger.kinds;

	for (struct kind *kind = logger.kinds; kind < logger.kinds + KINDS_MAX; kind++) {
		if (strncmp(kind->start, message, KIND_LENGTH) == 0)
			return kind;
		if (kind->paid_until < quietest->paid_until)
			quietest = kind;
	}
	memcpy(quietest->start, message, MIN(strlen(message) + 1, KIND_LENGTH));
	quietest->suppressed = 0;
	return quietest;
}

static bool may_write(struct kind *kind)
{
	int64_t now = g_get_monotonic_time();

	if (kind->paid_until - now > (BURST_LINES - 1) * LINE_INTERVAL)
		return false;
	kind->paid_until = MAX(kind->paid_until, now) + LINE_INTERVAL;
	return true;
}

static const char *level_name(GLogLevelFlags level)
{
	if ((level & (G_LOG_LEVEL_ERROR | G_LOG_LEVEL_CRITICAL)) != 0)
		return "error";
	return (level & G_LOG_LEVEL_WARNING) != 0 ? "warning" : "info";
}

static char *timestamp(void)
{
	g_autoptr(GDateTime) now = g_date_time_new_now_utc();
	g_autofree char *second = g_date_time_format(now, "%FT%T");

	return g_strdup_printf("%s.%03dZ", second, g_date_time_get_microsecond(now) / 1000);
}

static void write_json(const char *time, const char *level, const char *text, uint64_t suppressed)
{
	json_auto_t *line = json_pack("{ss ss ss}", "time", time, "level", level, "message", text);

	if (suppressed > 0)
		json_object_set_new(line, "suppressed", json_integer((json_int_t)suppressed));

	g_autofree char *encoded = json_dumps(line, 0);

	fprintf(stderr, "%s\n", encoded);
}

static void write_line(const char *level, const char *message, uint64_t suppressed)
{
	g_autofree char *time = timestamp();
	/* A message may quote what a user sent, which must not forge a line or steer a terminal. */
	g_autofree char *text = wording_escape(message);

	if (logger.format == LOG_JSON)
		write_json(time, level, text, suppressed);
	else if (suppressed > 0)
		fprintf(stderr, "%s %s: %s (and %" G_GUINT64_FORMAT " more like it)\n", time, level,
		        text, suppressed);
	else
		fprintf(stderr, "%s %s: %s\n", time, level, text);
}

static void handle_message(const char *domain G_GNUC_UNUSED, GLogLevelFlags level,
                           const char *message, void *context G_GNUC_UNUSED)
{
	if ((level & G_LOG_LEVEL_DEBUG) != 0)
		return;
	g_mutex_lock(&logger.lock);

	struct kind *kind = kind_of(message);

	if (may_write(kind)) {
		write_line(level_name(level), message, kind->suppressed);
		kind->suppressed = 0;
	} else {
		kind->suppressed++;
	}
	g_mutex_unlock(&logger.lock);
}

void log_to_standard_error(void)
{
	g_log_set_default_handler(handle_message, NULL);
}

void log_set_format(enum log_format format)
{
	g_mutex_lock(&logger.lock);
	logger.format = format;
	g_mutex_unlock(&logger.lock);
}
