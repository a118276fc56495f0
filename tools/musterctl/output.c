#include "tools/musterctl/output.h"

#include <math.h>

#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "sched/spec/wording.h"
#include "shm/base/invariant.h"

#define INDENT 2
#define NOTHING "-"
#define COLUMN_GAP 2
#define BAR_WIDTH 20

struct table {
	const char *key;
	const struct table_column *columns;
	size_t column_count;
	uint32_t used; /* a bit for each column that is to be printed */
	bool json;
	bool paged; /* its JSON is then that of one page which holds them all */
	size_t row_count;
	size_t *widths;
	/* The JSON items with commas between them, or else each cell with a zero after it. */
	GString *text;
};

/* JSON need not escape the controls above ASCII, and a terminal would obey them. */
static char *json_text(json_t *value, size_t layout)
{
	return json_dumps(value, layout | JSON_ENSURE_ASCII | number_dump_flag(value));
}

void output_json(json_t *value, bool one_line)
{
	g_autofree char *text = json_text(value, one_line ? 0 : JSON_INDENT(INDENT));

	puts(text);
}

void output_complaint(const char *kind, const char *message)
{
	g_autofree char *escaped = wording_escape(message);

	fprintf(stderr, "musterctl: %s%s\n", kind, escaped);
}

static bool names_time(const char *key)
{
	static const char *const others[] = {
		"age",  "ago",    "opened", "registered",   "cooldown", "deadline", "expected_wait",
		"took", "uptime", "waited", "longest_wait", "lasted",   "told",     NULL};

	return g_str_has_suffix(key, "_timeout") || g_str_has_suffix(key, "_time") ||
	       g_strv_contains(others, key);
}

static char *format_number(const char *key, double number)
{
	if (names_time(key) && number >= 0 && number * 1000 <= (double)DURATION_MAX)
		return duration_format(llround(number * 1000));
	if (strcmp(key, "rate") == 0)
		return g_strdup_printf(number < 100 ? "%.3g" : "%.0f", number);
	if (strcmp(key, "share") == 0)
		return g_strdup_printf("%.3g%%", number * 100);
	return g_strdup_printf(fabs(number) >= 1e6 && fabs(number) < 1e18 ? "%.0f" : "%g",
	                       number + 0.0);
}

static char *format_value(const char *key, json_t *value);

/* An array's items, or an object's keys and values, on one line. */
static char *format_members(json_t *container)
{
	GString *text = g_string_new(NULL);
	const char *key;
	size_t index;
	json_t *member;

	json_array_foreach(container, index, member) {
		g_autofree char *item = format_value("", member);

		g_string_append_printf(text, "%s%s", index > 0 ? ", " : "", item);
	}
	json_object_foreach(container, key, member) {
		g_autofree char *name = wording_escape(key);
		g_autofree char *item = format_value(key, member);

		if (strcmp(key, "name") == 0 && text->len == 0)
			g_string_append(text, item);
		else
			g_string_append_printf(text, "%s%s=%s", text->len > 0 ? " " : "", name,
			                       item);
	}
	if (text->len == 0)
		g_string_append(text, NOTHING);
	return g_string_free(text, FALSE);
}

static char *format_value(const char *key, json_t *value)
{
	if (json_is_string(value) && json_string_length(value) > 0)
		return wording_escape(json_string_value(value));
	if (json_is_number(value))
		return format_number(key, json_number_value(value));
	if (json_is_boolean(value))
		return g_strdup(json_is_true(value) ? "yes" : "no");
	return format_members(value);
}

char *output_text(json_t *object, const char *path)
{
	const char *dot = strrchr(path, '.');

	/* The API keeps to the states that released programs know. */
	if (strcmp(path, "state") == 0 && is_paused(object))
		return g_strdup("paused");
	return format_value(dot == NULL ? path : dot + 1, member_at(object, path));
}

