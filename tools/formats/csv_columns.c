#include "tools/formats/csv_columns.h"

#include <math.h>

#include "sched/spec/wording.h"
#include "tools/formats/csv_number.h"

/* Text with fewer than one number in this many cells is labels, such as the model "3310". */
#define LABELS_PER_NUMBER 10

/* What a column's cells look like. */
struct survey {
	size_t numbers; /* with a unit or without */
	size_t texts;
	unsigned marks; /* the decimal marks that some cell cannot do without */
};

static struct survey survey_column(const struct csv_table *table, const struct csv_column *column)
{
	struct survey survey = {0};

	for (size_t row = 0; row < table->row_count; row++) {
		const char *cell = csv_table_text(table, row, column);
		unsigned marks = csv_number_marks(cell);

		if (marks != 0 || csv_cell_has_unit(cell))
			survey.numbers++;
		else if (!csv_cell_is_missing(cell))
			survey.texts++;
		if (marks != MARK_EITHER)
			survey.marks |= marks;
	}
	return survey;
}

static bool holds_text(const struct csv_column *column, const struct survey *survey)
{
	static const char *const label_names[] = {"device", "id", "label", "model", "name", NULL};

	return survey->texts > 0 &&
	       (survey->numbers * LABELS_PER_NUMBER < survey->texts + survey->numbers ||
	        g_strv_contains(label_names, column->name));
}

/* `marks` are those that the file shows to be decimal marks: one, or else none or both. */
static bool read_cell(const char *cell, unsigned marks, char separator, double *value,
                      GError **error)
{
	double with_comma = 0;
	bool fits_point = csv_number_read(cell, MARK_POINT, value);
	bool fits_comma = csv_number_read(cell, MARK_COMMA, &with_comma);

	if (!fits_point && !fits_comma) {
		return refuse_text(error, cell,
		                   csv_cell_has_unit(cell)
		                           ? "has a unit; leave only the number"
		                           : "is not a number, as others in its column are; "
		                             "correct it or leave it empty");
	}
	if (fits_comma && (!fits_point || marks == MARK_COMMA))
		*value = with_comma;
	if (!fits_point || !fits_comma || *value == with_comma || marks == MARK_POINT)
		return true;
	/* Where commas mark decimals, files have semicolons; elsewhere 1.234 is what it seems. */
	if (marks == 0 && separator != ';' && strchr(cell, ',') == NULL)
		return true;
	return refuse_text(error, cell,
	                   "could be %g or %g; save the file without thousands separators, with "
	                   "commas between cells and decimal points",
	                   *value, with_comma);
}

/* `seen` gathers the decimal marks of the cells above. */
static bool check_mark(const char *cell, unsigned *seen, GError **error)
{
	unsigned marks = csv_number_marks(cell);

	*seen |= marks == MARK_EITHER ? 0 : marks;
	return *seen != MARK_EITHER ||
	       refuse_text(error, cell, "has a decimal %s, unlike a number above it; use one kind",
	                   marks == MARK_COMMA ? "comma" : "point");
}

static bool read_numbers(const struct csv_table *table, struct csv_column *column, unsigned marks,
                         GError **error)
{
	unsigned seen = 0;

	for (size_t row = 0; row < table->row_count; row++) {
		const char *cell = csv_table_text(table, row, column);

		if (csv_cell_is_missing(cell))
			column->numbers[row] = NAN;
		else if (!check_mark(cell, &seen, error) ||
		         !read_cell(cell, marks, table->rows.separator, &column->numbers[row],
		                    error))
			return csv_table_blame(table, row, column, error);
	}
	return true;
}

bool csv_columns_read(struct csv_table *table, GError **error)
{
	unsigned *marks = g_new0(unsigned, table->column_count);
	unsigned file_marks = 0;
	bool read = true;

	for (size_t i = 0; i < table->column_count; i++) {
		struct survey survey = survey_column(table, &table->columns[i]);

		if (holds_text(&table->columns[i], &survey))
			continue;
		table->columns[i].numbers = g_new(double, table->row_count);
		marks[i] = survey.marks;
		file_marks |= survey.marks;
	}
	/* A column's own cells speak first: versions keep their point in any country. */
	for (size_t i = 0; read && i < table->column_count; i++)
		if (table->columns[i].numbers != NULL)
			read = read_numbers(table, &table->columns[i],
			                    marks[i] != 0 ? marks[i] : file_marks, error);
	g_free(marks);
	return read;
}
