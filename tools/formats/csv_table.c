/* Splits the text into rows, finds and checks the header, and then reads the columns of numbers. */
#include "tools/formats/csv_table.h"

#include <csv.h>
#include <math.h>
#include <stdint.h>
#include <string.h>

#include "sched/spec/wording.h"
#include "shm/base/invariant.h"
#include "tools/formats/csv_number.h"
#include "tools/formats/text_file.h"

/* A comma comes last, since it also stands in the numbers and text of the other kinds. */
#define SEPARATORS "\t;|,"

/* How many rows to judge the separator by. */
#define SAMPLE_ROWS 200

/* The most columns that a message names. */
#define NAMES_SHOWN 30

struct csv_row {
	size_t line;
	size_t first;  /* its first cell's place among all the cells */
	size_t count;  /* its cells */
	size_t extent; /* the same without the empty ones at its end; at least 1 */
};

struct csv_rows {
	char separator;
	GArray *rows;     /* struct csv_row, without the empty ones */
	GPtrArray *cells; /* without the spaces around them */
	GStringChunk *storage;
	size_t header; /* its place among `rows` */
};

struct splitter {
	struct csv_rows *rows;
	struct csv_row row; /* the one being read; its line is 0 until it starts */
};

static const struct csv_row *row_at(const struct csv_rows *rows, size_t index)
{
	assert(index < rows->rows->len);
	return &g_array_index(rows->rows, struct csv_row, index);
}

static const char *cell_at(const struct csv_rows *rows, size_t row, size_t column)
{
	assert(column < row_at(rows, row)->count);
	return g_ptr_array_index(rows->cells, row_at(rows, row)->first + column);
}

static void clear_rows(struct csv_rows *rows)
{
	g_array_unref(rows->rows);
	g_ptr_array_unref(rows->cells);
	g_string_chunk_free(rows->storage);
}

static bool is_blank(const char *character)
{
	gunichar code = g_utf8_get_char(character);

	return g_unichar_isspace(code) || g_unichar_type(code) == G_UNICODE_FORMAT;
}

static void on_cell(void *data, size_t length, void *context)
{
	struct splitter *splitter = context;
	const char *start = length == 0 ? "" : data;
	const char *end = start + length;

	while (start < end && is_blank(start))
		start = g_utf8_next_char(start);
	while (start < end && is_blank(g_utf8_prev_char(end)))
		end = g_utf8_prev_char(end);
	g_ptr_array_add(splitter->rows->cells,
	                g_string_chunk_insert_len(splitter->rows->storage, start, end - start));
	splitter->row.count++;
	if (start < end)
		splitter->row.extent = splitter->row.count;
}

static void on_row(G_GNUC_UNUSED int terminator, void *context)
{
	struct splitter *splitter = context;

	if (splitter->row.extent > 0)
		g_array_append_val(splitter->rows->rows, splitter->row);
	splitter->row = (struct csv_row){.first = splitter->rows->cells->len};
}

/* Feeds a line at a time, so that rows know theirs. Returns the line of a row left open, or 0. */
static size_t split(struct csv_rows *rows, const char *text, size_t line, char separator,
                    size_t rows_max)
{
	struct splitter splitter = {.rows = rows};
	struct csv_parser parser;

	*rows = (struct csv_rows){
		.separator = separator,
		.rows = g_array_new(FALSE, FALSE, sizeof(struct csv_row)),
		.cells = g_ptr_array_new(),
		.storage = g_string_chunk_new(BUFSIZ),
	};
	csv_init(&parser, CSV_REPALL_NL);
	csv_set_delim(&parser, separator);
	csv_set_realloc_func(&parser, g_realloc);
	csv_set_free_func(&parser, g_free);
	for (; *text != '\0' && rows->rows->len < rows_max; line++) {
		size_t length = strcspn(text, "\n");

		if (splitter.row.line == 0)
			splitter.row.line = line;
		csv_parse(&parser, text, length, on_cell, on_row, &splitter);
		csv_parse(&parser, "\n", 1, on_cell, on_row, &splitter);
		text += length + (text[length] == '\n');
	}
	csv_free(&parser);
	return splitter.row.line;
}

