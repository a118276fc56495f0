/* The socket driver: recvmmsg and sendmmsg, on a socket for each worker and listen address. */
#include "dataplane/io/socket/driver.h"

#include <assert.h>
#include <unistd.h>

#include "shm/base/clock.h"
#include "dataplane/io/socket/listener.h"
#include "dataplane/net/endpoint.h"
#include "dataplane/wire/message.h"

struct socket_path {
	union {
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} peer;
	/* On a wildcard socket, the address that was asked, which the reply must come from. */
	union {
		struct in_pktinfo ipv4;
		struct in6_pktinfo ipv6;
	} asked;
	bool wildcard;
	int fd;
};

static_assert(sizeof(struct socket_path) <= PATH_SPARE_BYTE, "a path must fit");

struct control_buffer {
	alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

/* The arguments of one recvmmsg or sendmmsg. */
struct batch {
	struct mmsghdr messages[BURST_MAX];
	struct iovec vectors[BURST_MAX];
	struct control_buffer controls[BURST_MAX];
	struct socket_path paths[BURST_MAX];
};

struct socket_queue {
	alignas(64) struct worker_counters *counters;
	unsigned socket_count;
	unsigned next_socket; /* read first next time, so that a busy one can't starve the others */
	struct pollfd sockets[LISTEN_MAX];
	struct batch in;
	struct batch out;
	uint8_t slots[BURST_MAX]; /* where in `in` each request of the burst is */
	uint8_t payloads[BURST_MAX][WIRE_PAYLOAD_MAX];
};

struct socket_io {
	unsigned queue_count;
	struct socket_queue queues[];
};

/* The kernel writes lengths back, so a slot is set up again after each use. */
static void arm_slot(struct socket_queue *queue, size_t slot)
{
	struct batch *in = &queue->in;

	in->vectors[slot] = (struct iovec){queue->payloads[slot], WIRE_PAYLOAD_MAX};
	in->messages[slot].msg_hdr = (struct msghdr){
		.msg_name = &in->paths[slot].peer,
		.msg_namelen = sizeof(in->paths[slot].peer),
		.msg_iov = &in->vectors[slot],
		.msg_iovlen = 1,
		.msg_control = &in->controls[slot],
		.msg_controllen = sizeof(in->controls[slot]),
	};
}

static void note_asked_address(struct socket_path *path, const struct msghdr *message)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(message);

	path->wildcard = control != NULL;
	if (control == NULL)
		return;
	/* With no interface named, the reply follows the routing table like any other packet. */
	if (control->cmsg_level == IPPROTO_IP) {
		memcpy(&path->asked.ipv4, CMSG_DATA(control), sizeof(path->asked.ipv4));
		path->asked.ipv4.ipi_ifindex = 0;
	} else {
		memcpy(&path->asked.ipv6, CMSG_DATA(control), sizeof(path->asked.ipv6));
		if (!IN6_IS_ADDR_LINKLOCAL(&path->asked.ipv6.ipi6_addr))
			path->asked.ipv6.ipi6_ifindex = 0;
	}
}

static size_t read_sockets(struct socket_queue *queue)
{
	size_t filled = 0;

	for (unsigned i = 0; i < queue->socket_count && filled < BURST_MAX; i++) {
		int fd = queue->sockets[queue->next_socket].fd;
		int count = recvmmsg(fd, queue->in.messages + filled, BURST_MAX - filled, 0, NULL);

		for (; count > 0; count--)
			queue->in.paths[filled++].fd = fd;
		queue->next_socket = (queue->next_socket + 1) % queue->socket_count;
	}
	return filled;
}

static bool take_request(struct socket_queue *queue, size_t slot, struct datagram *request)
{
	const struct mmsghdr *message = &queue->in.messages[slot];
	struct endpoint peer = endpoint_from_socket(&queue->in.paths[slot].peer);

	if (message->msg_hdr.msg_flags & MSG_TRUNC) {
		counter_add(&queue->counters->drops[DROP_OVERSIZE], 1);
		return false;
	}
	if (peer.port == 0 || !ip_is_unicast(&peer.address)) {
		counter_add(&queue->counters->drops[DROP_BAD_SOURCE], 1);
		return false;
	}
	note_asked_address(&queue->in.paths[slot], &message->msg_hdr);
	*request = (struct datagram){queue->payloads[slot], message->msg_len, peer.address};
	return true;
}

static size_t socket_receive(void *context, struct datagram burst[BURST_MAX], bool *heard)
{
	struct socket_queue *queue = context;
	size_t filled = read_sockets(queue);
	size_t count = 0;

	for (size_t slot = 0; slot < filled; slot++) {
		if (take_request(queue, slot, &burst[count]))
			queue->slots[count++] = slot;
		arm_slot(queue, slot);
	}
	counter_add(&queue->counters->counts[COUNT_RECEIVED], filled);
	*heard = filled > 0;
	return count;
}

