/* The state machine, up to the answer to its ACCEPT. */
#include "tests/tools/libmuster/script.h"

#include <errno.h>

#define HOUR_MS 3600000

static void reply_pad(struct script *script, uint16_t size)
{
	reply_with(script, WIRE_RETRY, (struct wire_reply){.retry.pad_to = size});
}

static void it_learns_the_list_and_sends_only_public_values(void **state)
{
	struct script *script = *state;
	const struct wire_profile *sent = &script->request.profile;

	assert_int_equal(muster_profile_add_runtime(script->profile, "wasm"), 0);
	assert_int_equal(muster_profile_add_runtime(script->profile, "WASM"), 0);
	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(sent->attribute_list, 0);
	assert_int_equal(script->size, WIRE_LIST_REQUEST_SIZE);
	assert_null(muster_session_attribute(script->session, 0));

	reply_list(script, NUMBERS_LIST(5, 3, "size", "ram", "os"));
	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(script->pause, 0);
	assert_in_range(script->size, 67, 100);
	assert_int_equal(sent->attribute_list, 5);
	assert_true(isnan(wire_profile_value(sent, 0)));
	assert_true(wire_profile_value(sent, 1) == 8);
	assert_true(isnan(wire_profile_value(sent, 2)));
	assert_int_equal(sent->runtime_count, 1);
	assert_int_equal(wire_profile_runtime(sent, 0), runtime_code("wasm"));
	assert_string_equal(muster_session_attribute(script->session, 2), "os");
	assert_null(muster_session_attribute(script->session, 3));
}

static void a_list_that_changes_under_an_accept_costs_no_ticket(void **state)
{
	struct script *script = *state;

	reach_accept(script);
	reply_list(script, NUMBERS_LIST(6, 1, "ram"));
	expect_request(script, WIRE_ACCEPT);
	assert_int_equal(script->request.profile.attribute_list, 6);
	assert_true(wire_profile_value(&script->request.profile, 0) == 8);
	assert_int_equal(script->request.accept.ticket.data[WIRE_TICKET_MAX - 1], 1);
}

static void it_pads_as_asked_until_it_is_told_to_wait(void **state)
{
	struct script *script = *state;

	expect_request(script, WIRE_CHECKIN);
	reply_pad(script, 640);
	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(script->size, 640);
	reply_pad(script, UINT16_MAX);
	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(script->size, WIRE_PAYLOAD_MAX);
	reply_wait(script, 4000, WAIT_NO_WORK);
	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(script->pause, 4000);
	assert_int_equal(script->size, WIRE_LIST_REQUEST_SIZE);
}

static void endless_retries_do_not_spin_it(void **state)
{
	struct script *script = *state;

	for (uint32_t i = 0; i < 300; i++) {
		expect_request(script, WIRE_CHECKIN);
		assert_int_equal(script->pause >= 150, i > 3);
		reply_list(script, NUMBERS_LIST(1 + i % 2, 1, "ram"));
	}
}

static void silence_draws_the_same_request_ever_less_often(void **state)
{
	struct script *script = *state;
	uint32_t serial;

	expect_request(script, WIRE_CHECKIN);
	serial = script->request.header.serial;
	for (int i = 0; i < 300; i++) {
		int64_t mean = INT64_C(300) << (i < 5 ? i : 5);

		expect_request(script, WIRE_CHECKIN);
		assert_int_equal(script->request.header.serial, serial);
		assert_in_range(script->pause, mean / 2, mean * 3 / 2);
	}
}

static void no_reply_silences_it_for_long(void **state)
{
	struct script *script = *state;

	expect_request(script, WIRE_CHECKIN);
	reply_wait(script, UINT32_MAX, WAIT_NO_WORK);
	expect_request(script, WIRE_CHECKIN);
	assert_in_range(script->pause, HOUR_MS / 2, HOUR_MS * 3 / 2);
	reply_offer(script, "n", 0, UINT32_MAX);
	expect_request(script, WIRE_CHECKIN);
	assert_in_range(script->pause, HOUR_MS / 2, HOUR_MS * 3 / 2);
	reach_accept(script);
	reply_hold(script, UINT32_MAX);
	expect_request(script, WIRE_PING);
	assert_in_range(script->pause, HOUR_MS / 2, HOUR_MS * 3 / 2);
}

static void it_takes_the_first_job_whose_constraint_it_meets(void **state)
{
	struct script *script = *state;

	expect_request(script, WIRE_CHECKIN);
	reply_offer(script, "nnyy", 40, 500);
	expect_request(script, WIRE_ACCEPT);
	assert_int_equal(script->pause, 0);
	assert_int_equal(script->request.accept.job, 3);
	assert_int_equal(script->request.accept.round, 3);
	assert_int_equal(script->request.accept.ticket.size, WIRE_TICKET_MAX);
	assert_int_equal(script->request.accept.ticket.data[0], 3);
}

static void expect_cursor(struct script *script, uint32_t cursor, int64_t pause)
{
	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(script->request.checkin.cursor, cursor);
	assert_int_equal(script->pause, pause);
	assert_int_equal(script->size == WIRE_PAYLOAD_MAX, cursor != 0);
}