/* The commonest value of a row's member, the larger on a tie, and how many rows have it. */
static size_t commonest(const struct csv_rows *rows, size_t member, size_t *votes)
{
	g_autoptr(GHashTable) tally = g_hash_table_new(NULL, NULL);
	size_t winner = 0;

	*votes = 0;
	for (guint i = 0; i < rows->rows->len; i++) {
		size_t value = G_STRUCT_MEMBER(size_t, row_at(rows, i), member);
		size_t count =
			GPOINTER_TO_SIZE(g_hash_table_lookup(tally, GSIZE_TO_POINTER(value))) + 1;

		g_hash_table_insert(tally, GSIZE_TO_POINTER(value), GSIZE_TO_POINTER(count));
		if (count > *votes || (count == *votes && value > winner)) {
			*votes = count;
			winner = value;
		}
	}
	return winner;
}

/* The separator that cuts the most rows into the same number of cells. */
static char find_separator(const char *text)
{
	char best = ',';
	size_t best_votes = 0;

	for (const char *separator = SEPARATORS; *separator != '\0'; separator++) {
		struct csv_rows sample;
		size_t votes = 0;

		split(&sample, text, 1, *separator, SAMPLE_ROWS);
		if (commonest(&sample, offsetof(struct csv_row, count), &votes) > 1 &&
		    votes > best_votes) {
			best = *separator;
			best_votes = votes;
		}
		clear_rows(&sample);
	}
	return best;
}

/* Spreadsheets take, and some programs write, a first line such as "sep=;". */
static bool names_separator(const char *text)
{
	return g_ascii_strncasecmp(text, "sep=", 4) == 0 && text[4] != '\0' && text[5] == '\n';
}

/* `rows` needs clear_rows() after an error too. */
static bool split_rows(struct csv_rows *rows, const char *path, const char *text, GError **error)
{
	size_t open_line = names_separator(text)
	                           ? split(rows, text + 6, 2, text[4], SIZE_MAX)
	                           : split(rows, text, 1, find_separator(text), SIZE_MAX);

	if (open_line == 0)
		return true;
	refuse(error, PROBLEM_INVALID, "a quote opens in this row and never closes");
	return text_file_blame(path, open_line, error);
}

const char *csv_table_text(const struct csv_table *table, size_t row,
                           const struct csv_column *column)
{
	return cell_at(table->rows, table->rows->header + 1 + row, column->position);
}

/* `index` counts the header and titles too. */
static bool blame_row(const struct csv_table *table, size_t index, GError **error)
{
	return text_file_blame(table->path, row_at(table->rows, index)->line, error);
}

size_t csv_table_line(const struct csv_table *table, size_t row)
{
	return row_at(table->rows, table->rows->header + 1 + row)->line;
}

const struct csv_column *csv_table_column(const struct csv_table *table, const char *name)
{
	for (size_t i = 0; i < table->column_count; i++)
		if (g_ascii_strcasecmp(table->columns[i].name, name) == 0)
			return &table->columns[i];
	return NULL;
}

char *csv_table_names(const struct csv_table *table)
{
	GString *names = g_string_new(NULL);

	for (size_t i = 0; i < MIN(table->column_count, NAMES_SHOWN); i++) {
		g_autofree char *quoted = wording_quote(table->columns[i].name);

		g_string_append_printf(names, "%s%s", i > 0 ? ", " : "", quoted);
	}
	if (table->column_count > NAMES_SHOWN)
		g_string_append_printf(names, " and %zu more", table->column_count - NAMES_SHOWN);
	return g_string_free(names, FALSE);
}

static bool has_number(const struct csv_rows *rows, size_t index)
{
	for (size_t i = 0; i < row_at(rows, index)->extent; i++)
		if (csv_number_marks(cell_at(rows, index, i)) != 0)
			return true;
	return false;
}

/* A header too may start with "#", and then numbers follow it. */
static bool is_comment(const struct csv_rows *rows, size_t index)
{
	return *cell_at(rows, index, 0) == '#' && index + 1 < rows->rows->len &&
	       !has_number(rows, index + 1);
}

