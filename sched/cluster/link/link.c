/* The socket, its TLS session, and the queues of bytes that frames are cut from. */
#include "sched/cluster/link/link.h"

#include <errno.h>
#include <gnutls/crypto.h>
#include <gnutls/gnutls.h>
#include <netdb.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <unistd.h>

#include "sched/spec/problem.h"
#include "shm/base/invariant.h"

/* A shared key rules out AES-256, and GnuTLS would then prefer ChaCha20 to the faster AES-128. */
#define PRIORITIES "NORMAL:-VERS-ALL:+VERS-TLS1.3:-KX-ALL:+ECDHE-PSK:-CHACHA20-POLY1305"
#define IDENTITY "muster"

#define TOKEN_LABEL "EXPORTER-muster-link-token"

#define RECORD_BYTES 16384

/* Frames wait in blocks of about this size, so that a long backlog is never moved or grown. */
#define BLOCK_BYTES (64 << 10)

/* A peer that is this far behind is quicker served by a fresh start. */
#define BACKLOG_MAX ((size_t)1 << 30)

struct link {
	pthread_t owner;
	int socket;
	uint8_t key[LINK_KEY_SIZE];
	uint8_t token_wanted[LINK_TOKEN_SIZE];
	uint8_t token_taken[LINK_TOKEN_SIZE];
	int64_t token_due; /* by g_get_monotonic_time(), or 0 if none is awaited */
	gnutls_session_t session;
	gnutls_psk_server_credentials_t server;
	gnutls_psk_client_credentials_t client;
	bool is_secured;
	bool is_sending; /* GnuTLS holds a record that the socket had no space for */
	bool has_overflowed;
	GByteArray *in;
	size_t in_taken;  /* the frames before this have been handed out */
	GQueue out;       /* of GByteArray */
	size_t out_taken; /* of the first block */
	size_t backlog;
	unsigned sharers;
	int64_t last_read;
	uint64_t traffic;
};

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
	gnutls_datum_t key = {link->key, LINK_KEY_SIZE};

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
		.sharers = 1,
		.in = g_byte_array_new(),
		.last_read = g_get_monotonic_time(),
	};
	memcpy(link->key, key, LINK_KEY_SIZE);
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
	g_byte_array_unref(link->in);
	g_queue_clear_full(&link->out, (GDestroyNotify)g_byte_array_unref);
	g_free(link);
}

bool link_has_key(const struct link *link, const uint8_t key[LINK_KEY_SIZE])
{
	return memcmp(link->key, key, LINK_KEY_SIZE) == 0;
}

/* The ends' tokens differ, so that neither can be sent back. */
static void make_token(const struct link *link, bool is_servers, uint8_t token[LINK_TOKEN_SIZE])
{
	char session[LINK_TOKEN_SIZE];

	if (gnutls_prf_rfc5705(link->session, strlen(TOKEN_LABEL), TOKEN_LABEL, 1,
	                       is_servers ? "s" : "c", sizeof(session), session) != 0 ||
	    gnutls_hmac_fast(GNUTLS_MAC_SHA256, link->key, LINK_KEY_SIZE, session, sizeof(session),
	                     token) != 0)
		g_error("GnuTLS cannot make a link's token");
}

void link_change_key(struct link *link, const uint8_t key[LINK_KEY_SIZE], int64_t patience_ms,
                     uint8_t token[LINK_TOKEN_SIZE])
{
	assert(on_thread(link->owner) && link->is_secured);
	memcpy(link->key, key, LINK_KEY_SIZE);
	make_token(link, link->server != NULL, token);
	make_token(link, link->server == NULL, link->token_wanted);
	link->token_due = g_get_monotonic_time() + patience_ms * G_TIME_SPAN_MILLISECOND;
}

void link_take_token(struct link *link, const uint8_t token[LINK_TOKEN_SIZE])
{
	memcpy(link->token_taken, token, LINK_TOKEN_SIZE);
}

