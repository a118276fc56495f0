/* A field that would break whoever relies on it is refused as it is read. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sched/cluster/link/messages.h"
#include "shm/types/constraint_code.h"

/* Whether the message that these members make is read. */
#define READS(code, type, ...)                                    \
	({                                                        \
		g_autoptr(GByteArray) bytes = g_byte_array_new(); \
		struct codec codec = codec_writer(bytes);         \
                                                                  \
		code(&codec, &(struct type){__VA_ARGS__});        \
		codec = codec_reader(bytes->data, bytes->len);    \
		code(&codec, &(struct type){0});                  \
		!codec.failed;                                    \
	})

static void code_any_nominee(struct codec *codec, struct nominee *nominee)
{
	code_nominee(codec, nominee, &(uint32_t){0});
}

static void a_time_is_one_that_can_be_added_to(void **state G_GNUC_UNUSED)
{
	static const int64_t times[] = {0, LEASE_TIME_MAX / 2, -1, INT64_MIN, INT64_MAX};

	for (size_t i = 0; i < G_N_ELEMENTS(times); i++) {
		int64_t time = times[i];
		bool is_good = i < 2;

		assert_int_equal(READS(code_hello, hello, .clock = time), is_good);
		assert_int_equal(READS(code_leader_status, leader_status, .clock = time), is_good);
		assert_int_equal(READS(code_node_status, node_status, .clock = time), is_good);
		assert_int_equal(READS(code_heartbeat, heartbeat, .heard = time), is_good);
		assert_int_equal(READS(code_spot_check, sighting, .time = time), is_good);
		assert_int_equal(READS(code_any_nominee, nominee, .device.seen = time), is_good);
		assert_int_equal(READS(code_any_nominee, nominee, .device.expires = time), is_good);
	}
}

static void a_private_constraint_fits_an_offer(void **state G_GNUC_UNUSED)
{
	assert_true(READS(code_listing_head, listing, .constraint_size = CONSTRAINT_CODE_MAX));
	assert_false(READS(code_listing_head, listing, .constraint_size = CONSTRAINT_CODE_MAX + 1));
}

static void an_attribute_has_a_name(void **state G_GNUC_UNUSED)
{
	assert_true(
		READS(code_plan_head, plan_head, .rules.attributes = {.count = 1, .names = {"a"}}));
	assert_false(READS(code_plan_head, plan_head, .rules.attributes.count = 1));
}

static void a_devices_value_is_a_number(void **state G_GNUC_UNUSED)
{
	assert_true(READS(code_sighting, sighting, .profile.values = {VALUE_MISSING, 1}));
	assert_false(READS(code_sighting, sighting, .profile.values = {NAN}));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_time_is_one_that_can_be_added_to),
		cmocka_unit_test(a_private_constraint_fits_an_offer),
		cmocka_unit_test(an_attribute_has_a_name),
		cmocka_unit_test(a_devices_value_is_a_number),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
