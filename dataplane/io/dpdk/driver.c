/* The dpdk driver: a queue of one port for each worker. A request's buffer carries its reply. */
#include "dataplane/io/dpdk/port.h"
#include "dataplane/io/frames.h"
#include "shm/base/clock.h"

struct dpdk_queue {
	alignas(64) struct port *port;
	struct worker_counters *counters;
	unsigned index;
	bool usable;      /* false while a memif peer has not connected this queue */
	int64_t slept_ns; /* since a frame last came */
	struct net_host host;
	/* The requests of the burst last received. */
	struct rte_mbuf *buffers[BURST_MAX];
	struct net_frame frames[BURST_MAX];
};

struct dpdk_io {
	struct port *port;
	struct dpdk_queue queues[];
};

static void count_drops(const struct dpdk_queue *queue, enum drop_reason reason, size_t count)
{
	counter_add(&queue->counters->drops[reason], count);
}

static void transmit(const struct dpdk_queue *queue, struct rte_mbuf **buffers, size_t count)
{
	size_t sent = port_send(queue->port, queue->index, buffers, count);

	counter_add(&queue->counters->counts[COUNT_SENT], sent);
	count_drops(queue, DROP_SEND_FAILED, count - sent);
}

/*
 * Answers or drops a frame that is not a request. Those are rare, so each is finished with alone.
 */
static __attribute__((cold)) void dispose(const struct dpdk_queue *queue, struct rte_mbuf *buffer,
                                          const struct net_frame *frame, enum net_verdict verdict,
                                          enum drop_reason reason)
{
	if (verdict == NET_NEIGHBOUR_REPLY || verdict == NET_ECHO_REPLY) {
		enum counter kind =
			verdict == NET_ECHO_REPLY ? COUNT_ECHO_REPLIES : COUNT_NEIGHBOUR_REPLIES;

		counter_add(&queue->counters->counts[kind], 1);
		port_finish(buffer, frame, NET_BY_SOFTWARE);
		transmit(queue, &buffer, 1);
	} else {
		count_drops(queue, verdict == NET_DROP ? reason : DROP_NOT_OURS, 1);
		rte_pktmbuf_free(buffer);
	}
}

static bool take_request(struct dpdk_queue *queue, struct rte_mbuf *buffer, size_t index,
                         struct datagram *request)
{
	/* Some drivers take the tag off unasked, and the reply needs it. */
	if (unlikely(buffer->ol_flags & RTE_MBUF_F_RX_VLAN_STRIPPED))
		rte_vlan_insert(&buffer);

	struct net_frame frame = port_frame(buffer);

	if (unlikely(buffer->nb_segs > 1 ||
	             buffer->buf_len - buffer->data_off < NET_FRAME_CAPACITY)) {
		dispose(queue, buffer, &frame, NET_DROP, DROP_OVERSIZE);
		return false;
	}

	struct net_reading reading = net_read(&queue->host, &frame, port_checked_by(buffer));

	if (unlikely(reading.verdict != NET_DATAGRAM)) {
		dispose(queue, buffer, &frame, reading.verdict, reading.reason);
		return false;
	}
	if (unlikely(net_payload_size(&frame) > WIRE_PAYLOAD_MAX)) {
		dispose(queue, buffer, &frame, NET_DROP, DROP_OVERSIZE);
		return false;
	}
	queue->buffers[index] = buffer;
	queue->frames[index] = frame;
	*request = frame_request(&frame);
	return true;
}

static size_t dpdk_receive(void *context, struct datagram burst[BURST_MAX], bool *heard)
{
	struct dpdk_queue *queue = context;
	struct rte_mbuf *buffers[BURST_MAX];
	size_t received = 0;
	size_t count = 0;

	if (queue->usable)
		received = rte_eth_rx_burst(queue->port->id, queue->index, buffers, BURST_MAX);
	/* A card writes to memory, not to this core's cache. A check-in spans two lines. */
	for (size_t i = 0; i < received; i++) {
		rte_prefetch0(rte_pktmbuf_mtod(buffers[i], void *));
		rte_prefetch0(rte_pktmbuf_mtod_offset(buffers[i], void *, RTE_CACHE_LINE_SIZE));
	}
	for (size_t i = 0; i < received; i++)
		count += take_request(queue, buffers[i], count, &burst[count]);
	counter_add(&queue->counters->counts[COUNT_RECEIVED], received);
	*heard = received > 0;
	if (received > 0)
		queue->slept_ns = 0;
	return count;
}

