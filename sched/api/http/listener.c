#include "sched/api/http/listener.h"

#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "sched/api/http/access.h"
#include "sched/api/http/port.h"
#include "sched/api/routes/request.h"
#include "sched/api/http/response.h"
#include "sched/api/routes/routes.h"

#define FAREWELL_MS 1000

struct http {
	struct desk desk;
	struct http_port *port;
	bool loopback;
	bool tls;
	_Atomic unsigned unsent; /* commands that were queued, and whose response is not out yet */

	GMutex tokens_lock;
	struct tokens *tokens;

	GMutex lock; /* for the rest, and keeps the descriptor in step with the queue */
	GQueue queue;
	bool closed;
};

/* Suspending comes first, since the control thread may answer at once. */
static bool enqueue(struct http *http, struct command *command)
{
	g_mutex_lock(&http->lock);

	bool open = !http->closed;

	if (open) {
		command->queued = true;
		command->received = g_get_monotonic_time();
		http->unsent++;
		connection_shelter(command->connection);
		MHD_suspend_connection(command->connection);
		if (g_queue_is_empty(&http->queue))
			eventfd_write(http->desk.descriptor, 1);
		g_queue_push_tail(&http->queue, command);
	}
	g_mutex_unlock(&http->lock);
	return open || command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE, "musterd is stopping");
}

static void take(struct desk *desk, GQueue *commands)
{
	struct http *http = (struct http *)desk;
	eventfd_t count;

	g_mutex_lock(&http->lock);
	if (!g_queue_is_empty(&http->queue))
		eventfd_read(http->desk.descriptor, &count);
	while (!g_queue_is_empty(&http->queue))
		g_queue_push_tail_link(commands, g_queue_pop_head_link(&http->queue));
	g_mutex_unlock(&http->lock);
}

void http_answer(struct command *command)
{
	MHD_resume_connection(command->connection);
}

static void answer(struct desk *desk G_GNUC_UNUSED, struct command *command)
{
	http_answer(command);
}

static bool client_left(const struct command *command)
{
	const union MHD_ConnectionInfo *info =
		MHD_get_connection_info(command->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
	struct pollfd client = {.fd = info->connect_fd, .events = POLLRDHUP};

	return poll(&client, 1, 0) > 0;
}

/* With TLS, a page's name would not fit the certificate. */
static bool identify(struct http *http, struct command *command)
{
	bool from_here = access_is_loopback(connection_peer(command->connection));

	g_mutex_lock(&http->tokens_lock);

	bool check_host = !http->tls && (http->loopback || (from_here && http->tokens == NULL));
	bool known =
		access_check_sender(command, check_host) && access_identify(command, http->tokens);

	g_mutex_unlock(&http->tokens_lock);
	return known;
}

/* It says nothing of the request, any part of which may hold a secret. */
static void log_stranger(const struct command *command)
{
	char host[NI_MAXHOST] = "?";

	getnameinfo(connection_peer(command->connection), sizeof(struct sockaddr_in6), host,
	            sizeof(host), NULL, 0, NI_NUMERICHOST);
	g_warning("refused an API request without a valid token, from %s", host);
}

/* A stranger learns of no route but the open ones. */
static bool admit(struct http *http, struct command *command, const char *method, const char *path)
{
	if (identify(http, command))
		return route_command(command, method, path) && access_check_role(command);
	if (command->status != MHD_HTTP_UNAUTHORIZED)
		return false;
	if (!route_is_open(path)) {
		log_stranger(command);
		return false;
	}
	command->status = 0;
	command->grant.role = ROLE_READ;
	g_clear_pointer(&command->response, json_decref);
	return route_command(command, method, path);
}

static enum MHD_Result read_head(struct http *http, struct command *command, const char *method,
                                 const char *path)
{
	const char *length = command_header(command, MHD_HTTP_HEADER_CONTENT_LENGTH);

	if (admit(http, command, method, path) && request_check_type(command) &&
	    request_read_query(command) &&
	    request_check_size(command, length != NULL ? g_ascii_strtoull(length, NULL, 10) : 0))
		return MHD_YES;

	/* A client that is sending its body already would miss a refusal before the end. */
	bool holds_back = command_header(command, MHD_HTTP_HEADER_EXPECT) != NULL;

	return holds_back ? response_send(command) : MHD_YES;
}

static void read_upload(struct command *command, const char *bytes, size_t size)
{
	if (command_failed(command) || !request_check_size(command, command->upload->len + size))
		return;
	g_string_append_len(command->upload, bytes, size);
	connection_await(command->connection, command->upload->allocated_len);
}

/* Called for the head, for each piece of the body, at the end, and again once it is answered. */
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version G_GNUC_UNUSED,
                             const char *upload, size_t *upload_size, void **state)
{
	struct http *http = context;
	struct command *command = *state;

	if (command == NULL) {
		*state = command_create(connection);
		return read_head(http, *state, method, path);
	}
	if (*upload_size > 0) {
		read_upload(command, upload, *upload_size);
		*upload_size = 0;
		return MHD_YES;
	}
	if (!command->queued && !command_failed(command) && request_read_body(command) &&
	    enqueue(http, command))
		return MHD_YES;
	return response_send(command);
}

