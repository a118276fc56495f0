#include "tools/formats/csv_table.h"

#include <string.h>

#include "sched/spec/wording.h"
#include "tools/formats/csv_columns.h"
#include "tools/formats/csv_number.h"
#include "tools/formats/text_file.h"

const char *csv_table_text(const struct csv_table *table, size_t row,
                           const struct csv_column *column)
{
	return csv_cell(&table->rows, table->header + 1 + row, column->position);
}

/* `index` counts the header and titles too. */
static bool blame_row(const struct csv_table *table, size_t index, GError **error)
{
	return text_file_blame(table->path, csv_row_at(&table->rows, index)->line, error);
}

bool csv_table_blame(const struct csv_table *table, size_t row, const struct csv_column *column,
                     GError **error)
{
	g_autofree char *name = wording_escape(column->name);

	g_prefix_error(error, "%s: ", name);
	return blame_row(table, table->header + 1 + row, error);
}

static bool has_number(const struct csv_rows *rows, size_t index)
{
	for (size_t i = 0; i < csv_row_at(rows, index)->extent; i++)
		if (csv_number_marks(csv_cell(rows, index, i)) != 0)
			return true;
	return false;
}

/* A header too may start with "#", and then numbers follow it. */
static bool is_comment(const struct csv_rows *rows, size_t index)
{
	return *csv_cell(rows, index, 0) == '#' && index + 1 < rows->rows->len &&
	       !has_number(rows, index + 1);
}

/* The header is the first row as wide as most are. Narrower ones above it are a title. */
static bool find_header(struct csv_table *table, GError **error)
{
	const struct csv_rows *rows = &table->rows;
	size_t usual = csv_rows_usual_extent(rows);
	size_t index = 0;

	while (index + 1 < rows->rows->len &&
	       (csv_row_at(rows, index)->extent < usual || is_comment(rows, index)))
		index++;
	/* A header narrower than its rows is no title: their length is the fault to name. */
	if (has_number(rows, index) && index > 0 && csv_row_at(rows, index - 1)->extent > 1)
		index--;
	table->header = index;
	table->row_count = rows->rows->len - index - 1;
	if (has_number(rows, index)) {
		refuse(error, PROBLEM_INVALID,
		       "expected a header that names the columns, but this row has numbers%s",
		       index > 0 ? "; if they have decimal commas, put quotes around them" : "");
		return blame_row(table, index, error);
	}
	if (table->row_count == 0) {
		refuse(error, PROBLEM_INVALID, "there are no rows below the header");
		return blame_row(table, index, error);
	}
	return true;
}

/* A column with no name, such as the row numbers that some programs add, is left out. */
static bool name_columns(struct csv_table *table, GError **error)
{
	size_t width = csv_row_at(&table->rows, table->header)->extent;
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

	table->columns = g_new0(struct csv_column, width);
	for (size_t i = 0; i < width; i++) {
		const char *cell = csv_cell(&table->rows, table->header, i);

		if (*cell == '\0')
			continue;

		char *name = g_strdelimit(g_ascii_strdown(cell, -1), " \n", '_');

		table->columns[table->column_count++] = (struct csv_column){name, i, NULL};
		if (!g_hash_table_add(names, name)) {
			refuse_text(error, cell,
			            "names two columns (names ignore case); rename one");
			return blame_row(table, table->header, error);
		}
	}
	return true;
}

static bool check_widths(const struct csv_table *table, GError **error)
{
	size_t width = csv_row_at(&table->rows, table->header)->extent;

	for (size_t i = table->header + 1; i < table->rows.rows->len; i++) {
		const struct csv_row *row = csv_row_at(&table->rows, i);

		if (row->count >= width && row->extent <= width)
			continue;
		refuse(error, PROBLEM_INVALID, "the header has %zu cells, but this row has %zu; %s",
		       width, row->count < width ? row->count : row->extent,
		       row->count < width ? "add the missing ones, even if empty, or remove the row"
		                          : "put quotes around a cell that holds the separator, "
		                            "such as a decimal comma");
		return blame_row(table, i, error);
	}
	return true;
}

static bool names_summary(const char *cell)
{
	static const char *const words[] = {"total",   "totals", "grand total", "subtotal", "sum",
	                                    "average", "mean",   "median",      NULL};
	g_autofree char *word = g_ascii_strdown(cell, (gssize)strcspn(cell, ":"));

	return g_strv_contains(words, word);
}

/* A spreadsheet's closing row of totals would pass for one more record. */
static bool check_last_row(const struct csv_table *table, GError **error)
{
	size_t last = table->rows.rows->len - 1;

	for (size_t i = 0; i < csv_row_at(&table->rows, last)->extent; i++) {
		if (names_summary(csv_cell(&table->rows, last, i))) {
			refuse_text(error, csv_cell(&table->rows, last, i),
			            "looks like a summary of the rows above; remove the row, or "
			            "rename it");
			return blame_row(table, last, error);
		}
	}
	return true;
}

static bool read_table(struct csv_table *table, const char *text, GError **error)
{
	if (!csv_rows_split(&table->rows, table->path, text, error))
		return false;
	if (table->rows.rows->len == 0) {
		return refuse(error, PROBLEM_INVALID,
		              "%s: the file is empty; it needs a header and a row",
		              text_file_name(table->path));
	}
	return find_header(table, error) && name_columns(table, error) &&
	       check_last_row(table, error) && check_widths(table, error) &&
	       csv_columns_read(table, error);
}

struct csv_table *csv_table_read(const char *path, GError **error)
{
	g_autofree char *text = text_file_read(path, CSV_SIZE_MAX, LEGACY_WINDOWS_1252, error);

	if (text == NULL)
		return NULL;

	struct csv_table *table = g_new0(struct csv_table, 1);

	table->path = g_strdup(path);
	if (read_table(table, text, error))
		return table;
	csv_table_free(table);
	return NULL;
}

void csv_table_free(struct csv_table *table)
{
	if (table == NULL)
		return;
	for (size_t i = 0; i < table->column_count; i++) {
		g_free(table->columns[i].name);
		g_free(table->columns[i].numbers);
	}
	g_free(table->columns);
	csv_rows_clear(&table->rows);
	g_free(table->path);
	g_free(table);
}
