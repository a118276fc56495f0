/*
 * TCP between the nodes, and TLS that leaves the bytes as they are. Bytes come in order, but late
 * and in pieces, and wait out a partition unless their socket gives up first.
 */
#include <errno.h>
#include <gnutls/gnutls.h>
#include <netinet/in.h>
#include <netinet/tcp.h>

#include "shm/base/xxh.h"
#include "tests/cluster/cluster.h"

#define LINK_PORT 7422

/* One of no size ends its stream. */
struct segment {
	int64_t arrives;
	size_t size;
	size_t taken;
	uint8_t bytes[];
};

/* It lasts as long as the cluster, so its peer may keep pointing to it. */
struct socket {
	struct descriptor descriptor;
	struct process *process;
	int failure; /* an errno, once it is broken or closed */

	GQueue backlog; /* of a listener */

	unsigned peer_host;
	struct socket *peer; /* NULL until it is connected */
	GQueue incoming;
	bool is_accepted;
	bool is_secured;
	struct leader *leader; /* that accepted it */
	int64_t timeout;
	int64_t unacknowledged_since; /* or 0 */
};

static bool has_both_ways(const struct socket *socket)
{
	const struct process *process = socket->process;

	return reaches(process->cluster, process->host, socket->peer_host) &&
	       reaches(process->cluster, socket->peer_host, process->host);
}

static struct segment *arrived(const struct socket *socket)
{
	const struct cluster *cluster = socket->process->cluster;
	struct segment *first = socket->incoming.head != NULL ? socket->incoming.head->data : NULL;

	if (first == NULL || first->arrives > cluster->now ||
	    !reaches(cluster, socket->peer_host, socket->process->host))
		return NULL;
	return first;
}

static bool may_finish_handshake(const struct socket *socket)
{
	return socket->is_accepted ||
	       (socket->peer != NULL && socket->peer->is_accepted && has_both_ways(socket));
}

static bool is_readable(const void *subject)
{
	const struct socket *socket = subject;

	if (socket->failure != 0)
		return socket != socket->process->link_listener;
	return socket->backlog.length > 0 || arrived(socket) != NULL ||
	       (!socket->is_secured && may_finish_handshake(socket));
}

static void transmit(struct socket *socket, const void *bytes, size_t size)
{
	struct cluster *cluster = socket->process->cluster;
	struct segment *segment = g_malloc(sizeof(*segment) + size);

	*segment = (struct segment){cluster->now, size, 0};
	memcpy(segment->bytes, bytes, size);
	if (socket->peer_host != socket->process->host && mishap(cluster->world, 30)) {
		segment->arrives +=
			draw(cluster->world, mishap(cluster->world, 30) ? 1500 * MS : 50 * MS);
		call_at(segment->arrives, NULL, NULL);
		cluster->met[MET_LATE_BYTES]++;
	}
	g_queue_push_tail(&socket->peer->incoming, segment);
}

static void end(struct socket *socket, int failure)
{
	if (socket->failure != 0)
		return;
	socket->failure = failure;
	if (socket->peer != NULL)
		transmit(socket, "", 0);
	while (!g_queue_is_empty(&socket->backlog))
		end(g_queue_pop_head(&socket->backlog), failure);
}

/* What it has sent last may be lost. */
void socket_reset(struct socket *socket)
{
	GQueue *sent =
		socket->peer != NULL && socket->failure == 0 ? &socket->peer->incoming : NULL;

	while (sent != NULL && sent->length > 0 && draw(socket->process->cluster->world, 2) == 0)
		g_free(g_queue_pop_tail(sent));
	end(socket, ECONNRESET);
}

void sockets_reset(struct process *process)
{
	const GPtrArray *sockets = process->cluster->sockets;

	for (guint i = 0; i < sockets->len; i++)
		if (((struct socket *)sockets->pdata[i])->process == process)
			socket_reset(sockets->pdata[i]);
}

static void close_socket(void *socket)
{
	end(socket, EBADF);
}

void socket_free(void *socket)
{
	g_queue_clear_full(&((struct socket *)socket)->incoming, g_free);
	g_free(socket);
}

const struct leader *socket_leader(const struct socket *socket)
{
	if (socket == NULL || socket->failure != 0 || socket->peer == NULL ||
	    socket->peer->failure != 0)
		return NULL;
	return socket->peer->leader;
}

bool socket_has_read_all(const struct socket *socket)
{
	return socket->incoming.length == 0;
}

bool socket_has_delivered(const struct socket *socket)
{
	return socket_has_read_all(socket->peer);
}

static struct socket *create(struct process *process)
{
	struct socket *socket = g_new(struct socket, 1);

	*socket = (struct socket){
		{is_readable, close_socket}, process, .failure = process->is_dead ? ENETDOWN : 0};
	g_ptr_array_add(process->cluster->sockets, socket);
	return socket;
}

WRAPS(socket);
int __wrap_socket(int family UNUSED, int type UNUSED, int protocol UNUSED)
{
	return descriptor_add(&create(this_process())->descriptor);
}

WRAPS(setsockopt);
int __wrap_setsockopt(int number, int level, int name, const void *value, socklen_t size UNUSED)
{
	if (level == IPPROTO_TCP && name == TCP_USER_TIMEOUT)
		((struct socket *)descriptor_find(number))->timeout = *(const unsigned *)value * MS;
	return 0;
}

