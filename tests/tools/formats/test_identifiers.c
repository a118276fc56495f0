/* Socket addresses and device ids. */
#include "sched/spec/device_id.h"
#include "tests/sched/spec/refusal.h"
#include "tools/formats/address.h"

static void test_addresses(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *typed;
		const char *shown;
		uint16_t port;
		bool loopback;
	} rows[] = {
		{"127.0.0.1:7420", "127.0.0.1:7420", 7420, true},
		{"localhost:1", "127.0.0.1:1", 1, true},
		{"127.9.9.9:0", "127.9.9.9:0", 0, true},
		{"0.0.0.0:65535", "0.0.0.0:65535", 65535, false},
		{"[0:0::1]:80", "[::1]:80", 80, true},
		{"[::]:80", "[::]:80", 80, false},
		{"[2001:DB8::1]:80", "[2001:db8::1]:80", 80, false},
		{"[::ffff:127.0.0.1]:80", "[::ffff:127.0.0.1]:80", 80, true},
	};
	struct sockaddr_storage previous = {0};

	FOR_EACH(row, rows)
	{
		struct sockaddr_storage address;
		struct sockaddr_storage again;
		char text[ADDRESS_TEXT_SIZE];

		assert_true(address_parse(row->typed, &address, NULL));
		assert_string_equal(address_format(&address, text), row->shown);
		assert_int_equal(address_port(&address), row->port);
		assert_int_equal(address_is_loopback(&address), row->loopback);
		assert_true(address_parse(text, &again, NULL));
		assert_true(address_equal(&address, &again));
		assert_false(address_equal(&address, &previous));
		previous = address;
	}
}

static void test_wrong_addresses(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"", "is not HOST:PORT"},
		{"7420", "is not HOST:PORT, such as 127.0.0.1:7420"},
		{":7420", "is not HOST:PORT"},
		{"::1:7420", "[::1]:7420"},
		{"[::1]", "is not HOST:PORT"},
		{"[]:1", "is not HOST:PORT"},
		{"127.0.0.1:", "needs a port from 0 to 65535"},
		{"127.0.0.1:65536", "needs a port"},
		{"127.0.0.1:-1", "needs a port"},
		{"127.0.0.1:http", "needs a port"},
		{"127.1:80", "is not an IPv4 address"},
		{"0177.0.0.1:80", "is not an IPv4 address"},
		{"127.0.0.256:80", "is not an IPv4 address"},
		{"[::g]:80", "cannot be resolved"},
	};
	struct sockaddr_storage address;
	GError *error = NULL;

	FOR_EACH(row, rows)
	{
		assert_false(address_parse(row->input, &address, &error));
		assert_refused(&error, row);
	}
}

static void test_ids(G_GNUC_UNUSED void **state)
{
	static const char *const rows[][2] = {
		{"0", "00000000-0000-0000-0000-000000000000"},
		{"0258", "00000000-0000-0000-0000-000000000102"},
		{"18446744073709551616", "00000000-0000-0001-0000-000000000000"},
		{"340282366920938463463374607431768211455", "ffffffff-ffff-ffff-ffff-ffffffffffff"},
		{"01234567-89AB-cdef-0123-456789ABCDEF", "01234567-89ab-cdef-0123-456789abcdef"},
	};

	FOR_EACH(row, rows)
	{
		struct device_id id;
		char text[DEVICE_ID_TEXT_SIZE];

		assert_true(device_id_parse((*row)[0], &id, NULL));
		assert_string_equal(device_id_format(&id, text), (*row)[1]);
	}
}

static void test_wrong_ids(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"", "give a UUID or a decimal number"},
		{"-1", "is not a device id"},
		{"0x10", "is not a device id"},
		{"01234567-89ab-cdef-0123-456789abcde", "is not a device id"},
		{"340282366920938463463374607431768211456", "a device id has 128 bits"},
	};
	struct device_id id;
	GError *error = NULL;

	FOR_EACH(row, rows)
	{
		assert_false(device_id_parse(row->input, &id, &error));
		assert_refused(&error, row);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_addresses),
		cmocka_unit_test(test_wrong_addresses),
		cmocka_unit_test(test_ids),
		cmocka_unit_test(test_wrong_ids),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
