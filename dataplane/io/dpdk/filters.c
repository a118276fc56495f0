#include "dataplane/io/dpdk/filters.h"

#include <arpa/inet.h>
#include <ifaddrs.h>
#include <net/if.h>
#include <rte_flow.h>

#include "dataplane/io/dpdk/eal.h"

/* Returns the index of the kernel's interface whose traffic the port would take, or 0. */
static unsigned shared_interface(const struct rte_eth_dev_info *info)
{
	/* AF_XDP takes whole queues, and the other two only copy frames. None has flow rules. */
	static const char *const without_rules[] = {"net_af_xdp", "net_af_packet", "net_pcap",
	                                            NULL};

	if (g_strv_contains(without_rules, info->driver_name))
		return 0;
	if (strcmp(info->driver_name, "net_tap") != 0)
		return info->if_index;

	/* A tap's own interface is the far end of its wire. It shares only the one in `remote=`. */
	g_autofree char *remote = eal_device_argument(info->device, "remote");

	return remote != NULL ? if_nametoindex(remote) : 0;
}

static bool kernel_has(const struct ifaddrs *list, const struct device_address *address)
{
	for (; list != NULL; list = list->ifa_next) {
		int family = list->ifa_addr != NULL ? list->ifa_addr->sa_family : AF_UNSPEC;

		if (family != AF_INET && family != AF_INET6)
			continue;

		struct endpoint own = endpoint_from_socket(list->ifa_addr);

		if (ip_equal(&own.address, address))
			return true;
	}
	return false;
}

static const char *address_text(const struct device_address *address, char text[INET6_ADDRSTRLEN])
{
	if (ip_is_ipv4(address))
		return inet_ntop(AF_INET, address->bytes + IP_MAPPED_OFFSET, text,
		                 INET6_ADDRSTRLEN);
	return inet_ntop(AF_INET6, address->bytes, text, INET6_ADDRSTRLEN);
}

/*
 * A rule cannot pick ARP requests by their target, so they all go to the kernel or all to us.
 * Whoever gets them must have every address.
 */
static bool choose_isolation(const char *name, const struct net_host *host, bool *isolated,
                             GError **error)
{
	struct ifaddrs *list;
	char text[INET6_ADDRSTRLEN];
	const struct device_address *shared = NULL;
	const struct device_address *own = NULL;

	if (getifaddrs(&list) != 0) {
		g_set_error(error, PORT_ERROR, errno, "cannot list the addresses of %s: %s", name,
		            g_strerror(errno));
		return false;
	}
	for (unsigned i = 0; i < host->endpoint_count; i++) {
		const struct device_address *address = &host->endpoints[i].address;

		/* No neighbour asks for these. */
		if (ip_is_unspecified(address) || ip_is_loopback(address))
			continue;
		if (kernel_has(list, address))
			shared = address;
		else
			own = address;
	}
	freeifaddrs(list);
	if (own != NULL && shared != NULL) {
		char other[INET6_ADDRSTRLEN];

		g_set_error(error, PORT_ERROR, EADDRNOTAVAIL,
		            "the DPDK port shares %s with the kernel, which has the address %s but "
		            "not %s. Only one of the two can answer neighbours: give the kernel "
		            "both addresses, or neither",
		            name, address_text(shared, other), address_text(own, text));
		return false;
	}
	if (own != NULL)
		g_warning("the DPDK port takes all the traffic of %s from the kernel, which does "
		          "not have the address %s. To share the card, add that address to %s",
		          name, address_text(own, text), name);
	*isolated = own == NULL;
	return true;
}

bool filters_isolate(uint16_t port, const struct net_host *host, bool *isolated, GError **error)
{
	struct rte_eth_dev_info info;
	struct rte_flow_error fault = {0};
	char name[IF_NAMESIZE];

	/* A reset can cost the kernel its addresses for a while, so a port stays isolated. */
	if (!*isolated && rte_eth_dev_info_get(port, &info) == 0 &&
	    if_indextoname(shared_interface(&info), name) != NULL &&
	    !choose_isolation(name, host, isolated, error))
		return false;
	if (!*isolated || rte_flow_isolate(port, 1, &fault) == 0)
		return true;
	g_set_error(error, PORT_ERROR, rte_errno,
	            "cannot leave the card's other traffic with the kernel: %s. Share the card "
	            "through dataplane.interface instead",
	            fault.message != NULL ? fault.message : rte_strerror(rte_errno));
	return false;
}

