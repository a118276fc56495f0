/* The vectors are the released protocol: if they fail, change the code. */
#include "tests/dataplane/wire/samples.h"

#include <jansson.h>
#include <sodium.h>

#include "dataplane/wire/auth.h"
#include "sched/spec/device_id.h"

static const char *text_at(const json_t *object, const char *key)
{
	const char *text = json_string_value(json_object_get(object, key));

	assert_non_null(text);
	return text;
}

static struct sample bytes_at(const json_t *object, const char *key)
{
	const char *hex = text_at(object, key);
	struct sample sample = {.name = key};

	assert_int_equal(sodium_hex2bin(sample.bytes, sizeof(sample.bytes), hex, strlen(hex), NULL,
	                                &sample.size, NULL),
	                 0);
	return sample;
}

static struct device_key first_key(const json_t *vectors)
{
	struct device_key key;

	assert_true(device_key_parse(
		&key, text_at(json_array_get(json_object_get(vectors, "devices"), 0), "key")));
	return key;
}

static void keys_derive_as_in_the_vectors(G_GNUC_UNUSED void **state)
{
	json_auto_t *vectors = json_load_file(AUTH_VECTORS, 0, NULL);
	const json_t *given = json_object_get(vectors, "fleet_key");
	struct sample secret = bytes_at(given, "secret");
	struct fleet_key fleet_key;
	size_t index;
	json_t *device;

	fleet_key_expand(&fleet_key, json_integer_value(json_object_get(given, "number")),
	                 secret.bytes);
	json_array_foreach(json_object_get(vectors, "devices"), index, device) {
		char text[DEVICE_KEY_TEXT_SIZE];
		struct device_key key;
		struct device_id id;

		assert_true(device_id_parse(text_at(device, "id"), &id, NULL));
		device_key_derive(&key, &fleet_key, &id);
		assert_string_equal(device_key_format(&key, text), text_at(device, "key"));
	}
	assert_int_equal(index, 3);
}

static void messages_are_sealed_as_in_the_vectors(G_GNUC_UNUSED void **state)
{
	json_auto_t *vectors = json_load_file(AUTH_VECTORS, 0, NULL);
	struct device_key key = first_key(vectors);
	struct sample nonce = bytes_at(vectors, "nonce");
	size_t index;
	json_t *message;

	json_array_foreach(json_object_get(vectors, "messages"), index, message) {
		struct sample made = bytes_at(message, "plain");
		struct sample sealed = bytes_at(message, "sealed");

		made.size = wire_header_of(made.bytes)->type == WIRE_ASSIGN
		                    ? wire_encrypt(made.bytes, &key, nonce.bytes)
		                    : wire_sign(made.bytes, made.size, &key);
		assert_same_bytes(&made, &sealed);
	}
	assert_true(index >= SAMPLE_COUNT);
}

/* From memory of just its size, so that a sanitizer sees any read past it. */
static bool is_authentic(const struct sample *sample, size_t size, const struct device_key *key)
{
	g_autofree uint8_t *copy = g_memdup2(sample->bytes, size);
	uint8_t plain[WIRE_PAYLOAD_MAX];
	struct wire_reply reply;

	return wire_reply_open(copy, size, key, plain, &reply) == WIRE_VALID &&
	       reply.header.key != 0;
}

static void only_a_whole_unaltered_reply_is_authentic(G_GNUC_UNUSED void **state)
{
	json_auto_t *vectors = json_load_file(AUTH_VECTORS, 0, NULL);
	struct device_key key = first_key(vectors);
	size_t index;
	json_t *message;

	json_array_foreach(json_object_get(vectors, "messages"), index, message) {
		struct sample plain = bytes_at(message, "plain");
		struct sample sealed = bytes_at(message, "sealed");

		assert_int_equal(is_authentic(&sealed, sealed.size, &key), is_reply(&sealed));
		assert_false(is_authentic(&plain, plain.size, &key));
		for (size_t bit = 0; bit < 8 * sealed.size; bit++) {
			assert_false(is_authentic(&sealed, bit / 8, &key));
			sealed.bytes[bit / 8] ^= 1 << bit % 8;
			assert_false(is_authentic(&sealed, sealed.size, &key));
			sealed.bytes[bit / 8] ^= 1 << bit % 8;
		}
	}
}

static void an_assign_in_the_clear_is_not_taken(G_GNUC_UNUSED void **state)
{
	struct device_key key = {.number = 1};
	struct sample assign = sample_named("ASSIGN");

	assert_false(is_authentic(&assign, wire_sign(assign.bytes, assign.size, &key), &key));
}

static void queued_macs_are_those_of_libsodium(void **state)
{
	struct fleet_key fleet_keys[2];
	struct mac_queue queue = {0};

	(void)state;
	for (uint8_t i = 0; i < 2; i++)
		fleet_key_expand(&fleet_keys[i], i + 1, (uint8_t[FLEET_SECRET_SIZE]){i});
	for (size_t size = 0; size <= WIRE_PAYLOAD_MAX - WIRE_HEADER_SIZE; size++) {
		uint8_t datagrams[MAC_QUEUE_MAX][WIRE_PAYLOAD_MAX + 4];
		uint8_t keys[MAC_QUEUE_MAX][SIPHASH_KEY_SIZE];
		uint8_t macs[MAC_QUEUE_MAX][WIRE_MAC_SIZE];
		uint8_t seed[randombytes_SEEDBYTES] = {size, size >> 8};
		size_t count = size % (MAC_QUEUE_MAX + 1);
		size_t sizes = 1 + size % 5;
		bool derives = size % 2 == 0;

		randombytes_buf_deterministic(datagrams, sizeof(datagrams), seed);
		randombytes_buf_deterministic(keys, sizeof(keys), seed);
		for (size_t i = 0; i < count; i++) {
			((struct wire_header *)datagrams[i])->body_size = size + i % sizes;
			mac_queue_add(&queue, datagrams[i], derives ? &fleet_keys[i / 20] : NULL,
			              keys[i], macs[i]);
		}
		mac_queue_run(&queue);
		for (size_t i = 0; i < count; i++) {
			uint8_t expected[WIRE_MAC_SIZE];
			struct device_key key;

			device_key_derive(&key, &fleet_keys[i / 20],
			                  &wire_header_of(datagrams[i])->device);
			if (derives)
				assert_memory_equal(keys[i], key.mac, sizeof(key.mac));
			crypto_shorthash_siphashx24(expected, datagrams[i],
			                            wire_signed_size(datagrams[i]), keys[i]);
			assert_memory_equal(macs[i], expected, sizeof(expected));
		}
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(keys_derive_as_in_the_vectors),
		cmocka_unit_test(messages_are_sealed_as_in_the_vectors),
		cmocka_unit_test(only_a_whole_unaltered_reply_is_authentic),
		cmocka_unit_test(an_assign_in_the_clear_is_not_taken),
		cmocka_unit_test(queued_macs_are_those_of_libsodium),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
