#include "tools/musterctl/table.h"

#include "tools/musterctl/output.h"

#define GAP 2

struct table {
	const char *key;
	const struct table_column *columns;
	size_t column_count;
	bool json;
	bool paged; /* its JSON is then that of one page which holds them all */
	size_t row_count;
	size_t *widths;
	/* The JSON items with commas between them, or else each cell with a zero after it. */
	GString *text;
};

static size_t text_width(const char *text)
{
	return g_utf8_strlen(text, -1);
}

static void add_cell(struct table *table, size_t column, const char *text)
{
	table->widths[column] = MAX(table->widths[column], text_width(text));
	g_string_append_len(table->text, text, (gssize)strlen(text) + 1);
}

struct table *table_create(const char *key, const struct table_column *columns, bool json)
{
	struct table *table = g_new(struct table, 1);

	*table = (struct table){
		.key = key, .columns = columns, .json = json, .text = g_string_new(NULL)};
	while (columns[table->column_count].heading != NULL)
		table->column_count++;
	table->widths = g_new0(size_t, table->column_count);
	for (size_t i = 0; !json && i < table->column_count; i++)
		add_cell(table, i, columns[i].heading);
	return table;
}

void table_destroy(struct table *table)
{
	g_string_free(table->text, TRUE);
	g_free(table->widths);
	g_free(table);
}

void table_add(struct table *table, json_t *object)
{
	if (table->json) {
		g_autofree char *item = json_dumps(object, output_json_flags(object));

		g_string_append_printf(table->text, "%s\n  %s", table->row_count > 0 ? "," : "",
		                       item);
	}
	for (size_t i = 0; !table->json && i < table->column_count; i++) {
		g_autofree char *cell = output_text(object, table->columns[i].path);

		add_cell(table, i, cell);
	}
	table->row_count++;
}

void table_add_list(struct table *table, json_t *container)
{
	size_t index;
	json_t *item;

	json_array_foreach(json_object_get(container, table->key), index, item)
		table_add(table, item);
}

/* Returns the next row's first cell. */
static const char *print_row(const struct table *table, const char *cell)
{
	for (size_t i = 0; i < table->column_count; i++, cell += strlen(cell) + 1) {
		int padding = (int)(table->widths[i] - text_width(cell));
		bool right = table->columns[i].alignment == ALIGN_RIGHT;
		bool last = i + 1 == table->column_count;

		printf("%*s%s%*s", right ? padding : 0, "", cell,
		       last ? 0 : GAP + (right ? 0 : padding), "");
	}
	putchar('\n');
	return cell;
}

void table_print(const struct table *table)
{
	const char *cell = table->text->str;

	if (table->json) {
		printf("{\"%s\": [", table->key);
		fputs(table->text->str, stdout);
		printf("%s]%s}\n", table->row_count > 0 ? "\n" : "",
		       table->paged ? ", \"next\": null" : "");
	} else if (table->row_count == 0) {
		printf("There are no %s.\n", table->key);
	} else {
		for (size_t row = 0; row <= table->row_count; row++)
			cell = print_row(table, cell);
	}
}

static bool fetch_pages(struct table *table, struct client *client, const char *path,
                        GError **error)
{
	json_t *page = client_call(client, "GET", NULL, error, "%s", path);

	while (page != NULL) {
		json_auto_t *fetched = page;
		const json_t *next = json_object_get(fetched, "next");

		table->paged = next != NULL;
		table_add_list(table, fetched);
		if (!json_is_integer(next))
			return true;
		page = client_call(client, "GET", NULL, error, "%s?from=%" JSON_INTEGER_FORMAT,
		                   path, json_integer_value(next));
	}
	return false;
}

bool table_show_pages(struct client *client, const char *path, const char *key,
                      const struct table_column *columns, bool json, GError **error)
{
	struct table *table = table_create(key, columns, json);
	bool fetched = fetch_pages(table, client, path, error);

	if (fetched)
		table_print(table);
	table_destroy(table);
	return fetched;
}
