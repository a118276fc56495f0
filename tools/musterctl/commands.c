/* What the commands share: reading an option, and showing an answer. */
#include "tools/musterctl/commands.h"

#include "sched/spec/duration.h"
#include "sched/spec/value.h"

bool show_answer(const struct invocation *call, json_t *answer, void (*print)(json_t *answer))
{
	json_auto_t *owned = answer;

	if (owned != NULL && call->json)
		output_json(owned, false);
	else if (owned != NULL)
		print(owned);
	return owned != NULL;
}

bool show_sentence(const struct invocation *call, json_t *answer, const char *sentence)
{
	json_auto_t *owned = answer;

	if (owned != NULL && call->json)
		output_json(owned, false);
	else if (owned != NULL)
		output_sentence(owned, sentence);
	return owned != NULL;
}

bool show_pages(const struct invocation *call, const char *path, const char *key,
                const struct table_column *columns, GError **error)
{
	struct table *table = table_create(key, columns, call->json);
	json_auto_t *page = client_call(call->client, "GET", NULL, error, "%s", path);

	while (page != NULL) {
		json_int_t next = count_at(page, "next");

		table_add_list(table, page);
		if (!json_is_integer(json_object_get(page, "next"))) {
			table_print(table);
			break;
		}
		json_decref(page);
		page = client_call(call->client, "GET", NULL, error,
		                   "%s%cfrom=%" JSON_INTEGER_FORMAT, path,
		                   strchr(path, '?') != NULL ? '&' : '?', next);
	}
	table_destroy(table);
	return page != NULL;
}

bool read_integer(const char *name, const char *text, int64_t least, int64_t most, int64_t *integer,
                  GError **error)
{
	json_auto_t *value = json_string_nocheck(text);

	return value_integer(value, least, most, integer, error) || blame_source(name, error);
}

bool option_time(const struct invocation *call, enum option_id option, int64_t *milliseconds,
                 GError **error)
{
	return call->options[option] == NULL ||
	       duration_parse(call->options[option], milliseconds, error) ||
	       blame_source(option_specs[option].name, error);
}

const char *option_or_variable(const struct invocation *call, enum option_id option,
                               const char *variable)
{
	const char *inherited = g_getenv(variable);

	if (call->options[option] != NULL)
		return call->options[option];
	return inherited != NULL && *inherited != '\0' ? inherited : NULL;
}

bool blame_source(const char *source, GError **error)
{
	g_prefix_error(error, "%s: ", source);
	return false;
}
