#include "dataplane/wire/message.h"
#include "tests/dataplane/net/frames.h"

static void fill(uint8_t *bytes, size_t size, unsigned step)
{
	for (size_t i = 0; i < size; i++)
		bytes[i] = 255 - i * step;
}

static struct net_frame read_datagram(struct sample *sample, const void *payload, size_t size)
{
	struct net_host host = usual_host();
	struct net_frame frame = frame_of(sample);

	assert_int_equal(net_read(&host, &frame, NET_BY_SOFTWARE).verdict, NET_DATAGRAM);
	assert_int_equal(net_payload_size(&frame), size);
	assert_memory_equal(net_payload(&frame), payload, size);
	return frame;
}

static void assert_answered(struct net_frame *frame, struct route route, const void *payload,
                            size_t size)
{
	struct net_host host = usual_host();
	struct sample expected = udp_sample(route_back(route), payload, size);

	memcpy(net_payload(frame), payload, size);
	net_turn_around(&host, frame, size, NET_BY_SOFTWARE);
	assert_frame_equal(frame, &expected);
}

static void datagrams_of_every_size_are_read_and_answered(void **state)
{
	uint8_t request[WIRE_PAYLOAD_MAX];
	uint8_t reply[WIRE_PAYLOAD_MAX];

	(void)state;
	fill(request, sizeof(request), 7);
	/* All ones, so that the sum carries at every word. */
	fill(reply, sizeof(reply), 0);
	for (unsigned number = 0; number < ROUTES; number++) {
		for (size_t size = 0; size <= WIRE_PAYLOAD_MAX; size++) {
			struct sample sample = udp_sample(route_in(number), request, size);
			struct net_frame frame = read_datagram(&sample, request, size);

			assert_answered(&frame, route_in(number), reply, WIRE_PAYLOAD_MAX - size);
		}
	}
}

static void the_source_is_told_in_one_form_for_both_families(void **state)
{
	struct net_host host = usual_host();

	(void)state;
	for (unsigned number = 0; number < ROUTES; number++) {
		struct sample sample = udp_sample(route_in(number), "hello", 5);
		struct net_frame frame = frame_of(&sample);
		struct device_address expected = address_of(route_in(number).from);

		assert_int_equal(net_read(&host, &frame, NET_BY_SOFTWARE).verdict, NET_DATAGRAM);

		struct device_address source = net_source(&frame);

		assert_memory_equal(&source, &expected, sizeof(expected));
	}
}

static void ethernet_padding_is_no_part_of_the_payload(void **state)
{
	(void)state;
	for (unsigned number = 0; number < ROUTES; number++) {
		struct sample sample = udp_sample(route_in(number), "odd", 3);

		fill(sample.bytes + sample.size, 17, 3);
		sample.size += 17;

		struct net_frame frame = read_datagram(&sample, "odd", 3);

		assert_answered(&frame, route_in(number), "even", 4);
	}
}

static void options_are_skipped_and_the_reply_has_none(void **state)
{
	static const uint8_t no_operations[8] = {1, 1, 1, 1, 1, 1, 1, 0};
	static const uint8_t padding[6] = {0, 1, 3, 0xff, 0xff, 0xff};

	(void)state;
	for (unsigned number = 0; number < ROUTES; number++) {
		struct route route = route_in(number);
		bool ipv6 = number % 2 == OVER_IPV6;

		route.options = ipv6 ? padding : no_operations;
		route.options_size = ipv6 ? sizeof(padding) : sizeof(no_operations);
		route.hop_limit = 3;

		struct sample sample = udp_sample(route, "hello", 5);
		struct net_frame frame = read_datagram(&sample, "hello", 5);

		assert_answered(&frame, route, "welcome", 7);
	}
}

static void only_ipv4_may_leave_the_checksum_out(void **state)
{
	struct sample ipv4 = udp_sample(route_in(OVER_IPV4), "hello", 5);
	struct sample ipv6 = udp_sample(route_in(OVER_IPV6), "hello", 5);

	(void)state;
	put_16(ipv4.bytes + AFTER_IPV4 + 6, 0);
	put_16(ipv6.bytes + AFTER_IPV6 + 6, 0);
	read_datagram(&ipv4, "hello", 5);
	assert_dropped(ipv6, DROP_CHECKSUM);
}

