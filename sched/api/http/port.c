/* Runs libmicrohttpd, and keeps account of the connections and buffers that clients hold. */
#include "sched/api/http/port.h"

#include <errno.h>
#include <unistd.h>

#include "shm/base/invariant.h"

#define IDLE_SECONDS 60
#define TLS_PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:+VERS-TLS1.2"

/* Extra connections, for the clients that were cut off and that the library has yet to close. */
#define SPARE_CONNECTIONS 32

/* A body or response above the first size is heavy. All heavy ones together get the second. */
#define LIGHT_BYTES_MAX (16 << 10)
#define HEAVY_BYTES_MAX ((size_t)256 << 20)

struct http_port {
	struct MHD_Daemon *daemon;
	struct http_port_options options;
	int quiesced; /* the socket, once the library has let go of it; else -1 */
	_Atomic bool is_handed_over;
	_Atomic unsigned busy_clients;

	/* The port's thread owns these. */
	unsigned connections; /* not counting those that were cut off */
	size_t heavy_bytes;
	GQueue awaited; /* the clients that the server waits for, longest first */
	GQueue heavy;   /* those of them that hold much memory */

	GMutex lock; /* guards `tls` */
	struct tls_identity *tls;
};

struct client {
	struct http_port *port;
	pthread_t thread; /* the port's, which the library starts */
	int socket;
	struct tls_identity *tls;
	size_t heavy_bytes;
	bool cut_off;
	bool is_busy;
	GList awaited_node; /* each has `data` while it is in its queue */
	GList heavy_node;
};

static void leave_queue(GQueue *queue, GList *node)
{
	if (g_steal_pointer(&node->data) != NULL)
		g_queue_unlink(queue, node);
}

static void join_queue(GQueue *queue, GList *node, struct client *client)
{
	assert(node->data == NULL);
	node->data = client;
	g_queue_push_tail_link(queue, node);
}

static void set_busy(struct client *client, bool is_busy)
{
	client->port->busy_clients += is_busy - client->is_busy;
	client->is_busy = is_busy;
}

static void stop_awaiting(struct client *client)
{
	struct http_port *port = client->port;

	assert(on_thread(client->thread) && port->heavy_bytes >= client->heavy_bytes);
	leave_queue(&port->awaited, &client->awaited_node);
	leave_queue(&port->heavy, &client->heavy_node);
	port->heavy_bytes -= client->heavy_bytes;
	client->heavy_bytes = 0;
}

static void stop_counting(struct client *client)
{
	assert(client->cut_off || client->port->connections > 0);
	stop_awaiting(client);
	client->port->connections -= !client->cut_off;
	client->cut_off = true;
}

/* The library sees the end of the stream, and closes the connection. */
static void cut_off_first(GQueue *queue, const char *shortage)
{
	struct client *client = g_queue_peek_head(queue);

	g_warning("cut off a slow or idle HTTP client, since %s ran short", shortage);
	shutdown(client->socket, SHUT_RDWR);
	stop_counting(client);
}

static void await_client(struct client *client, size_t bytes)
{
	struct http_port *port = client->port;

	if (client->cut_off)
		return;
	stop_awaiting(client);
	join_queue(&port->awaited, &client->awaited_node, client);
	if (bytes <= LIGHT_BYTES_MAX)
		return;
	while (port->heavy.length > 0 && port->heavy_bytes + bytes > HEAVY_BYTES_MAX)
		cut_off_first(&port->heavy, "buffers");
	join_queue(&port->heavy, &client->heavy_node, client);
	client->heavy_bytes = bytes;
	port->heavy_bytes += bytes;
}

static struct client *client_of(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_SOCKET_CONTEXT)
	        ->socket_context;
}

void connection_shelter(struct MHD_Connection *connection)
{
	stop_awaiting(client_of(connection));
}

void connection_await(struct MHD_Connection *connection, size_t bytes)
{
	await_client(client_of(connection), bytes);
}

enum MHD_Result connection_respond(struct MHD_Connection *connection, unsigned status,
                                   struct MHD_Response *response)
{
	bool is_handed_over = client_of(connection)->port->is_handed_over;

	if (is_handed_over)
		MHD_add_response_header(response, MHD_HTTP_HEADER_CONNECTION, "close");
	if (status == MHD_HTTP_SERVICE_UNAVAILABLE)
		MHD_add_response_header(response, MHD_HTTP_HEADER_RETRY_AFTER,
		                        is_handed_over ? "0" : "1");

	enum MHD_Result result = MHD_queue_response(connection, status, response);

	MHD_destroy_response(response);
	return result;
}

const struct sockaddr *connection_peer(struct MHD_Connection *connection)
{
	return MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CLIENT_ADDRESS)->client_addr;
}

/* A session holds on to the identity that it began with, so a reload can bring another. */
static void present_identity(struct client *client, struct MHD_Connection *connection)
{
	g_mutex_lock(&client->port->lock);
	client->tls = tls_identity_hold(client->port->tls);
	g_mutex_unlock(&client->port->lock);
	if (client->tls == NULL)
		return;

	const union MHD_ConnectionInfo *info =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_GNUTLS_SESSION);

	tls_identity_review(client->tls);
	gnutls_credentials_set(info->tls_session, GNUTLS_CRD_CERTIFICATE, client->tls->credentials);
}

static struct client *admit(struct http_port *port, struct MHD_Connection *connection)
{
	struct client *client = g_new0(struct client, 1);

