#include "tests/dataplane/answer/fixture.h"

#include "shm/base/device_hash.h"

static struct waiting_device in_room(const struct fixture *fixture, uint32_t device)
{
	struct device_id id = id_of(device);
	struct waiting_device found = {0};

	waiting_room_find(fixture->rules.room, &id, device_hash(fixture->shm->hash_seed, &id),
	                  &found);
	return found;
}

static int check_in_for(struct fixture *fixture, uint32_t device, uint32_t stay_ms)
{
	struct wire_request request = checkin_request(fixture, device);

	request.checkin.stay_ms = stay_ms;
	return send_request(fixture, request);
}

/* Device 1, to a job that needs 4 of ram and has a private constraint and no budget. */
static uint32_t bind_device(struct fixture *fixture)
{
	uint32_t job;

	go_offline(fixture, 1000);
	add_job(fixture, (struct job_setup){0});
	job = add_job(fixture,
	              (struct job_setup){.min_ram = 4, .constraint = {(uint8_t[]){1, 2}, 2}});
	fixture->listings[job]->budget = 0;
	put_lease(fixture, 1, lease_in(fixture, job, 5, LEASE_BINDING));
	return job;
}

static void a_device_that_can_stay_waits_to_be_bound(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, 1000);
	add_job(fixture, (struct job_setup){0});
	assert_int_equal(check_in(fixture, 1), WIRE_WAIT);
	assert_int_equal(fixture->reply.wait.reason, WAIT_WANTED);
	assert_int_equal(in_room(fixture, 1).expires, fixture->now + WAITING_TTL_MS);

	fixture->now += 100;
	fixture->values[1] = 16;
	assert_int_equal(check_in_for(fixture, 1, 3000), WIRE_WAIT);
	assert_int_equal(in_room(fixture, 1).expires, fixture->now + 3000);
	assert_true(in_room(fixture, 1).profile.values[1] == 16);
}

static void a_device_heard_by_two_workers_waits_once_as_it_last_was(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, 1000);
	check_in(fixture, 1);
	fixture->now++;
	fixture->worker = 1;
	fixture->values[1] = 16;
	check_in(fixture, 1);
	assert_int_equal(waiting_room_count(fixture->rules.room, fixture->now), 1);
	assert_true(in_room(fixture, 1).profile.values[1] == 16);
	assert_int_equal(waiting_room_count(fixture->rules.room, fixture->now + WAITING_TTL_MS), 0);
}

static void a_waiting_device_is_asked_back_before_it_lapses(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, 1000);
	add_job(fixture, (struct job_setup){.min_ram = 8});
	fixture->plan->wanted_delay_ms = fixture->plan->idle_delay_ms = 10 * WAITING_TTL_MS;
	for (uint32_t device = 0; device < 500; device++) {
		fixture->values[1] = 8;
		check_in(fixture, device);
		assert_in_range(fixture->reply.wait.delay_ms, 1, WAITING_TTL_MS / 2);
		fixture->values[1] = 2;
		check_in(fixture, device);
		assert_in_range(fixture->reply.wait.delay_ms, 1, WAITING_TTL_MS * 3 / 4);
	}
}

static void a_device_that_cannot_stay_is_matched_at_once(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, 1000);
	add_job(fixture, (struct job_setup){0});
	assert_int_equal(check_in_for(fixture, 1, 0), WIRE_OFFER);
	assert_int_equal(check_in_for(fixture, 1, WANTED_MS), WIRE_OFFER);
	assert_int_equal(in_room(fixture, 1).seen, 0);
}

static void a_device_that_can_no_longer_stay_stops_waiting(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, 1000);
	check_in(fixture, 1);
	fixture->now++;
	fixture->worker = 1;
	check_in_for(fixture, 1, 0);
	assert_int_equal(waiting_room_count(fixture->rules.room, fixture->now), 0);
}

static void a_bound_device_is_offered_its_job_alone(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = bind_device(fixture);
	int64_t first_offer = fixture->now;
	struct kept_offer offer = get_offer(fixture, 1);

	assert_int_equal(fixture->reply.offer.count, 1);
	assert_int_equal(offer.job, job);
	assert_int_equal(offer.constraint_size, 2);
	fixture->now += 100;
	assert_int_equal(job_offered(fixture, 1), job);
	assert_int_equal(newest_of(fixture, 1)->heard, first_offer);
	assert_int_equal(in_room(fixture, 1).seen, fixture->now);

	assert_int_equal(send_request(fixture, accept_request(fixture, 1, &offer)), 0);
	assert_int_equal(only_event(fixture).accept.turn, 0);
}

