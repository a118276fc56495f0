/* Names and fail-over, on loopback sockets and with a name service of the test's own. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <errno.h>
#include <poll.h>
#include <stdio.h>
#include <string.h>
#include <unistd.h>

#include "tools/libmuster/client_socket.h"

#define SERVERS 3

static int sockets[SERVERS];
static char ports[SERVERS][8];

/* The servers that the name "fleet" stands for, as digits. The names "0" to "2" are theirs. */
static const char *fleet;

__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
	const char *digits = strcmp(name, "fleet") == 0 ? fleet : name;

	(void)service;
	if (strspn(digits, "012") == 0)
		return EAI_NONAME;
	for (; *digits != '\0'; digits++, found = &(*found)->ai_next)
		assert_int_equal(
			__real_getaddrinfo("127.0.0.1", ports[*digits - '0'], hints, found), 0);
	return 0;
}

static int open_servers(void **state)
{
	(void)state;
	for (int i = 0; i < SERVERS; i++) {
		struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
		socklen_t size = sizeof(address);

		sockets[i] = socket(AF_INET, SOCK_DGRAM, 0);
		if (bind(sockets[i], (struct sockaddr *)&address, size) != 0 ||
		    getsockname(sockets[i], (struct sockaddr *)&address, &size) != 0)
			return -1;
		snprintf(ports[i], sizeof(ports[i]), "%u", ntohs(address.sin_port));
	}
	return 0;
}

/* Each digit is the server that the next datagram must reach. It sends a stray byte back. */
static void expect_route(struct client_socket *udp, const char *route)
{
	for (; *route != '\0'; route++) {
		struct pollfd server = {.fd = sockets[*route - '0'], .events = POLLIN};
		struct sockaddr_storage sender;
		socklen_t size = sizeof(sender);
		uint8_t byte = 0;

		client_socket_send(udp, &byte, 1);
		assert_int_equal(poll(&server, 1, 10000), 1);
		assert_int_equal(
			recvfrom(server.fd, &byte, 1, 0, (struct sockaddr *)&sender, &size), 1);
		assert_int_equal(sendto(server.fd, &byte, 1, 0, (struct sockaddr *)&sender, size),
		                 1);
		assert_int_equal(client_socket_wait(udp, 10000), 0);
		assert_int_equal(client_socket_receive(udp, &byte, 1), 1);
	}
}

static void it_tries_every_address_of_every_server_until_one_answers(void **state)
{
	struct client_socket udp;

	(void)state;
	fleet = "01";
	assert_int_equal(client_socket_open(&udp, "missing,fleet:7420, 2"), 0);
	expect_route(&udp, "00011122200011");
	client_socket_note_answer(&udp);
	expect_route(&udp, "1112");
	client_socket_close(&udp);
}

static void it_follows_a_name_that_moves_and_outlasts_one_that_fails(void **state)
{
	struct client_socket udp;

	(void)state;
	fleet = "0";
	assert_int_equal(client_socket_open(&udp, "fleet"), 0);
	fleet = "1";
	expect_route(&udp, "000111");
	fleet = "";
	expect_route(&udp, "111111");
	client_socket_close(&udp);
}

static void a_bad_list_is_refused(void **state)
{
	static const char *const lists[] = {"", "0,", ",0", "0,1:0", "0,[::1", "0,1:port"};
	struct client_socket udp;

	(void)state;
	for (size_t i = 0; i < sizeof(lists) / sizeof(lists[0]); i++) {
		assert_int_equal(client_socket_open(&udp, lists[i]), -EINVAL);
		client_socket_close(&udp);
	}
}

static void it_opens_before_any_name_exists_and_says_why_it_cannot_send(void **state)
{
	struct client_socket udp;
	uint8_t byte = 0;

	(void)state;
	fleet = "";
	assert_int_equal(client_socket_open(&udp, "missing,fleet"), 0);
	client_socket_send(&udp, &byte, 1);
	assert_int_equal(client_socket_receive(&udp, &byte, 1), 0);
	assert_int_equal(udp.trouble, -ENXIO);
	fleet = "2";
	expect_route(&udp, "2");
	assert_int_equal(udp.trouble, 0);
	client_socket_close(&udp);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(it_tries_every_address_of_every_server_until_one_answers),
		cmocka_unit_test(it_follows_a_name_that_moves_and_outlasts_one_that_fails),
		cmocka_unit_test(a_bad_list_is_refused),
		cmocka_unit_test(it_opens_before_any_name_exists_and_says_why_it_cannot_send),
	};

	return cmocka_run_group_tests(tests, open_servers, NULL);
}
