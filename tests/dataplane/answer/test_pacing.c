#include "tests/dataplane/answer/stage.h"

#define DRAWS 10000
#define BINS 10

/* The delays must cover half to one and a half times the mean, evenly. */
static void assert_spread(struct stage *stage, enum wait_reason reason, uint32_t mean)
{
	unsigned bins[BINS] = {0};

	for (uint32_t device = 0; device < DRAWS; device++) {
		assert_int_equal(check_in(stage, device), WIRE_WAIT);
		assert_int_equal(stage->reply.wait.reason, reason);
		assert_in_range(stage->reply.wait.delay_ms, mean / 2, mean / 2 + mean - 1);
		bins[(stage->reply.wait.delay_ms - mean / 2) * BINS / mean]++;
	}
	for (size_t bin = 0; bin < BINS; bin++)
		assert_in_range(bins[bin], 0.85 * DRAWS / BINS, 1.15 * DRAWS / BINS);
}

static void a_fleet_with_no_work_spreads_over_the_long_delay(void **state)
{
	assert_spread(*state, WAIT_NO_WORK, IDLE_MS);
}

static void only_devices_that_a_full_round_could_use_come_back_soon(void **state)
{
	struct stage *stage = *state;

	add_job(stage, (struct job_setup){.min_ram = 4});
	plan_set_terms(stage->plan->funded, 0, 1, false);
	assert_spread(stage, WAIT_WANTED, WANTED_MS);
	stage->values[1] = 2;
	assert_spread(stage, WAIT_NO_WORK, IDLE_MS);
}

static void workers_with_one_seed_jitter_differently(void **state)
{
	struct stage *stage = *state;
	uint32_t first;

	check_in(stage, 1);
	first = stage->reply.wait.delay_ms;
	stage->worker = 1;
	check_in(stage, 1);
	assert_int_not_equal(stage->reply.wait.delay_ms, first);
}

static void the_longest_delay_does_not_wrap(void **state)
{
	struct stage *stage = *state;

	stage->plan->idle_delay_ms = UINT32_MAX;
	for (uint32_t device = 0; device < 100; device++) {
		check_in(stage, device);
		assert_in_range(stage->reply.wait.delay_ms, UINT32_MAX / 4, UINT32_MAX);
	}
}

/* Returns the mean delay of the last burst. */
static uint32_t send_bursts(struct stage *stage, unsigned bursts, size_t size)
{
	uint8_t payloads[BURST_MAX][WIRE_PAYLOAD_MAX];
	struct wire_request request = checkin_request(stage, 1);
	struct datagram burst[BURST_MAX] = {0};
	uint32_t total = 0;

	while (bursts-- > 0) {
		for (size_t i = 0; i < size; i++)
			burst[i] = (struct datagram){
				.payload = payloads[i],
				.size = wire_request_write(&request, 0, payloads[i])};
		answer_requests(stage->answerers[0], burst, size, &numbered_paths, stage->now);
	}
	for (size_t i = 0; i < size; i++) {
		assert_int_equal(wire_reply_read(payloads[i], burst[i].size, &stage->reply),
		                 WIRE_VALID);
		total += stage->reply.wait.delay_ms / size;
	}
	return total;
}

static void delays_grow_while_requests_queue_and_then_recover(void **state)
{
	struct stage *stage = *state;

	assert_in_range(send_bursts(stage, 100, BURST_MAX), IDLE_MS * 0.8, IDLE_MS * 1.2);
	assert_in_range(send_bursts(stage, 10000, BURST_MAX), IDLE_MS * 6, IDLE_MS * 10);
	assert_in_range(send_bursts(stage, 10, BURST_MAX - 1), IDLE_MS * 0.8, IDLE_MS * 1.2);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		stage_test(a_fleet_with_no_work_spreads_over_the_long_delay),
		stage_test(only_devices_that_a_full_round_could_use_come_back_soon),
		stage_test(workers_with_one_seed_jitter_differently),
		stage_test(the_longest_delay_does_not_wrap),
		stage_test(delays_grow_while_requests_queue_and_then_recover),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
