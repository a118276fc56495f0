/*
 * A request's way through the HTTP thread: who sent it and whether they may, its query and body,
 * and then the queue. Each check that fails has refused the command.
 */
#include "sched/api/http/listener.h"

#include <arpa/inet.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <sys/eventfd.h>
#include <unistd.h>

#include "sched/api/http/response.h"
#include "sched/api/routes/routes.h"
#include "shm/base/invariant.h"

#define SCHEME "Bearer "

/* A plan may score every job, and a round may give each seat a payload. Any other body is a few
 * words. */
#define DOCUMENT_MAX (8 << 20)
#define BODY_MAX 4096

/* How long a stop waits for responses to go out. */
#define LAST_RESPONSES_MS 1000

struct listener {
	struct http_port *port;
	bool loopback;
	bool tls;
	bool is_handed_over;
	_Atomic unsigned unsent; /* commands that were queued, and whose response is not out yet */

	GMutex tokens_lock;
	struct tokens *tokens;

	GMutex lock; /* guards the rest */
	GQueue queue;
	int wake; /* an eventfd, readable while the queue has a command */
	bool closed;
};

/* NULL if the request has none. */
static const char *header_of(const struct command *command, const char *name)
{
	return MHD_lookup_connection_value(command->connection, MHD_HEADER_KIND, name);
}

static bool is_loopback(const struct sockaddr *address)
{
	const struct sockaddr_in *v4 = (const struct sockaddr_in *)address;
	const struct sockaddr_in6 *v6 = (const struct sockaddr_in6 *)address;

	if (address->sa_family == AF_INET)
		return ntohl(v4->sin_addr.s_addr) >> IN_CLASSA_NSHIFT == IN_LOOPBACKNET;
	if (IN6_IS_ADDR_V4MAPPED(&v6->sin6_addr))
		return v6->sin6_addr.s6_addr[12] == IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&v6->sin6_addr);
}

/* Any port will do, since a tunnel may stand between. */
static bool names_this_machine(const char *host_and_port)
{
	bool bracketed = host_and_port[0] == '[';
	const char *start = host_and_port + bracketed;
	g_autofree char *host = g_strndup(start, strcspn(start, bracketed ? "]" : ":"));
	struct in6_addr address;

	return inet_pton(AF_INET, host, &address) == 1 ||
	       inet_pton(AF_INET6, host, &address) == 1 ||
	       g_ascii_strcasecmp(host, "localhost") == 0 ||
	       g_ascii_strcasecmp(host, g_get_host_name()) == 0;
}

/* Refuses what a web page sent. A page can send a request anywhere, but then the browser says so.
 * Or it can point its own name at this machine, but then Host is that name. */
static bool check_sender(struct command *command, bool check_host)
{
	const char *host = header_of(command, MHD_HTTP_HEADER_HOST);
	const char *site = header_of(command, "Sec-Fetch-Site");

	if (header_of(command, MHD_HTTP_HEADER_ORIGIN) != NULL ||
	    (site != NULL && !g_str_equal(site, "none")))
		return command_refuse(command, MHD_HTTP_FORBIDDEN,
		                      "web pages may not use this API; send no Origin or "
		                      "Sec-Fetch-Site header");
	if (check_host && host != NULL && !names_this_machine(host))
		return command_refuse(command, MHD_HTTP_FORBIDDEN,
		                      "the Host header is \"%s\"; use localhost or an IP address",
		                      host);
	return true;
}

/* Sets the command's grant from its token. With `tokens` NULL, everyone is an admin. */
static bool check_token(struct command *command, const struct tokens *tokens)
{
	const char *header = header_of(command, MHD_HTTP_HEADER_AUTHORIZATION);

	if (tokens == NULL) {
		command->grant.role = ROLE_ADMIN;
		return true;
	}
	if (header == NULL || g_ascii_strncasecmp(header, SCHEME, strlen(SCHEME)) != 0)
		return command_refuse(command, MHD_HTTP_UNAUTHORIZED,
		                      "this server needs a token: give musterctl --token or "
		                      "MUSTER_TOKEN, or send \"Authorization: Bearer TOKEN\"");

	g_autofree char *token = g_strstrip(g_strdup(header + strlen(SCHEME)));

	return tokens_find(tokens, token, &command->grant) ||
	       command_refuse(command, MHD_HTTP_UNAUTHORIZED,
	                      "this server does not know that token; a new one works once "
	                      "musterd has reloaded");
}

/* Whose job it is, the route checks later, since that needs the core. */
static bool check_role(struct command *command)
{
	const struct route *route = command->route;
	enum role role = command->grant.role;

	if (role == ROLE_ADMIN || (route->roles & 1U << role) != 0)
		return true;
	return command_refuse(command, MHD_HTTP_FORBIDDEN, "%s %s is not for a %s token",
	                      route->method, route->path,
	                      role == ROLE_READ ? "read-only" : "tenant's");
}

