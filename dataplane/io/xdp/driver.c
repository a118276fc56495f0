/*
 * The socket driver, with a short cut on one interface: an XDP program hands muster's datagrams to
 * AF_XDP sockets. Whatever it leaves to the kernel still reaches the ordinary ones.
 */
#include "dataplane/io/socket/driver.h"
#include "dataplane/io/frames.h"
#include "dataplane/io/xdp/link_watch.h"
#include "dataplane/io/xdp/socket.h"
#include "shm/base/clock.h"

/* Asking the ordinary sockets costs system calls, so under load they get one poll in this many. */
#define KERNEL_POLL_PERIOD 64

struct xdp_queue {
	alignas(64) struct worker_counters *counters;
	void *kernel; /* the socket driver's queue */
	unsigned polls;
	unsigned socket_count;
	unsigned next_socket;
	struct xdp_socket **sockets;
	unsigned descriptor_count;
	struct pollfd *descriptors;
	/* The burst last received: where it came from, or NULL for the kernel, and its requests. */
	struct xdp_socket *source;
	struct frames frames;
};

struct xdp_io {
	void *kernel;
	struct link_watch link;
	struct xdp_program *program;
	unsigned queue_count;
	struct xdp_queue queues[];
};

/* Returns how many requests are left, with no gaps between them. */
static size_t drop_others(struct xdp_queue *queue, struct datagram *burst, size_t count,
                          uint32_t others)
{
	size_t kept = __builtin_ctz(others);

	for (size_t i = kept; i < count; i++) {
		if ((others >> i & 1) == 0) {
			frames_move(&queue->frames, burst, kept++, i);
			continue;
		}
		/* The XDP program passes on nothing but UDP, so there is no third verdict. */
		counter_add(&queue->counters->drops[queue->frames.readings[i].reason], 1);
		xdp_socket_free(queue->source, &queue->frames.frames[i]);
	}
	return kept;
}

static size_t receive_from_xdp(struct xdp_queue *queue, struct datagram burst[BURST_MAX],
                               size_t *heard)
{
	size_t received = 0;

	for (unsigned i = 0; i < queue->socket_count && received == 0; i++) {
		queue->source = queue->sockets[queue->next_socket];
		queue->next_socket = (queue->next_socket + 1) % queue->socket_count;
		received = xdp_socket_receive(queue->source, queue->frames.frames, BURST_MAX);
	}
	counter_add(&queue->counters->counts[COUNT_RECEIVED], received);
	counter_add(&queue->counters->counts[COUNT_XDP_RECEIVED], received);
	*heard = received;

	uint32_t others = frames_read(&queue->frames, received, 0, burst);

	return others == 0 ? received : drop_others(queue, burst, received, others);
}

static size_t receive_from_kernel(struct xdp_queue *queue, struct datagram burst[BURST_MAX],
                                  size_t *heard)
{
	queue->source = NULL;
	return socket_driver.receive(queue->kernel, burst, heard);
}

static size_t xdp_receive(void *context, struct datagram burst[BURST_MAX], size_t *heard)
{
	struct xdp_queue *queue = context;
	bool kernel_first = ++queue->polls % KERNEL_POLL_PERIOD == 0;
	size_t count = (kernel_first ? receive_from_kernel : receive_from_xdp)(queue, burst, heard);

	if (*heard > 0)
		return count;
	return (kernel_first ? receive_from_xdp : receive_from_kernel)(queue, burst, heard);
}

static void transmit(const struct xdp_queue *queue, struct xdp_socket *socket,
                     const struct net_frame *frames, size_t count)
{
	size_t sent = count > 0 ? xdp_socket_send(socket, frames, count) : 0;

	counter_add(&queue->counters->counts[COUNT_SENT], sent);
	counter_add(&queue->counters->drops[DROP_SEND_FAILED], count - sent);
}

static void xdp_send(void *context, const struct datagram *burst, uint32_t places)
{
	struct xdp_queue *queue = context;
	struct net_frame replies[BURST_MAX];
	size_t ready = 0;

	if (queue->source == NULL) {
		socket_driver.send(queue->kernel, burst, places);
		return;
	}
	frames_turn_around(&queue->frames, burst, places, NET_BY_SOFTWARE);
	for (; places != 0; places &= places - 1) {
		size_t i = __builtin_ctz(places);

		if (burst[i].size == 0)
			xdp_socket_free(queue->source, &queue->frames.frames[i]);
		else
			replies[ready++] = queue->frames.frames[i];
	}
	transmit(queue, queue->source, replies, ready);
}

static void xdp_save_path(void *context, size_t index, struct return_path *path)
{
	const struct xdp_queue *queue = context;

	if (queue->source == NULL)
		socket_driver.save_path(queue->kernel, index, path);
	else
		frame_save_path(&queue->frames.host, &queue->frames.frames[index], path);
	path->bytes[PATH_SPARE_BYTE] = queue->source != NULL;
}

static bool write_reply(const struct xdp_queue *queue, const struct datagram *reply,
                        const struct return_path *saved, struct net_frame *frame)
{
	if (!xdp_socket_allocate(queue->sockets[0], frame)) {
		counter_add(&queue->counters->drops[DROP_SEND_FAILED], 1);
		return false;
	}
	frame_write_reply(frame, saved, reply, NET_BY_SOFTWARE);
	return true;
}

