#include "tools/formats/csv_rule.h"

#include <math.h>

#include "sched/spec/wording.h"
#include "shm/base/invariant.h"
#include "tools/formats/csv_number.h"

#define NUMBER "\\d+(?:[.,]\\d+)*"
#define UNIT "[a-z%]*"
#define GAP "\\h*"

/* Units of one `family` convert into each other. Sizes are binary, as those of memory are. */
static const struct unit {
	const char *name;
	char family;
	double size;
} units[] = {
	{"KB", 'B', 0x1p10},  {"MB", 'B', 0x1p20},  {"GB", 'B', 0x1p30},  {"TB", 'B', 0x1p40},
	{"KiB", 'B', 0x1p10}, {"MiB", 'B', 0x1p20}, {"GiB", 'B', 0x1p30}, {"TiB", 'B', 0x1p40},
	{"MHz", 'H', 1},      {"GHz", 'H', 1000},   {"ms", 's', 1},       {"s", 's', 1000},
	{"m", 's', 60000},    {"min", 's', 60000},  {"h", 's', 3600000},  {"mAh", 'A', 1},
	{"%", '%', 1},
};

/* What catalogues have in place of one number. `keep` is the part that a fix keeps. */
static const struct form {
	const char *pattern;
	const char *complaint;
	const char *type; /* of the attribute that could take the cell as it is */
} forms[] = {
	{"^v?(?<keep>\\d+\\.\\d+)(?:\\.\\d+)+(?:[-+].*)?$", "is a version", "version"},
	{"^(?<keep>" NUMBER ")" GAP "(?<unit>[a-z%]+)$", "has a unit", NULL},
	{"^(?<keep>" NUMBER ")" GAP "(?<unit>" UNIT ")" GAP "(?:-|\u2013|to)" GAP NUMBER GAP
         "(?<last_unit>" UNIT ")$",
         "is a range", NULL},
	{"^(?:[\\d.]+[;,|/\\h]+)+(?<keep>[\\d.]+)$", "is a list", "tags"},
};

struct check {
	struct csv_faults *faults;
	const struct csv_table *table;
	const struct csv_column *column;
	const struct csv_rule *rule;
	GRegex *patterns[G_N_ELEMENTS(forms)];
	enum decimal_mark mark;  /* the column's first */
	const struct unit *unit; /* the column's, or NULL until a cell has one */
};

static const struct unit *unit_named(const char *name)
{
	for (size_t i = 0; name != NULL && i < G_N_ELEMENTS(units); i++)
		if (g_ascii_strcasecmp(units[i].name, name) == 0)
			return &units[i];
	return NULL;
}

static bool obeys(const struct csv_rule *rule, double value)
{
	if (isnan(value))
		return !rule->is_required;
	return value >= rule->least && value <= rule->most &&
	       (!rule->is_whole || value == floor(value));
}

static void blame(const struct check *check, size_t row)
{
	csv_fault(check->faults, row, check->column, check->rule->complaint, "correct it, or %s",
	          check->rule->is_required ? "remove the row" : "leave it empty");
}

/* A fix is offered only if the rule would take it. */
static void suggest(const struct check *check, size_t row, const char *complaint, double value,
                    const char *remark)
{
	g_autofree char *text = csv_number_write(value, check->mark);

	if (obeys(check->rule, value))
		csv_fault(check->faults, row, check->column, complaint, "write \"%s\"%s", text,
		          remark);
	else
		blame(check, row);
}

/* The unit of the number that is kept, or NULL. In 3-4GB that is the last one. */
static char *unit_of(const GMatchInfo *match)
{
	char *name = g_match_info_fetch_named(match, "unit");

	if (name == NULL || *name == '\0') {
		g_free(name);
		name = g_match_info_fetch_named(match, "last_unit");
	}
	if (name != NULL && *name == '\0') {
		g_clear_pointer(&name, g_free);
	}
	return name;
}

static bool convert(struct check *check, const struct unit *unit, double *value)
{
	if (check->unit == NULL)
		check->unit = unit;
	if (unit == NULL || unit->family != check->unit->family)
		return false;
	*value = *value * unit->size / check->unit->size;
	return true;
}

