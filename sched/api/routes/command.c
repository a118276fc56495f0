/* Makes and refuses commands, and reads a request's path, query and body into one. */
#include "sched/api/routes/command.h"

#include <unistd.h>

#include "sched/api/routes/routes.h"
#include "sched/core/fleet/offenders.h"
#include "sched/spec/device_id.h"
#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "sched/spec/wording.h"
#include "shm/base/invariant.h"

#define PAGE_DEFAULT 1000
#define PAGE_MAX 10000
#define TIMEOUT_MAX_MS (24 * 3600 * 1000)

/* A parsed value takes up to a hundred times its text, so values are counted first. A plan may name
 * every job in several groups, or give each a group of its own. */
#define VALUES_MAX 4096
#define PLAN_VALUES_MAX (1 << 20)
#define PLAN_CONTAINERS_MAX (1 << 19)

struct command *command_create(void)
{
	struct command *command = g_new0(struct command, 1);

	command->upload = g_string_new(NULL);
	command->query = json_object();
	command->file = -1;
	command->page.limit = PAGE_DEFAULT;
	command->timeout = TIMEOUT_DEFAULT_MS;
	return command;
}

static void forget_printed(struct command *command)
{
	if (command->printed != NULL)
		g_string_free(g_steal_pointer(&command->printed), TRUE);
}

void command_free(struct command *command)
{
	g_string_free(command->upload, TRUE);
	g_free(command->path);
	g_free(command->job);
	g_free(command->series);
	json_decref(command->query);
	g_free(command->condition);
	json_decref(command->attributes);
	json_decref(command->body);
	round_input_unref(command->input);
	view_progress_clear(&command->progress);
	json_decref(command->response);
	forget_printed(command);
	g_free(command->allow);
	if (command->file >= 0)
		close(command->file);
	g_free(command);
}

void command_print(struct command *command)
{
	assert(command->printed == NULL && json_is_object(command->response));
	command->printed = g_string_append_c(number_dump(command->response), '\n');
	g_clear_pointer(&command->response, json_decref);
	view_progress_clear(&command->progress);
}

bool command_refuse(struct command *command, unsigned status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	/* The message may quote the request, and JSON holds only UTF-8. */
	g_autofree char *valid = g_utf8_make_valid(message, -1);

	assert(status >= MHD_HTTP_BAD_REQUEST);
	json_decref(command->response);
	forget_printed(command);
	command->response = json_pack("{ss}", "error", valid);
	command->status = status;
	return false;
}

static unsigned status_of(const GError *error)
{
	if (error->domain == COMMAND_STATUS)
		return error->code;
	switch (error->domain == PROBLEM ? error->code : PROBLEM_FAILED) {
	case PROBLEM_INVALID:
		return MHD_HTTP_BAD_REQUEST;
	case PROBLEM_NOT_FOUND:
		return MHD_HTTP_NOT_FOUND;
	case PROBLEM_CONFLICT:
		return MHD_HTTP_CONFLICT;
	case PROBLEM_LIMIT:
		return MHD_HTTP_UNPROCESSABLE_CONTENT;
	default:
		return MHD_HTTP_INTERNAL_SERVER_ERROR;
	}
}

bool command_fail(struct command *command, const GError *error)
{
	return command_refuse(command, status_of(error), "%s", error->message);
}

char *command_decode(struct command *command, const char *encoded)
{
	g_autofree char *text = g_uri_unescape_string(encoded, NULL);

	if (text != NULL && g_utf8_validate(text, -1, NULL))
		return g_steal_pointer(&text);
	command_refuse(command, MHD_HTTP_BAD_REQUEST, "\"%s\" is not percent-encoded UTF-8",
	               encoded);
	return NULL;
}

static bool read_number(struct command *command, const char *what, const char *text, uint32_t least,
                        uint32_t most, uint32_t *number)
{
	guint64 value;

	if (!g_ascii_string_to_unsigned(text, 10, least, most, &value, NULL))
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "%s must be a whole number from %u to %u, not \"%s\"", what,
		                      least, most, text);
	*number = value;
	return true;
}