/* glibc declares those with an address by a union of its own, so they go without WRAPS. */
int __wrap_bind(int number, const struct sockaddr_in *address, socklen_t size);
int __wrap_bind(int number UNUSED, const struct sockaddr_in *address UNUSED, socklen_t size UNUSED)
{
	return 0;
}

int __wrap_getsockname(int number, struct sockaddr_in *address, socklen_t *size);
int __wrap_getsockname(int number UNUSED, struct sockaddr_in *address, socklen_t *size UNUSED)
{
	address->sin_port = htons(LINK_PORT);
	return 0;
}

WRAPS(listen);
int __wrap_listen(int number, int backlog UNUSED)
{
	this_process()->link_listener = descriptor_find(number);
	return 0;
}

int __wrap_accept4(int number, struct sockaddr_in *address, socklen_t *size, int flags);
int __wrap_accept4(int number, struct sockaddr_in *address UNUSED, socklen_t *size UNUSED,
                   int flags UNUSED)
{
	struct socket *socket =
		g_queue_pop_head(&((struct socket *)descriptor_find(number))->backlog);

	errno = EAGAIN;
	if (socket == NULL)
		return -1;
	socket->is_accepted = true;
	socket->leader = socket->process->leader;
	return descriptor_add(&socket->descriptor);
}

/* A host's number is the last byte of its address, less one. */
int __wrap_connect(int number, const struct sockaddr_in *address, socklen_t size);
int __wrap_connect(int number, const struct sockaddr_in *address, socklen_t size UNUSED)
{
	struct socket *socket = this_process()->uplink = descriptor_find(number);

	socket->peer_host = (ntohl(address->sin_addr.s_addr) & 0xff) - 1;
	require(socket->peer_host < NODES && address->sin_port == htons(LINK_PORT));
	errno = EINPROGRESS;
	return -1;
}

static void meet_listener(struct socket *socket)
{
	struct process *server = socket->process->cluster->hosts[socket->peer_host].process;

	if (server == NULL || server->link_listener == NULL ||
	    server->link_listener->failure != 0) {
		socket->failure = ECONNREFUSED;
		return;
	}
	socket->peer = create(server);
	socket->peer->peer = socket;
	socket->peer->peer_host = socket->process->host;
	g_queue_push_tail(&server->link_listener->backlog, socket->peer);
}

/* Returns NULL, with errno set, if it has failed. */
static struct socket *socket_of(gnutls_session_t session)
{
	struct socket *socket = descriptor_find(gnutls_transport_get_int(session));
	struct cluster *cluster = socket->process->cluster;

	if (has_both_ways(socket))
		socket->unacknowledged_since = 0;
	if (socket->failure == 0 && socket->timeout > 0 && socket->unacknowledged_since > 0 &&
	    cluster->now - socket->unacknowledged_since > socket->timeout) {
		end(socket, ETIMEDOUT);
		cluster->met[MET_LINK_TIMEOUT]++;
	}
	if (socket->failure == 0 && socket->peer == NULL && has_both_ways(socket))
		meet_listener(socket);
	errno = socket->failure;
	return socket->failure == 0 ? socket : NULL;
}

WRAPS(gnutls_handshake);
int __wrap_gnutls_handshake(gnutls_session_t session)
{
	struct socket *socket = socket_of(session);

	if (socket == NULL)
		return GNUTLS_E_PULL_ERROR;
	socket->is_secured = may_finish_handshake(socket);
	if (socket->is_secured)
		return 0;
	return arrived(socket) != NULL ? GNUTLS_E_PREMATURE_TERMINATION : GNUTLS_E_AGAIN;
}

WRAPS(gnutls_record_send);
ssize_t __wrap_gnutls_record_send(gnutls_session_t session, const void *bytes, size_t size)
{
	struct socket *socket = socket_of(session);

	if (socket == NULL)
		return GNUTLS_E_PUSH_ERROR;

	struct cluster *cluster = socket->process->cluster;
	struct world *world = cluster->world;

	if (mishap(world, 10))
		size = 1 + draw(world, (int)size);
	if (!has_both_ways(socket) && socket->unacknowledged_since == 0)
		socket->unacknowledged_since = cluster->now;
	world->digest = XXH3_64bits_withSeed(bytes, size, world->digest + cluster->now);
	transmit(socket, bytes, size);
	return (ssize_t)size;
}

WRAPS(gnutls_record_recv);
ssize_t __wrap_gnutls_record_recv(gnutls_session_t session, void *bytes, size_t most)
{
	struct socket *socket = socket_of(session);
	struct segment *segment = socket != NULL ? arrived(socket) : NULL;

	if (segment == NULL)
		return socket == NULL ? GNUTLS_E_PULL_ERROR : GNUTLS_E_AGAIN;

	size_t size = MIN(most, segment->size - segment->taken);

	memcpy(bytes, segment->bytes + segment->taken, size);
	segment->taken += size;
	if (size > 0 && segment->taken == segment->size)
		g_free(g_queue_pop_head(&socket->incoming));
	return (ssize_t)size;
}