/* The header is the first row as wide as most are. Narrower ones above it are a title. */
static bool find_header(struct csv_table *table, GError **error)
{
	const struct csv_rows *rows = table->rows;
	size_t votes = 0;
	size_t usual = commonest(rows, offsetof(struct csv_row, extent), &votes);
	size_t index = 0;

	while (index + 1 < rows->rows->len &&
	       (row_at(rows, index)->extent < usual || is_comment(rows, index)))
		index++;
	/* A header narrower than its rows is no title: their length is the fault to name. */
	if (has_number(rows, index) && index > 0 && row_at(rows, index - 1)->extent > 1)
		index--;
	table->rows->header = index;
	table->header_line = row_at(rows, index)->line;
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
	size_t width = row_at(table->rows, table->rows->header)->extent;
	g_autoptr(GHashTable) names = g_hash_table_new(g_str_hash, g_str_equal);

	table->columns = g_new0(struct csv_column, width);
	for (size_t i = 0; i < width; i++) {
		const char *cell = cell_at(table->rows, table->rows->header, i);

		if (*cell == '\0')
			continue;

		char *name = g_strdelimit(g_ascii_strdown(cell, -1), " \n", '_');

		table->columns[table->column_count++] = (struct csv_column){name, .position = i};
		if (!g_hash_table_add(names, name)) {
			refuse_text(error, cell,
			            "names two columns (names ignore case); rename one");
			return blame_row(table, table->rows->header, error);
		}
	}
	return true;
}

static bool check_widths(const struct csv_table *table, GError **error)
{
	size_t width = row_at(table->rows, table->rows->header)->extent;

	for (size_t i = table->rows->header + 1; i < table->rows->rows->len; i++) {
		const struct csv_row *row = row_at(table->rows, i);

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
	size_t last = table->rows->rows->len - 1;

	for (size_t i = 0; i < row_at(table->rows, last)->extent; i++) {
		if (names_summary(cell_at(table->rows, last, i))) {
			refuse_text(error, cell_at(table->rows, last, i),
			            "looks like a summary of the rows above; remove the row, or "
			            "rename it");
			return blame_row(table, last, error);
		}
	}
	return true;
}

/* Gathers the marks that some cell cannot do without. False if a cell is no number. */
static bool find_marks(const struct csv_table *table, struct csv_column *column)
{
	bool all_fit = true;

	for (size_t row = 0; row < table->row_count; row++) {
		const char *cell = csv_table_text(table, row, column);
		unsigned marks = csv_number_marks(cell);

		all_fit &= marks != 0 || csv_cell_is_missing(cell);
		column->marks |= marks == MARK_EITHER ? 0 : marks;
	}
	return all_fit && column->marks != MARK_EITHER;
}

static bool read_numbers(const struct csv_table *table, struct csv_column *column)
{
	for (size_t row = 0; row < table->row_count; row++) {
		const char *cell = csv_table_text(table, row, column);

		if (csv_cell_is_missing(cell))
			column->numbers[row] = NAN;
		else if (!csv_number_read(cell, column->marks, table->separator,
		                          &column->numbers[row]))
			return false;
	}
	return true;
}

static void read_columns(struct csv_table *table)
{
	struct csv_column *end = table->columns + table->column_count;
	unsigned file_marks = 0;

	for (struct csv_column *column = table->columns; column < end; column++) {
		if (find_marks(table, column)) {
			column->numbers = g_new(double, table->row_count);
			file_marks |= column->marks;
		}
	}
	for (struct csv_column *column = table->columns; column < end; column++) {
		/* A column's own cells speak first: versions keep their point in any country. */
		if (column->marks == 0)
			column->marks = file_marks;
		if (column->numbers != NULL && !read_numbers(table, column)) {
			g_clear_pointer(&column->numbers, g_free);
		}
	}
}

static bool read_table(struct csv_table *table, const char *text, GError **error)
{
	if (!split_rows(table->rows, table->path, text, error))
		return false;
	if (table->rows->rows->len == 0) {
		return refuse(error, PROBLEM_INVALID,
		              "%s: the file is empty; it needs a header and a row",
		              text_file_name(table->path));
	}
	table->separator = table->rows->separator;
	if (!find_header(table, error) || !name_columns(table, error) ||
	    !check_last_row(table, error) || !check_widths(table, error))
		return false;
	read_columns(table);
	return true;
}

struct csv_table *csv_table_parse(const char *path, const char *text, GError **error)
{
	struct csv_table *table = g_new0(struct csv_table, 1);

	table->path = g_strdup(path);
	table->rows = g_new(struct csv_rows, 1);
	if (read_table(table, text, error))
		return table;
	csv_table_free(table);
	return NULL;
}

struct csv_table *csv_table_read(const char *path, GError **error)
{
	g_autofree char *text = text_file_read(path, CSV_SIZE_MAX, LEGACY_WINDOWS_1252, error);

	return text != NULL ? csv_table_parse(path, text, error) : NULL;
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
	clear_rows(table->rows);
	g_free(table->rows);
	g_free(table->path);
	g_free(table);
}
