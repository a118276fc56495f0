/* Turns a command's response into text or a file, with the headers that go with its status. */
#include "sched/api/http/response.h"

#include <math.h>
#include <unistd.h>

#include "sched/api/http/port.h"
#include "sched/spec/number.h"

static void write_value(GString *text, json_t *value);

static int append(const char *bytes, size_t size, void *text)
{
	g_string_append_len(text, bytes, size);
	return 0;
}

static void write_object(GString *text, json_t *object)
{
	const char *separator = "";
	const char *key;
	json_t *member;

	g_string_append_c(text, '{');
	json_object_foreach(object, key, member) {
		json_auto_t *name = json_string_nocheck(key);

		g_string_append(text, separator);
		write_value(text, name);
		g_string_append(text, ": ");
		write_value(text, member);
		separator = ", ";
	}
	g_string_append_c(text, '}');
}

static void write_array(GString *text, json_t *array)
{
	g_string_append_c(text, '[');
	for (size_t i = 0; i < json_array_size(array); i++) {
		g_string_append(text, i > 0 ? ", " : "");
		write_value(text, json_array_get(array, i));
	}
	g_string_append_c(text, ']');
}

/* jansson has one precision for a whole document: it would round some numbers, or else write a
 * quorum of 0.8 as 0.80000000000000004. */
static void write_value(GString *text, json_t *value)
{
	char digits[NUMBER_TEXT_SIZE];

	if (json_is_object(value))
		write_object(text, value);
	else if (json_is_array(value))
		write_array(text, value);
	else if (json_is_real(value) && fabs(json_real_value(value)) < NUMBER_WHOLE_LIMIT)
		g_string_append(text, number_format(json_real_value(value), digits));
	else
		json_dump_callback(value, append, text, JSON_ENCODE_ANY);
}

static GString *render(json_t *response)
{
	if (json_is_string(response))
		return g_string_new(json_string_value(response));

	GString *text = g_string_new(NULL);

	write_value(text, response);
	return g_string_append_c(text, '\n');
}

static struct MHD_Response *respond_with_text(struct command *command)
{
	GString *text = render(command->response);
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
	if (command->status == MHD_HTTP_SERVICE_UNAVAILABLE)
		MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER, "1");

	enum MHD_Result result = MHD_queue_response(command->connection, command->status, response);

	MHD_destroy_response(response);
	return result;
}
