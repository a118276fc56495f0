#include "tools/musterctl/output.h"

#include <math.h>

#include "sched/spec/number.h"
#include "sched/spec/wording.h"
#include "tools/formats/duration.h"

#define INDENT 2
#define NOTHING "-"

/* JSON need not escape the controls above ASCII, and a terminal would obey them. */
size_t output_json_flags(json_t *value)
{
	return JSON_ENSURE_ASCII | number_dump_flag(value);
}

void output_json(json_t *value)
{
	json_dumpf(value, stdout, JSON_INDENT(INDENT) | output_json_flags(value));
	putchar('\n');
}

void output_complaint(const char *kind, const char *message)
{
	g_autofree char *escaped = wording_escape(message);

	fprintf(stderr, "musterctl: %s%s\n", kind, escaped);
}

static bool names_time(const char *key)
{
	static const char *const others[] = {"age",      "opened",        "registered", "cooldown",
	                                     "deadline", "expected_wait", "took",       "uptime",
	                                     "waited",   "longest_wait",  NULL};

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

json_t *output_find(json_t *object, const char *path)
{
	size_t length = strcspn(path, ".");
	json_t *value = json_object_getn(object, path, length);

	return path[length] == '\0' ? value : output_find(value, path + length + 1);
}

char *output_text(json_t *object, const char *path)
{
	const char *dot = strrchr(path, '.');

	return format_value(dot == NULL ? path : dot + 1, output_find(object, path));
}

void output_value(const char *before, json_t *object, const char *path, const char *after)
{
	g_autofree char *text = output_text(object, path);

	printf("%s%s%s", before, text, after);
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

static void print_members(json_t *object, int indent, int width)
{
	const char *key;
	json_t *value;

	json_object_foreach(object, key, value) {
		g_autofree char *name = wording_escape(key);

		if (json_object_size(value) > 0) {
			printf("%*s%s\n", indent, "", name);
			print_members(value, indent + INDENT, width);
		} else if (!is_blank(value)) {
			g_autofree char *text = format_value(key, value);

			printf("%*s%-*s  %s\n", indent, "", width - indent, name, text);
		}
	}
}

void output_record(json_t *object)
{
	print_members(object, 0, key_width(object));
}