static void a_binding_is_not_offered_until_the_offer_fits(void **state)
{
	struct fixture *fixture = *state;

	bind_device(fixture);
	fixture->pad_to = 0;
	assert_int_equal(check_in(fixture, 1), WIRE_RETRY);
	assert_int_equal(newest_of(fixture, 1)->heard, 0);
}

static void a_bindings_token_opens_nothing(void **state)
{
	struct fixture *fixture = *state;
	struct lease_token token = lease_in(fixture, bind_device(fixture), 5, LEASE_BINDING).token;

	assert_gone(fixture, lease_request(WIRE_PING, 1, token), GONE_UNKNOWN);
	assert_gone(fixture, lease_request(WIRE_REPORT, 1, token), GONE_UNKNOWN);
}

static void the_cursor_declines_its_own_binding_and_no_other(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = bind_device(fixture);
	struct wire_request request = checkin_request(fixture, 1);
	struct event event;

	get_offer(fixture, 1);
	request.checkin.cursor = fixture->reply.offer.cursor;
	assert_int_equal(send_request(fixture, request), WIRE_WAIT);
	assert_in_range(fixture->reply.wait.delay_ms, 1, WANTED_MS);
	event = only_event(fixture);
	assert_int_equal(event.kind, EVENT_DECLINE);
	assert_int_equal(event.decline.serial, 5);
	assert_true(event.decline.unwilling);
	assert_false(answerer_expects_answers(fixture->answerers[0]));

	put_lease(fixture, 1, tombstone_in(job, 5, GONE_DECLINED));
	put_lease(fixture, 1, lease_in(fixture, 1, 6, LEASE_BINDING));
	assert_int_equal(send_request(fixture, request), WIRE_OFFER);
}

static void a_bound_device_is_judged_by_its_newest_attributes(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = bind_device(fixture);

	fixture->values[1] = 4;
	assert_int_equal(job_offered(fixture, 1), job);
	fixture->values[1] = 3;
	assert_int_equal(check_in(fixture, 1), WIRE_WAIT);
	assert_false(only_event(fixture).decline.unwilling);
	assert_true(in_room(fixture, 1).profile.values[1] == 3);

	/* What was the job's last choice now stands for a group's narrower one. */
	add_choice(fixture, job, 2);
	assert_int_equal(job_offered(fixture, 1), job);
}

static void leave_ends_the_wait_and_any_binding(void **state)
{
	struct fixture *fixture = *state;
	struct lease_token none = {0};

	bind_device(fixture);
	check_in(fixture, 1);
	check_in(fixture, 2);
	assert_int_equal(waiting_room_count(fixture->rules.room, fixture->now), 2);
	assert_int_equal(send_request(fixture, lease_request(WIRE_LEAVE, 2, none)), WIRE_OK);
	assert_int_equal(send_request(fixture, lease_request(WIRE_LEAVE, 1, none)), 0);
	assert_int_equal(only_event(fixture).kind, EVENT_LEAVE);
	assert_int_equal(waiting_room_count(fixture->rules.room, fixture->now), 0);
}

static void a_full_room_counts_evictions_and_admits_newcomers(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, 1000);
	for (uint32_t device = 0; device < 5000; device++) {
		check_in(fixture, device);
		assert_true(in_room(fixture, device).expires > fixture->now);
	}
	assert_in_range(shm_count(fixture->shm, COUNT_EVICTIONS), 4000, 5000);
	assert_int_equal(shm_count(fixture->shm, COUNT_EVICTIONS),
	                 5000 - waiting_room_count(fixture->rules.room, fixture->now));
}

static void go_offline_with_stand_ins(struct fixture *fixture)
{
	fixture->rules.has_stand_ins = true;
	go_offline(fixture, 1000);
}

static void the_room_says_when_a_device_is_due_and_how_it_came_before(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, 1000);
	check_in(fixture, 1);
	assert_int_equal(in_room(fixture, 1).appointment.punctuality, PUNCTUALITY_UNPROVEN);
	assert_int_equal(in_room(fixture, 1).appointment.delay_ms, fixture->reply.wait.delay_ms);
	fixture->now += fixture->reply.wait.delay_ms + LATE_MS;
	check_in(fixture, 1);
	assert_int_equal(in_room(fixture, 1).appointment.punctuality, PUNCTUALITY_LATE);
	fixture->now += fixture->reply.wait.delay_ms + LATE_MS - 1;
	check_in(fixture, 1);
	assert_int_equal(in_room(fixture, 1).appointment.punctuality, PUNCTUALITY_ON_TIME);
}

