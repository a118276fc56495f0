/* Reads and writes times with units. */
#include "sched/spec/duration.h"

#include <math.h>
#include <string.h>

#include "sched/spec/number.h"
#include "sched/spec/wording.h"

#define SECOND INT64_C(1000)

static const struct unit {
	const char *names[6];
	int64_t milliseconds;
} units[] = {
	{{"d", "day", "days"}, 86400 * SECOND},
	{{"h", "hr", "hour", "hours"}, 3600 * SECOND},
	{{"m", "min", "mins", "minute", "minutes"}, 60 * SECOND},
	{{"s", "sec", "secs", "second", "seconds"}, SECOND},
	{{"ms"}, 1},
};

static const char *skip_spaces(const char *text)
{
	return text + strspn(text, " \t");
}

/* Its milliseconds, or 0 if there is no unit at the cursor. */
static int64_t read_unit(const char **cursor)
{
	size_t length = 0;

	while (g_ascii_isalpha((*cursor)[length]))
		length++;
	for (size_t i = 0; i < G_N_ELEMENTS(units); i++) {
		for (const char *const *name = units[i].names; *name != NULL; name++) {
			if (strlen(*name) != length ||
			    g_ascii_strncasecmp(*name, *cursor, length) != 0)
				continue;
			*cursor = skip_spaces(*cursor + length);
			return units[i].milliseconds;
		}
	}
	return 0;
}

/* Adds up parts such as "1h 30m". Their units must fall, and only a lone number may lack one. */
static bool add_parts(const char *cursor, double *total)
{
	int64_t previous = INT64_MAX;

	do {
		size_t length = number_length(cursor);
		g_autofree char *digits = g_strndup(cursor, length);
		bool first = previous == INT64_MAX;

		if (length == 0 || *cursor == '-')
			return false;
		cursor = skip_spaces(cursor + length);

		int64_t unit = first && *cursor == '\0' ? SECOND : read_unit(&cursor);

		if (unit == 0 || unit >= previous)
			return false;
		*total += g_ascii_strtod(digits, NULL) * (double)unit;
		previous = unit;
	} while (*cursor != '\0');
	return true;
}

bool duration_parse(const char *text, int64_t *milliseconds, GError **error)
{
	const char *start = skip_spaces(text);
	double total = 0;

	if (*start == '-' && number_length(start) > 0)
		return refuse_text(error, text, "is negative, which a time cannot be");
	if (!add_parts(start, &total))
		return refuse_text(error, text, "is not a time such as 90, 1.5s, 200ms, 10m or 2h");
	if (total > (double)DURATION_MAX)
		return refuse_text(error, text, "is longer than the longest time, 3650d");
	if (total > 0 && llround(total) == 0)
		return refuse_text(error, text, "is shorter than the shortest time, 1ms");
	*milliseconds = llround(total);
	return true;
}

bool duration_check_most(int64_t milliseconds, int64_t most, GError **error)
{
	if (milliseconds <= most)
		return true;

	g_autofree char *given = duration_format(milliseconds);
	g_autofree char *longest = duration_format(most);

	return refuse(error, PROBLEM_INVALID, "%s is too long: the most is %s", given, longest);
}

json_t *duration_to_json(int64_t milliseconds)
{
	return number_to_json((double)milliseconds / SECOND);
}

char *duration_format(int64_t milliseconds)
{
	GString *text = g_string_new(NULL);
	char seconds[NUMBER_TEXT_SIZE];

	if (milliseconds > 0 && milliseconds < SECOND) {
		g_string_printf(text, "%dms", (int)milliseconds);
		return g_string_free(text, FALSE);
	}
	for (const struct unit *unit = units; unit->milliseconds > SECOND; unit++) {
		if (milliseconds >= unit->milliseconds) {
			g_string_append_printf(text, "%" G_GINT64_FORMAT "%s",
			                       milliseconds / unit->milliseconds, unit->names[0]);
			milliseconds %= unit->milliseconds;
		}
	}
	if (milliseconds != 0 || text->len == 0)
		g_string_append_printf(text, "%ss",
		                       number_format((double)milliseconds / SECOND, seconds));
	return g_string_free(text, FALSE);
}
