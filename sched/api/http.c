#include "sched/api/http.h"

#include <errno.h>
#include <netinet/in.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "sched/api/request.h"
#include "sched/api/response.h"
#include "sched/api/routes.h"

#define IDLE_SECONDS 60
#define FAREWELL_MS 1000

struct http {
	struct MHD_Daemon *daemon;
	bool loopback;
	int wake;
	_Atomic unsigned unsent; /* commands that were queued, and whose response is not out yet */

	GMutex lock; /* for the rest, and for `wake` to be readable just while the queue has any */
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
		MHD_suspend_connection(command->connection);
		if (g_queue_is_empty(&http->queue))
			eventfd_write(http->wake, 1);
		g_queue_push_tail(&http->queue, command);
	}
	g_mutex_unlock(&http->lock);
	return open || command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE, "musterd is stopping");
}

void http_take(struct http *http, GQueue *commands)
{
	eventfd_t count;

	g_mutex_lock(&http->lock);
	if (!g_queue_is_empty(&http->queue))
		eventfd_read(http->wake, &count);
	while (!g_queue_is_empty(&http->queue))
		g_queue_push_tail_link(commands, g_queue_pop_head_link(&http->queue));
	g_mutex_unlock(&http->lock);
}

void http_answer(struct command *command)
{
	MHD_resume_connection(command->connection);
}

bool http_client_left(const struct command *command)
{
	const union MHD_ConnectionInfo *info =
		MHD_get_connection_info(command->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
	struct pollfd client = {.fd = info->connect_fd, .events = POLLRDHUP};

	return poll(&client, 1, 0) > 0;
}

static enum MHD_Result read_head(const struct http *http, struct command *command,
                                 const char *method, const char *path)
{
	const char *length = MHD_lookup_connection_value(command->connection, MHD_HEADER_KIND,
	                                                 MHD_HTTP_HEADER_CONTENT_LENGTH);

	if (request_check_sender(command, http->loopback) && route_command(command, method, path) &&
	    request_read_query(command) &&
	    request_check_size(command, length != NULL ? g_ascii_strtoull(length, NULL, 10) : 0))
		return MHD_YES;

	/* A client that is sending its body already would miss a refusal before the end. */
	bool holds_back = MHD_lookup_connection_value(command->connection, MHD_HEADER_KIND,
	                                              MHD_HTTP_HEADER_EXPECT) != NULL;

	return holds_back ? response_send(command) : MHD_YES;
}

static void read_upload(struct command *command, const char *bytes, size_t size)
{
	if (!command_failed(command) && request_check_size(command, command->upload->len + size))
		g_string_append_len(command->upload, bytes, size);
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

static void forget(void *context, struct MHD_Connection *connection G_GNUC_UNUSED, void **state,
                   enum MHD_RequestTerminationCode why G_GNUC_UNUSED)
{
	struct http *http = context;
	struct command *command = g_steal_pointer(state);

	if (command == NULL)
		return;
	if (command->queued)
		http->unsent--;
	command_free(command);
}

/* The library would let %2F split a segment and %00 cut it short, so request_decode() does it. */
static size_t leave_encoded(void *context G_GNUC_UNUSED,
                            struct MHD_Connection *connection G_GNUC_UNUSED, char *text)
{
	return strlen(text);
}

static bool is_loopback(const struct sockaddr_storage *address)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

	if (address->ss_family == AF_INET)
		return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

static int listen_on(struct sockaddr_storage *address, GError **error)
{
	int listener = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(*address);

	if (listener >= 0 &&
	    setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
	    bind(listener, (struct sockaddr *)address, size) == 0 &&
	    listen(listener, SOMAXCONN) == 0 &&
	    getsockname(listener, (struct sockaddr *)address, &size) == 0)
		return listener;
	refuse(error, PROBLEM_FAILED, "cannot listen: %s", g_strerror(errno));
	if (listener >= 0)
		close(listener);
	return -1;
}

static struct MHD_Daemon *start_daemon(struct http *http, int listener)
{
	struct MHD_OptionItem options[] = {
		{MHD_OPTION_LISTEN_SOCKET, listener, NULL},
		{MHD_OPTION_CONNECTION_LIMIT, HTTP_CONNECTIONS_MAX, NULL},
		{MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
		{MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)forget, http},
		{MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)leave_encoded, NULL},
		{MHD_OPTION_END, 0, NULL},
	};

	return MHD_start_daemon(MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME, 0, NULL,
	                        NULL, serve, http, MHD_OPTION_ARRAY, options, MHD_OPTION_END);
}

static void http_free(struct http *http)
{
	if (http->wake >= 0)
		close(http->wake);
	g_mutex_clear(&http->lock);
	g_free(http);
}

struct http *http_start(struct sockaddr_storage *address, GError **error)
{
	int listener = listen_on(address, error);

	if (listener < 0)
		return NULL;

	struct http *http = g_new0(struct http, 1);

	g_mutex_init(&http->lock);
	http->loopback = is_loopback(address);
	http->wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	http->daemon = http->wake >= 0 ? start_daemon(http, listener) : NULL;
	if (http->daemon != NULL)
		return http;
	refuse(error, PROBLEM_FAILED, "cannot start the HTTP thread: %s", g_strerror(errno));
	close(listener);
	http_free(http);
	return NULL;
}

void http_close_queue(struct http *http)
{
	g_mutex_lock(&http->lock);
	http->closed = true;
	g_mutex_unlock(&http->lock);
}

void http_stop(struct http *http)
{
	for (int waited = 0; http->unsent > 0 && waited < FAREWELL_MS; waited++)
		g_usleep(G_TIME_SPAN_MILLISECOND);
	MHD_stop_daemon(http->daemon);
	http_free(http);
}

int http_wake_descriptor(const struct http *http)
{
	return http->wake;
}
