#include <glib.h>

#include "tests/dataplane/net/frames.h"

static struct sample hello(struct route route)
{
	return udp_sample(route, "hello, muster", 13);
}

static struct sample ipv4_with(size_t offset, unsigned word)
{
	struct sample sample = hello(route_in(OVER_IPV4));

	put_16(sample.bytes + offset, word);
	reseal_ipv4(&sample);
	return sample;
}

static struct sample ipv6_with(size_t offset, unsigned word)
{
	struct sample sample = hello(route_in(OVER_IPV6));

	put_16(sample.bytes + offset, word);
	return sample;
}

static struct sample between(const char *from, const char *to)
{
	struct route route = route_in(OVER_IPV4);

	route.from = from;
	route.to = to;
	return hello(route);
}

static void a_frame_cut_short_anywhere_is_truncated(void **state)
{
	(void)state;
	for (unsigned number = 0; number < ROUTES; number++) {
		struct sample sample = hello(route_in(number));

		while (sample.size-- > 0)
			assert_dropped(sample, DROP_TRUNCATED);
	}
}

static void lengths_that_disagree_are_truncated(void **state)
{
	(void)state;
	assert_dropped(ipv4_with(IP_AT + 2, 19), DROP_TRUNCATED);
	assert_dropped(ipv4_with(IP_AT + 2, 27), DROP_TRUNCATED);
	assert_dropped(ipv4_with(AFTER_IPV4 + 4, 7), DROP_TRUNCATED);
	assert_dropped(ipv4_with(AFTER_IPV4 + 4, 8 + 14), DROP_TRUNCATED);
	assert_dropped(ipv6_with(IP_AT + 4, 7), DROP_TRUNCATED);
	/* The source port then reads as the length of an extension header. */
	assert_dropped(ipv6_with(IP_AT + 6, IPPROTO_DSTOPTS << 8 | 64), DROP_TRUNCATED);
}

static void any_flipped_bit_that_a_checksum_covers_is_noticed(void **state)
{
	(void)state;
	for (unsigned bit = 0; bit < 8 * 13; bit++) {
		for (unsigned number = 0; number < ROUTES; number++) {
			struct sample sample = hello(route_in(number));

			sample.bytes[sample.size - 13 + bit / 8] ^= 1 << bit % 8;
			assert_dropped(sample, DROP_CHECKSUM);
		}

		struct sample sample = hello(route_in(OVER_IPV4));

		sample.bytes[IP_AT + 4 + bit / 8] ^= 1 << bit % 8;
		assert_dropped(sample, DROP_CHECKSUM);
	}
}

static void fragments_are_dropped(void **state)
{
	(void)state;
	assert_dropped(ipv4_with(IP_AT + 6, 0x2000), DROP_FRAGMENT);
	assert_dropped(ipv4_with(IP_AT + 6, 0x0001), DROP_FRAGMENT);
	assert_dropped(ipv4_with(IP_AT + 6, 0x1000), DROP_FRAGMENT);
	assert_dropped(ipv6_with(IP_AT + 6, IPPROTO_FRAGMENT << 8 | 64), DROP_FRAGMENT);
}

static void a_source_that_is_not_one_host_is_never_answered(void **state)
{
	(void)state;
	assert_dropped(between("0.0.0.0", HOST_IPV4), DROP_BAD_SOURCE);
	assert_dropped(between("224.0.0.1", HOST_IPV4), DROP_BAD_SOURCE);
	assert_dropped(between("255.255.255.255", HOST_IPV4), DROP_BAD_SOURCE);
	assert_dropped(between("::", HOST_IPV6), DROP_BAD_SOURCE);
	assert_dropped(between("ff02::1", HOST_IPV6), DROP_BAD_SOURCE);
	assert_dropped(between("::ffff:" PEER_IPV4, HOST_IPV6), DROP_BAD_SOURCE);
	for (unsigned number = 0; number < ROUTES; number++) {
		struct route no_port = route_in(number);
		struct route group = route_in(number);

		no_port.from_port = 0;
		group.from_mac = MAC_BROADCAST;
		assert_dropped(hello(no_port), DROP_BAD_SOURCE);
		assert_dropped(hello(group), DROP_BAD_SOURCE);
	}
}

