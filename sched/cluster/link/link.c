/* The socket, its TLS session, and the queues of bytes that frames are cut from. */
#include "sched/cluster/link/link.h"

#include <errno.h>
#include <gnutls/gnutls.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "sched/spec/problem.h"
#include "shm/base/invariant.h"

#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:-KX-ALL:+ECDHE-PSK"
#define IDENTITY "muster"

#define RECORD_BYTES 16384

/* One read takes no more, so that a flood on one link leaves time for the rest of a turn. */
#define READ_BYTES_MAX (4 << 20)

/* A peer that is this far behind is quicker served by a fresh start. */
#define BACKLOG_MAX ((size_t)1 << 30)

/* A queue of bytes. The first `taken` are used up, and queue_compact() drops them in bulk. */
struct queue {
	GByteArray *bytes;
	size_t taken;
};

struct link {
	pthread_t owner;
	int socket;
	const uint8_t *key;
	gnutls_session_t session;
	gnutls_psk_server_credentials_t server;
	gnutls_psk_client_credentials_t client;
	bool is_secured;
	bool is_sending; /* GnuTLS holds a record that the socket had no space for */
	bool has_overflowed;
	struct queue in;
	struct queue out;
	int64_t last_read;
	uint64_t traffic;
};

static size_t queue_size(const struct queue *queue)
{
	assert(queue->taken <= queue->bytes->len);
	return queue->bytes->len - queue->taken;
}

static void queue_compact(struct queue *queue)
{
	if (queue->taken == 0 || queue->taken < queue_size(queue))
		return;
	g_byte_array_remove_range(queue->bytes, 0, queue->taken);
	queue->taken = 0;
}

static int give_key(gnutls_session_t session, const char *identity G_GNUC_UNUSED,
                    gnutls_datum_t *key)
{
	const struct link *link = gnutls_session_get_ptr(session);

	*key = (gnutls_datum_t){gnutls_malloc(LINK_KEY_SIZE), LINK_KEY_SIZE};
	if (key->data == NULL)
		return -1;
	memcpy(key->data, link->key, LINK_KEY_SIZE);
	return 0;
}

static bool set_credentials(struct link *link, unsigned side)
{
	gnutls_datum_t key = {(unsigned char *)link->key, LINK_KEY_SIZE};

	if (side == GNUTLS_CLIENT)
		return gnutls_psk_allocate_client_credentials(&link->client) == 0 &&
		       gnutls_psk_set_client_credentials(link->client, IDENTITY, &key,
		                                         GNUTLS_PSK_KEY_RAW) == 0 &&
		       gnutls_credentials_set(link->session, GNUTLS_CRD_PSK, link->client) == 0;
	if (gnutls_psk_allocate_server_credentials(&link->server) != 0)
		return false;
	gnutls_psk_set_server_credentials_function(link->server, give_key);
	return gnutls_credentials_set(link->session, GNUTLS_CRD_PSK, link->server) == 0;
}

static struct link *link_over(int socket, const uint8_t *key, unsigned side)
{
	struct link *link = g_new(struct link, 1);
	unsigned flags = side | GNUTLS_NONBLOCK | GNUTLS_NO_SIGNAL | GNUTLS_NO_TICKETS;

	*link = (struct link){
		.owner = pthread_self(),
		.socket = socket,
		.key = key,
		.in.bytes = g_byte_array_new(),
		.out.bytes = g_byte_array_new(),
		.last_read = g_get_monotonic_time(),
	};
	setsockopt(socket, IPPROTO_TCP, TCP_NODELAY, &(int){1}, sizeof(int));
	if (gnutls_init(&link->session, flags) != 0 || !set_credentials(link, side) ||
	    gnutls_priority_set_direct(link->session, PRIORITIES, NULL) != 0)
		g_error("cannot set up GnuTLS");
	gnutls_session_set_ptr(link->session, link);
	gnutls_transport_set_int(link->session, socket);
	return link;
}