	client->port = port;
	client->thread = pthread_self();
	client->socket =
		MHD_get_connection_info(connection, MHD_CONNECTION_INFO_CONNECTION_FD)->connect_fd;
	present_identity(client, connection);
	set_busy(client, true);
	port->connections++;
	while (port->connections > port->options.connections && port->awaited.length > 0)
		cut_off_first(&port->awaited, "connections");
	await_client(client, 0);
	return client;
}

static void note_connection(void *port, struct MHD_Connection *connection, void **state,
                            enum MHD_ConnectionNotificationCode what)
{
	struct client *client = *state;

	if (what == MHD_CONNECTION_NOTIFY_STARTED) {
		*state = admit(port, connection);
	} else if (client != NULL) {
		set_busy(client, false);
		stop_counting(client);
		tls_identity_release(client->tls);
		g_clear_pointer(state, g_free);
	}
}

static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version, const char *upload,
                             size_t *upload_size, void **state)
{
	const struct http_port_options *options = &((struct http_port *)context)->options;

	set_busy(client_of(connection), true);
	return options->serve(options->context, connection, path, method, version, upload,
	                      upload_size, state);
}

static void forget(void *context, struct MHD_Connection *connection, void **state,
                   enum MHD_RequestTerminationCode why)
{
	const struct http_port_options *options = &((struct http_port *)context)->options;

	options->forget(options->context, connection, state, why);
	set_busy(client_of(connection), false);
}

/* The library would let %2F split a segment and %00 cut it short. */
static size_t leave_encoded(void *context G_GNUC_UNUSED,
                            struct MHD_Connection *connection G_GNUC_UNUSED, char *text)
{
	return strlen(text);
}

/* The library will not start without a source of certificates. present_identity() overrides it. */
static int offer_no_certificate(gnutls_session_t session G_GNUC_UNUSED,
                                const gnutls_datum_t *authorities G_GNUC_UNUSED,
                                int authority_count G_GNUC_UNUSED,
                                const gnutls_pk_algorithm_t *algorithms G_GNUC_UNUSED,
                                int algorithm_count G_GNUC_UNUSED, void *chain G_GNUC_UNUSED,
                                unsigned *length G_GNUC_UNUSED, void *key G_GNUC_UNUSED)
{
	return -1;
}

static struct MHD_Daemon *start_daemon(struct http_port *port,
                                       const struct http_port_options *options)
{
	bool tls = options->tls != NULL;
	struct MHD_OptionItem items[] = {
		{MHD_OPTION_LISTEN_SOCKET, options->socket, NULL},
		{MHD_OPTION_CONNECTION_LIMIT, options->connections + SPARE_CONNECTIONS, NULL},
		{MHD_OPTION_CONNECTION_TIMEOUT, IDLE_SECONDS, NULL},
		{MHD_OPTION_NOTIFY_CONNECTION, (intptr_t)note_connection, port},
		{MHD_OPTION_NOTIFY_COMPLETED, (intptr_t)forget, port},
		{MHD_OPTION_UNESCAPE_CALLBACK, (intptr_t)leave_encoded, NULL},
		{tls ? MHD_OPTION_HTTPS_PRIORITIES : MHD_OPTION_END, 0, TLS_PRIORITIES},
		{MHD_OPTION_HTTPS_CERT_CALLBACK, 0, (void *)offer_no_certificate},
		{MHD_OPTION_END, 0, NULL},
	};
	unsigned flags = MHD_USE_EPOLL_INTERNAL_THREAD | MHD_ALLOW_SUSPEND_RESUME;

	return MHD_start_daemon(flags | (tls ? MHD_USE_TLS : 0), 0, NULL, NULL, serve, port,
	                        MHD_OPTION_ARRAY, items, MHD_OPTION_END);
}

int http_port_bind(struct sockaddr_storage *address, GError **error)
{
	int server = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	socklen_t size = sizeof(*address);

	if (server >= 0 &&
	    setsockopt(server, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int)) == 0 &&
	    bind(server, (struct sockaddr *)address, size) == 0 && listen(server, SOMAXCONN) == 0 &&
	    getsockname(server, (struct sockaddr *)address, &size) == 0)
		return server;
	refuse(error, PROBLEM_FAILED, "cannot listen: %s", g_strerror(errno));
	if (server >= 0)
		close(server);
	return -1;
}

struct http_port *http_port_start(const struct http_port_options *options, GError **error)
{
	struct http_port *port = g_new0(struct http_port, 1);

	g_mutex_init(&port->lock);
	port->options = *options;
	port->quiesced = -1;
	port->tls = tls_identity_hold(options->tls);
	port->daemon = start_daemon(port, options);
	if (port->daemon != NULL)
		return port;
	refuse(error, PROBLEM_FAILED, "cannot start an HTTP thread: %s", g_strerror(errno));
	close(options->socket);
	http_port_stop(port);
	return NULL;
}

void http_port_hand_over(struct http_port *port)
{
	assert(!port->is_handed_over);
	port->quiesced = MHD_quiesce_daemon(port->daemon);
	port->is_handed_over = true;
}

bool http_port_is_busy(const struct http_port *port)
{
	return port->busy_clients > 0;
}

void http_port_stop(struct http_port *port)
{
	g_clear_pointer(&port->daemon, MHD_stop_daemon);
	if (port->quiesced >= 0)
		close(port->quiesced);
	tls_identity_release(port->tls);
	g_mutex_clear(&port->lock);
	g_free(port);
}

void http_port_set_tls(struct http_port *port, struct tls_identity *tls)
{
	g_mutex_lock(&port->lock);
	tls_identity_release(port->tls);
	port->tls = tls_identity_hold(tls);
	g_mutex_unlock(&port->lock);
}