/* A reply may leave by any queue of the interface. */
static void xdp_send_deferred(void *context, const struct datagram *replies,
                              const struct return_path *paths, size_t count)
{
	struct xdp_queue *queue = context;
	struct net_frame frames[BURST_MAX];
	size_t ready = 0;

	debug_assert(count <= BURST_MAX);
	for (size_t i = 0; i < count; i++) {
		if (paths[i].bytes[PATH_SPARE_BYTE])
			ready += write_reply(queue, &replies[i], &paths[i], &frames[ready]);
		else
			socket_driver.send_deferred(queue->kernel, &replies[i], &paths[i], 1);
	}
	transmit(queue, queue->sockets[0], frames, ready);
}

static void xdp_wait(void *context, int64_t timeout_ns)
{
	struct xdp_queue *queue = context;
	struct timespec timeout = timespec_from_ns(timeout_ns);

	ppoll(queue->descriptors, queue->descriptor_count, &timeout, NULL);
}

static void xdp_inspect(void *context, struct port_report *report)
{
	struct xdp_io *io = context;
	uint64_t dropped = 0;

	for (unsigned worker = 0; worker < io->queue_count; worker++)
		for (unsigned i = 0; i < io->queues[worker].socket_count; i++)
			dropped += xdp_socket_drops(io->queues[worker].sockets[i]);
	report_counter(report, PORT_XDP_OVERFLOW, dropped);
	socket_driver.inspect(io->kernel, report);
	link_watch_look(&io->link, report);
}

static void xdp_list_sockets(void *context, GArray *sockets)
{
	socket_driver.list_sockets(((struct xdp_io *)context)->kernel, sockets);
}

static void xdp_end_bypass(void *context)
{
	g_clear_pointer(&((struct xdp_io *)context)->program, xdp_program_detach);
}

static void *xdp_attach(void *context, unsigned worker)
{
	struct xdp_io *io = context;
	struct xdp_queue *queue = &io->queues[worker];

	assert(worker < io->queue_count);
	queue->kernel = socket_driver.attach(io->kernel, worker);
	queue->descriptor_count = socket_descriptors(queue->kernel, queue->descriptors);
	for (unsigned i = 0; i < queue->socket_count; i++)
		queue->descriptors[queue->descriptor_count++] = (struct pollfd){
			.fd = xdp_socket_descriptor(queue->sockets[i]), .events = POLLIN};
	return queue;
}

static void xdp_close(void *context)
{
	struct xdp_io *io = context;

	g_clear_pointer(&io->program, xdp_program_detach);
	for (unsigned worker = 0; worker < io->queue_count; worker++) {
		struct xdp_queue *queue = &io->queues[worker];

		for (unsigned i = 0; i < queue->socket_count; i++)
			xdp_socket_close(queue->sockets[i]);
		g_free(queue->sockets);
		g_free(queue->descriptors);
	}
	g_clear_pointer(&io->kernel, socket_driver.close);
	g_aligned_free(io);
}

/* The interface's queues are dealt out among the workers. */
static bool open_sockets(struct xdp_io *io, const struct interface *interface, GError **error)
{
	for (unsigned worker = 0; worker < io->queue_count; worker++) {
		struct xdp_queue *queue = &io->queues[worker];

		for (unsigned i = worker; i < interface->queues; i += io->queue_count) {
			struct xdp_socket *socket =
				xdp_socket_open(interface, i, io->program, error);

			if (socket == NULL)
				return false;
			queue->sockets[queue->socket_count++] = socket;
		}
	}
	if (interface->queues < io->queue_count)
		g_warning("%s has fewer queues (%u) than there are workers (%u), so some will be "
		          "idle; `ethtool -L` may add more",
		          interface->name, interface->queues, io->queue_count);
	return true;
}

static void *xdp_open(const struct dataplane_config *config, struct shm *shm, GError **error)
{
	struct interface interface;

	if (!interface_find(&interface, config->interface, error))
		return NULL;

	size_t size = sizeof(struct xdp_io) + config->workers * sizeof(struct xdp_queue);
	struct xdp_io *io = g_aligned_alloc0(1, size, alignof(struct xdp_io));
	struct net_host host = frames_host(config, interface.mac);

	io->link = link_watch_of(&interface);
	io->queue_count = config->workers;
	for (unsigned i = 0; i < config->workers; i++) {
		io->queues[i] = (struct xdp_queue){
			.counters = shm->channels[i].counters,
			.sockets = g_new0(struct xdp_socket *, interface.queues),
			.descriptors = g_new0(struct pollfd, QUEUE_SOCKETS_MAX + interface.queues),
		};
		frames_init(&io->queues[i].frames, &host);
	}
	/* The ordinary sockets are bound first, so that the XDP program never takes datagrams from
	 * another process that has the port. */
	io->kernel = socket_driver.open(config, shm, error);
	if (io->kernel != NULL)
		io->program = xdp_program_attach(&interface, &host, error);
	if (io->program != NULL && open_sockets(io, &interface, error))
		return io;
	xdp_close(io);
	return NULL;
}

const struct io_driver xdp_driver = {
	.open = xdp_open,
	.close = xdp_close,
	.inspect = xdp_inspect,
	.list_sockets = xdp_list_sockets,
	.end_bypass = xdp_end_bypass,
	.attach = xdp_attach,
	.receive = xdp_receive,
	.send = xdp_send,
	.save_path = xdp_save_path,
	.send_deferred = xdp_send_deferred,
	.wait = xdp_wait,
	.longest_wait_ns = 50 * NS_PER_MS,
};