static void dpdk_send(void *context, const struct datagram *burst, uint32_t places)
{
	struct dpdk_queue *queue = context;
	enum net_checksums checksums = queue->port->send_checksums;
	struct rte_mbuf *replies[BURST_MAX];
	size_t ready = 0;

	for (; places != 0; places &= places - 1) {
		size_t i = __builtin_ctz(places);

		if (unlikely(burst[i].size == 0)) {
			rte_pktmbuf_free(queue->buffers[i]);
			continue;
		}
		net_turn_around(&queue->host, &queue->frames[i], burst[i].size, checksums);
		port_finish(queue->buffers[i], &queue->frames[i], checksums);
		replies[ready++] = queue->buffers[i];
	}
	transmit(queue, replies, ready);
}

static void dpdk_save_path(void *context, size_t index, struct return_path *path)
{
	const struct dpdk_queue *queue = context;

	frame_save_path(&queue->host, &queue->frames[index], path);
}

static void dpdk_send_deferred(void *context, const struct datagram *replies,
                               const struct return_path *paths, size_t count)
{
	struct dpdk_queue *queue = context;
	enum net_checksums checksums = queue->port->send_checksums;
	struct rte_mbuf *buffers[BURST_MAX];

	debug_assert(count <= BURST_MAX);
	if (!queue->usable || rte_pktmbuf_alloc_bulk(queue->port->pool, buffers, count) != 0) {
		count_drops(queue, DROP_SEND_FAILED, count);
		return;
	}
	for (size_t i = 0; i < count; i++) {
		struct net_frame frame = port_frame(buffers[i]);

		frame_write_reply(&frame, &paths[i], &replies[i], checksums);
		port_finish(buffers[i], &frame, checksums);
	}
	transmit(queue, buffers, count);
}

static void dpdk_wait(void *context, int64_t timeout_ns)
{
	struct dpdk_queue *queue = context;

	queue->usable = queue->index < port_sleep(queue->port, timeout_ns, queue->slept_ns);
	queue->slept_ns += timeout_ns;
}

static void *dpdk_attach(void *context, unsigned worker)
{
	struct dpdk_io *io = context;

	assert(worker < io->port->queues);
	/* This gives the thread a cache of buffers. Without one it would be slower, but correct. */
	rte_thread_register();
	io->queues[worker].usable = worker < port_enter(io->queues[worker].port);
	return &io->queues[worker];
}

static void dpdk_detach(void *context)
{
	struct dpdk_queue *queue = context;

	port_leave(queue->port);
	rte_thread_unregister();
}

static void *dpdk_open(const struct dataplane_config *config, struct shm *shm, GError **error)
{
	const struct eal_options options = {
		.arguments = config->eal,
		.queues = config->workers,
		.cpu_count = config->cpu_count,
		.cpus = config->cpus,
	};
	struct port *port = port_open(&options, error);

	if (port == NULL)
		return NULL;

	size_t size = sizeof(struct dpdk_io) + config->workers * sizeof(struct dpdk_queue);
	struct dpdk_io *io = g_aligned_alloc0(1, size, alignof(struct dpdk_io));

	io->port = port;
	for (unsigned i = 0; i < config->workers; i++) {
		io->queues[i] = (struct dpdk_queue){
			.port = port,
			.counters = shm->channels[i].counters,
			.index = i,
			.host = frames_host(config, port->mac),
		};
	}
	return io;
}

static void dpdk_close(void *context)
{
	struct dpdk_io *io = context;

	port_close(io->port);
	g_aligned_free(io);
}

const struct io_driver dpdk_driver = {
	.open = dpdk_open,
	.close = dpdk_close,
	.attach = dpdk_attach,
	.detach = dpdk_detach,
	.receive = dpdk_receive,
	.send = dpdk_send,
	.save_path = dpdk_save_path,
	.send_deferred = dpdk_send_deferred,
	.wait = dpdk_wait,
	.spin_ns = 100 * NS_PER_US,
	/* Nothing wakes a sleeper, so this is what the first packet after a long quiet may wait. */
	.longest_wait_ns = NS_PER_MS,
};
