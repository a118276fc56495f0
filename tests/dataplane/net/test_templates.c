/* The fast path takes every usual frame, and none that the parser would not. */
#include "dataplane/net/fast.h"
#include "tests/dataplane/net/frames.h"

#ifdef HAS_AVX2

static struct net_templates templates;

static void learn(struct sample sample)
{
	struct net_host host = usual_host();
	struct net_frame frame = frame_of(&sample);

	if (!avx2_supported())
		skip();
	net_templates_init(&templates, host.mac);
	assert_int_equal(net_read(&host, &frame, NET_BY_SOFTWARE).verdict, NET_DATAGRAM);
	assert_true(net_templates_learn(&templates, &frame, sample.size));
}

static AVX2 bool is_taken(const struct sample *sample, enum net_checksums checksums)
{
	return net_fast_read(&templates, load_vector(templates.biases), sample->bytes, sample->size,
	                     checksums) != NULL;
}

static void a_frame_of_a_known_form_is_taken_from_any_sender(void **state)
{
	uint8_t payload[1232];

	(void)state;
	for (size_t i = 0; i < sizeof(payload); i++)
		payload[i] = 0xff - i % 7;
	for (unsigned number = 0; number < ROUTES; number++) {
		for (size_t size = 48; size <= sizeof(payload); size += 2) {
			struct route other = route_in(number);

			learn(udp_sample(other, (uint8_t[sizeof(payload)]){0}, size));
			other.from = number % 2 == OVER_IPV6 ? "fe80::9" : "223.1.2.3";
			other.from_port++;
			other.hop_limit--;
			other.vlan *= 2;

			struct sample sample = udp_sample(other, payload, size);

			assert_true(is_taken(&sample, NET_BY_SOFTWARE));
			sample.bytes[sample.size - 1 - size * 7 / 16 % size] ^= 1;
			assert_false(is_taken(&sample, NET_BY_SOFTWARE));
		}
	}
}

static void no_change_to_a_word_gets_past_a_template_but_not_the_parser(void **state)
{
	struct net_host host = usual_host();
	size_t taken = 0;

	(void)state;
	for (unsigned number = 0; number < 2 * ROUTES; number++) {
		const struct sample good =
			udp_sample(route_in(number % ROUTES), (uint8_t[82]){0}, 82);
		enum net_checksums checksums = number < ROUTES ? NET_BY_CARD : NET_BY_SOFTWARE;

		learn(good);
		for (size_t at = 0; at < good.size; at++) {
			for (unsigned value = 0; value < 512; value++) {
				struct sample sample = good;
				struct net_frame frame = frame_of(&sample);

				sample.bytes[at] = value;
				sample.bytes[at ^ 1] *= value < 256;
				if (!is_taken(&sample, checksums))
					continue;
				taken++;
				assert_int_equal(net_read(&host, &frame, checksums).verdict,
				                 NET_DATAGRAM);
				assert_int_equal(net_payload_size(&frame), 82);
			}
		}
	}
	assert_true(taken > ROUTES * 82 * 256);
}

#endif

int main(void)
{
	const struct CMUnitTest tests[] = {
#ifdef HAS_AVX2
		cmocka_unit_test(a_frame_of_a_known_form_is_taken_from_any_sender),
		cmocka_unit_test(no_change_to_a_word_gets_past_a_template_but_not_the_parser),
#endif
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
