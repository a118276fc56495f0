/* The socket driver: recvmmsg and sendmmsg, on a socket for each worker and listen address. */
#include "dataplane/io/socket/driver.h"

#include <linux/sock_diag.h>
#include <unistd.h>

#include "dataplane/io/socket/listener.h"
#include "dataplane/net/endpoint.h"
#include "dataplane/wire/message.h"
#include "shm/base/clock.h"

struct socket_path {
	union {
		struct sockaddr_in ipv4;
		struct sockaddr_in6 ipv6;
	} peer;
	/* On a wildcard socket, where the request came to. The reply must come from there. */
	union {
		struct in_pktinfo ipv4;
		struct in6_pktinfo ipv6;
	} local;
	bool wildcard;
	int fd;
};

static_assert(sizeof(struct socket_path) <= PATH_SPARE_BYTE, "a path must fit");

struct control_buffer {
	alignas(struct cmsghdr) uint8_t bytes[CMSG_SPACE(sizeof(struct in6_pktinfo))];
};

/* The arguments of one recvmmsg or sendmmsg. */
struct message_burst {
	struct mmsghdr messages[BURST_MAX];
	struct iovec vectors[BURST_MAX];
	struct control_buffer controls[BURST_MAX];
	struct socket_path paths[BURST_MAX];
};

struct socket_queue {
	alignas(64) struct worker_counters *counters;
	unsigned socket_count;
	unsigned next_socket; /* read first next time, so that a busy one can't starve the others */
	struct message_burst in;
	struct message_burst out;
	uint8_t positions[BURST_MAX]; /* where in `in` each request of the burst is */
	uint8_t payloads[BURST_MAX][WIRE_PAYLOAD_MAX];
	struct pollfd sockets[QUEUE_SOCKETS_MAX];
};

struct socket_io {
	unsigned queue_count;
	struct socket_queue queues[];
};

/* The kernel writes lengths back, so a message is set up again after each use. */
static void reset_message(struct socket_queue *queue, size_t position)
{
	struct message_burst *in = &queue->in;

	in->vectors[position] = (struct iovec){queue->payloads[position], WIRE_PAYLOAD_MAX};
	in->messages[position].msg_hdr = (struct msghdr){
		.msg_name = &in->paths[position].peer,
		.msg_namelen = sizeof(in->paths[position].peer),
		.msg_iov = &in->vectors[position],
		.msg_iovlen = 1,
		.msg_control = &in->controls[position],
		.msg_controllen = sizeof(in->controls[position]),
	};
}

