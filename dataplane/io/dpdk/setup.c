#include "dataplane/io/dpdk/setup.h"

#include "dataplane/io/dpdk/filters.h"
#include "dataplane/io/dpdk/memif_guard.h"

#define RECEIVE_DESCRIPTORS 2048
#define SEND_DESCRIPTORS 1024
#define POOL_CACHE 256

/*
 * These fill each queue's rings and cache, with spare for drivers that keep more, such as AF_XDP.
 */
#define BUFFERS_PER_QUEUE 4096
#define BUFFERS_SPARE 8191

bool setup_succeeded(int result, const char *step, GError **error)
{
	if (result < 0)
		g_set_error(error, PORT_ERROR, -result, "cannot %s the DPDK port: %s", step,
		            rte_strerror(-result));
	return result >= 0;
}

/* Leaves out the ports beneath another: failsafe and netvsc own theirs, but a bond does not. */
static unsigned count_ports(uint16_t *last)
{
	unsigned count = 0;
	unsigned bonds = 0;
	uint16_t id;

	RTE_ETH_FOREACH_DEV(id)
	{
		struct rte_eth_dev_info info;
		bool bond = rte_eth_dev_info_get(id, &info) == 0 &&
		            strcmp(info.driver_name, "net_bonding") == 0;

		if (bond || bonds == 0)
			*last = id;
		bonds += bond;
		count++;
	}
	return bonds > 0 ? bonds : count;
}

bool setup_find(struct port *port, GError **error)
{
	unsigned count = count_ports(&port->id);

	if (count != 1) {
		g_set_error(error, PORT_ERROR, ENODEV,
		            "DPDK found %u ports, and needs exactly one. In the EAL arguments, "
		            "name a card that is bound to vfio-pci with \"-a 0000:3b:00.0\", or a "
		            "virtual port such as \"--vdev=net_memif0,role=server,socket=muster\"",
		            count);
	}
	return count == 1;
}

static bool check_queues(const struct port *port, const struct rte_eth_dev_info *info,
                         GError **error)
{
	unsigned most = MIN(info->max_rx_queues, info->max_tx_queues);

	if (port->queues > most) {
		g_set_error(error, PORT_ERROR, EINVAL,
		            "%u queues are needed, one for each worker, but this %s port has "
		            "only %u. Use fewer, or give it more: queue_count= for AF_XDP, "
		            "qpairs= for af_packet",
		            port->queues, info->driver_name, most);
		return false;
	}
	return true;
}

static struct rte_eth_conf choose_features(const struct port *port,
                                           const struct rte_eth_dev_info *info)
{
	uint64_t hashes = info->flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP);
	/* No interrupt for the link: ethdev would then only repeat what the last one said, and on
	 * some machines none ever comes. */
	struct rte_eth_conf features = {
		.intr_conf.rmv = (*info->dev_flags & RTE_ETH_DEV_INTR_RMV) != 0,
	};

	offloads_request(info, &features);
	if (port->queues > 1 && hashes != 0) {
		features.rxmode.mq_mode = RTE_ETH_MQ_RX_RSS;
		features.rx_adv_conf.rss_conf.rss_hf = hashes;
	}
	return features;
}

static bool set_up_queues(struct port *port, GError **error)
{
	uint16_t receive = RECEIVE_DESCRIPTORS;
	uint16_t send = SEND_DESCRIPTORS;
	int node = rte_eth_dev_socket_id(port->id);

	if (port->pool == NULL)
		port->pool = rte_pktmbuf_pool_create(
			"frames", BUFFERS_SPARE + BUFFERS_PER_QUEUE * port->queues, POOL_CACHE, 0,
			RTE_MBUF_DEFAULT_BUF_SIZE, node);
	if (port->pool == NULL) {
		g_set_error(error, PORT_ERROR, rte_errno,
		            "cannot allocate packet buffers (%s): reserve more hugepages, or "
		            "raise -m in the EAL arguments",
		            rte_strerror(rte_errno));
		return false;
	}

	int result = rte_eth_dev_adjust_nb_rx_tx_desc(port->id, &receive, &send);

	for (unsigned i = 0; i < port->queues && result == 0; i++) {
		result = rte_eth_rx_queue_setup(port->id, i, receive, node, NULL, port->pool);
		if (result == 0)
			result = rte_eth_tx_queue_setup(port->id, i, send, node, NULL);
	}
	return setup_succeeded(result, "set up the queues of", error);
}

static bool configure(struct port *port, const struct rte_eth_dev_info *info, GError **error)
{
	struct rte_eth_conf features = choose_features(port, info);
	struct rte_ether_addr mac;

	if (!filters_isolate(port->id, &port->host, &port->isolated, error) ||
	    !setup_succeeded(rte_eth_dev_configure(port->id, port->queues, port->queues, &features),
	                     "configure", error) ||
	    !setup_succeeded(rte_eth_macaddr_get(port->id, &mac), "read the MAC address of", error))
		return false;
	memcpy(port->host.mac.bytes, mac.addr_bytes, sizeof(mac.addr_bytes));
	return set_up_queues(port, error);
}

static bool start(struct port *port, const struct rte_eth_dev_info *info, GError **error)
{
	if (strcmp(info->driver_name, "net_memif") == 0) {
		g_autofree char *role = eal_device_argument(info->device, "role");

		port->guard =
			memif_guard_open(port->id, port->queues, g_strcmp0(role, "server") == 0);
		return true;
	}
	if (!setup_succeeded(rte_eth_dev_start(port->id), "start", error))
		return false;
	port->send_checksums = offloads_try_sending(info, port->pool, &port->host);
	return filters_install(port->id, &port->host, port->isolated, error);
}

bool setup_start(struct port *port, GError **error)
{
	struct rte_eth_dev_info info;

	return setup_succeeded(rte_eth_dev_info_get(port->id, &info), "query", error) &&
	       check_queues(port, &info, error) && configure(port, &info, error) &&
	       start(port, &info, error);
}
