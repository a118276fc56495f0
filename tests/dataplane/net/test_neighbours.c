/* ARP, neighbour discovery and ping. */
#include "tests/dataplane/net/frames.h"

#define ARP_REQUEST 1
#define ARP_REPLY 2
#define SOLICITATION 135
#define ADVERTISEMENT 136
#define SOLICITED 0x40
#define OVERRIDE 0x20

#define NO_MAC ((struct mac){{0}})

static void assert_reply(struct sample sample, enum net_verdict verdict, struct sample expected)
{
	struct net_host host = usual_host();
	struct net_frame frame = frame_of(&sample);

	assert_int_equal(net_read(&host, &frame, NET_BY_SOFTWARE).verdict, verdict);
	assert_frame_equal(&frame, &expected);
}

static struct sample discovery(struct route route, uint8_t type, uint8_t flags, const char *target)
{
	uint8_t message[32] = {type, [4] = flags, [24] = type == SOLICITATION ? 1 : 2, 1};
	struct device_address address = address_of(target);

	memcpy(message + 8, &address, 16);
	memcpy(message + 26, &route.from_mac, 6);
	route.hop_limit = 255;
	return icmp_sample(route, message, sizeof(message));
}

static struct route to_solicited_nodes(struct route route)
{
	route.to = "ff02::1:ffab:cd01";
	route.to_mac = (struct mac){{0x33, 0x33, 0xff, 0xab, 0xcd, 0x01}};
	return route;
}

static struct sample ping(struct route route, bool reply)
{
	uint8_t request_type = strchr(route.from, ':') != NULL ? 128 : 8;
	uint8_t reply_type = request_type == 128 ? 129 : 0;
	const uint8_t message[] = {reply ? reply_type : request_type, 0, 0, 0, 1, 2, 3, 4, 5, 6, 7};

	return icmp_sample(route, message, sizeof(message));
}

static void arp_for_our_address_is_answered(void **state)
{
	(void)state;
	for (unsigned number = OVER_IPV4; number < ROUTES; number += 2) {
		struct route route = route_in(number);

		route.to_mac = MAC_BROADCAST;

		struct sample request = arp_sample(route, ARP_REQUEST, NO_MAC);

		request.size = 60;
		assert_reply(request, NET_NEIGHBOUR_REPLY,
		             arp_sample(route_back(route), ARP_REPLY, PEER_MAC));
	}
}

static void other_arp_is_dropped(void **state)
{
	struct route route = route_in(OVER_IPV4);
	struct sample cut = arp_sample(route, ARP_REQUEST, NO_MAC);
	struct sample from_group = cut;

	(void)state;
	cut.size--;
	assert_dropped(cut, DROP_TRUNCATED);
	from_group.bytes[IP_AT + 8] |= 1;
	assert_dropped(from_group, DROP_BAD_SOURCE);
	assert_dropped(arp_sample(route, 3, NO_MAC), DROP_NOT_OURS);
	route.to = "192.0.2.3";
	assert_dropped(arp_sample(route, ARP_REQUEST, NO_MAC), DROP_NOT_OURS);
}

static void a_solicitation_is_answered_whether_multicast_or_not(void **state)
{
	(void)state;
	for (unsigned number = OVER_IPV6; number < ROUTES; number += 2) {
		struct route route = route_in(number);
		struct sample advert = discovery(route_back(route), ADVERTISEMENT,
		                                 SOLICITED | OVERRIDE, HOST_IPV6);

		assert_reply(discovery(route, SOLICITATION, 0, HOST_IPV6), NET_NEIGHBOUR_REPLY,
		             advert);
		assert_reply(discovery(to_solicited_nodes(route), SOLICITATION, 0, HOST_IPV6),
		             NET_NEIGHBOUR_REPLY, advert);
	}
}

static void our_address_is_defended_against_a_host_that_would_take_it(void **state)
{
	struct route probe = to_solicited_nodes(route_in(OVER_IPV6));
	struct route to_all = route_back(route_in(OVER_IPV6));

	(void)state;
	probe.from = "::";
	to_all.to = "ff02::1";
	to_all.to_mac = (struct mac){{0x33, 0x33, 0, 0, 0, 1}};
	assert_reply(discovery(probe, SOLICITATION, 0, HOST_IPV6), NET_NEIGHBOUR_REPLY,
	             discovery(to_all, ADVERTISEMENT, OVERRIDE, HOST_IPV6));
}

