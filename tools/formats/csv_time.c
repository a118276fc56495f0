#include "tools/formats/csv_time.h"

#include <math.h>

#include "sched/spec/duration.h"
#include "shm/base/invariant.h"
#include "tools/formats/csv_number.h"

/* The year 2128. Below it, Unix times in s, ms, us and ns have sizes that do not overlap. */
#define UNIX_SECONDS_MAX 5e9

/* GLib wants a time of day, with its seconds, and takes no gap before the zone. */
#define DATE_PARTS                                                                 \
	"^(\\d{4}-\\d\\d-\\d\\d)(?:[T ](\\d\\d:\\d\\d)(:\\d\\d(?:[.,]\\d+)?)?)? ?" \
	"(Z|UTC|[-+]\\d\\d(?::?\\d\\d)?)?$"

enum time_kind {
	TIME_UNREADABLE,
	TIME_RELATIVE,
	TIME_ABSOLUTE,
	TIME_LOCAL, /* a date with no zone */
	TIME_KINDS,
};

static const struct {
	const char *complaint; /* for a cell of another kind, in a column of mostly this one */
	const char *wanted;
} kinds[TIME_KINDS] = {
	[TIME_RELATIVE] = {"is not seconds from the start", "a number such as 90.5"},
	[TIME_ABSOLUTE] = {"is neither a Unix time nor a date with a zone",
                           "a time such as 2026-03-31T08:15:00Z"},
	[TIME_LOCAL] = {"is not an ISO 8601 date like the others, which have no zone",
                        "a time such as 2026-03-31T08:15:00"},
};

static enum time_kind read_number(double number, int64_t *time)
{
	const double span = (double)DURATION_MAX / 1000;

	if (fabs(number) <= span) {
		*time = llround(number * 1000);
		return TIME_RELATIVE;
	}
	for (int64_t per_second = 1; per_second <= 1000000000; per_second *= 1000) {
		double seconds = number / (double)per_second;

		if (seconds > span && seconds <= UNIX_SECONDS_MAX) {
			*time = llround(seconds * 1000);
			return TIME_ABSOLUTE;
		}
	}
	return TIME_UNREADABLE;
}

static char *complete_date(const GRegex *parts, const char *cell)
{
	g_autoptr(GMatchInfo) match = NULL;

	if (!g_regex_match(parts, cell, 0, &match))
		return g_strdup(cell);

	g_auto(GStrv) found = g_match_info_fetch_all(match);
	const char *part[] = {NULL, NULL, "00:00", ":00", ""};

	for (size_t i = 1; found[i] != NULL; i++)
		if (*found[i] != '\0')
			part[i] = found[i];
	return g_strconcat(part[1], "T", part[2], part[3],
	                   g_ascii_isalpha(*part[4]) ? "Z" : part[4], NULL);
}

static enum time_kind read_date(const GRegex *parts, const char *cell, int64_t *time)
{
	g_autofree char *text = complete_date(parts, cell);
	g_autoptr(GDateTime) date = g_date_time_new_from_iso8601(text, NULL);
	bool has_zone = date != NULL;

	if (!has_zone) {
		g_autoptr(GTimeZone) utc = g_time_zone_new_utc();

		date = g_date_time_new_from_iso8601(text, utc);
	}
	if (date == NULL)
		return TIME_UNREADABLE;
	*time = g_date_time_to_unix(date) * 1000 + (g_date_time_get_microsecond(date) + 500) / 1000;
	return has_zone ? TIME_ABSOLUTE : TIME_LOCAL;
}

/* Returns the kind that most rows have. */
static enum time_kind read_cells(const struct csv_table *table, const struct csv_column *column,
                                 int64_t *times, uint8_t *row_kinds)
{
	g_autoptr(GRegex) parts = g_regex_new(DATE_PARTS, G_REGEX_CASELESS, 0, NULL);
	size_t counts[TIME_KINDS] = {0};
	enum time_kind usual = TIME_ABSOLUTE;

	assert(parts != NULL);
	for (size_t row = 0; row < table->row_count; row++) {
		const char *cell = csv_table_text(table, row, column);
		double number = 0;

		row_kinds[row] = csv_number_read(cell, column->marks, table->separator, &number)
		                         ? read_number(number, &times[row])
		                         : read_date(parts, cell, &times[row]);
		counts[row_kinds[row]]++;
	}
	for (enum time_kind kind = TIME_RELATIVE; kind < TIME_KINDS; kind++)
		if (counts[kind] > counts[usual])
			usual = kind;
	return usual;
}

static int earlier_first(const void *left, const void *right)
{
	int64_t a = *(const int64_t *)left;
	int64_t b = *(const int64_t *)right;

	return (a > b) - (a < b);
}

/* Such as 1970-01-01, which stands for "unknown" in many logs and would become the start. */
static bool check_span(struct csv_faults *faults, const struct csv_column *column,
                       const int64_t *times, const uint8_t *row_kinds, enum time_kind usual)
{
	size_t row_count = csv_faults_table(faults)->row_count;
	g_autofree int64_t *sorted = g_new(int64_t, row_count);
	size_t count = 0;
	bool fits = true;

	for (size_t row = 0; row < row_count; row++)
		if (row_kinds[row] == usual)
			sorted[count++] = times[row];
	qsort(sorted, count, sizeof(*sorted), earlier_first);
	for (size_t row = 0; row < row_count; row++) {
		if (row_kinds[row] == usual &&
		    llabs(times[row] - sorted[count / 2]) > DURATION_MAX / 2) {
			csv_fault(faults, row, column, "is years away from the other times",
			          "correct it, or remove the row");
			fits = false;
		}
	}
	return fits;
}

int64_t *csv_read_times(struct csv_faults *faults, const struct csv_column *column)
{
	const struct csv_table *table = csv_faults_table(faults);
	int64_t *times = g_new0(int64_t, table->row_count);
	uint8_t *row_kinds = g_new0(uint8_t, table->row_count);
	enum time_kind usual = read_cells(table, column, times, row_kinds);
	bool is_sound =
		usual == TIME_RELATIVE || check_span(faults, column, times, row_kinds, usual);
	int64_t earliest = INT64_MAX;

	for (size_t row = 0; row < table->row_count; row++) {
		earliest = MIN(earliest, times[row]);
		if (row_kinds[row] != usual) {
			csv_fault(faults, row, column, kinds[usual].complaint,
			          "write %s, or remove the row", kinds[usual].wanted);
			is_sound = false;
		}
	}
	g_free(row_kinds);
	if (!is_sound) {
		g_free(times);
		return NULL;
	}
	for (size_t row = 0; usual != TIME_RELATIVE && row < table->row_count; row++)
		times[row] -= earliest;
	return times;
}