static void name_source(struct msghdr *message, struct control_buffer *buffer,
                        const struct socket_path *path)
{
	bool ipv4 = path->peer.ipv4.sin_family == AF_INET;
	size_t size = ipv4 ? sizeof(path->asked.ipv4) : sizeof(path->asked.ipv6);
	struct cmsghdr *control = (struct cmsghdr *)buffer->bytes;

	control->cmsg_level = ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
	control->cmsg_type = ipv4 ? IP_PKTINFO : IPV6_PKTINFO;
	control->cmsg_len = CMSG_LEN(size);
	memcpy(CMSG_DATA(control), &path->asked, size);
	message->msg_control = buffer;
	message->msg_controllen = CMSG_SPACE(size);
}

/* `out->paths[slot]` says where it goes. */
static void stage_reply(struct batch *out, size_t slot, const struct datagram *reply)
{
	struct socket_path *path = &out->paths[slot];
	struct msghdr *message = &out->messages[slot].msg_hdr;

	out->vectors[slot] = (struct iovec){reply->payload, reply->size};
	*message = (struct msghdr){
		.msg_name = &path->peer,
		.msg_namelen = sizeof(path->peer),
		.msg_iov = &out->vectors[slot],
		.msg_iovlen = 1,
	};
	if (path->wildcard)
		name_source(message, &out->controls[slot], path);
}

/* sendmmsg stops at a reply that it can't send, which must not cost the others theirs. */
static void send_staged(struct socket_queue *queue, size_t count)
{
	struct batch *out = &queue->out;

	for (size_t next = 0; next < count;) {
		size_t end = next + 1;

		while (end < count && out->paths[end].fd == out->paths[next].fd)
			end++;

		int sent = sendmmsg(out->paths[next].fd, out->messages + next, end - next, 0);

		if (sent > 0)
			counter_add(&queue->counters->counts[COUNT_SENT], sent);
		else
			counter_add(&queue->counters->drops[DROP_SEND_FAILED], 1);
		next += MAX(sent, 1);
	}
}

static void socket_send(void *context, const struct datagram *burst, uint32_t places)
{
	struct socket_queue *queue = context;
	size_t staged = 0;

	for (; places != 0; places &= places - 1) {
		size_t i = __builtin_ctz(places);

		if (burst[i].size > 0) {
			queue->out.paths[staged] = queue->in.paths[queue->slots[i]];
			stage_reply(&queue->out, staged++, &burst[i]);
		}
	}
	send_staged(queue, staged);
}

static void socket_save_path(void *context, size_t index, struct return_path *path)
{
	const struct socket_queue *queue = context;

	memcpy(path, &queue->in.paths[queue->slots[index]], sizeof(struct socket_path));
}

static void socket_send_along(void *context, const struct datagram *replies,
                              const struct return_path *paths, size_t count)
{
	struct socket_queue *queue = context;

	for (size_t i = 0; i < count; i++) {
		memcpy(&queue->out.paths[i], &paths[i], sizeof(struct socket_path));
		stage_reply(&queue->out, i, &replies[i]);
	}
	send_staged(queue, count);
}

static void socket_wait(void *context, int64_t timeout_ns)
{
	struct socket_queue *queue = context;
	struct timespec timeout = timespec_from_ns(timeout_ns);

	ppoll(queue->sockets, queue->socket_count, &timeout, NULL);
}

unsigned socket_descriptors(const void *context, struct pollfd descriptors[LISTEN_MAX])
{
	const struct socket_queue *queue = context;

	memcpy(descriptors, queue->sockets, queue->socket_count * sizeof(*descriptors));
	return queue->socket_count;
}

static void *socket_attach(void *context, unsigned worker)
{
	struct socket_io *io = context;
	struct socket_queue *queue = &io->queues[worker];

	for (size_t slot = 0; slot < BURST_MAX; slot++)
		arm_slot(queue, slot);
	return queue;
}

static void socket_close(void *context)
{
	struct socket_io *io = context;

	for (unsigned worker = 0; worker < io->queue_count; worker++)
		for (unsigned i = 0; i < io->queues[worker].socket_count; i++)
			close(io->queues[worker].sockets[i].fd);
	g_aligned_free(io);
}

static void *socket_open(const struct dataplane_config *config, struct shm *shm, GError **error)
{
	size_t size = sizeof(struct socket_io) + config->workers * sizeof(struct socket_queue);
	struct socket_io *io = g_aligned_alloc0(1, size, alignof(struct socket_io));
	int sockets[WORKERS_MAX];

	io->queue_count = config->workers;
	for (unsigned i = 0; i < config->listen_count; i++) {
		if (!listener_bind(config, i, sockets, error)) {
			socket_close(io);
			return NULL;
		}
		for (unsigned worker = 0; worker < config->workers; worker++) {
			struct socket_queue *queue = &io->queues[worker];

			queue->counters = shm->channels[worker].counters;
			queue->sockets[queue->socket_count++] =
				(struct pollfd){.fd = sockets[worker], .events = POLLIN};
		}
	}
	return io;
}

const struct io_driver socket_driver = {
	.open = socket_open,
	.close = socket_close,
	.attach = socket_attach,
	.receive = socket_receive,
	.send = socket_send,
	.save_path = socket_save_path,
	.send_along = socket_send_along,
	.wait = socket_wait,
	/* A packet ends the wait, so this bounds only how long stopping takes. */
	.longest_wait_ns = 50 * NS_PER_MS,
};