static void other_addresses_ports_and_protocols_are_not_ours(void **state)
{
	static const uint8_t must_be_known[6] = {0x80, 4};
	struct route route = route_in(OVER_IPV6);

	(void)state;
	assert_dropped(between(PEER_IPV4, "192.0.2.3"), DROP_NOT_OURS);
	assert_dropped(between(PEER_IPV6, "2001:db8::3"), DROP_NOT_OURS);
	assert_dropped(between(PEER_IPV6, "::ffff:" HOST_IPV4), DROP_NOT_OURS);
	assert_dropped(ipv4_with(AFTER_IPV4 + 2, HOST_PORT + 1), DROP_NOT_OURS);
	assert_dropped(ipv4_with(IP_AT + 8, 64 << 8 | IPPROTO_TCP), DROP_NOT_OURS);
	assert_dropped(ipv6_with(IP_AT + 6, IPPROTO_TCP << 8 | 64), DROP_NOT_OURS);
	assert_dropped(ipv4_with(IP_AT - 2, 0x88cc), DROP_NOT_OURS);
	route.options = must_be_known;
	route.options_size = sizeof(must_be_known);
	assert_dropped(hello(route), DROP_NOT_OURS);
}

static void a_wrong_version_or_header_length_is_malformed(void **state)
{
	(void)state;
	assert_dropped(ipv4_with(IP_AT, 0x6500), DROP_MALFORMED);
	assert_dropped(ipv4_with(IP_AT, 0x4400), DROP_MALFORMED);
	assert_dropped(ipv6_with(IP_AT, 0x4000), DROP_MALFORMED);
}

static void a_jumbo_frame_is_oversize(void **state)
{
	struct sample sample = hello(route_in(OVER_IPV4));

	(void)state;
	sample.size = 1519;
	assert_dropped(sample, DROP_OVERSIZE);
}

/* The frame ends with its allocation, so that the sanitizer build sees a read past it. */
static void damaged_frames_yield_nothing_beyond_their_end(void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct net_host host = usual_host();
	unsigned taken = 0;

	(void)state;
	for (unsigned i = 0; i < 100000; i++) {
		struct sample sample = hello(route_in(i % ROUTES));

		for (unsigned changes = 0; changes < 2; changes++)
			sample.bytes[g_rand_int(random) % sample.size] =
				g_rand_boolean(random) ? g_rand_int(random) : 0;
		sample.size -= g_rand_boolean(random) ? g_rand_int(random) % sample.size : 0;

		g_autofree uint8_t *bytes = g_memdup2(sample.bytes, sample.size);
		struct net_frame frame = {.bytes = bytes, .size = sample.size};

		if (net_read(&host, &frame, NET_BY_CARD).verdict == NET_DATAGRAM) {
			assert_in_range(net_payload_size(&frame), 0,
			                bytes + sample.size - net_payload(&frame));
			taken++;
		}
	}
	assert_in_range(taken, 1000, 50000);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_frame_cut_short_anywhere_is_truncated),
		cmocka_unit_test(lengths_that_disagree_are_truncated),
		cmocka_unit_test(any_flipped_bit_that_a_checksum_covers_is_noticed),
		cmocka_unit_test(fragments_are_dropped),
		cmocka_unit_test(a_source_that_is_not_one_host_is_never_answered),
		cmocka_unit_test(other_addresses_ports_and_protocols_are_not_ours),
		cmocka_unit_test(a_wrong_version_or_header_length_is_malformed),
		cmocka_unit_test(a_jumbo_frame_is_oversize),
		cmocka_unit_test(damaged_frames_yield_nothing_beyond_their_end),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