static bool check_token(struct link *link, GError **error)
{
	if (link->token_due != 0 &&
	    gnutls_memcmp(link->token_taken, link->token_wanted, LINK_TOKEN_SIZE) == 0)
		link->token_due = 0;
	return link->token_due == 0 || g_get_monotonic_time() < link->token_due ||
	       refuse(error, PROBLEM_FAILED, "the other end lacks the cluster's new secret");
}

void link_set_timeout(struct link *link, int64_t milliseconds)
{
	setsockopt(link->socket, IPPROTO_TCP, TCP_USER_TIMEOUT, &(unsigned){milliseconds},
	           sizeof(unsigned));
}

void link_set_sharers(struct link *link, unsigned count)
{
	link->sharers = count;
}

static size_t share_of(const struct link *link, size_t bytes)
{
	return bytes * LINKS_AT_FULL_PACE / MAX(link->sharers, LINKS_AT_FULL_PACE);
}

int link_descriptor(const struct link *link)
{
	return link->socket;
}

void link_send(struct link *link, const GByteArray *frame)
{
	GByteArray *block = g_queue_peek_tail(&link->out);

	assert(on_thread(link->owner));
	link->has_overflowed |= link->backlog + frame->len > BACKLOG_MAX;
	if (frame->len == 0 || link->has_overflowed)
		return;
	if (block == NULL || block->len >= BLOCK_BYTES)
		g_queue_push_tail(&link->out, block = g_byte_array_new());

	struct codec codec = codec_writer(block);
	size_t before = block->len;

	code_span(&codec, (struct span){frame->data, frame->len});
	link->backlog += block->len - before;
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
	if (link->has_overflowed)
		return refuse(error, PROBLEM_FAILED, "the other end has fallen too far behind");
	if (!shake_hands(link, error))
		return false;
	for (size_t total = 0;
	     link->is_secured && link->backlog > 0 && total < share_of(link, LINK_WRITE_BYTES);) {
		const GByteArray *block = g_queue_peek_head(&link->out);
		ssize_t sent = link->is_sending
		                       ? gnutls_record_send(link->session, NULL, 0)
		                       : gnutls_record_send(
						 link->session, block->data + link->out_taken,
						 MIN(block->len - link->out_taken, RECORD_BYTES));

		link->is_sending = sent <= 0;
		if (link->is_sending)
			return is_transient(sent, error);
		total += sent;
		link->traffic += sent;
		link->backlog -= sent;
		link->out_taken += sent;
		assert(link->out_taken <= block->len);
		if (link->out_taken == block->len) {
			g_byte_array_unref(g_queue_pop_head(&link->out));
			link->out_taken = 0;
		}
	}
	return true;
}

bool link_read(struct link *link, GError **error)
{
	uint8_t record[RECORD_BYTES];

	if (!shake_hands(link, error) || !check_token(link, error))
		return false;
	if (link->in_taken > 0)
		g_byte_array_remove_range(link->in, 0, link->in_taken);
	link->in_taken = 0;
	for (size_t total = 0; link->is_secured && total < share_of(link, LINK_READ_BYTES);) {
		ssize_t size = gnutls_record_recv(link->session, record, sizeof(record));

		if (size <= 0)
			return is_transient(size, error);
		g_byte_array_append(link->in, record, size);
		total += size;
		link->traffic += size;
		link->last_read = g_get_monotonic_time();
	}
	return true;
}

bool link_next_frame(struct link *link, struct codec *frame)
{
	if (link->in_taken == link->in->len)
		return false;

	struct codec codec =
		codec_reader(link->in->data + link->in_taken, link->in->len - link->in_taken);
	struct span span = code_span(&codec, (struct span){0});

	if (codec.failed)
		return false;
	link->in_taken = codec.at - link->in->data;
	*frame = codec_reader(span.bytes, span.size);
	return true;
}

size_t link_backlog(const struct link *link)
{
	return link->backlog;
}

int64_t link_silence_ms(const struct link *link)
{
	return (g_get_monotonic_time() - link->last_read) / G_TIME_SPAN_MILLISECOND;
}

uint64_t link_traffic(const struct link *link)
{
	return link->traffic;
}