/* Returns a socket of the address's family, or -1. */
static int open_socket(const char *host, uint16_t port, struct sockaddr_storage *address,
                       GError **error)
{
	struct addrinfo hints = {.ai_flags = AI_NUMERICHOST, .ai_socktype = SOCK_STREAM};
	g_autofree char *service = g_strdup_printf("%u", port);
	struct addrinfo *found;
	int outcome = getaddrinfo(host, service, &hints, &found);

	if (outcome != 0) {
		refuse(error, PROBLEM_FAILED, "%s", gai_strerror(outcome));
		return -1;
	}
	memcpy(address, found->ai_addr, found->ai_addrlen);
	freeaddrinfo(found);
	outcome = socket(address->ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	if (outcome < 0)
		refuse(error, PROBLEM_FAILED, "%s", g_strerror(errno));
	return outcome;
}

int link_listen(const char *host, uint16_t *port, GError **error)
{
	struct sockaddr_storage address = {0};
	socklen_t size = sizeof(address);
	int listener = open_socket(host, *port, &address, error);

	if (listener < 0)
		return -1;
	setsockopt(listener, SOL_SOCKET, SO_REUSEADDR, &(int){1}, sizeof(int));
	if (bind(listener, (struct sockaddr *)&address, size) != 0 ||
	    listen(listener, SOMAXCONN) != 0 ||
	    getsockname(listener, (struct sockaddr *)&address, &size) != 0) {
		refuse(error, PROBLEM_FAILED, "%s", g_strerror(errno));
		close(listener);
		return -1;
	}
	/* Both families have it in the same place. */
	*port = ntohs(((struct sockaddr_in *)&address)->sin_port);
	return listener;
}

struct link *link_accept(int listener, const uint8_t key[LINK_KEY_SIZE])
{
	int accepted = accept4(listener, NULL, NULL, SOCK_NONBLOCK | SOCK_CLOEXEC);

	return accepted >= 0 ? link_over(accepted, key, GNUTLS_SERVER) : NULL;
}

struct link *link_connect(const char *host, uint16_t port, const uint8_t key[LINK_KEY_SIZE],
                          GError **error)
{
	struct sockaddr_storage address = {0};
	int connecting = open_socket(host, port, &address, error);

	if (connecting < 0)
		return NULL;
	if (connect(connecting, (struct sockaddr *)&address, sizeof(address)) == 0 ||
	    errno == EINPROGRESS)
		return link_over(connecting, key, GNUTLS_CLIENT);
	refuse(error, PROBLEM_FAILED, "%s", g_strerror(errno));
	close(connecting);
	return NULL;
}

void link_close(struct link *link)
{
	gnutls_deinit(link->session);
	if (link->server != NULL)
		gnutls_psk_free_server_credentials(link->server);
	if (link->client != NULL)
		gnutls_psk_free_client_credentials(link->client);
	close(link->socket);
	g_byte_array_unref(link->in.bytes);
	g_byte_array_unref(link->out.bytes);
	g_free(link);
}

void link_set_timeout(struct link *link, int64_t milliseconds)
{
	setsockopt(link->socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(unsigned){milliseconds},
	           sizeof(unsigned));
}

int link_descriptor(const struct link *link)
{
	return link->socket;
}

void link_send(struct link *link, const GByteArray *frame)
{
	struct codec codec = codec_writer(link->out.bytes);

	assert(on_thread(link->owner));
	link->has_overflowed |= link_backlog(link) + frame->len > BACKLOG_MAX;
	if (frame->len > 0 && !link->has_overflowed)
		code_span(&codec, (struct span){frame->data, frame->len});
}

/* For a result of GnuTLS that moved nothing: whether that is only for now. */
static bool is_transient(ssize_t outcome, GError **error)
{
	if (outcome == GNUTLS_E_AGAIN || outcome == GNUTLS_E_INTERRUPTED)
		return true;
	if (outcome == 0 || outcome == GNUTLS_E_PREMATURE_TERMINATION)
		return refuse(error, PROBLEM_FAILED, "the other end closed the link");
	if (outcome == GNUTLS_E_PUSH_ERROR || outcome == GNUTLS_E_PULL_ERROR)
		return refuse(error, PROBLEM_FAILED, "%s", g_strerror(errno));
	return refuse(error, PROBLEM_FAILED, "TLS: %s", gnutls_strerror((int)outcome));
}

static bool shake_hands(struct link *link, GError **error)
{
	int outcome = link->is_secured ? 0 : gnutls_handshake(link->session);

	assert(on_thread(link->owner));
	link->is_secured = outcome == 0;
	return link->is_secured || is_transient(outcome, error);
}

bool link_write(struct link *link, GError **error)
{
	struct queue *out = &link->out;

	if (link->has_overflowed)
		return refuse(error, PROBLEM_FAILED, "the other end has fallen too far behind");
	if (!shake_hands(link, error))
		return false;
	queue_compact(out);
	while (link->is_secured && queue_size(out) > 0) {
		ssize_t sent =
			link->is_sending
				? gnutls_record_send(link->session, NULL, 0)
				: gnutls_record_send(link->session, out->bytes->data + out->taken,
		                                     MIN(queue_size(out), RECORD_BYTES));

		link->is_sending = sent <= 0;
		if (link->is_sending)
			return is_transient(sent, error);
		out->taken += sent;
		link->traffic += sent;
	}
	return true;
}

bool link_read(struct link *link, GError **error)
{
	uint8_t record[RECORD_BYTES];

	if (!shake_hands(link, error))
		return false;
	queue_compact(&link->in);
	for (size_t total = 0; link->is_secured && total < READ_BYTES_MAX;) {
		ssize_t size = gnutls_record_recv(link->session, record, sizeof(record));

		if (size <= 0)
			return is_transient(size, error);
		g_byte_array_append(link->in.bytes, record, size);
		total += size;
		link->traffic += size;
		link->last_read = g_get_monotonic_time();
	}
	return true;
}

bool link_next_frame(struct link *link, struct codec *frame)
{
	struct queue *in = &link->in;

	if (queue_size(in) == 0)
		return false;

	struct codec codec = codec_reader(in->bytes->data + in->taken, queue_size(in));
	struct span span = code_span(&codec, (struct span){0});

	if (codec.failed)
		return false;
	in->taken = codec.at - in->bytes->data;
	*frame = codec_reader(span.bytes, span.size);
	return true;
}

size_t link_backlog(const struct link *link)
{
	return queue_size(&link->out);
}

int64_t link_silence_ms(const struct link *link)
{
	return (g_get_monotonic_time() - link->last_read) / G_TIME_SPAN_MILLISECOND;
}

uint64_t link_traffic(const struct link *link)
{
	return link->traffic;
}