static void other_solicitations_are_dropped(void **state)
{
	static const uint8_t without_target[8] = {SOLICITATION};
	struct route route = route_in(OVER_IPV6);
	struct sample routed = discovery(route, SOLICITATION, 0, HOST_IPV6);

	(void)state;
	routed.bytes[IP_AT + 7] = 254;
	assert_dropped(routed, DROP_BAD_SOURCE);
	assert_dropped(discovery(route, SOLICITATION, 0, "2001:db8::3"), DROP_NOT_OURS);
	assert_dropped(discovery(route, SOLICITATION, 0, "::ffff:" HOST_IPV4), DROP_NOT_OURS);
	assert_dropped(icmp_sample(route, without_target, sizeof(without_target)), DROP_TRUNCATED);
}

static void a_ping_comes_back_with_its_data(void **state)
{
	(void)state;
	for (unsigned number = 0; number < ROUTES; number++)
		assert_reply(ping(route_in(number), false), NET_ECHO_REPLY,
		             ping(route_back(route_in(number)), true));
}

static void other_pings_are_dropped(void **state)
{
	(void)state;
	for (unsigned number = OVER_IPV4; number <= OVER_IPV6; number++) {
		const char *group = number == OVER_IPV6 ? "ff02::1" : "224.0.0.1";
		struct route from_group = route_in(number);
		struct route to_group = route_in(number);
		struct sample damaged = ping(route_in(number), false);

		from_group.from = to_group.to = group;
		damaged.bytes[damaged.size - 1] ^= 1;
		assert_dropped(damaged, DROP_CHECKSUM);
		assert_dropped(ping(from_group, false), DROP_BAD_SOURCE);
		assert_dropped(ping(to_group, false), DROP_NOT_OURS);
		assert_dropped(ping(route_in(number), true), DROP_NOT_OURS);
	}
}

static void a_client_asks_for_its_server_and_learns_the_mac(void **state)
{
	struct net_host host = usual_host();

	(void)state;
	for (unsigned number = OVER_IPV4; number <= OVER_IPV6; number++) {
		struct route route = route_in(number);
		struct net_host client = {
			PEER_MAC, 1, {{address_of(route.from), htons(PEER_PORT)}}};
		struct net_path path = {.local = client.endpoints[0],
		                        .remote = host.endpoints[number],
		                        .local_mac = PEER_MAC,
		                        .ipv6 = number == OVER_IPV6};
		struct net_path elsewhere = path;
		struct sample sample = {0};
		struct net_frame frame = frame_of(&sample);

		route.to_mac = MAC_BROADCAST;

		struct sample question =
			path.ipv6 ? discovery(to_solicited_nodes(route), SOLICITATION, 0, HOST_IPV6)
				  : arp_sample(route, ARP_REQUEST, NO_MAC);

		net_ask_neighbour(&path, &frame);
		assert_frame_equal(&frame, &question);
		assert_int_equal(net_read(&host, &frame, NET_BY_SOFTWARE).verdict,
		                 NET_NEIGHBOUR_REPLY);
		assert_int_equal(net_read(&client, &frame, NET_BY_SOFTWARE).verdict,
		                 NET_NEIGHBOUR_FOUND);
		elsewhere.remote.address.bytes[15]++;
		assert_false(net_found_neighbour(&frame, &elsewhere));
		assert_true(net_found_neighbour(&frame, &path));
		assert_memory_equal(&path.remote_mac, &host.mac, sizeof(host.mac));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(arp_for_our_address_is_answered),
		cmocka_unit_test(other_arp_is_dropped),
		cmocka_unit_test(a_solicitation_is_answered_whether_multicast_or_not),
		cmocka_unit_test(our_address_is_defended_against_a_host_that_would_take_it),
		cmocka_unit_test(other_solicitations_are_dropped),
		cmocka_unit_test(a_ping_comes_back_with_its_data),
		cmocka_unit_test(other_pings_are_dropped),
		cmocka_unit_test(a_client_asks_for_its_server_and_learns_the_mac),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
