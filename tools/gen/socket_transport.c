/* The transport on connected UDP sockets, one for each queue. */
#include <errno.h>
#include <poll.h>
#include <unistd.h>

#include "dataplane/wire/message.h"
#include "shm/base/clock.h"
#include "tools/formats/address.h"
#include "tools/gen/transport.h"

#define RECEIVE_BUFFER_BYTES (4 << 20)

struct burst {
	struct mmsghdr messages[TRANSPORT_BURST];
	struct iovec vectors[TRANSPORT_BURST];
	uint8_t payloads[TRANSPORT_BURST][WIRE_PAYLOAD_MAX];
};

struct socket_transport {
	struct transport transport;
	unsigned count;
	unsigned next_out;
	unsigned next_in;
	struct pollfd sockets[QUEUES_MAX];
	struct burst in;
	struct burst out;
};

static struct socket_transport *sockets_of(struct transport *transport)
{
	return (struct socket_transport *)transport;
}

static void wire_up(struct burst *burst)
{
	for (size_t i = 0; i < TRANSPORT_BURST; i++) {
		burst->vectors[i] = (struct iovec){burst->payloads[i], WIRE_PAYLOAD_MAX};
		burst->messages[i].msg_hdr =
			(struct msghdr){.msg_iov = &burst->vectors[i], .msg_iovlen = 1};
	}
}

static void sockets_reserve(struct transport *transport, struct packet *packets, size_t count)
{
	for (size_t i = 0; i < count; i++)
		packets[i].payload = sockets_of(transport)->out.payloads[i];
}

static size_t sockets_send(struct transport *transport, const struct packet *packets, size_t count)
{
	struct socket_transport *self = sockets_of(transport);
	int fd = self->sockets[self->next_out++ % self->count].fd;

	for (size_t i = 0; i < count; i++)
		self->out.vectors[i].iov_len = packets[i].size;

	/* A server that is down shows as an error here. It may come back, so that is loss. */
	int sent = sendmmsg(fd, self->out.messages, count, 0);

	return MAX(sent, 0);
}

static size_t sockets_receive(struct transport *transport, struct packet packets[TRANSPORT_BURST])
{
	struct socket_transport *self = sockets_of(transport);
	int count = 0;

	for (unsigned i = 0; i < self->count && count <= 0; i++) {
		int fd = self->sockets[self->next_in++ % self->count].fd;

		count = recvmmsg(fd, self->in.messages, TRANSPORT_BURST, 0, NULL);
	}
	for (int i = 0; i < count; i++)
		packets[i] = (struct packet){self->in.payloads[i], self->in.messages[i].msg_len, 0};
	return MAX(count, 0);
}

static void sockets_idle(struct transport *transport, int64_t timeout_ns)
{
	struct timespec timeout = timespec_from_ns(timeout_ns);

	if (timeout_ns > 0)
		ppoll(sockets_of(transport)->sockets, sockets_of(transport)->count, &timeout, NULL);
}

static void sockets_close(struct transport *transport)
{
	struct socket_transport *self = sockets_of(transport);

	for (unsigned i = 0; i < self->count; i++)
		close(self->sockets[i].fd);
	g_free(self);
}

static bool add_socket(struct socket_transport *self, const struct sockaddr_storage *server)
{
	int fd = socket(server->ss_family, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0);
	int bytes = RECEIVE_BUFFER_BYTES;

	if (fd < 0)
		return false;
	self->sockets[self->count++] = (struct pollfd){.fd = fd, .events = POLLIN};
	if (setsockopt(fd, SOL_SOCKET, SO_RCVBUFFORCE, &bytes, sizeof(bytes)) != 0)
		setsockopt(fd, SOL_SOCKET, SO_RCVBUF, &bytes, sizeof(bytes));
	return connect(fd, (const struct sockaddr *)server, address_length(server)) == 0;
}

struct transport *socket_transport_open(const struct options *options, GError **error)
{
	struct socket_transport *self = g_new0(struct socket_transport, 1);
	char text[ADDRESS_TEXT_SIZE];

	self->transport = (struct transport){sockets_reserve, sockets_send, sockets_receive,
	                                     sockets_idle, sockets_close};
	wire_up(&self->in);
	wire_up(&self->out);
	while (self->count < options->queues) {
		if (!add_socket(self, &options->server)) {
			const char *cause = g_strerror(errno);

			refuse(error, PROBLEM_FAILED, "cannot send to %s: %s",
			       address_format(&options->server, text), cause);
			sockets_close(&self->transport);
			return NULL;
		}
	}
	return &self->transport;
}