static void repair(struct check *check, size_t row, const struct form *form,
                   const GMatchInfo *match)
{
	g_autofree char *kept = g_match_info_fetch_named(match, "keep");
	g_autofree char *unit = unit_of(match);
	g_autofree char *remark = NULL;
	double value = 0;

	if (!csv_number_read(kept, check->mark, check->table->separator, &value) ||
	    !(unit == NULL || convert(check, unit_named(unit), &value)) || !isfinite(value)) {
		blame(check, row);
		return;
	}
	if (unit != NULL && check->rule->unit == NULL)
		remark = g_strdup_printf(" if the column is in %s", check->unit->name);
	else if (form->type != NULL && check->rule->is_attribute)
		remark = g_strdup_printf(", or give the attribute the type %s", form->type);
	suggest(check, row, form->complaint, value, remark != NULL ? remark : "");
}

static void check_text(struct check *check, size_t row, const char *cell)
{
	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
		g_autoptr(GMatchInfo) match = NULL;

		if (g_regex_match(check->patterns[i], cell, 0, &match)) {
			repair(check, row, &forms[i], match);
			return;
		}
	}
	blame(check, row);
}

static void check_ambiguous(const struct check *check, size_t row, const char *cell)
{
	double one = 0;
	double other = 0;

	csv_number_read(cell, MARK_POINT, check->table->separator, &one);
	csv_number_read(cell, MARK_COMMA, check->table->separator, &other);

	bool larger_fits = obeys(check->rule, fmax(one, other));
	g_autofree char *smaller = csv_number_write(fmin(one, other), check->mark);
	g_autofree char *remark = larger_fits && obeys(check->rule, fmin(one, other))
	                                  ? g_strdup_printf(" or \"%s\"", smaller)
	                                  : g_strdup("");

	suggest(check, row, "could be either of two numbers",
	        larger_fits ? fmax(one, other) : fmin(one, other), remark);
}

static void check_cell(struct check *check, size_t row)
{
	const char *cell = csv_table_text(check->table, row, check->column);
	unsigned marks = csv_number_marks(cell);
	double value = NAN;

	if (marks == 0 && !csv_cell_is_missing(cell))
		check_text(check, row, cell);
	else if (marks != 0 &&
	         !csv_number_read(cell, check->column->marks, check->table->separator, &value))
		check_ambiguous(check, row, cell);
	else if (marks != 0 && (marks & check->mark) == 0)
		suggest(check, row, "has another decimal mark than a number above it", value, "");
	else if (!obeys(check->rule, value))
		blame(check, row);
}

static enum decimal_mark first_mark(const struct csv_table *table, const struct csv_column *column)
{
	for (size_t row = 0; row < table->row_count; row++) {
		unsigned marks = csv_number_marks(csv_table_text(table, row, column));

		if (marks == MARK_POINT || marks == MARK_COMMA)
			return marks;
	}
	return column->marks == MARK_COMMA ? MARK_COMMA : MARK_POINT;
}

/* A cell of a column in which none starts with a digit or is a number; otherwise NULL. */
static const char *example_of_words(const struct csv_table *table, const struct csv_column *column)
{
	const char *example = NULL;

	for (size_t row = 0; row < table->row_count; row++) {
		const char *cell = csv_table_text(table, row, column);

		if (g_ascii_isdigit(cell[*cell == 'v']) || csv_number_marks(cell) != 0)
			return NULL;
		if (example == NULL && !csv_cell_is_missing(cell))
			example = cell;
	}
	return example;
}

static void list_faults(struct csv_faults *faults, const struct csv_column *column,
                        const struct csv_rule *rule)
{
	const struct csv_table *table = csv_faults_table(faults);
	const char *example = rule->is_attribute ? example_of_words(table, column) : NULL;
	struct check check = {faults,
	                      table,
	                      column,
	                      rule,
	                      .mark = first_mark(table, column),
	                      .unit = unit_named(rule->unit)};

	if (example != NULL) {
		g_autofree char *quoted = wording_quote(example);

		csv_header_fault(
			faults,
			"%s: it holds no numbers, but words such as %s; give the attribute "
			"the type text, or rename the column",
			column->name, quoted);
		return;
	}
	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++) {
		check.patterns[i] = g_regex_new(forms[i].pattern, G_REGEX_CASELESS, 0, NULL);
		assert(check.patterns[i] != NULL);
	}
	for (size_t row = 0; row < table->row_count; row++)
		check_cell(&check, row);
	for (size_t i = 0; i < G_N_ELEMENTS(forms); i++)
		g_regex_unref(check.patterns[i]);
}

bool csv_check_numbers(struct csv_faults *faults, const struct csv_column *column,
                       const struct csv_rule *rule)
{
	bool is_sound = column->numbers != NULL;

	for (size_t row = 0; is_sound && row < csv_faults_table(faults)->row_count; row++)
		is_sound = obeys(rule, column->numbers[row]);
	if (!is_sound)
		list_faults(faults, column, rule);
	return is_sound;
}