static void a_device_stands_in_once_it_is_due_however_often_it_asks(void **state)
{
	struct fixture *fixture = *state;

	go_offline_with_stand_ins(fixture);

	uint32_t job = add_job(fixture, (struct job_setup){0});

	fixture->listings[job]->budget = 0;
	assert_int_equal(check_in(fixture, 1), WIRE_WAIT);

	int64_t due = fixture->now + fixture->reply.wait.delay_ms;

	job = add_job(fixture, (struct job_setup){0});
	while (++fixture->now < due) {
		assert_int_equal(check_in(fixture, 1), WIRE_WAIT);
		assert_int_equal(fixture->now + fixture->reply.wait.delay_ms, due);
	}
	assert_int_equal(job_offered(fixture, 1), job);
	assert_true(in_room(fixture, 1).expires > fixture->now);
}

static void an_accept_says_whether_its_device_can_wait(void **state)
{
	struct fixture *fixture = *state;

	go_offline_with_stand_ins(fixture);
	add_job(fixture, (struct job_setup){0});

	struct kept_offer offer = get_offer(fixture, 1);

	send_request(fixture, accept_request(fixture, 1, &offer));
	assert_true(only_event(fixture).accept.can_wait);
	fixture->plan->wanted_delay_ms = UINT32_MAX;
	offer = get_offer(fixture, 2);
	send_request(fixture, accept_request(fixture, 2, &offer));
	assert_false(only_event(fixture).accept.can_wait);
}

static void a_bound_device_is_offered_a_job_ahead_once(void **state)
{
	struct fixture *fixture = *state;

	fixture->rules.has_stand_ins = true;

	uint32_t own = bind_device(fixture);

	assert_int_equal(job_offered(fixture, 1), own - 1);
	assert_int_not_equal(fixture->reply.offer.cursor, 0);
	assert_int_equal(job_offered(fixture, 1), own);
}

static void a_bound_device_is_offered_no_job_behind(void **state)
{
	struct fixture *fixture = *state;

	go_offline_with_stand_ins(fixture);

	uint32_t own = add_job(fixture, (struct job_setup){0});

	add_job(fixture, (struct job_setup){0});
	plan_set_boxes(fixture->plan->funded, 0, 1, false);
	put_lease(fixture, 1, lease_in(fixture, own, 5, LEASE_BINDING));
	assert_int_equal(job_offered(fixture, 1), own);
}

static void the_leave_of_a_device_that_has_served_is_passed_on(void **state)
{
	struct fixture *fixture = *state;

	go_offline(fixture, 1000);
	put_lease(fixture, 1,
	          tombstone_in(add_job(fixture, (struct job_setup){0}), 5, GONE_FAILED));
	assert_int_equal(
		send_request(fixture, lease_request(WIRE_LEAVE, 1, (struct lease_token){0})), 0);
	assert_int_equal(only_event(fixture).kind, EVENT_LEAVE);
}

static void a_holders_leave_that_names_no_lease_is_not(void **state)
{
	struct fixture *fixture = *state;
	struct lease_token none = {0};

	go_offline(fixture, 1000);
	put_lease(fixture, 1,
	          lease_in(fixture, add_job(fixture, (struct job_setup){0}), 5, LEASE_RUNNING));
	assert_int_equal(send_request(fixture, lease_request(WIRE_LEAVE, 1, none)), WIRE_OK);
	assert_int_equal(events_queued(fixture), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_device_that_can_stay_waits_to_be_bound),
		fixture_test(a_device_heard_by_two_workers_waits_once_as_it_last_was),
		fixture_test(a_waiting_device_is_asked_back_before_it_lapses),
		fixture_test(a_device_that_cannot_stay_is_matched_at_once),
		fixture_test(a_device_that_can_no_longer_stay_stops_waiting),
		fixture_test(a_bound_device_is_offered_its_job_alone),
		fixture_test(a_binding_is_not_offered_until_the_offer_fits),
		fixture_test(a_bindings_token_opens_nothing),
		fixture_test(the_cursor_declines_its_own_binding_and_no_other),
		fixture_test(a_bound_device_is_judged_by_its_newest_attributes),
		fixture_test(leave_ends_the_wait_and_any_binding),
		fixture_test(the_room_says_when_a_device_is_due_and_how_it_came_before),
		fixture_test(a_device_stands_in_once_it_is_due_however_often_it_asks),
		fixture_test(an_accept_says_whether_its_device_can_wait),
		fixture_test(a_bound_device_is_offered_a_job_ahead_once),
		fixture_test(a_bound_device_is_offered_no_job_behind),
		fixture_test(the_leave_of_a_device_that_has_served_is_passed_on),
		fixture_test(a_holders_leave_that_names_no_lease_is_not),
		fixture_test(a_full_room_counts_evictions_and_admits_newcomers),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
