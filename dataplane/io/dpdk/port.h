/*
 * The one DPDK port of a process, server or generator, with frames going in and out of it. The
 * main thread opens and closes it; a queue belongs to one polling thread.
 */
#pragma once

#include <rte_ethdev.h>

#include "dataplane/io/dpdk/eal.h"
#include "dataplane/net/net.h"
#include "shm/base/invariant.h"

struct port {
	uint16_t id;
	unsigned queues;
	struct mac mac;
	enum net_checksums send_checksums;
	struct rte_mempool *pool;
	struct memif_guard *guard; /* NULL for any other kind of port */
};

/* Starts EAL and the port, with a receive and a transmit queue for each of `options->queues`. */
struct port *port_open(const struct eal_options *options, GError **error);
void port_close(struct port *port);

/*
 * A thread enters before it polls, and leaves before it ends. Entering may block for a moment. It
 * returns how many of the queues, from 0, the thread may use until it leaves or sleeps.
 */
unsigned port_enter(struct port *port);
void port_leave(struct port *port);

/*
 * Sleeps a thread that has entered and has received nothing for `quiet_ns`. After a lull it leaves
 * for the sleep. Returns how many queues it may use, as port_enter() does.
 */
unsigned port_sleep(struct port *port, int64_t span_ns, int64_t quiet_ns);

/* Sends what fits, never waiting, and frees the rest. Returns how many it sent. */
static inline size_t port_send(const struct port *port, unsigned queue, struct rte_mbuf **buffers,
                               size_t count)
{
	size_t sent = count > 0 ? rte_eth_tx_burst(port->id, queue, buffers, count) : 0;

	debug_assert(queue < port->queues);
	if (sent < count)
		rte_pktmbuf_free_bulk(buffers + sent, count - sent);
	return sent;
}

static inline struct net_frame port_frame(struct rte_mbuf *buffer)
{
	return (struct net_frame){rte_pktmbuf_mtod(buffer, uint8_t *), buffer->data_len, 0, 0};
}

/* Only a card's "good" is believed: whatever else it says, software decides. */
static inline enum net_checksums port_checked_by(const struct rte_mbuf *buffer)
{
	uint64_t ip = buffer->ol_flags & RTE_MBUF_F_RX_IP_CKSUM_MASK;
	uint64_t udp = buffer->ol_flags & RTE_MBUF_F_RX_L4_CKSUM_MASK;

	if (udp != RTE_MBUF_F_RX_L4_CKSUM_GOOD)
		return NET_BY_SOFTWARE;
	return ip == RTE_MBUF_F_RX_IP_CKSUM_GOOD || RTE_ETH_IS_IPV6_HDR(buffer->packet_type)
	               ? NET_BY_CARD
	               : NET_BY_SOFTWARE;
}

/* Makes a buffer ready to send the frame that was written into it. */
static inline void port_finish(struct rte_mbuf *buffer, const struct net_frame *frame,
                               enum net_checksums checksums)
{
	buffer->data_len = frame->size;
	buffer->pkt_len = frame->size;
	buffer->ol_flags = 0;
	if (checksums == NET_BY_CARD) {
		buffer->l2_len = frame->ip_offset;
		buffer->l3_len = frame->transport_offset - frame->ip_offset;
		buffer->ol_flags =
			RTE_MBUF_F_TX_UDP_CKSUM |
			(net_is_ipv6(frame) ? RTE_MBUF_F_TX_IPV6
		                            : RTE_MBUF_F_TX_IPV4 | RTE_MBUF_F_TX_IP_CKSUM);
	}
}
