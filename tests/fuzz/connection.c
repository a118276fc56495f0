#include "tests/fuzz/connection.h"

#include <netinet/in.h>

#include "tests/fuzz/fuzz.h"

#define UNUSED G_GNUC_UNUSED

struct MHD_Response {
	char *text;
	bool is_json;
};

static struct http_port {
	struct http_port_options options;
} the_port;

struct http_port *http_port_start(const struct http_port_options *options, GError **error UNUSED)
{
	the_port.options = *options;
	return &the_port;
}

void http_port_stop(struct http_port *port UNUSED)
{
}

void http_port_hand_over(struct http_port *port UNUSED)
{
}

bool http_port_is_busy(const struct http_port *port UNUSED)
{
	return false;
}

void http_port_set_tls(struct http_port *port UNUSED, struct tls_identity *tls UNUSED)
{
}

void connection_shelter(struct MHD_Connection *connection UNUSED)
{
}

void connection_await(struct MHD_Connection *connection UNUSED, size_t bytes UNUSED)
{
}

const struct sockaddr *connection_peer(struct MHD_Connection *connection UNUSED)
{
	static const struct sockaddr_in6 peer = {AF_INET6, .sin6_addr = IN6ADDR_LOOPBACK_INIT};

	return (const struct sockaddr *)&peer;
}

static void serve(struct MHD_Connection *connection, const char *upload, size_t size)
{
	const struct http_port_options *options = &the_port.options;

	if (connection->status != 0)
		return;
	REQUIRE(options->serve(options->context, connection, connection->path, connection->method,
	                       "HTTP/1.1", upload, &size, &connection->state) == MHD_YES);
	REQUIRE(size == 0);
	if (connection->status != 0)
		options->forget(options->context, connection, &connection->state,
		                MHD_REQUEST_TERMINATED_COMPLETED_OK);
}

/* Cuts the text at the mark, and returns what follows. */
static char *cut(char *text, char mark)
{
	char *rest = strchrnul(text, mark);

	if (*rest != '\0')
		*rest++ = '\0';
	return rest;
}

void connection_open(struct MHD_Connection *connection, const char *text)
{
	const char *gap = strstr(text, "\n\n");
	const char *body = gap != NULL ? gap + 2 : "";
	g_autofree char *head =
		g_strdup_printf("%.*s\n", gap != NULL ? (int)(gap - text) : -1, text);

	*connection = (struct MHD_Connection){.lines = g_strsplit(head, "\n", -1)};
	connection->method = connection->lines[0];
	connection->path = cut(connection->method, ' ');
	connection->query = g_strsplit(cut(connection->path, '?'), "&", -1);
	serve(connection, NULL, 0);
	if (*body != '\0')
		serve(connection, body, strlen(body));
	serve(connection, NULL, 0);
}

void connection_clear(struct MHD_Connection *connection)
{
	g_strfreev(connection->lines);
	g_strfreev(connection->query);
	g_free(connection->response);
}

void MHD_suspend_connection(struct MHD_Connection *connection UNUSED)
{
}

void MHD_resume_connection(struct MHD_Connection *connection)
{
	serve(connection, NULL, 0);
}

const union MHD_ConnectionInfo *
MHD_get_connection_info(struct MHD_Connection *connection UNUSED,
                        enum MHD_ConnectionInfoType info_type UNUSED, ...)
{
	static const union MHD_ConnectionInfo info = {.connect_fd = -1};

	return &info;
}

const char *MHD_lookup_connection_value(struct MHD_Connection *connection,
                                        enum MHD_ValueKind kind UNUSED, const char *key)
{
	size_t length = strlen(key);

	for (char **line = connection->lines + 1; *line != NULL; line++)
		if (g_ascii_strncasecmp(*line, key, length) == 0 && (*line)[length] == ':')
			return *line + length + 1;
	return NULL;
}

int MHD_get_connection_values(struct MHD_Connection *connection, enum MHD_ValueKind kind,
                              MHD_KeyValueIterator iterator, void *iterator_cls)
{
	char **pairs = connection->query;
	int count = 0;

	REQUIRE(kind == MHD_GET_ARGUMENT_KIND);
	while (pairs[count] != NULL) {
		char *name = pairs[count++];
		const char *value = strchr(name, '=') != NULL ? cut(name, '=') : NULL;

		if (iterator(iterator_cls, kind, name, value) == MHD_NO)
			break;
	}
	return count;
}

struct MHD_Response *
MHD_create_response_from_buffer_with_free_callback(size_t size, void *buffer,
                                                   MHD_ContentReaderFreeCallback crfc)
{
	struct MHD_Response *response = g_new0(struct MHD_Response, 1);

	response->text = g_strndup(buffer, size);
	crfc(buffer);
	return response;
}

enum MHD_Result MHD_add_response_header(struct MHD_Response *response, const char *header UNUSED,
                                        const char *content)
{
	REQUIRE(strpbrk(content, "\r\n") == NULL);
	response->is_json |= g_str_equal(content, "application/json");
	return MHD_YES;
}

enum MHD_Result connection_respond(struct MHD_Connection *connection, unsigned status,
                                   struct MHD_Response *response)
{
	connection->status = status;
	connection->is_json = response->is_json;
	connection->response = response->text;
	g_free(response);
	return MHD_YES;
}