static void forget(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode why G_GNUC_UNUSED)
{
	struct http *http = context;
	struct command *command = g_steal_pointer(state);

	if (command == NULL)
		return;
	if (command->queued)
		http->unsent--;
	command_free(command);
	connection_await(connection, 0);
}

static bool listens_on_loopback(int socket)
{
	struct sockaddr_storage address = {0};
	socklen_t size = sizeof(address);

	return getsockname(socket, (struct sockaddr *)&address, &size) == 0 &&
	       access_is_loopback((struct sockaddr *)&address);
}

static void http_free(struct http *http)
{
	if (http->desk.descriptor >= 0)
		close(http->desk.descriptor);
	tokens_free(http->tokens);
	g_mutex_clear(&http->tokens_lock);
	g_mutex_clear(&http->lock);
	g_free(http);
}

/* From now on the HTTP thread refuses commands itself. */
static void close_queue(struct desk *desk)
{
	struct http *http = (struct http *)desk;

	g_mutex_lock(&http->lock);
	http->closed = true;
	g_mutex_unlock(&http->lock);
}

static void stop(struct desk *desk)
{
	struct http *http = (struct http *)desk;

	for (int waited = 0; http->unsent > 0 && waited < FAREWELL_MS; waited++)
		g_usleep(G_TIME_SPAN_MILLISECOND);
	http_port_stop(http->port);
	http_free(http);
}

struct desk *http_start(const struct api_options *options, GError **error)
{
	struct http *http = g_new0(struct http, 1);
	struct http_port_options port = {
		options->socket, options->connections, options->tls, serve, forget, http};

	g_mutex_init(&http->lock);
	g_mutex_init(&http->tokens_lock);
	http->tokens = options->tokens;
	http->tls = options->tls != NULL;
	http->loopback = listens_on_loopback(options->socket);
	http->desk = (struct desk){take,        answer, client_left,
	                           close_queue, stop,   eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC)};
	if (http->desk.descriptor >= 0) {
		http->port = http_port_start(&port, error);
	} else {
		refuse(error, PROBLEM_FAILED, "cannot make a descriptor: %s", g_strerror(errno));
		close(options->socket);
	}
	if (http->port != NULL)
		return (struct desk *)http;
	http_free(http);
	return NULL;
}

void http_set_credentials(struct desk *desk, struct tokens *tokens, struct tls_identity *tls)
{
	struct http *http = (struct http *)desk;

	http_port_set_tls(http->port, tls);
	g_mutex_lock(&http->tokens_lock);
	tokens_free(http->tokens);
	http->tokens = tokens;
	g_mutex_unlock(&http->tokens_lock);
}