char *output_fill(json_t *object, const char *sentence)
{
	GString *text = g_string_new(NULL);
	g_auto(GStrv) parts = g_strsplit_set(sentence, "{}", -1);

	assert(g_strv_length(parts) % 2 == 1);
	for (size_t i = 0; parts[i] != NULL; i++) {
		g_autofree char *value = i % 2 == 1 ? output_text(object, parts[i]) : NULL;

		g_string_append(text, value != NULL ? value : parts[i]);
	}
	return g_string_free(text, FALSE);
}

void output_sentence(json_t *object, const char *sentence)
{
	g_autofree char *text = output_fill(object, sentence);

	fputs(text, stdout);
}

static bool is_blank(const json_t *value)
{
	return json_is_null(value) || (json_is_string(value) && json_string_length(value) == 0);
}

/* The width of the widest key, with its indentation. */
static int key_width(json_t *object)
{
	const char *key;
	json_t *value;
	int widest = 0;

	json_object_foreach(object, key, value) {
		int inner = json_object_size(value) > 0 ? INDENT + key_width(value) : 0;

		if (!is_blank(value))
			widest = MAX(widest, MAX((int)strlen(key), inner));
	}
	return widest;
}

static void print_members(const char *group, json_t *object, int indent, int width)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value) {
		g_autofree char *name = wording_escape(key);

		if (json_object_size(value) > 0) {
			printf("%*s%s\n", indent, "", name);
			print_members(key, value, indent + INDENT, width);
		} else if (!is_blank(value)) {
			/* A round's `opened` is a time, but that of `rounds` is a count. */
			g_autofree char *text =
				format_value(g_str_equal(group, "rounds") ? "" : key, value);

			printf("%*s%-*s  %s\n", indent, "", width - indent, name, text);
		}
	}
}

void output_record(json_t *object)
{
	print_members("", object, 0, key_width(object));
}

char *output_progress(json_t *round)
{
	json_int_t demand = MAX(count_at(round, "demand"), 1);
	json_int_t reported = count_at(round, "reported");
	json_int_t running = count_at(round, "running");
	char bar[BAR_WIDTH + 1] = "";

	for (json_int_t cell = 1; cell <= BAR_WIDTH; cell++) {
		if (cell * demand <= reported * BAR_WIDTH)
			bar[cell - 1] = '#';
		else
			bar[cell - 1] =
				cell * demand <= (reported + running) * BAR_WIDTH ? '+' : '.';
	}
	return g_strdup_printf("[%s] %lld/%lld reported, %lld running", bar, reported, demand,
	                       running);
}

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
		g_autofree char *item = json_text(object, 0);

		g_string_append_printf(table->text, "%s\n  %s", table->row_count > 0 ? "," : "",
		                       item);
	}
	for (size_t i = 0; !table->json && i < table->column_count; i++) {
		const json_t *value = member_at(object, table->columns[i].path);
		g_autofree char *cell = output_text(object, table->columns[i].path);

		if ((table->columns[i].layout & IF_ANY) == 0 || json_is_string(value) ||
		    json_number_value(value) != 0)
			table->used |= 1U << i;
		add_cell(table, i, cell);
	}
	table->row_count++;
}

void table_add_list(struct table *table, json_t *container)
{
	size_t index;
	json_t *item;

	table->paged = json_object_get(container, "next") != NULL;
	json_array_foreach(json_object_get(container, table->key), index, item)
		table_add(table, item);
}

/* Returns the next row's first cell. */
static const char *print_row(const struct table *table, const char *cell)
{
	for (size_t i = 0; i < table->column_count; i++, cell += strlen(cell) + 1) {
		int padding = (int)(table->widths[i] - text_width(cell));
		bool right = (table->columns[i].layout & ALIGN_RIGHT) != 0;
		bool last = table->used >> i == 1;

		if ((table->used >> i & 1) == 0)
			continue;
		printf("%*s%s%*s", right ? padding : 0, "", cell,
		       last ? 0 : COLUMN_GAP + (right ? 0 : padding), "");
	}
	putchar('\n');
	return cell;
}

void table_print(const struct table *table)
{
	const char *cell = table->text->str;

	if (table->json) {
		/* jansson wrote each item, but could not hold them all as values. */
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
