/* The blocking client, with the test as its clock, its name service and its servers on loopback. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <arpa/inet.h>
#include <cmocka.h>
#include <errno.h>
#include <netdb.h>
#include <poll.h>
#include <stdio.h>
#include <time.h>
#include <unistd.h>

#include "dataplane/wire/reply.h"
#include "dataplane/wire/request.h"
#include "tools/libmuster/muster.h"

#define HOUR_MS INT64_C(3600000)
#define LEASE_MS 600000
#define NOWHERE (-1)

static struct {
	int64_t awake_ms;
	int64_t asleep_ms;
	int64_t next_sleep_ms; /* the machine sleeps for this long in the next wait */
	int sockets[2];
	char ports[2][8];
	int named;   /* the server that the name stands for, or NOWHERE */
	int running; /* the one that answers */
	unsigned look_ups;
	int64_t lease_ends;
	uint32_t took_ms;
	struct muster_profile *profile;
	struct muster_client *client;
} world;

__typeof__(clock_gettime) __wrap_clock_gettime;
int __wrap_clock_gettime(clockid_t clock, struct timespec *time)
{
	int64_t ms = world.awake_ms + (clock == CLOCK_BOOTTIME ? world.asleep_ms : 0);

	*time = (struct timespec){ms / 1000, ms % 1000 * 1000000};
	return 0;
}

__typeof__(getaddrinfo) __real_getaddrinfo, __wrap_getaddrinfo;
int __wrap_getaddrinfo(const char *name, const char *service, const struct addrinfo *hints,
                       struct addrinfo **found)
{
	(void)name;
	(void)service;
	world.look_ups++;
	return world.named == NOWHERE
	               ? EAI_AGAIN
	               : __real_getaddrinfo("127.0.0.1", world.ports[world.named], hints, found);
}

static struct wire_reply reply_to(const struct wire_request *request)
{
	static const uint8_t item[] = {1, 0, 0, 0, 1, 0, 0, 0, 1, 'T', 0, 0};
	struct wire_reply reply = {.header = request->header};
	int64_t now = world.awake_ms + world.asleep_ms;

	if (request->header.type == WIRE_ACCEPT)
		world.lease_ends = now + LEASE_MS;
	if (request->header.type == WIRE_CHECKIN) {
		reply.header.type = WIRE_OFFER;
		reply.offer.count = 1;
		reply.items = (struct wire_bytes){item, sizeof(item)};
	} else if (now >= world.lease_ends) {
		reply.header.type = WIRE_GONE;
		reply.gone.reason = GONE_EXPIRED;
	} else if (request->header.type == WIRE_REPORT) {
		reply.header.type = WIRE_OK;
		world.took_ms = request->report.took_ms;
	} else {
		reply.header.type = WIRE_ASSIGN;
		reply.assign.time_left_ms = world.lease_ends - now;
	}
	return reply;
}

/* Returns whether there was a request. */
static bool serve(void)
{
	uint8_t datagram[WIRE_PAYLOAD_MAX];
	struct sockaddr_storage sender;
	socklen_t sender_size = sizeof(sender);
	struct wire_request request;
	int fd = world.sockets[world.running];
	ssize_t size = recvfrom(fd, datagram, sizeof(datagram), MSG_DONTWAIT,
	                        (struct sockaddr *)&sender, &sender_size);

	if (size < 0)
		return false;
	assert_int_equal(wire_request_read(datagram, size, &request), WIRE_VALID);

	struct wire_reply reply = reply_to(&request);

	return sendto(fd, datagram, wire_reply_write(&reply, datagram), 0,
	              (struct sockaddr *)&sender, sender_size) > 0;
}

/* As the kernel's, its timeout runs only while the machine is awake. */
__typeof__(poll) __real_poll, __wrap_poll;
int __wrap_poll(struct pollfd *watched, nfds_t count, int timeout)
{
	if (serve())
		return __real_poll(watched, count, 10000);
	world.awake_ms += timeout;
	world.asleep_ms += world.next_sleep_ms;
	world.next_sleep_ms = 0;
	return 0;
}

static int setup(void **state)
{
	(void)state;
	memset(&world, 0, sizeof(world));
	world.profile = muster_profile_new();
	for (int i = 0; i < 2; i++) {
		struct sockaddr_in address = {AF_INET, .sin_addr = {htonl(INADDR_LOOPBACK)}};
		socklen_t size = sizeof(address);

		world.sockets[i] = socket(AF_INET, SOCK_DGRAM, 0);
		if (bind(world.sockets[i], (struct sockaddr *)&address, size) != 0 ||
		    getsockname(world.sockets[i], (struct sockaddr *)&address, &size) != 0)
			return -1;
		snprintf(world.ports[i], sizeof(world.ports[i]), "%u", ntohs(address.sin_port));
	}
	return 0;
}

static int teardown(void **state)
{
	(void)state;
	muster_client_close(world.client);
	muster_profile_free(world.profile);
	return close(world.sockets[0]) | close(world.sockets[1]);
}

static void open_client(void)
{
	const uint8_t id[MUSTER_ID_SIZE] = {7};

	assert_int_equal(muster_client_open(&world.client, "fleet", world.profile, id), 0);
}

static const struct muster_task *join(void)
{
	const struct muster_task *task;

	assert_int_equal(muster_client_join(world.client, 60000, &task), 0);
	return task;
}

static void a_device_that_starts_before_dns_resolves_again_with_back_off(void **state)
{
	const struct muster_task *task;

	(void)state;
	world.named = NOWHERE;
	open_client();
	assert_int_equal(muster_client_join(world.client, 600000, &task), -ETIMEDOUT);
	assert_int_equal(muster_client_trouble(world.client), -EAGAIN);
	/* Pauses grow to between 4.8 and 14.4 s. */
	assert_in_range(world.look_ups, 40, 135);
	world.named = 0;
	join();
	assert_int_equal(muster_client_trouble(world.client), 0);
}

static void a_holder_follows_its_server_to_another_address(void **state)
{
	(void)state;
	open_client();
	join();
	world.named = world.running = 1;
	assert_int_equal(muster_client_report(world.client, MUSTER_DONE, 60000), 0);
}

static void a_phone_that_sleeps_for_an_hour_knows_that_its_lease_is_over(void **state)
{
	(void)state;
	open_client();

	const struct muster_task *task = join();
	int64_t awake_ms = world.awake_ms;

	assert_int_equal(task->deadline - muster_now(), LEASE_MS);
	world.next_sleep_ms = HOUR_MS;
	assert_int_equal(muster_client_keep_alive(world.client, -1), -ECANCELED);
	assert_string_equal(muster_device_reason(muster_client_device(world.client)), "expired");
	assert_true(task->deadline < muster_now());
	assert_in_range(world.awake_ms - awake_ms, 0, 1000);
}

static void a_shorter_sleep_counts_in_the_report(void **state)
{
	(void)state;
	open_client();
	join();
	world.asleep_ms += LEASE_MS / 2;
	assert_int_equal(muster_client_report(world.client, MUSTER_DONE, 60000), 0);
	assert_int_equal(world.took_ms, LEASE_MS / 2);
}

#define world_test(test) cmocka_unit_test_setup_teardown(test, setup, teardown)

int main(void)
{
	const struct CMUnitTest tests[] = {
		world_test(a_device_that_starts_before_dns_resolves_again_with_back_off),
		world_test(a_holder_follows_its_server_to_another_address),
		world_test(a_phone_that_sleeps_for_an_hour_knows_that_its_lease_is_over),
		world_test(a_shorter_sleep_counts_in_the_report),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