static void a_checksum_that_comes_to_zero_is_sent_as_all_ones(void **state)
{
	struct route route = route_in(OVER_IPV6);
	struct sample probe = udp_sample(route, "\0\0", 2);
	const uint8_t *cancelling = probe.bytes + AFTER_IPV6 + 6;
	struct sample sample = udp_sample(route, cancelling, 2);
	struct net_frame frame = read_datagram(&sample, cancelling, 2);

	(void)state;
	assert_answered(&frame, route, cancelling, 2);
	assert_int_equal(get_16(frame.bytes + AFTER_IPV6 + 6), 0xffff);
}

static void a_card_can_finish_the_checksums_that_are_left_to_it(void **state)
{
	struct net_host host = usual_host();

	(void)state;
	for (unsigned number = OVER_IPV4; number <= OVER_IPV6; number++) {
		struct sample sample = udp_sample(route_in(number), "hello", 5);
		struct sample expected = udp_sample(route_back(route_in(number)), "hell", 4);
		struct net_frame frame = read_datagram(&sample, "hello", 5);
		uint8_t *udp = frame.bytes + frame.transport_offset;

		net_turn_around(&host, &frame, 4, NET_BY_CARD);
		put_16(udp + 6, ~plain_sum(udp, 8 + 4, 0));
		if (number == OVER_IPV4) {
			assert_int_equal(get_16(frame.bytes + IP_AT + 10), 0);
			reseal_ipv4(&sample);
		}
		assert_frame_equal(&frame, &expected);
	}
}

static void a_late_reply_goes_back_the_way_its_request_came(void **state)
{
	struct net_host host = usual_host();

	(void)state;
	for (unsigned number = 0; number < ROUTES; number++) {
		struct sample sample = udp_sample(route_in(number), "accept", 6);
		struct sample expected = udp_sample(route_back(route_in(number)), "assigned", 8);
		struct net_frame frame = read_datagram(&sample, "accept", 6);
		struct net_path path = net_path_back(&host, &frame);
		struct sample fresh = {0};
		struct net_frame reply = frame_of(&fresh);

		net_write_datagram(&path, &reply, (const uint8_t *)"assigned", 8, NET_BY_SOFTWARE);
		assert_frame_equal(&reply, &expected);
	}
}

static enum net_verdict verdict_under(const char *wildcard, unsigned number, const char *to)
{
	struct net_host host = {HOST_MAC, 1, {{address_of(wildcard), htons(HOST_PORT)}}};
	struct route route = route_in(number);

	route.to = to;

	struct sample sample = udp_sample(route, "hello", 5);
	struct net_frame frame = frame_of(&sample);

	return net_read(&host, &frame, NET_BY_SOFTWARE).verdict;
}

static void a_wildcard_takes_datagrams_for_any_one_host(void **state)
{
	(void)state;
	assert_int_equal(verdict_under("0.0.0.0", OVER_IPV4, "198.51.100.7"), NET_DATAGRAM);
	assert_int_equal(verdict_under("0.0.0.0", OVER_IPV4, "255.255.255.255"), NET_DROP);
	assert_int_equal(verdict_under("0.0.0.0", OVER_IPV6, "2001:db8::7"), NET_DROP);
	assert_int_equal(verdict_under("::", OVER_IPV4, "198.51.100.7"), NET_DATAGRAM);
	assert_int_equal(verdict_under("::", OVER_IPV6, "2001:db8::7"), NET_DATAGRAM);
	assert_int_equal(verdict_under("::", OVER_IPV6, "ff02::1"), NET_DROP);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(datagrams_of_every_size_are_read_and_answered),
		cmocka_unit_test(the_source_is_told_in_one_form_for_both_families),
		cmocka_unit_test(ethernet_padding_is_no_part_of_the_payload),
		cmocka_unit_test(options_are_skipped_and_the_reply_has_none),
		cmocka_unit_test(only_ipv4_may_leave_the_checksum_out),
		cmocka_unit_test(a_checksum_that_comes_to_zero_is_sent_as_all_ones),
		cmocka_unit_test(a_card_can_finish_the_checksums_that_are_left_to_it),
		cmocka_unit_test(a_late_reply_goes_back_the_way_its_request_came),
		cmocka_unit_test(a_wildcard_takes_datagrams_for_any_one_host),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