/* Sends the port one family of an endpoint's datagrams. */
static bool add_rule(uint16_t port, const struct net_host *host, const struct endpoint *endpoint,
                     bool ipv6, const struct rte_flow_action *actions, GError **error)
{
	const struct rte_flow_attr incoming = {.ingress = 1};
	const struct rte_flow_item_udp udp = {.hdr.dst_port = endpoint->port};
	const struct rte_flow_item_udp udp_mask = {.hdr.dst_port = UINT16_MAX};
	struct rte_flow_item_eth link = {0};
	struct rte_flow_item_eth link_mask = {0};
	struct rte_flow_item_ipv4 ip4 = {0};
	struct rte_flow_item_ipv4 ip4_mask = {0};
	struct rte_flow_item_ipv6 ip6 = {0};
	struct rte_flow_item_ipv6 ip6_mask = {0};
	struct rte_flow_error fault = {0};
	char text[INET6_ADDRSTRLEN];

	memcpy(&link.hdr.dst_addr, &host->mac, sizeof(host->mac));
	memset(&link_mask.hdr.dst_addr, 0xff, sizeof(host->mac));
	if (!ip_is_unspecified(&endpoint->address)) {
		memcpy(&ip4.hdr.dst_addr, endpoint->address.bytes + IP_MAPPED_OFFSET,
		       sizeof(ip4.hdr.dst_addr));
		ip4_mask.hdr.dst_addr = UINT32_MAX;
		memcpy(&ip6.hdr.dst_addr, &endpoint->address, sizeof(endpoint->address));
		memset(&ip6_mask.hdr.dst_addr, 0xff, sizeof(endpoint->address));
	}

	const struct rte_flow_item pattern[] = {
		{.type = RTE_FLOW_ITEM_TYPE_ETH, .spec = &link, .mask = &link_mask},
		ipv6 ? (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_IPV6, &ip6, NULL, &ip6_mask}
		     : (struct rte_flow_item){RTE_FLOW_ITEM_TYPE_IPV4, &ip4, NULL, &ip4_mask},
		{.type = RTE_FLOW_ITEM_TYPE_UDP, .spec = &udp, .mask = &udp_mask},
		{.type = RTE_FLOW_ITEM_TYPE_END},
	};

	if (rte_flow_create(port, &incoming, pattern, actions, &fault) != NULL)
		return true;
	g_set_error(error, PORT_ERROR, rte_errno,
	            "the card refused a flow rule for port %u of %s: %s. Share the card through "
	            "dataplane.interface instead",
	            ntohs(endpoint->port), address_text(&endpoint->address, text),
	            fault.message != NULL ? fault.message : rte_strerror(rte_errno));
	return false;
}

/* Whether an earlier endpoint has the same rule, which a card may refuse to take twice. */
static bool has_rule(const struct net_host *host, unsigned index, bool ipv6)
{
	const struct endpoint *endpoint = &host->endpoints[index];

	for (const struct endpoint *other = host->endpoints; other < endpoint; other++)
		if (other->port == endpoint->port && endpoint_takes(other, ipv6) &&
		    (ip_is_unspecified(&other->address) ||
		     ip_equal(&other->address, &endpoint->address)))
			return true;
	return false;
}

static bool add_rules(uint16_t port, const struct net_host *host, GError **error)
{
	struct rte_eth_dev_info info = {0};
	uint16_t queues[RTE_MAX_QUEUES_PER_PORT];

	if (rte_eth_dev_info_get(port, &info) != 0)
		info.nb_rx_queues = 1;
	for (uint16_t i = 0; i < info.nb_rx_queues; i++)
		queues[i] = i;

	/* The port's own RSS does not apply to what a rule takes. */
	const struct rte_flow_action_queue first = {.index = 0};
	const struct rte_flow_action_rss spread = {
		.types = info.flow_type_rss_offloads & (RTE_ETH_RSS_IP | RTE_ETH_RSS_UDP),
		.queue_num = info.nb_rx_queues,
		.queue = queues,
	};
	const struct rte_flow_action actions[] = {
		info.nb_rx_queues > 1
			? (struct rte_flow_action){RTE_FLOW_ACTION_TYPE_RSS, &spread}
			: (struct rte_flow_action){RTE_FLOW_ACTION_TYPE_QUEUE, &first},
		{.type = RTE_FLOW_ACTION_TYPE_END},
	};

	/* Some drivers keep their rules through a restart, and some do not. */
	rte_flow_flush(port, &(struct rte_flow_error){0});
	for (unsigned i = 0; i < host->endpoint_count; i++)
		for (int ipv6 = 0; ipv6 <= 1; ipv6++)
			if (endpoint_takes(&host->endpoints[i], ipv6) && !has_rule(host, i, ipv6) &&
			    !add_rule(port, host, &host->endpoints[i], ipv6, actions, error))
				return false;
	return true;
}

/* A solicitation goes to a group that is named after the last three bytes of its target. */
static void join_solicited_groups(uint16_t port, const struct net_host *host)
{
	struct rte_ether_addr groups[NET_ENDPOINTS_MAX] = {0};
	unsigned count = 0;

	for (unsigned i = 0; i < host->endpoint_count; i++) {
		const struct device_address *address = &host->endpoints[i].address;
		const uint8_t *last = address->bytes + sizeof(address->bytes) - 3;
		unsigned place = 0;

		if (ip_is_ipv4(address) || ip_is_unspecified(address))
			continue;
		groups[count] =
			(struct rte_ether_addr){{0x33, 0x33, 0xff, last[0], last[1], last[2]}};
		while (memcmp(&groups[place], &groups[count], sizeof(*groups)) != 0)
			place++;
		count += place == count;
	}
	if (count == 0 || rte_eth_dev_set_mc_addr_list(port, groups, count) == 0)
		return;

	/* A virtual function that is not trusted ignores this, so it is only the second choice. */
	int result = rte_eth_allmulticast_enable(port);

	/* A port that has neither call filters nothing. */
	if (result != 0 && result != -ENOTSUP)
		g_warning("the DPDK port takes no multicast (%s), so IPv6 neighbours need a static "
		          "entry for it",
		          rte_strerror(-result));
}

bool filters_install(uint16_t port, const struct net_host *host, bool isolated, GError **error)
{
	if (isolated)
		return add_rules(port, host, error);
	join_solicited_groups(port, host);
	return true;
}
