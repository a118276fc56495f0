/* Past capacity, holders come first, and the rest are put off for longer. */
#include "tests/dataplane/answer/fixture.h"

#define HOLDER 7

static struct wire_request rush_for_seats(struct fixture *fixture)
{
	uint32_t job = add_job(fixture, (struct job_setup){0});
	static struct kept_offer offer;

	offer = get_offer(fixture, 1);
	put_lease(fixture, HOLDER, lease_in(fixture, job, 5, LEASE_RUNNING));
	fixture->pad_to = 0;
	while (send_request(fixture, accept_request(fixture, 1, &offer)) == 0)
		continue;
	assert_int_equal(fixture->reply.wait.reason, WAIT_BUSY);
	return accept_request(fixture, 1, &offer);
}

static void a_rush_for_seats_leaves_holders_room_to_report(void **state)
{
	struct fixture *fixture = *state;
	struct wire_request accept = rush_for_seats(fixture);
	struct lease_token lease = newest_of(fixture, HOLDER)->token;

	for (size_t i = 0; i < CHANNEL_EVENTS / 4; i++) {
		assert_int_equal(
			send_request(fixture, lease_request(i % 2 == 0 ? WIRE_REPORT : WIRE_LEAVE,
		                                            HOLDER, lease)),
			0);
		assert_int_equal(send_request(fixture, accept), WIRE_WAIT);
	}
	assert_int_equal(events_queued(fixture), CHANNEL_EVENTS);
	assert_int_equal(send_request(fixture, lease_request(WIRE_REPORT, HOLDER, lease)),
	                 WIRE_WAIT);
	assert_int_equal(send_request(fixture, lease_request(WIRE_PING, HOLDER, lease)),
	                 WIRE_ASSIGN);
}

static uint32_t delay_after(struct fixture *fixture, struct wire_request request, size_t repeats)
{
	while (repeats-- > 0)
		assert_int_equal(send_request(fixture, request), WIRE_WAIT);
	return fixture->reply.wait.delay_ms;
}

static void delays_grow_while_the_ring_is_full_and_then_recover(void **state)
{
	struct fixture *fixture = *state;
	struct wire_request accept = rush_for_seats(fixture);

	assert_in_range(delay_after(fixture, accept, 100), WANTED_MS / 2, 3 * WANTED_MS / 2);
	assert_in_range(delay_after(fixture, accept, 100000), 4 * WANTED_MS, 12 * WANTED_MS);
	fixture->now += 5000;
	assert_in_range(delay_after(fixture, accept, 1), WANTED_MS / 2, 3 * WANTED_MS / 2);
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
		fixture_test(only_holders_are_picked_to_be_sent_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
