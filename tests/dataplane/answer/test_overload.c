/* Past capacity, holders come first, and the rest are put off for longer. */
#include "tests/dataplane/answer/fixture.h"

#define HOLDER 7

/* A device that has not been heard of takes an offer. Returns the type of the reply to that. */
static int newcomer_accepts(struct fixture *fixture)
{
	static uint32_t device = 1000000;
	struct kept_offer offer = get_offer(fixture, ++device);

	return send_request(fixture, accept_request(fixture, device, &offer));
}

static void rush_for_seats(struct fixture *fixture)
{
	uint32_t job = add_job(fixture, (struct job_setup){0});

	put_lease(fixture, HOLDER, lease_in(fixture, job, 5, LEASE_RUNNING));
	fixture->pad_to = 80;
	while (newcomer_accepts(fixture) == 0)
		continue;
	assert_int_equal(fixture->reply.wait.reason, WAIT_BUSY);
}

static void a_rush_for_seats_leaves_holders_room_to_report(void **state)
{
	struct fixture *fixture = *state;

	rush_for_seats(fixture);

	struct lease_token lease = newest_of(fixture, HOLDER)->token;

	for (uint32_t device = 100; device < 100 + CHANNEL_EVENTS / 4; device++) {
		struct lease_setup held = lease_in(fixture, 1, device, LEASE_RUNNING);
		enum wire_type type = device % 2 == 0 ? WIRE_REPORT : WIRE_LEAVE;

		put_lease(fixture, device, held);
		assert_int_equal(send_request(fixture, lease_request(type, device, held.token)), 0);
		assert_int_equal(newcomer_accepts(fixture), WIRE_WAIT);
	}
	assert_int_equal(events_queued(fixture), CHANNEL_EVENTS);
	assert_int_equal(send_request(fixture, lease_request(WIRE_REPORT, HOLDER, lease)),
	                 WIRE_WAIT);
	assert_int_equal(send_request(fixture, lease_request(WIRE_PING, HOLDER, lease)),
	                 WIRE_ASSIGN);
}

static uint32_t delay_after(struct fixture *fixture, size_t newcomers)
{
	while (newcomers-- > 0)
		assert_int_equal(newcomer_accepts(fixture), WIRE_WAIT);
	return fixture->reply.wait.delay_ms;
}

static void delays_grow_while_the_ring_is_full_and_then_recover(void **state)
{
	struct fixture *fixture = *state;

	rush_for_seats(fixture);
	assert_in_range(delay_after(fixture, 100), WANTED_MS / 2, 3 * WANTED_MS / 2);
	assert_in_range(delay_after(fixture, 100000), 4 * WANTED_MS, 12 * WANTED_MS);
	fixture->now += 5000;
	assert_in_range(delay_after(fixture, 1), WANTED_MS / 2, 3 * WANTED_MS / 2);
}

static void a_flood_of_one_request_takes_little_of_the_ring(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){0});
	struct lease_setup held = lease_in(fixture, job, 5, LEASE_RUNNING);
	struct kept_offer offer = get_offer(fixture, 1);
	struct wire_request requests[] = {accept_request(fixture, 1, &offer),
	                                  lease_request(WIRE_REPORT, HOLDER, held.token),
	                                  lease_request(WIRE_LEAVE, HOLDER, held.token)};

	put_lease(fixture, HOLDER, held);
	for (size_t i = 0; i < 3; i++) {
		size_t before = events_queued(fixture);

		for (int copies = 0; copies < 10000; copies++)
			send_request(fixture, requests[i]);
		assert_in_range(events_queued(fixture) - before, 1, 3);
		assert_int_equal(fixture->reply.wait.reason, WAIT_BUSY);
	}
	assert_int_equal(newcomer_accepts(fixture), 0);

	/* The shortest delay that WAIT gives is enough, for one whose answers were all lost. */
	fixture->now += WANTED_MS / 2;
	assert_int_equal(send_request(fixture, requests[0]), 0);
}

static void a_flood_at_a_full_ring_lengthens_nobody_elses_delay(void **state)
{
	struct fixture *fixture = *state;

	rush_for_seats(fixture);

	struct kept_offer offer = get_offer(fixture, 1);

	for (int copies = 0; copies < 60000; copies++)
		send_request(fixture, accept_request(fixture, 1, &offer));
	assert_in_range(delay_after(fixture, 1), WANTED_MS / 2, 3 * WANTED_MS / 2);
}

static void only_holders_are_picked_to_be_sent_first(void **state)
{
	struct fixture *fixture = *state;
	struct lease_setup lease =
		lease_in(fixture, add_job(fixture, (struct job_setup){0}), 5, LEASE_RUNNING);
	struct wire_request requests[] = {
		checkin_request(fixture, 1),
		{.header.type = WIRE_CHECKIN}, /* answered before the others are looked up */
		lease_request(WIRE_PING, HOLDER, lease.token),
		lease_request(WIRE_PING, HOLDER, (struct lease_token){5, 0}),
		checkin_request(fixture, HOLDER),
	};
	uint8_t payloads[5][WIRE_PAYLOAD_MAX];
	struct datagram burst[5];

	put_lease(fixture, HOLDER, lease);
	for (size_t i = 0; i < 5; i++)
		burst[i] = (struct datagram){payloads[i],
		                             wire_request_write(&requests[i], 100, payloads[i]),
		                             fixture->source};
	assert_int_equal(
		answer_requests(fixture->answerers[0], burst, 5, &numbered_paths, fixture->now),
		1 << 2 | 1 << 4);
	assert_int_equal(
		answer_requests(fixture->answerers[0], burst, 5, &numbered_paths, fixture->now), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_rush_for_seats_leaves_holders_room_to_report),
		fixture_test(delays_grow_while_the_ring_is_full_and_then_recover),
		fixture_test(a_flood_of_one_request_takes_little_of_the_ring),
		fixture_test(a_flood_at_a_full_ring_lengthens_nobody_elses_delay),
		fixture_test(only_holders_are_picked_to_be_sent_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