static void it_follows_the_cursor_to_the_end_and_then_rests(void **state)
{
	struct script *script = *state;

	expect_cursor(script, 0, 0);
	reply_offer(script, "nn", 40, 500);
	expect_cursor(script, 40, 0);
	reply_wait(script, 70, WAIT_BUSY);
	expect_cursor(script, 40, 70);
	reply_offer(script, "n", 0, 500);
	expect_cursor(script, 0, 500);
	reply_offer(script, "n", 41, 500);
	expect_cursor(script, 41, 0);
	/* A reason from a later version. */
	reply_wait(script, 90, WAIT_BUSY + 1);
	expect_cursor(script, 0, 90);
}

static void a_missed_seat_sends_it_back_to_seeking(void **state)
{
	struct script *script = *state;

	reach_accept(script);
	assert_int_equal(reply_gone(script, GONE_FULL), MUSTER_EVENT_MISSED);
	assert_string_equal(muster_device_reason(script->device), "full");
	expect_request(script, WIRE_CHECKIN);
	assert_in_range(script->pause, 50, 150);
}

static void only_the_reply_to_the_request_in_hand_counts(void **state)
{
	struct script *script = *state;
	struct wire_header *header = &script->request.header;

	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(
		muster_device_receive(script->device, script->now, script->datagram, script->size),
		MUSTER_EVENT_IGNORED);
	assert_null(muster_datagram_device(script->datagram, script->size));
	assert_int_equal(reply_assign(script, 1000, 0), MUSTER_EVENT_IGNORED);
	assert_int_equal(reply_gone(script, GONE_FULL), MUSTER_EVENT_IGNORED);
	assert_int_equal(reply_ok(script, 1), MUSTER_EVENT_IGNORED);
	assert_int_equal(reply_with(script, 0xc0, (struct wire_reply){0}), MUSTER_EVENT_IGNORED);
	header->device.bytes[0] ^= 1;
	assert_int_equal(reply_offer(script, "y", 0, 0), MUSTER_EVENT_IGNORED);
	header->device.bytes[0] ^= 1;
	assert_int_equal(reply_wait(script, 10, WAIT_WANTED), MUSTER_EVENT_PROGRESS);
	assert_int_equal(reply_offer(script, "y", 0, 0), MUSTER_EVENT_IGNORED);
	/* The next request's serial, before that has been sent. */
	header->serial++;
	assert_int_equal(reply_offer(script, "y", 0, 0), MUSTER_EVENT_IGNORED);
}

static void it_echoes_the_servers_clock_and_tells_its_own_stay(void **state)
{
	struct script *script = *state;

	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(script->request.header.clock, 0);
	assert_int_equal(script->request.checkin.stay_ms, STAY_UNLIMITED);
	muster_device_stay_until(script->device, script->now + 8000);
	for (uint32_t i = 0; i < 2; i++) {
		reply_wait(script, 5000, WAIT_NO_WORK);
		expect_request(script, WIRE_CHECKIN);
		assert_int_equal(script->request.header.clock, 100);
		assert_int_equal(script->request.checkin.stay_ms, i == 0 ? 3000 : 0);
	}
}

static void a_refusal_stops_it(void **state)
{
	struct script *script = *state;
	struct wire_reply refused = {.refused = {REFUSED_VERSION, 2, 3}};

	expect_request(script, WIRE_CHECKIN);
	assert_int_equal(reply_with(script, WIRE_REFUSED, refused), MUSTER_EVENT_REFUSED);
	assert_string_equal(muster_device_reason(script->device), "version");
	expect_idle(script);
}

static void calls_out_of_turn_and_bad_values_are_refused(void **state)
{
	struct script *script = *state;
	char name[ATTRIBUTE_NAME_MAX + 2] = {0};

	assert_int_equal(muster_device_join(script->device, 0), -EBUSY);
	assert_int_equal(muster_device_resume(script->device, 0, script->datagram), -EBUSY);
	assert_int_equal(muster_device_report(script->device, 0, MUSTER_DONE), -EINVAL);
	assert_int_equal(muster_device_set_speed(script->device, -1), -EINVAL);
	assert_int_equal(muster_profile_set_public(script->profile, "", 1), -EINVAL);
	assert_int_equal(muster_profile_set_public(script->profile, "ram", INFINITY), -EINVAL);
	for (int i = 0; i <= WIRE_RUNTIMES_MAX; i++) {
		name[0] = (char)('a' + i / 10);
		name[1] = (char)('0' + i % 10);
		assert_int_equal(muster_profile_add_runtime(script->profile, name),
		                 i < WIRE_RUNTIMES_MAX ? 0 : -E2BIG);
	}
	memset(name, 'n', ATTRIBUTE_NAME_MAX + 1);
	assert_int_equal(muster_profile_set_private(script->profile, name, 1), -EINVAL);
	assert_int_equal(muster_profile_set_private(script->profile, name + 1, 1), 0);
	reach_task(script, 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		script_test(it_learns_the_list_and_sends_only_public_values),
		script_test(a_list_that_changes_under_an_accept_costs_no_ticket),
		script_test(it_pads_as_asked_until_it_is_told_to_wait),
		script_test(endless_retries_do_not_spin_it),
		script_test(silence_draws_the_same_request_ever_less_often),
		script_test(no_reply_silences_it_for_long),
		script_test(it_takes_the_first_job_whose_constraint_it_meets),
		script_test(it_follows_the_cursor_to_the_end_and_then_rests),
		script_test(a_missed_seat_sends_it_back_to_seeking),
		script_test(only_the_reply_to_the_request_in_hand_counts),
		script_test(it_echoes_the_servers_clock_and_tells_its_own_stay),
		script_test(a_refusal_stops_it),
		script_test(calls_out_of_turn_and_bad_values_are_refused),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
