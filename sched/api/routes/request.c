#include "sched/api/routes/request.h"

#include "sched/api/routes/routes.h"
#include "sched/spec/duration.h"
#include "sched/spec/wording.h"

#define PAGE_MAX 10000
#define TIMEOUT_MAX_MS (24 * 3600 * 1000)

/* A plan may score every job. Any other body is a few words. */
#define DOCUMENT_MAX (8 << 20)
#define BODY_MAX 4096

char *request_decode(struct command *command, const char *encoded)
{
	g_autofree char *text = g_uri_unescape_string(encoded, NULL);

	if (text != NULL && g_utf8_validate(text, -1, NULL))
		return g_steal_pointer(&text);
	command_refuse(command, MHD_HTTP_BAD_REQUEST, "\"%s\" is not percent-encoded UTF-8",
	               encoded);
	return NULL;
}

bool request_number(struct command *command, const char *what, const char *text, uint32_t least,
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

static bool read_state(struct command *command, const char *text)
{
	static const char *const states[] = {"idle", "active", "finished", NULL};

	for (const char *const *state = states; *state != NULL; state++)
		if (g_str_equal(*state, text))
			command->state = *state;
	return check_known(command, "state", text, states);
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

static bool read_parameter(struct command *command, const char *name, const char *text)
{
	if (g_str_equal(name, "from"))
		return request_number(command, name, text, 0, UINT32_MAX, &command->from);
	if (g_str_equal(name, "limit"))
		return request_number(command, name, text, 1, PAGE_MAX, &command->limit);
	if (g_str_equal(name, "wait"))
		return read_wait(command, text);
	if (g_str_equal(name, "timeout"))
		return read_timeout(command, text);
	if (g_str_equal(name, "state"))
		return read_state(command, text);
	if (g_str_equal(name, "after"))
		return read_cursor(command, text);
	command->condition = g_strdup(text);
	return true;
}

static bool add_parameter(struct command *command, const char *name, const char *text)
{
	if (!check_known(command, "parameter", name, command->route->parameters))
		return false;
	if (json_object_get(command->query, name) != NULL)
		return command_refuse(command, MHD_HTTP_BAD_REQUEST, "%s is given twice", name);
	json_object_set_new(command->query, name, json_string(text));
	return read_parameter(command, name, text);
}

static enum MHD_Result visit_parameter(void *command, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                       const char *name, const char *encoded)
{
	g_autofree char *text = request_decode(command, encoded != NULL ? encoded : "");

	return text != NULL && add_parameter(command, name, text) ? MHD_YES : MHD_NO;
}

bool request_read_query(struct command *command)
{
	command->wait = command->route->wait;
	MHD_get_connection_values(command->connection, MHD_GET_ARGUMENT_KIND, visit_parameter,
	                          command);
	if (command_failed(command))
		return false;
	if (json_object_get(command->query, "timeout") != NULL && command->wait == WAIT_FOR_NOTHING)
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "timeout needs wait=filled or wait=closed");
	return true;
}

bool request_read_forwarded_query(struct command *command, json_t *query)
{
	const char *name;
	json_t *text;

	command->wait = command->route->wait;
	json_object_foreach(query, name, text)
		if (!add_parameter(command, name, json_string_value(text) ?: ""))
			return false;
	return true;
}

bool request_check_size(struct command *command, uint64_t size)
{
	unsigned most = command->route->takes_document ? DOCUMENT_MAX : BODY_MAX;

	return size <= most || command_refuse(command, MHD_HTTP_CONTENT_TOO_LARGE,
	                                      "the body must be at most %u bytes", most);
}

/* A form on a web page cannot say that it sends JSON, nor say nothing. */
bool request_check_type(struct command *command)
{
	const char *header = command_header(command, MHD_HTTP_HEADER_CONTENT_TYPE);

	if (header == NULL)
		return true;

	g_autofree char *type = g_strstrip(g_ascii_strdown(header, (gssize)strcspn(header, ";")));

	return g_str_equal(type, "application/json") ||
	       g_str_equal(type, "application/merge-patch+json") ||
	       command_refuse(command, MHD_HTTP_UNSUPPORTED_MEDIA_TYPE,
	                      "the Content-Type must be application/json, not \"%s\"; with curl, "
	                      "use --json in place of -d",
	                      type);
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

bool request_read_body(struct command *command)
{
	const GString *upload = command->upload;
	json_error_t syntax;

	if (upload->len == 0) {
		command->body = json_object();
		return !command->route->takes_document ||
		       command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "the body is empty; send a JSON object");
	}
	command->body = json_loadb(upload->str, upload->len,
	                           JSON_REJECT_DUPLICATES | JSON_DECODE_ANY, &syntax);
	if (command->body == NULL)
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "the body is not JSON: line %d, column %d: %s", syntax.line,
		                      syntax.column, syntax.text);
	if (!json_is_object(command->body))
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "the body must be one JSON object");
	return command->route->takes_document || check_keys(command);
}
