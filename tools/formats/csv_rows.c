#include "tools/formats/csv_rows.h"

#include <csv.h>
#include <stdint.h>
#include <string.h>

#include "tools/formats/text_file.h"

/* A comma comes last, since it also stands in the numbers and text of the other kinds. */
#define SEPARATORS "\t;|,"

/* How many rows to judge the separator by. */
#define SAMPLE_ROWS 200

struct splitter {
	struct csv_rows *rows;
	struct csv_row row; /* the one being read; its line is 0 until it starts */
};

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
		size_t value = G_STRUCT_MEMBER(size_t, csv_row_at(rows, i), member);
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

size_t csv_rows_usual_extent(const struct csv_rows *rows)
{
	size_t votes = 0;

	return commonest(rows, offsetof(struct csv_row, extent), &votes);
}

/* The one that cuts the most rows into the same number of cells. */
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
		csv_rows_clear(&sample);
	}
	return best;
}

/* Spreadsheets take, and some programs write, a first line such as "sep=;". */
static bool names_separator(const char *text)
{
	return g_ascii_strncasecmp(text, "sep=", 4) == 0 && text[4] != '\0' && text[5] == '\n';
}

bool csv_rows_split(struct csv_rows *rows, const char *path, const char *text, GError **error)
{
	size_t open_line = names_separator(text)
	                           ? split(rows, text + 6, 2, text[4], SIZE_MAX)
	                           : split(rows, text, 1, find_separator(text), SIZE_MAX);

	if (open_line == 0)
		return true;
	refuse(error, PROBLEM_INVALID, "a quote opens in this row and never closes");
	return text_file_blame(path, open_line, error);
}

void csv_rows_clear(struct csv_rows *rows)
{
	g_array_unref(rows->rows);
	g_ptr_array_unref(rows->cells);
	g_string_chunk_free(rows->storage);
}