bool command_read_variable(struct command *command, const char *name, const char *encoded)
{
	g_autofree char *text = command_decode(command, encoded);
	g_autoptr(GError) error = NULL;

	if (text == NULL)
		return false;
	if (g_str_equal(name, "ROUND"))
		return read_number(command, "the round", text, 1, UINT32_MAX, &command->round);
	if (g_str_equal(name, "SEAT"))
		return read_number(command, "the seat", text, 0, UINT32_MAX, &command->seat);
	if (g_str_equal(name, "DEVICE"))
		return device_id_parse(text, &command->device, &error) ||
		       command_fail(command, error);
	assert(g_str_equal(name, "JOB") || g_str_equal(name, "SERIES"));
	*(g_str_equal(name, "JOB") ? &command->job : &command->series) = g_steal_pointer(&text);
	return true;
}

static bool check_known(struct command *command, const char *what, const char *name,
                        const char *const *known)
{
	g_autoptr(GError) error = NULL;

	return g_strv_contains(known, name) || refuse_unknown(&error, what, name, known) ||
	       command_fail(command, error);
}

static bool read_wait(struct command *command, const char *text)
{
	if (g_str_equal(text, "filled"))
		command->wait = WAIT_FOR_FILLED;
	else if (g_str_equal(text, "closed"))
		command->wait = WAIT_FOR_CLOSED;
	else
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "wait must be filled or closed, not \"%s\"", text);
	return true;
}

static bool read_timeout(struct command *command, const char *text)
{
	g_autoptr(GError) error = NULL;

	if (!duration_parse(text, &command->timeout, &error))
		return command_refuse(command, MHD_HTTP_BAD_REQUEST, "timeout: %s", error->message);
	return command->timeout <= TIMEOUT_MAX_MS ||
	       command_refuse(command, MHD_HTTP_BAD_REQUEST, "timeout must be at most 24h");
}

static bool read_period(struct command *command, const char *text)
{
	g_autoptr(GError) error = NULL;

	if (!duration_parse(text, &command->period, &error))
		return command_refuse(command, MHD_HTTP_BAD_REQUEST, "period: %s", error->message);
	return command->period > 0 ||
	       command_refuse(command, MHD_HTTP_BAD_REQUEST, "period must be at least 1ms");
}

static bool read_state(struct command *command, const char *text)
{
	static const char *const states[] = {"idle", "active", "finished", NULL};

	for (const char *const *state = states; *state != NULL; state++)
		if (g_str_equal(*state, text))
			command->state = *state;
	return check_known(command, "state", text, states);
}

static bool read_purge(struct command *command, const char *text)
{
	command->purge = g_str_equal(text, "true");
	return command->purge || g_str_equal(text, "false") ||
	       command_refuse(command, MHD_HTTP_BAD_REQUEST,
	                      "purge must be true or false, not \"%s\"", text);
}

static bool read_cursor(struct command *command, const char *text)
{
	g_auto(GStrv) parts = g_strsplit(text, "-", 2);
	struct cursor *after = &command->after;

	return (g_strv_length(parts) == 2 &&
	        g_ascii_string_to_unsigned(parts[0], 16, 0, UINT64_MAX, &after->epoch, NULL) &&
	        g_ascii_string_to_unsigned(parts[1], 16, 0, UINT64_MAX, &after->position, NULL)) ||
	       command_refuse(command, MHD_HTTP_BAD_REQUEST,
	                      "after must be the cursor of an earlier response, not \"%s\"", text);
}

static bool read_attributes(struct command *command, const char *text)
{
	command->attributes = json_loads(text, JSON_REJECT_DUPLICATES, NULL);
	return json_is_object(command->attributes) ||
	       command_refuse(command, MHD_HTTP_BAD_REQUEST,
	                      "attributes must be a JSON object, such as {\"ram\": 4}");
}

