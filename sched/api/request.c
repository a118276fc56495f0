#include "sched/api/request.h"

#include <arpa/inet.h>

#include "sched/api/routes.h"
#include "sched/spec/duration.h"
#include "sched/spec/wording.h"

#define PAGE_MAX 10000
#define TIMEOUT_MAX_MS (24 * 3600 * 1000)

/* A plan may score every job. Any other body is a few words. */
#define DOCUMENT_MAX (8 << 20)
#define BODY_MAX 4096

static const char *header(const struct command *command, const char *name)
{
	return MHD_lookup_connection_value(command->connection, MHD_HEADER_KIND, name);
}

/* Any port will do, since a tunnel may stand between. */
static bool names_loopback(const char *host_and_port)
{
	bool bracketed = host_and_port[0] == '[';
	const char *start = host_and_port + bracketed;
	g_autofree char *host = g_strndup(start, strcspn(start, bracketed ? "]" : ":"));
	struct in_addr v4;
	struct in6_addr v6;

	if (inet_pton(AF_INET, host, &v4) == 1)
		return ntohl(v4.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (inet_pton(AF_INET6, host, &v6) == 1)
		return IN6_IS_ADDR_LOOPBACK(&v6);
	return g_ascii_strcasecmp(host, "localhost") == 0;
}

/* A page can send a request anywhere, but then the browser adds Origin. Or it can point its own
 * name at this machine, but then Host is that name. */
bool request_check_sender(struct command *command, bool loopback)
{
	const char *host = header(command, MHD_HTTP_HEADER_HOST);

	if (header(command, MHD_HTTP_HEADER_ORIGIN) != NULL)
		return command_refuse(command, MHD_HTTP_FORBIDDEN,
		                      "web pages may not use this API; send no Origin header");
	if (loopback && host != NULL && !names_loopback(host))
		return command_refuse(
			command, MHD_HTTP_FORBIDDEN,
			"the Host header is \"%s\"; use localhost or a loopback address", host);
	return true;
}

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
	command->condition = g_strdup(text);
	return true;
}

struct query_reader {
	struct command *command;
	GHashTable *seen;
};

static enum MHD_Result visit_parameter(void *context, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                       const char *name, const char *encoded)
{
	struct query_reader *reader = context;
	struct command *command = reader->command;

	if (!check_known(command, "parameter", name, command->route->parameters))
		return MHD_NO;
	if (!g_hash_table_add(reader->seen, (char *)name)) {
		command_refuse(command, MHD_HTTP_BAD_REQUEST, "%s is given twice", name);
		return MHD_NO;
	}

	g_autofree char *text = request_decode(command, encoded != NULL ? encoded : "");

	return text != NULL && read_parameter(command, name, text) ? MHD_YES : MHD_NO;
}

bool request_read_query(struct command *command)
{
	g_autoptr(GHashTable) seen = g_hash_table_new(g_str_hash, g_str_equal);
	struct query_reader reader = {command, seen};

	MHD_get_connection_values(command->connection, MHD_GET_ARGUMENT_KIND, visit_parameter,
	                          &reader);
	if (command_failed(command))
		return false;
	if (g_hash_table_contains(seen, "timeout") && command->wait == WAIT_FOR_NOTHING)
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "timeout needs wait=filled or wait=closed");
	return true;
}

bool request_check_size(struct command *command, uint64_t size)
{
	unsigned most = command->route->takes_document ? DOCUMENT_MAX : BODY_MAX;

	return size <= most || command_refuse(command, MHD_HTTP_CONTENT_TOO_LARGE,
	                                      "the body must be at most %u bytes", most);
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

/* Whatever the Content-Type, so that a plain `curl -d` works. */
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
