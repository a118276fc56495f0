#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>
#include <sodium.h>

#include "dataplane/wire/ticket.h"

static const uint8_t keys[2][SIPHASH_KEY_SIZE] = {"the even key", "the odd key"};
static const struct device_id device = {{1, 2, 3}};
static const struct device_address address = {{[10] = 0xff, 0xff, 192, 0, 2, 1}};
static const struct ticket_subject subject = {&device, &address, 7, 3};

static void both_engines_hash_as_libsodium_does(void **state)
{
	(void)state;
	for (size_t count = 1; count <= SIPHASH_MESSAGES_MAX; count++) {
		struct {
			uint8_t key[SIPHASH_KEY_SIZE];
			uint8_t messages[SIPHASH_MESSAGES_MAX][SIPHASH_MESSAGE_SIZE];
		} drawn;
		const uint8_t seed[randombytes_SEEDBYTES] = {count};
		struct siphash_messages fastest = {0};
		struct siphash_messages portable;

		randombytes_buf_deterministic(&drawn, sizeof(drawn), seed);
		for (size_t i = 0; i < count; i++)
			for (size_t at = 0; at < SIPHASH_MESSAGE_SIZE; at++)
				fastest.words[at / 8][i] |= (uint64_t)drawn.messages[i][at]
				                            << at % 8 * 8;
		portable = fastest;
		siphash_many(&fastest, count, drawn.key);
		siphash_many_portable(&portable, count, drawn.key);
		for (size_t i = 0; i < count; i++) {
			uint8_t expected[crypto_shorthash_siphash24_BYTES];

			crypto_shorthash_siphash24(expected, drawn.messages[i],
			                           SIPHASH_MESSAGE_SIZE, drawn.key);
			assert_memory_equal(&fastest.hashes[i], expected, sizeof(expected));
			assert_memory_equal(&portable.hashes[i], expected, sizeof(expected));
		}
	}
}

static void sign(uint8_t ticket[TICKET_SIZE], uint32_t key_number)
{
	struct ticket_queue queue = {0};

	ticket_queue_add(&queue, &subject, (struct ticket_fields){123456, 9, key_number}, ticket);
	ticket_queue_sign(&queue, keys[key_number % 2]);
}

static bool verifies(const uint8_t *ticket, const struct ticket_subject *shown, uint32_t key_number)
{
	struct ticket_fields fields;

	return ticket_verify((struct wire_bytes){ticket, TICKET_SIZE}, shown, keys, key_number,
	                     &fields);
}

static void a_ticket_gives_back_its_fields_at_its_own_size_only(void **state)
{
	uint8_t ticket[WIRE_TICKET_MAX] = {0};
	struct ticket_fields fields;

	(void)state;
	sign(ticket, 4);
	for (size_t size = 0; size <= WIRE_TICKET_MAX; size++)
		assert_int_equal(ticket_verify((struct wire_bytes){ticket, size}, &subject, keys, 4,
		                               &fields),
		                 size == TICKET_SIZE);
	assert_int_equal(fields.turn, 9);
	assert_int_equal(ticket_time_left(fields, 123000), 456);
	assert_int_equal(ticket[TICKET_SIZE], 0);
}

static void every_bit_of_a_ticket_and_of_its_subject_counts(void **state)
{
	uint8_t ticket[TICKET_SIZE];
	struct device_id other_device = device;
	struct device_address other_address = address;
	struct ticket_subject shown = {&other_device, &other_address, subject.job, subject.round};
	const struct {
		void *bytes;
		size_t size;
	} parts[] = {{ticket, TICKET_SIZE},
	             {&other_device, 16},
	             {&other_address, 16},
	             {&shown.job, 4},
	             {&shown.round, 4}};

	(void)state;
	sign(ticket, 4);
	for (size_t part = 0; part < sizeof(parts) / sizeof(parts[0]); part++) {
		uint8_t *bytes = parts[part].bytes;

		for (size_t bit = 0; bit < 8 * parts[part].size; bit++) {
			bytes[bit / 8] ^= 1 << bit % 8;
			assert_false(verifies(ticket, &shown, 5));
			bytes[bit / 8] ^= 1 << bit % 8;
			assert_true(verifies(ticket, &shown, 5));
		}
	}
}

static void only_the_current_key_and_the_one_before_are_good(void **state)
{
	uint8_t ticket[TICKET_SIZE];

	(void)state;
	for (uint32_t number = 1; number < 600; number++) {
		sign(ticket, number);
		assert_false(verifies(ticket, &subject, number - 1));
		assert_true(verifies(ticket, &subject, number));
		assert_true(verifies(ticket, &subject, number + 1));
		assert_false(verifies(ticket, &subject, number + 2));
	}
	/* No key came before the first. */
	sign(ticket, UINT32_MAX);
	assert_false(verifies(ticket, &subject, 0));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(both_engines_hash_as_libsodium_does),
		cmocka_unit_test(a_ticket_gives_back_its_fields_at_its_own_size_only),
		cmocka_unit_test(every_bit_of_a_ticket_and_of_its_subject_counts),
		cmocka_unit_test(only_the_current_key_and_the_one_before_are_good),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