/* The Host header is checked only where nothing else stops a page that points its own name at this
 * machine. With TLS, that name would not fit the certificate. */
static bool identify(struct listener *listener, struct command *command)
{
	bool from_here = is_loopback(connection_peer(command->connection));

	g_mutex_lock(&listener->tokens_lock);

	bool check_host =
		!listener->tls && (listener->loopback || (from_here && listener->tokens == NULL));
	bool known = check_sender(command, check_host) && check_token(command, listener->tokens);

	g_mutex_unlock(&listener->tokens_lock);
	return known;
}

/* The log gets nothing of the request, any part of which may hold a secret. */
static void log_missing_token(const struct command *command)
{
	char host[NI_MAXHOST] = "?";

	getnameinfo(connection_peer(command->connection), sizeof(struct sockaddr_in6), host,
	            sizeof(host), NULL, 0, NI_NUMERICHOST);
	g_warning("refused an API request without a valid token, from %s", host);
}

/* A client without a valid token learns of no route but the open ones. */
static bool admit(struct listener *listener, struct command *command, const char *method,
                  const char *path)
{
	if (identify(listener, command))
		return route_command(command, method, path) && check_role(command);
	if (command->status != MHD_HTTP_UNAUTHORIZED)
		return false;
	if (!route_is_open(path)) {
		log_missing_token(command);
		return false;
	}
	command->status = 0;
	command->grant.role = ROLE_READ;
	g_clear_pointer(&command->response, json_decref);
	return route_command(command, method, path);
}

/* A form on a web page cannot say that it sends JSON, nor say nothing. */
static bool check_type(struct command *command)
{
	const char *header = header_of(command, MHD_HTTP_HEADER_CONTENT_TYPE);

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

static bool check_size(struct command *command, uint64_t size)
{
	const struct route *route = command->route;
	unsigned most = route->takes_document || route->takes_input ? DOCUMENT_MAX : BODY_MAX;
	const char *advice = route->takes_input ? ", with the quotes and commas of its payloads; "
	                                          "leave some for the next round"
	                                        : "";

	return size <= most || command_refuse(command, MHD_HTTP_CONTENT_TOO_LARGE,
	                                      "the body must be at most %u bytes%s", most, advice);
}

static enum MHD_Result visit_parameter(void *command, enum MHD_ValueKind kind G_GNUC_UNUSED,
                                       const char *name, const char *encoded)
{
	g_autofree char *text = command_decode(command, encoded != NULL ? encoded : "");

	return text != NULL && command_read_parameter(command, name, text) ? MHD_YES : MHD_NO;
}

static bool read_query(struct command *command)
{
	MHD_get_connection_values(command->connection, MHD_GET_ARGUMENT_KIND, visit_parameter,
	                          command);
	if (command_failed(command))
		return false;
	/* A generated client sends the default, whether it waits or not. */
	return command->timeout == TIMEOUT_DEFAULT_MS || command->wait != WAIT_FOR_NOTHING ||
	       command_refuse(command, MHD_HTTP_BAD_REQUEST,
	                      "timeout needs wait=filled or wait=closed");
}

static enum MHD_Result read_head(struct listener *listener, struct command *command,
                                 const char *method, const char *path)
{
	const char *length = header_of(command, MHD_HTTP_HEADER_CONTENT_LENGTH);

	if (admit(listener, command, method, path) && check_type(command) && read_query(command) &&
	    check_size(command, length != NULL ? g_ascii_strtoull(length, NULL, 10) : 0))
		return MHD_YES;

	/* A client that is sending its body already would miss a refusal before the end. */
	bool holds_back = header_of(command, MHD_HTTP_HEADER_EXPECT) != NULL;

	return holds_back ? response_send(command) : MHD_YES;
}

static void read_upload(struct command *command, const char *bytes, size_t size)
{
	if (command_failed(command) || !check_size(command, command->upload->len + size))
		return;
	g_string_append_len(command->upload, bytes, size);
	connection_await(command->connection, command->upload->allocated_len);
}

/* The connection is suspended first, since the command may be given back at once. */
static bool enqueue(struct listener *listener, struct command *command)
{
	assert(command->route != NULL && command->body != NULL && command->status == 0);
	g_mutex_lock(&listener->lock);

	bool open = !listener->closed;

	if (open) {
		command->queued = true;
		command->received = g_get_monotonic_time();
		listener->unsent++;
		connection_shelter(command->connection);
		MHD_suspend_connection(command->connection);
		if (g_queue_is_empty(&listener->queue))
			eventfd_write(listener->wake, 1);
		g_queue_push_tail(&listener->queue, command);
	}
	g_mutex_unlock(&listener->lock);
	return open || command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE, "musterd is stopping");
}

