#include "sched/api/routes/command.h"

#include <unistd.h>

#define PAGE_DEFAULT 1000
#define TIMEOUT_DEFAULT_MS 60000

struct command *command_create(struct MHD_Connection *connection)
{
	struct command *command = g_new0(struct command, 1);

	command->connection = connection;
	command->upload = g_string_new(NULL);
	command->query = json_object();
	command->file = -1;
	command->limit = PAGE_DEFAULT;
	command->timeout = TIMEOUT_DEFAULT_MS;
	return command;
}

void command_free(struct command *command)
{
	g_string_free(command->upload, TRUE);
	g_free(command->path);
	g_free(command->job);
	json_decref(command->query);
	g_free(command->condition);
	json_decref(command->body);
	json_decref(command->response);
	g_free(command->allow);
	if (command->file >= 0)
		close(command->file);
	g_free(command);
}

const char *command_header(const struct command *command, const char *name)
{
	return MHD_lookup_connection_value(command->connection, MHD_HEADER_KIND, name);
}

bool command_refuse(struct command *command, unsigned status, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *message = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	/* It may quote the request, and JSON holds only UTF-8. */
	g_autofree char *valid = g_utf8_make_valid(message, -1);

	json_decref(command->response);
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