static void note_local_address(struct socket_path *path, const struct msghdr *message)
{
	const struct cmsghdr *control = CMSG_FIRSTHDR(message);

	path->wildcard = control != NULL;
	if (control == NULL)
		return;
	/* With no interface named, the reply follows the routing table like any other packet. */
	if (control->cmsg_level == IPPROTO_IP) {
		memcpy(&path->local.ipv4, CMSG_DATA(control), sizeof(path->local.ipv4));
		path->local.ipv4.ipi_ifindex = 0;
	} else {
		memcpy(&path->local.ipv6, CMSG_DATA(control), sizeof(path->local.ipv6));
		if (!IN6_IS_ADDR_LINKLOCAL(&path->local.ipv6.ipi6_addr))
			path->local.ipv6.ipi6_ifindex = 0;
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

static bool take_request(struct socket_queue *queue, size_t position, struct datagram *request)
{
	const struct mmsghdr *message = &queue->in.messages[position];
	struct endpoint peer = endpoint_from_socket(&queue->in.paths[position].peer);

	if (message->msg_hdr.msg_flags & MSG_TRUNC) {
		counter_add(&queue->counters->drops[DROP_OVERSIZE], 1);
		return false;
	}
	if (peer.port == 0 || !ip_is_unicast(&peer.address)) {
		counter_add(&queue->counters->drops[DROP_BAD_SOURCE], 1);
		return false;
	}
	note_local_address(&queue->in.paths[position], &message->msg_hdr);
	*request = (struct datagram){queue->payloads[position], message->msg_len, peer.address};
	return true;
}

static size_t socket_receive(void *context, struct datagram burst[BURST_MAX], size_t *heard)
{
	struct socket_queue *queue = context;
	size_t filled = read_sockets(queue);
	size_t count = 0;

	for (size_t position = 0; position < filled; position++) {
		if (take_request(queue, position, &burst[count]))
			queue->positions[count++] = position;
		reset_message(queue, position);
	}
	counter_add(&queue->counters->counts[COUNT_RECEIVED], filled);
	*heard = filled;
	return count;
}

static void set_source_address(struct msghdr *message, struct control_buffer *buffer,
                               const struct socket_path *path)
{
	bool ipv4 = path->peer.ipv4.sin_family == AF_INET;
	size_t size = ipv4 ? sizeof(path->local.ipv4) : sizeof(path->local.ipv6);
	struct cmsghdr *control = (struct cmsghdr *)buffer->bytes;

	control->cmsg_level = ipv4 ? IPPROTO_IP : IPPROTO_IPV6;
	control->cmsg_type = ipv4 ? IP_PKTINFO : IPV6_PKTINFO;
	control->cmsg_len = CMSG_LEN(size);
	memcpy(CMSG_DATA(control), &path->local, size);
	message->msg_control = buffer;
	message->msg_controllen = CMSG_SPACE(size);
}

/* Sets up one message of a sendmmsg. `out->paths[position]` must already say where it goes. */
static void prepare_reply(struct message_burst *out, size_t position, const struct datagram *reply)
{
	struct socket_path *path = &out->paths[position];
	struct msghdr *message = &out->messages[position].msg_hdr;

	debug_assert(position < BURST_MAX && reply->size > 0);
	out->vectors[position] = (struct iovec){reply->payload, reply->size};
	*message = (struct msghdr){
		.msg_name = &path->peer,
		.msg_namelen = sizeof(path->peer),
		.msg_iov = &out->vectors[position],
		.msg_iovlen = 1,
	};
	if (path->wildcard)
		set_source_address(message, &out->controls[position], path);
}

/* sendmmsg stops at a reply that it can't send, which must not cost the others theirs. */
static void send_prepared(struct socket_queue *queue, size_t count)
{
	struct message_burst *out = &queue->out;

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
	size_t ready = 0;

	for (; places != 0; places &= places - 1) {
		size_t i = __builtin_ctz(places);

		if (burst[i].size > 0) {
			queue->out.paths[ready] = queue->in.paths[queue->positions[i]];
			prepare_reply(&queue->out, ready++, &burst[i]);
		}
	}
	send_prepared(queue, ready);
}

static void socket_save_path(void *context, size_t index, struct return_path *path)
{
	const struct socket_queue *queue = context;

	memcpy(path, &queue->in.paths[queue->positions[index]], sizeof(struct socket_path));
}

static void socket_send_deferred(void *context, const struct datagram *replies,
                                 const struct return_path *paths, size_t count)
{
	struct socket_queue *queue = context;

	for (size_t i = 0; i < count; i++) {
		memcpy(&queue->out.paths[i], &paths[i], sizeof(struct socket_path));
		prepare_reply(&queue->out, i, &replies[i]);
	}
	send_prepared(queue, count);
}

static void socket_wait(void *context, int64_t timeout_ns)
{
	struct socket_queue *queue = context;
	struct timespec timeout = timespec_from_ns(timeout_ns);

	ppoll(queue->sockets, queue->socket_count, &timeout, NULL);
}

unsigned socket_descriptors(const void *context, struct pollfd descriptors[QUEUE_SOCKETS_MAX])
{
	const struct socket_queue *queue = context;

	memcpy(descriptors, queue->sockets, queue->socket_count * sizeof(*descriptors));
	return queue->socket_count;
}

static void socket_inspect(void *context, struct port_report *report)
{
	const struct socket_io *io = context;
	uint64_t dropped = 0;

	for (unsigned worker = 0; worker < io->queue_count; worker++) {
		for (unsigned i = 0; i < io->queues[worker].socket_count; i++) {
			uint32_t memory[SK_MEMINFO_VARS] = {0};

			getsockopt(io->queues[worker].sockets[i].fd, SOL_SOCKET, SO_MEMINFO, memory,
			           &(socklen_t){sizeof(memory)});
			dropped += memory[SK_MEMINFO_DROPS];
		}
	}
	report_counter(report, PORT_SOCKET_OVERFLOW, dropped);
}

static void socket_list(void *context, GArray *sockets)
{
	const struct socket_io *io = context;

	for (unsigned worker = 0; worker < io->queue_count; worker++)
		for (unsigned i = 0; i < io->queues[worker].socket_count; i++)
			g_array_append_val(sockets, io->queues[worker].sockets[i].fd);
}

static void *socket_attach(void *context, unsigned worker)
{
	struct socket_io *io = context;
	struct socket_queue *queue = &io->queues[worker];

	assert(worker < io->queue_count);
	for (size_t position = 0; position < BURST_MAX; position++)
		reset_message(queue, position);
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

/* Every socket is served, since closing one would lose the datagrams that wait in it. */
static void deal_out(struct socket_io *io, const GArray *sockets)
{
	assert(io->queue_count > 0);
	for (guint i = 0; i < sockets->len; i++) {
		struct socket_queue *queue = &io->queues[i % io->queue_count];

		assert(queue->socket_count < QUEUE_SOCKETS_MAX);
		queue->sockets[queue->socket_count++] =
			(struct pollfd){.fd = g_array_index(sockets, int, i), .events = POLLIN};
	}
}

static void *socket_open(const struct dataplane_config *config, struct shm *shm, GError **error)
{
	size_t size = sizeof(struct socket_io) + config->workers * sizeof(struct socket_queue);
	struct socket_io *io = g_aligned_alloc0(1, size, alignof(struct socket_io));

	io->queue_count = config->workers;
	for (unsigned worker = 0; worker < config->workers; worker++)
		io->queues[worker].counters = shm->channels[worker].counters;
	for (unsigned i = 0; i < config->listen_count; i++) {
		g_autoptr(GArray) sockets = g_array_new(FALSE, FALSE, sizeof(int));
		bool is_bound = listener_bind(config, i, config->workers, sockets, error);

		deal_out(io, sockets);
		if (!is_bound) {
			socket_close(io);
			return NULL;
		}
	}
	return io;
}

const struct io_driver socket_driver = {
	.open = socket_open,
	.close = socket_close,
	.inspect = socket_inspect,
	.list_sockets = socket_list,
	.attach = socket_attach,
	.receive = socket_receive,
	.send = socket_send,
	.save_path = socket_save_path,
	.send_deferred = socket_send_deferred,
	.wait = socket_wait,
	/* A packet ends the wait, so this bounds only how long stopping takes. */
	.longest_wait_ns = 50 * NS_PER_MS,
};