/* The library calls this for the head, for each piece of the body, at the end of the request, and
 * again once the command is given back. */
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version G_GNUC_UNUSED,
                             const char *upload, size_t *upload_size, void **state)
{
	struct listener *listener = context;
	struct command *command = *state;

	if (command == NULL) {
		*state = command = command_create();
		command->connection = connection;
		return read_head(listener, command, method, path);
	}
	if (*upload_size > 0) {
		read_upload(command, upload, *upload_size);
		*upload_size = 0;
		return MHD_YES;
	}
	if (!command->queued && !command_failed(command) && command_read_body(command) &&
	    enqueue(listener, command))
		return MHD_YES;
	return response_send(command);
}

static void forget(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode why G_GNUC_UNUSED)
{
	struct listener *listener = context;
	struct command *command = g_steal_pointer(state);

	if (command == NULL)
		return;
	assert(!command->queued || listener->unsent > 0);
	if (command->queued)
		listener->unsent--;
	command_free(command);
	connection_await(connection, 0);
}

static void take(void *owner, GQueue *commands)
{
	struct listener *listener = owner;
	eventfd_t count;

	g_mutex_lock(&listener->lock);
	if (!g_queue_is_empty(&listener->queue))
		eventfd_read(listener->wake, &count);
	while (!g_queue_is_empty(&listener->queue))
		g_queue_push_tail_link(commands, g_queue_pop_head_link(&listener->queue));
	g_mutex_unlock(&listener->lock);
}

/* The HTTP thread may free the command as soon as its connection is resumed. */
static void give_back(void *owner G_GNUC_UNUSED, struct command *command)
{
	assert(command->queued);
	MHD_resume_connection(command->connection);
}

static bool client_left(const struct command *command)
{
	const union MHD_ConnectionInfo *info =
		MHD_get_connection_info(command->connection, MHD_CONNECTION_INFO_CONNECTION_FD);
	struct pollfd client = {.fd = info->connect_fd, .events = POLLRDHUP};

	return poll(&client, 1, 0) > 0;
}

/* From now on the HTTP thread refuses commands itself. */
static void close_queue(void *owner)
{
	struct listener *listener = owner;

	g_mutex_lock(&listener->lock);
	listener->closed = true;
	g_mutex_unlock(&listener->lock);
}

struct command_source listener_source(struct listener *listener)
{
	return (struct command_source){take,        give_back,      client_left,
	                               close_queue, listener->wake, listener};
}

static bool listens_on_loopback(int socket)
{
	struct sockaddr_in6 address = {0}; /* large enough for either family */
	socklen_t size = sizeof(address);

	return getsockname(socket, (struct sockaddr *)&address, &size) == 0 &&
	       is_loopback((struct sockaddr *)&address);
}

static void listener_free(struct listener *listener)
{
	if (listener->wake >= 0)
		close(listener->wake);
	tokens_free(listener->tokens);
	g_mutex_clear(&listener->tokens_lock);
	g_mutex_clear(&listener->lock);
	g_free(listener);
}

struct listener *listener_start(int socket, unsigned connections, struct tokens *tokens,
                                struct tls_identity *tls, GError **error)
{
	struct listener *listener = g_new0(struct listener, 1);
	struct http_port_options port = {socket, connections, tls, serve, forget, listener};

	g_mutex_init(&listener->lock);
	g_mutex_init(&listener->tokens_lock);
	listener->tokens = tokens;
	listener->tls = tls != NULL;
	listener->loopback = listens_on_loopback(socket);
	listener->wake = eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC);
	if (listener->wake >= 0) {
		listener->port = http_port_start(&port, error);
	} else {
		refuse(error, PROBLEM_FAILED, "cannot make a descriptor: %s", g_strerror(errno));
		close(socket);
	}
	if (listener->port != NULL)
		return listener;
	listener_free(listener);
	return NULL;
}

void listener_set_credentials(struct listener *listener, struct tokens *tokens,
                              struct tls_identity *tls)
{
	http_port_set_tls(listener->port, tls);
	g_mutex_lock(&listener->tokens_lock);
	tokens_free(listener->tokens);
	listener->tokens = tokens;
	g_mutex_unlock(&listener->tokens_lock);
}

void listener_hand_over(struct listener *listener)
{
	http_port_hand_over(listener->port);
	listener->is_handed_over = true;
}

/* After a takeover, even a request that is still on its way is told to try again. */
static bool owes_responses(const struct listener *listener)
{
	return listener->unsent > 0 ||
	       (listener->is_handed_over && http_port_is_busy(listener->port));
}

void listener_stop(struct listener *listener)
{
	assert(listener->closed && g_queue_is_empty(&listener->queue));
	for (int waited = 0; owes_responses(listener) && waited < LAST_RESPONSES_MS; waited++)
		g_usleep(G_TIME_SPAN_MILLISECOND);
	http_port_stop(listener->port);
	listener_free(listener);
}
