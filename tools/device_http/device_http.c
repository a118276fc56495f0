/* Turns each POST into a datagram for a worker, and suspends its connection until the reply. */
#include "tools/device_http/device_http.h"

#include <netinet/in.h>
#include <unistd.h>

#include "dataplane/io/queue/device_queue.h"
#include "dataplane/worker.h"
#include "sched/api/http/port.h"
#include "sched/spec/number.h"

#define DEVICE_PATH "/v1/device"

struct device_http {
	struct device_queue *queue;
	struct worker *worker;
	struct http_port *port;
};

struct refusal {
	unsigned status;
	const char *message;
};

static const struct refusal no_route = {MHD_HTTP_NOT_FOUND, "this port has only POST " DEVICE_PATH};
static const struct refusal wrong_method = {MHD_HTTP_METHOD_NOT_ALLOWED, DEVICE_PATH " takes POST"};
static const struct refusal web_page = {MHD_HTTP_FORBIDDEN,
                                        "web pages may not use this port; send no Origin header"};
static const struct refusal too_large = {
	MHD_HTTP_CONTENT_TOO_LARGE,
	"a datagram has at most " G_STRINGIFY(WIRE_PAYLOAD_MAX) " bytes"};

struct request {
	struct queued_request datagram; /* first, so that resume() finds the request from it */
	struct MHD_Connection *connection;
	const struct refusal *refusal;
	bool queued;
};

/* The address in the form that the UDP drivers give, so that a ticket holds over both. */
static struct device_address source_of(struct MHD_Connection *connection)
{
	const struct sockaddr *peer = connection_peer(connection);
	struct device_address source = {.bytes = {[10] = 0xff, [11] = 0xff}};

	if (peer->sa_family == AF_INET)
		memcpy(source.bytes + 12, &((const struct sockaddr_in *)peer)->sin_addr, 4);
	else
		memcpy(source.bytes, &((const struct sockaddr_in6 *)peer)->sin6_addr, 16);
	return source;
}

static void resume(struct queued_request *datagram)
{
	MHD_resume_connection(((struct request *)datagram)->connection);
}

static struct request *read_head(struct MHD_Connection *connection, const char *method,
                                 const char *path)
{
	struct request *request = g_new0(struct request, 1);

	request->connection = connection;
	request->datagram.done = resume;
	request->datagram.source = source_of(connection);
	if (!g_str_equal(path, DEVICE_PATH))
		request->refusal = &no_route;
	else if (!g_str_equal(method, MHD_HTTP_METHOD_POST))
		request->refusal = &wrong_method;
	else if (MHD_lookup_connection_value(connection, MHD_HEADER_KIND, MHD_HTTP_HEADER_ORIGIN))
		request->refusal = &web_page;
	return request;
}

static void read_upload(struct request *request, const char *bytes, size_t size)
{
	struct queued_request *datagram = &request->datagram;

	if (request->refusal == NULL && size > sizeof(datagram->payload) - datagram->size)
		request->refusal = &too_large;
	if (request->refusal == NULL) {
		memcpy(datagram->payload + datagram->size, bytes, size);
		datagram->size += size;
	}
}

static enum MHD_Result send_response(struct MHD_Connection *connection, unsigned status,
                                     const char *type, const void *body, size_t size)
{
	struct MHD_Response *response =
		MHD_create_response_from_buffer(size, (void *)body, MHD_RESPMEM_MUST_COPY);

	if (response == NULL)
		return MHD_NO;
	MHD_add_response_header(response, MHD_HTTP_HEADER_CONTENT_TYPE, type);
	MHD_add_response_header(response, MHD_HTTP_HEADER_CACHE_CONTROL, "no-store");
	if (status == MHD_HTTP_METHOD_NOT_ALLOWED)
		MHD_add_response_header(response, MHD_HTTP_HEADER_ALLOW, MHD_HTTP_METHOD_POST);
	connection_await(connection, 0);
	return connection_respond(connection, status, response);
}

static enum MHD_Result respond(const struct request *request)
{
	const struct queued_request *datagram = &request->datagram;
	const struct refusal *refusal = request->refusal;

	if (refusal == NULL)
		return send_response(request->connection,
		                     datagram->size > 0 ? MHD_HTTP_OK : MHD_HTTP_NO_CONTENT,
		                     "application/octet-stream", datagram->payload, datagram->size);

	json_auto_t *error = json_pack("{ss}", "error", refusal->message);
	g_autoptr(GString) body = g_string_append_c(number_dump(error), '\n');

	return send_response(request->connection, refusal->status, "application/json", body->str,
	                     body->len);
}

/* The HTTP thread calls this for the head, for each piece of the body, at the body's end, and again
 * once the worker has replied. */
static enum MHD_Result serve(void *context, struct MHD_Connection *connection, const char *path,
                             const char *method, const char *version G_GNUC_UNUSED,
                             const char *upload, size_t *upload_size, void **state)
{
	struct device_http *http = context;
	struct request *request = *state;

	if (request == NULL) {
		*state = read_head(connection, method, path);
	} else if (*upload_size > 0) {
		read_upload(request, upload, *upload_size);
		*upload_size = 0;
	} else if (request->queued || request->refusal != NULL) {
		return respond(request);
	} else {
		request->queued = true;
		connection_shelter(connection);
		MHD_suspend_connection(connection);
		device_queue_put(http->queue, &request->datagram);
	}
	return MHD_YES;
}

static void forget(void *context G_GNUC_UNUSED, struct MHD_Connection *connection G_GNUC_UNUSED,
                   void **state, enum MHD_RequestTerminationCode why G_GNUC_UNUSED)
{
	g_clear_pointer(state, g_free);
}

struct device_http *device_http_start(const struct device_http_options *options, GError **error)
{
	struct device_http *http = g_new0(struct device_http, 1);
	struct shm *shm = options->shm;
	unsigned index = shm->worker_count - 1;

	http->queue = device_queue_create(shm->channels[index].counters);

	struct worker_options worker = {.index = index,
	                                .cpu = WORKER_UNPINNED,
	                                .shm = shm,
	                                .driver = &device_queue_driver,
	                                .io = http->queue,
	                                .is_held = options->is_held};
	struct http_port_options port = {
		options->socket, options->connections, options->tls, serve, forget, http};

	http->worker = worker_start(&worker, error);
	if (http->worker != NULL)
		http->port = http_port_start(&port, error);
	else
		close(options->socket);
	if (http->port != NULL)
		return http;
	device_http_stop(http);
	return NULL;
}

void device_http_stop(struct device_http *http)
{
	if (http->worker != NULL) {
		worker_ask_to_stop(http->worker);
		worker_join(http->worker);
	}
	device_queue_close(http->queue);
	g_clear_pointer(&http->port, http_port_stop);
	device_queue_destroy(http->queue);
	g_free(http);
}

void device_http_hand_over(struct device_http *http)
{
	http_port_hand_over(http->port);
}

bool device_http_is_busy(const struct device_http *http)
{
	return http_port_is_busy(http->port);
}

void device_http_set_tls(struct device_http *http, struct tls_identity *tls)
{
	http_port_set_tls(http->port, tls);
}
