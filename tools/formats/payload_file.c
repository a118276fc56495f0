#include "tools/formats/payload_file.h"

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

/* A line may begin with a bracket too, but a lone one is the start of a list. */
static bool is_meant_as_list(const char *path, const char *text)
{
	g_autofree char *name = g_ascii_strdown(path, -1);
	g_autofree char *first = NULL;

	text += strspn(text, " \t\n");
	first = g_strchomp(g_strndup(text, strcspn(text, "\n")));
	return g_str_equal(first, "[") || (*first == '[' && g_str_has_suffix(name, ".json"));
}

static bool read_text(const char *path, char *text, json_t *payloads, GError **error)
{
	json_error_t syntax = {0};
	json_auto_t *list =
		text[strspn(text, " \t\n")] == '[' ? json_loads(text, 0, &syntax) : NULL;

	if (list != NULL)
		return read_items(path, list, payloads, error);
	if (!is_meant_as_list(path, text))
		return read_lines(path, text, payloads, error);
	refuse(error, PROBLEM_INVALID, "this is not a list in JSON: %s", syntax.text);
	return text_file_blame(path, syntax.line, error);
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
