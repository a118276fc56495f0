/* Turns a command's response into text or a file, with the headers that go with its status. */
#include "sched/api/http/response.h"

#include <unistd.h>

#include "sched/api/http/port.h"

static GString *take_text(struct command *command)
{
	if (json_is_string(command->response))
		return g_string_new(json_string_value(command->response));
	if (command->printed == NULL)
		command_print(command);
	return g_steal_pointer(&command->printed);
}

static struct MHD_Response *respond_with_text(struct command *command)
{
	GString *text = take_text(command);
	size_t size = text->len;
	char *bytes = g_string_free(text, FALSE);
	struct MHD_Response *response =
		MHD_create_response_from_buffer_with_free_callback(size, bytes, g_free);

	if (response == NULL)
		g_free(bytes);
	g_clear_pointer(&command->response, json_decref);
	connection_await(command->connection, size);
	return response;
}

static struct MHD_Response *respond_with_file(struct command *command)
{
	struct MHD_Response *response =
		MHD_create_response_from_fd64(lseek(command->file, 0, SEEK_END), command->file);

	if (response != NULL)
		command->file = -1;
	return response;
}

static const char *content_type(const struct command *command)
{
	if (command->file >= 0)
		return "application/vnd.sqlite3";
	return json_is_string(command->response) ? "text/plain; version=0.0.4; charset=utf-8"
	                                         : "application/json";
}

enum MHD_Result response_send(struct command *command)
{
	const char *type = content_type(command);
	struct MHD_Response *response =
		command->file >= 0 ? respond_with_file(command) : respond_with_text(command);

	if (response == NULL)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	MHD_add_response_header(response, MHD_HTTP_HEADER_X_CONTENT_TYPE_OPTIONS, "nosniff");
	if (command->allow != NULL)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, command->allow);
	if (command->status == MHD_HTTP_UNAUTHORIZED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_WWW_AUTHENTICATE, "Bearer");
	return connection_respond(command->connection, command->status, response);
}
