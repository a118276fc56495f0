#include "tools/formats/csv_number.h"

#include <string.h>

#include "sched/spec/number.h"

#define MINUS_SIGN "\u2212"
#define GROUP_DIGITS 3

static bool is_among(const char *text, const char *const *words)
{
	for (; *words != NULL; words++)
		if (g_ascii_strcasecmp(text, *words) == 0)
			return true;
	return false;
}

/* The length of what parts two groups of digits here, or 0. */
static size_t group_mark_length(const char *text, enum decimal_mark mark)
{
	const char *const marks[] = {
		mark == MARK_POINT ? "," : ".", " ", "'", "\u00a0", "\u202f", "\u2019"};

	for (size_t i = 0; i < G_N_ELEMENTS(marks); i++) {
		size_t length = strlen(marks[i]);

		if (strncmp(text, marks[i], length) == 0 &&
		    strspn(text + length, G_CSET_DIGITS) == GROUP_DIGITS)
			return length;
	}
	return 0;
}

/* Copies the digits before the decimal mark, and returns what follows them. */
static const char *copy_whole_part(const char *cell, enum decimal_mark mark, GString *plain)
{
	size_t digits = strspn(cell, G_CSET_DIGITS);
	bool may_group = digits >= 1 && digits <= GROUP_DIGITS && *cell != '0';
	size_t gap;

	g_string_append_len(plain, cell, (gssize)digits);
	cell += digits;
	while (may_group && (gap = group_mark_length(cell, mark)) > 0) {
		g_string_append_len(plain, cell + gap, GROUP_DIGITS);
		cell += gap + GROUP_DIGITS;
	}
	return cell;
}

/* False if the cell is no finite number where `mark` is the decimal mark. */
static bool read_with_mark(const char *cell, enum decimal_mark mark, double *value)
{
	/* Most cells are plain, and a large file has millions. */
	if (*cell != '\0' && cell[strspn(cell, G_CSET_DIGITS)] == '\0')
		return number_parse(cell, value, NULL);

	g_autoptr(GString) plain = g_string_new(NULL);

	if (g_str_has_prefix(cell, MINUS_SIGN)) {
		g_string_append_c(plain, '-');
		cell += strlen(MINUS_SIGN);
	} else if (*cell == '-' || *cell == '+') {
		g_string_append_c(plain, *cell++);
	}
	cell = copy_whole_part(cell, mark, plain);
	if (*cell == (mark == MARK_POINT ? '.' : ',')) {
		g_string_append_c(plain, '.');
		cell++;
	}
	if (strpbrk(cell, ".,") != NULL)
		return false;
	g_string_append(plain, cell);
	return number_length(plain->str) == plain->len && number_parse(plain->str, value, NULL);
}

unsigned csv_number_marks(const char *cell)
{
	double value = 0;

	return (read_with_mark(cell, MARK_POINT, &value) ? MARK_POINT : 0) |
	       (read_with_mark(cell, MARK_COMMA, &value) ? MARK_COMMA : 0);
}

bool csv_text_is_missing(const char *cell)
{
	static const char *const words[] = {"", "-", "n/a", "#n/a", "null", "\\n", NULL};

	return is_among(cell, words);
}

bool csv_cell_is_missing(const char *cell)
{
	static const char *const words[] = {"na", "nan", "none", NULL};

	return csv_text_is_missing(cell) || is_among(cell, words);
}

bool csv_number_read(const char *cell, unsigned marks, char separator, double *value)
{
	double with_comma = 0;
	bool fits_point = read_with_mark(cell, MARK_POINT, value);
	bool fits_comma = read_with_mark(cell, MARK_COMMA, &with_comma);

	if (fits_comma && (!fits_point || marks == MARK_COMMA))
		*value = with_comma;
	if (!fits_point || !fits_comma)
		return fits_point || fits_comma;
	/* Where commas mark decimals, files have semicolons; elsewhere 1.234 is what it seems. */
	return *value == with_comma || marks == MARK_POINT ||
	       (marks == 0 && separator != ';' && strchr(cell, ',') == NULL);
}

char *csv_number_write(double value, enum decimal_mark mark)
{
	char text[NUMBER_TEXT_SIZE];
	const char *point = strchr(number_format(value, text), '.');
	bool looks_grouped = point != NULL && csv_number_marks(text) == MARK_EITHER;

	return g_strdelimit(g_strconcat(text, looks_grouped ? "0" : "", NULL), ".",
	                    mark == MARK_COMMA ? ',' : '.');
}