static bool read_value(struct command *command, const char *name, const char *text)
{
	if (g_str_equal(name, "from"))
		return read_number(command, name, text, 0, UINT32_MAX, &command->page.from);
	if (g_str_equal(name, "limit"))
		return read_number(command, name, text, 1, PAGE_MAX, &command->page.limit);
	if (g_str_equal(name, "wait"))
		return read_wait(command, text);
	if (g_str_equal(name, "timeout"))
		return read_timeout(command, text);
	if (g_str_equal(name, "period"))
		return read_period(command, text);
	if (g_str_equal(name, "state"))
		return read_state(command, text);
	if (g_str_equal(name, "kind"))
		return check_known(command, "kind", text, offence_names);
	if (g_str_equal(name, "after"))
		return read_cursor(command, text);
	if (g_str_equal(name, "tenant") || g_str_equal(name, "runtimes"))
		return true;
	if (g_str_equal(name, "attributes"))
		return read_attributes(command, text);
	if (g_str_equal(name, "purge"))
		return read_purge(command, text);
	assert(g_str_equal(name, "condition"));
	command->condition = g_strdup(text);
	return true;
}

bool command_read_parameter(struct command *command, const char *name, const char *text)
{
	if (!check_known(command, "parameter", name, command->route->parameters))
		return false;
	if (json_object_get(command->query, name) != NULL)
		return command_refuse(command, MHD_HTTP_BAD_REQUEST, "%s is given twice", name);
	json_object_set_new(command->query, name, json_string(text));
	return (command->route->reads_query && !g_str_equal(name, "limit")) ||
	       read_value(command, name, text);
}

static bool check_keys(struct command *command)
{
	const char *key;
	json_t *value;

	json_object_foreach(command->body, key, value)
		if (!check_known(command, "key", key, command->route->keys))
			return false;
	return true;
}

struct json_counts {
	size_t values; /* and keys */
	size_t containers;
};

/* Whether the text is JSON at all is left to the parser. */
static struct json_counts count_values(const GString *text)
{
	struct json_counts counts = {0};
	bool awaits_value = true;

	for (size_t i = 0; i < text->len && counts.values <= PLAN_VALUES_MAX; i++) {
		char byte = text->str[i];
		bool opens = byte == '[' || byte == '{';

		if (g_ascii_isspace(byte))
			continue;
		counts.values += awaits_value && byte != ']' && byte != '}';
		counts.containers += opens;
		awaits_value = opens || byte == ',' || byte == ':';
		if (byte == '"')
			for (i++; i < text->len && text->str[i] != '"'; i++)
				i += text->str[i] == '\\';
	}
	return counts;
}

static bool check_value_count(struct command *command)
{
	struct json_counts counts = count_values(command->upload);
	const struct route *route = command->route;
	unsigned most = route->takes_plan || route->takes_input ? PLAN_VALUES_MAX : VALUES_MAX;
	unsigned containers = route->takes_plan ? PLAN_CONTAINERS_MAX : VALUES_MAX;

	if (counts.values > most)
		return command_refuse(command, MHD_HTTP_CONTENT_TOO_LARGE,
		                      "the body must have at most %u keys and values", most);
	return counts.containers <= containers ||
	       command_refuse(command, MHD_HTTP_CONTENT_TOO_LARGE,
	                      "the body must have at most %u lists and objects", containers);
}

static bool read_input(struct command *command)
{
	g_autoptr(GError) error = NULL;

	return !command->route->takes_input ||
	       round_input_from_json(command->body, &command->input, &error) ||
	       command_fail(command, error);
}

bool command_read_body(struct command *command)
{
	const GString *upload = command->upload;
	json_error_t syntax;

	if (upload->len == 0) {
		command->body = json_object();
		return !command->route->takes_document ||
		       command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "the body is empty; send a JSON object");
	}
	if (!check_value_count(command))
		return false;
	command->body = json_loadb(upload->str, upload->len,
	                           JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &syntax);
	if (command->body == NULL)
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "the body is not JSON: line %d, column %d: %s", syntax.line,
		                      syntax.column, syntax.text);
	if (!json_is_object(command->body))
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "the body must be one JSON object");
	return command->route->takes_document || (check_keys(command) && read_input(command));
}
