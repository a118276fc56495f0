#include "tools/formats/payload_file.h"

#include <csv.h>
#include <string.h>

#include "sched/spec/number.h"
#include "sched/spec/round_input.h"
#include "shm/plan/plan.h"
#include "tools/formats/text_file.h"

/* What a request's body may have, in UTF-16 too. */
#define FILE_MAX (16 << 20)

static bool add_payload(json_t *payloads, const char *text, GError **error)
{
	if (strlen(text) > JOB_PAYLOAD_MAX)
		return refuse(
			error, PROBLEM_INVALID,
			"this payload has %zu bytes, and the most is %d; give the device a name "
			"or an address to fetch it by",
			strlen(text), JOB_PAYLOAD_MAX);
	if (json_array_size(payloads) == ROUND_PAYLOADS_MAX)
		return refuse(error, PROBLEM_INVALID,
		              "a round may have %d payloads; leave the rest for the next",
		              ROUND_PAYLOADS_MAX);
	json_array_append_new(payloads, json_string(text));
	return true;
}

static bool read_lines(const char *path, char *text, json_t *payloads, GError **error)
{
	size_t number = 1;

	for (char *line; (line = strsep(&text, "\n")) != NULL; number++)
		if (*g_strstrip(line) != '\0' && !add_payload(payloads, line, error))
			return text_file_blame(path, number, error);
	return true;
}

/* An item that is not text is given as JSON. */
static bool read_items(const char *path, json_t *list, json_t *payloads, GError **error)
{
	for (size_t seat = 0; seat < json_array_size(list); seat++) {
		json_t *item = json_array_get(list, seat);
		g_autoptr(GString) text = json_is_string(item)
		                                  ? g_string_new(json_string_value(item))
		                                  : number_dump(item);

		if (!add_payload(payloads, text->str, error)) {
			g_prefix_error(error, "%s: seat %zu: ", text_file_name(path), seat);
			return false;
		}
	}
	return true;
}

struct cells {
	json_t *payloads;
	size_t rows; /* that have ended */
	bool row_has_one;
	GError *error;
};

static void on_cell(void *bytes, size_t size, void *context)
{
	struct cells *cells = context;
	g_autofree char *text = g_strstrip(g_strndup(size > 0 ? bytes : "", size));

	if (cells->error != NULL || *text == '\0')
		return;
	if (cells->row_has_one)
		refuse(&cells->error, PROBLEM_INVALID,
		       "this row has several cells, and a payload is one; to give whole lines, "
		       "name "
		       "the file .txt");
	else
		add_payload(cells->payloads, text, &cells->error);
	cells->row_has_one = true;
}

static void on_row(int end G_GNUC_UNUSED, void *context)
{
	struct cells *cells = context;

	cells->rows += cells->error == NULL;
	cells->row_has_one = false;
}

/* One column of a spreadsheet, which puts quotes around some cells. */
static bool read_column(const char *path, const char *text, json_t *payloads, GError **error)
{
	struct cells cells = {.payloads = payloads};
	struct csv_parser parser;

	csv_init(&parser, CSV_REPALL_NL);
	if (g_str_has_prefix(text, "sep=") && text[4] != '\0' && text[5] == '\n') {
		csv_set_delim(&parser, text[4]);
		text += 5;
	}
	csv_parse(&parser, text, strlen(text), on_cell, on_row, &cells);
	csv_fini(&parser, on_cell, on_row, &cells);
	csv_free(&parser);
	if (cells.error == NULL)
		return true;
	g_propagate_prefixed_error(error, cells.error, "%s: row %zu: ", path, cells.rows + 1);
	return false;
}

/* Lines may each be JSON, but a lone bracket is the start of a document. */
static bool is_meant_as_one_document(const char *text, bool is_named_json)
{
	g_autofree char *first = g_strchomp(g_strndup(text, strcspn(text, "\n")));
	json_auto_t *value = json_loads(first, JSON_DECODE_ANY, NULL);

	return g_str_equal(first, "[") || g_str_equal(first, "{") ||
	       (is_named_json && *first != '\0' && value == NULL);
}

static bool read_text(const char *path, char *text, json_t *payloads, GError **error)
{
	g_autofree char *name = g_ascii_strdown(path, -1);

	if (g_str_has_suffix(name, ".csv"))
		return read_column(path, text, payloads, error);

	json_error_t syntax;
	json_auto_t *document = json_loads(text, 0, &syntax);

	if (json_is_array(document))
		return read_items(path, document, payloads, error);
	if (!is_meant_as_one_document(text + strspn(text, " \t\n"),
	                              g_str_has_suffix(name, ".json")))
		return read_lines(path, text, payloads, error);
	refuse(error, PROBLEM_INVALID, "this is not a list in JSON: %s",
	       document != NULL ? "it is an object" : syntax.text);
	return text_file_blame(path, document != NULL ? 1 : syntax.line, error);
}

json_t *payload_file_read(const char *path, GError **error)
{
	g_autofree char *text = text_file_read(path, FILE_MAX, LEGACY_REFUSED, error);
	json_auto_t *payloads = json_array();

	if (text == NULL || !read_text(path, text, payloads, error))
		return NULL;
	if (json_array_size(payloads) > 0)
		return g_steal_pointer(&payloads);
	refuse(error, PROBLEM_INVALID, "%s has no payloads; write one on each line",
	       text_file_name(path));
	return NULL;
}
