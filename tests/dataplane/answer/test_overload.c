/* Past capacity, holders come first, and the rest are put off for longer. */
#include "tests/dataplane/answer/stage.h"

#define HOLDER 7

static struct wire_request rush_for_seats(struct stage *stage)
{
	uint32_t job = add_job(stage, (struct job_setup){0});
	static struct kept_offer offer;

	offer = get_offer(stage, 1);
	put_lease(stage, HOLDER, lease_in(stage, job, 5, LEASE_RUNNING));
	stage->pad_to = 0;
	while (send_request(stage, accept_request(stage, 1, &offer)) == 0)
		continue;
	assert_int_equal(stage->reply.wait.reason, WAIT_BUSY);
	return accept_request(stage, 1, &offer);
}

static void a_rush_for_seats_leaves_holders_room_to_report(void **state)
{
	struct stage *stage = *state;
	struct wire_request accept = rush_for_seats(stage);
	struct lease_token lease = entry_of(stage, HOLDER)->leases[0].token;

	for (size_t i = 0; i < CHANNEL_EVENTS / 4; i++) {
		assert_int_equal(
			send_request(stage, lease_request(i % 2 == 0 ? WIRE_REPORT : WIRE_LEAVE,
		                                          HOLDER, lease)),
			0);
		assert_int_equal(send_request(stage, accept), WIRE_WAIT);
	}
	assert_int_equal(events_queued(stage), CHANNEL_EVENTS);
	assert_int_equal(send_request(stage, lease_request(WIRE_REPORT, HOLDER, lease)), WIRE_WAIT);
	assert_int_equal(send_request(stage, lease_request(WIRE_PING, HOLDER, lease)), WIRE_ASSIGN);
}

static uint32_t delay_after(struct stage *stage, struct wire_request request, size_t repeats)
{
	while (repeats-- > 0)
		assert_int_equal(send_request(stage, request), WIRE_WAIT);
	return stage->reply.wait.delay_ms;
}

static void delays_grow_while_the_ring_is_full_and_then_recover(void **state)
{
	struct stage *stage = *state;
	struct wire_request accept = rush_for_seats(stage);

	assert_in_range(delay_after(stage, accept, 100), WANTED_MS / 2, 3 * WANTED_MS / 2);
	assert_in_range(delay_after(stage, accept, 100000), 4 * WANTED_MS, 12 * WANTED_MS);
	stage->now += 5000;
	assert_in_range(delay_after(stage, accept, 1), WANTED_MS / 2, 3 * WANTED_MS / 2);
}

static void only_holders_are_picked_to_be_sent_first(void **state)
{
	struct stage *stage = *state;
	struct device_lease lease =
		lease_in(stage, add_job(stage, (struct job_setup){0}), 5, LEASE_RUNNING);
	struct wire_request requests[] = {
		checkin_request(stage, 1),
		{.header.type = WIRE_CHECKIN}, /* answered before the others are looked up */
		lease_request(WIRE_PING, HOLDER, lease.token),
		lease_request(WIRE_PING, HOLDER, (struct lease_token){5, 0}),
		checkin_request(stage, HOLDER),
	};
	uint8_t payloads[5][WIRE_PAYLOAD_MAX];
	struct datagram burst[5];

	put_lease(stage, HOLDER, lease);
	for (size_t i = 0; i < 5; i++)
		burst[i] = (struct datagram){payloads[i],
		                             wire_request_write(&requests[i], 100, payloads[i]),
		                             stage->source};
	assert_int_equal(
		answer_requests(stage->answerers[0], burst, 5, &numbered_paths, stage->now),
		1 << 2 | 1 << 4);
	assert_int_equal(
		answer_requests(stage->answerers[0], burst, 5, &numbered_paths, stage->now), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		stage_test(a_rush_for_seats_leaves_holders_room_to_report),
		stage_test(delays_grow_while_the_ring_is_full_and_then_recover),
		stage_test(only_holders_are_picked_to_be_sent_first),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
