#include "tests/dataplane/answer/fixture.h"

#include "dataplane/wire/proof.h"

static void an_accept_goes_to_the_control_thread_and_comes_back_assigned(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(
		fixture,
		(struct job_setup){.gang_size = 4, .heartbeat_ms = 30000, .payload = "model-v7"});
	struct kept_offer offer = get_offer(fixture, 1);
	struct lease_setup lease = lease_in(fixture, job, 5, LEASE_RUNNING);
	struct proof proof = {.claim = {.job = job, .round = 1, .seat = 9, .attempt = 2, id_of(1)}};
	struct wire_assign assign = {lease.token, job, 1, 9, 2, 2, 1, 4, 599750, 30000};
	struct event event;

	fixture->now += 250;
	fixture->pad_to = 0;
	assert_int_equal(send_request(fixture, accept_request(fixture, 1, &offer)), 0);
	assert_true(answerer_expects_answers(fixture->answerers[0]));
	event = only_event(fixture);
	assert_int_equal(event.kind, EVENT_ACCEPT);
	assert_memory_equal(&event.address, &fixture->source, sizeof(event.address));
	assert_int_equal(event.accept.offer_age_ms, 250);
	assert_true(event.accept.profile.values[1] == 8);

	lease.seat = 9;
	lease.attempt = 2;
	put_lease(fixture, 1, lease);
	assert_int_equal(decide(fixture, &event, (struct answer){OUTCOME_SEATED, .serial = 5}),
	                 WIRE_ASSIGN);
	assert_int_equal(fixture->path.bytes[0], 1);
	assert_int_equal(fixture->reply.header.serial, 1001);
	assert_memory_equal(&fixture->reply.assign, &assign, sizeof(assign));
	assert_memory_equal(fixture->reply.payload.data, "model-v7", 8);
	proof_sign(&proof, fixture->listings[job]->key);
	assert_memory_equal(fixture->reply.proof.data, &proof, sizeof(proof));
	assert_false(answerer_expects_answers(fixture->answerers[0]));
}

static int accept_decided_as(struct fixture *fixture, struct answer answer)
{
	struct kept_offer offer = get_offer(fixture, 1);
	struct event event;

	send_request(fixture, accept_request(fixture, 1, &offer));
	event = only_event(fixture);
	return decide(fixture, &event, answer);
}

static void each_decision_has_its_reply(void **state)
{
	struct fixture *fixture = *state;

	add_job(fixture, (struct job_setup){0});
	assert_int_equal(
		accept_decided_as(fixture, (struct answer){OUTCOME_GONE, .reason = GONE_FULL}),
		WIRE_GONE);
	assert_int_equal(fixture->reply.gone.reason, GONE_FULL);
	assert_int_equal(accept_decided_as(fixture, (struct answer){.outcome = OUTCOME_BUSY}),
	                 WIRE_WAIT);
	assert_int_equal(fixture->reply.wait.reason, WAIT_BUSY);

	/* The lease ended before the worker came to tell of it. */
	put_lease(fixture, 1, tombstone_in(1, 5, GONE_ROUND_CLOSED));
	assert_int_equal(accept_decided_as(fixture, (struct answer){OUTCOME_SEATED, .serial = 5}),
	                 WIRE_GONE);
	assert_int_equal(fixture->reply.gone.reason, GONE_ROUND_CLOSED);
}

static void a_ticket_is_good_only_for_its_device_address_job_and_round(void **state)
{
	struct fixture *fixture = *state;
	struct kept_offer offer;
	struct kept_offer altered;

	add_job(fixture, (struct job_setup){0});
	offer = get_offer(fixture, 1);
	assert_gone(fixture, accept_request(fixture, 2, &offer), GONE_TICKET);
	altered = offer;
	altered.round++;
	assert_gone(fixture, accept_request(fixture, 1, &altered), GONE_TICKET);
	altered = offer;
	altered.job++;
	assert_gone(fixture, accept_request(fixture, 1, &altered), GONE_TICKET);
	fixture->source = address_of(2);
	assert_gone(fixture, accept_request(fixture, 1, &offer), GONE_TICKET);
	assert_int_equal(shm_count(fixture->shm, COUNT_BAD_TICKETS), 4);
}

static void rotate_keys(struct fixture *fixture)
{
	fixture->rules.ticket_keys[++fixture->rules.ticket_key_number % 2][0]++;
	publish(fixture);
}

static void a_ticket_outlives_one_key_rotation_but_not_two(void **state)
{
	struct fixture *fixture = *state;
	struct kept_offer offer;

	add_job(fixture, (struct job_setup){0});
	offer = get_offer(fixture, 1);
	rotate_keys(fixture);
	send_request(fixture, accept_request(fixture, 1, &offer));
	assert_int_equal(only_event(fixture).kind, EVENT_ACCEPT);
	rotate_keys(fixture);
	assert_gone(fixture, accept_request(fixture, 1, &offer), GONE_TICKET);
}

static void a_ticket_expires_even_as_its_clock_wraps(void **state)
{
	struct fixture *fixture = *state;
	struct kept_offer offer;

	add_job(fixture, (struct job_setup){0});
	fixture->now = (INT64_C(1) << 32) - 5;
	offer = get_offer(fixture, 1);
	fixture->now += OFFER_TTL_MS - 1;
	send_request(fixture, accept_request(fixture, 1, &offer));
	assert_int_equal(only_event(fixture).accept.offer_age_ms, OFFER_TTL_MS - 1);
	fixture->now += 1;
	assert_gone(fixture, accept_request(fixture, 1, &offer), GONE_TICKET);
}

static void a_repeated_accept_gets_the_same_lease_from_any_worker(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){0});
	struct kept_offer offer = get_offer(fixture, 1);

	put_lease(fixture, 1, lease_in(fixture, job, 5, LEASE_RUNNING));
	for (fixture->worker = 0; fixture->worker < FIXTURE_WORKERS; fixture->worker++) {
		assert_int_equal(send_request(fixture, accept_request(fixture, 1, &offer)),
		                 WIRE_ASSIGN);
		assert_int_equal(fixture->reply.assign.lease.serial, 5);
		assert_int_equal(newest_of(fixture, 1)->heard, fixture->now);
		assert_int_equal(events_queued(fixture), 0);
		fixture->now += OFFER_TTL_MS;
	}
}

static void a_holder_is_offered_its_own_lease_at_any_address(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job;
	struct lease_setup lease;
	struct kept_offer offer;

	add_job(fixture, (struct job_setup){0});
	job = add_job(fixture,
	              (struct job_setup){.min_ram = 64, .constraint = {(uint8_t[]){1}, 1}});
	lease = lease_in(fixture, job, 5, LEASE_RUNNING);
	lease.turn = 3;
	put_lease(fixture, 1, lease);
	check_in(fixture, 1);
	assert_int_equal(shm_count(fixture->shm, COUNT_ID_CONFLICTS), 0);

	fixture->source = address_of(2);
	offer = get_offer(fixture, 1);
	assert_int_equal(shm_count(fixture->shm, COUNT_ID_CONFLICTS), 1);
	assert_int_equal(offer.job, job);
	assert_int_equal(offer.constraint_size, 0);
	assert_int_equal(fixture->listings[job]->budget, 1000000);
	assert_int_equal(send_request(fixture, accept_request(fixture, 1, &offer)), WIRE_ASSIGN);
	assert_int_equal(fixture->reply.assign.lease.secret, lease.token.secret);
}

static void a_holder_cannot_accept_a_second_job(void **state)
{
	struct fixture *fixture = *state;
	struct kept_offer offer;

	add_job(fixture, (struct job_setup){0});
	offer = get_offer(fixture, 1);
	put_lease(fixture, 1,
	          lease_in(fixture, add_job(fixture, (struct job_setup){0}), 5, LEASE_HELD));
	assert_gone(fixture, accept_request(fixture, 1, &offer), GONE_OTHER_LEASE);
}

static void a_late_accept_or_ping_leaves_an_ended_lease_dead(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){0});
	struct kept_offer first = get_offer(fixture, 1);
	struct lease_setup left = tombstone_in(job, 5, GONE_LEFT);
	struct lease_setup again = lease_in(fixture, job, 6, LEASE_RUNNING);
	struct kept_offer second;

	put_lease(fixture, 1, left);
	assert_gone(fixture, accept_request(fixture, 1, &first), GONE_LEFT);
	assert_gone(fixture, lease_request(WIRE_PING, 1, left.token), GONE_LEFT);

	second = get_offer(fixture, 1);
	send_request(fixture, accept_request(fixture, 1, &second));
	again.turn = only_event(fixture).accept.turn;
	assert_int_equal(again.turn, 1);
	put_lease(fixture, 1, again);
	assert_gone(fixture, accept_request(fixture, 1, &first), GONE_SERVED);
	assert_int_equal(send_request(fixture, lease_request(WIRE_LEAVE, 1, left.token)), WIRE_OK);
	assert_int_equal(events_queued(fixture), 0);
}

static void a_ping_is_stamped_and_never_reaches_the_control_thread(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){.heartbeat_ms = 600});
	struct lease_setup lease = lease_in(fixture, job, 5, LEASE_HELD);

	put_lease(fixture, 1, lease);
	assert_int_equal(send_request(fixture, lease_request(WIRE_PING, 1, lease.token)),
	                 WIRE_HOLD);
	assert_in_range(fixture->reply.hold.delay_ms, 1, 600 / 4);
	assert_int_equal(newest_of(fixture, 1)->heard, fixture->now);
	put_lease(fixture, 1, lease_in(fixture, job, 5, LEASE_RUNNING));
	assert_int_equal(send_request(fixture, lease_request(WIRE_PING, 1, lease.token)),
	                 WIRE_ASSIGN);
	assert_int_equal(events_queued(fixture), 0);
}

static void a_lease_needs_its_secret_and_its_device(void **state)
{
	struct fixture *fixture = *state;
	struct lease_setup lease =
		lease_in(fixture, add_job(fixture, (struct job_setup){0}), 5, LEASE_RUNNING);
	struct lease_token wrong = {5, 0};

	put_lease(fixture, 1, lease);
	assert_gone(fixture, lease_request(WIRE_PING, 1, wrong), GONE_UNKNOWN);
	assert_gone(fixture, lease_request(WIRE_REPORT, 1, wrong), GONE_UNKNOWN);
	assert_gone(fixture, lease_request(WIRE_REPORT, 2, lease.token), GONE_UNKNOWN);
	assert_int_equal(send_request(fixture, lease_request(WIRE_LEAVE, 1, wrong)), WIRE_OK);
	assert_int_equal(events_queued(fixture), 0);
	assert_int_equal(newest_of(fixture, 1)->heard, 0);
}

static void a_report_counts_once_and_its_repeats_get_the_same_answer(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){0});
	struct lease_setup reported = lease_in(fixture, job, 5, LEASE_REPORTED);
	struct wire_request report = lease_request(WIRE_REPORT, 1, reported.token);
	struct event event;

	put_lease(fixture, 1, lease_in(fixture, job, 5, LEASE_RUNNING));
	report.report = (struct wire_report){.took_ms = 1500, .stay_ms = 60000};
	assert_int_equal(send_request(fixture, report), 0);
	event = only_event(fixture);
	assert_int_equal(event.report.took_ms, 1500);
	assert_int_equal(event.report.stay_ms, 60000);
	assert_int_equal(decide(fixture, &event, (struct answer){OUTCOME_OK, .speed = 2}), WIRE_OK);
	assert_true(fixture->reply.ok.speed == 2);

	reported.speed = 2;
	put_lease(fixture, 1, reported);
	put_lease(fixture, 1, lease_in(fixture, job, 6, LEASE_RUNNING));
	assert_int_equal(send_request(fixture, report), WIRE_OK);
	assert_true(fixture->reply.ok.speed == 2);
	report.report.failed = true;
	assert_gone(fixture, report, GONE_REPORTED);
}

static void only_a_report_that_was_stored_is_acknowledged(void **state)
{
	struct fixture *fixture = *state;
	struct lease_setup failed = tombstone_in(1, 5, GONE_FAILED);
	struct lease_setup late = tombstone_in(1, 6, GONE_ROUND_CLOSED);
	struct wire_request report = lease_request(WIRE_REPORT, 1, failed.token);

	put_lease(fixture, 1, failed);
	put_lease(fixture, 1, late);
	assert_gone(fixture, lease_request(WIRE_REPORT, 1, late.token), GONE_ROUND_CLOSED);
	assert_gone(fixture, report, GONE_FAILED);
	report.report.failed = true;
	assert_int_equal(send_request(fixture, report), WIRE_OK);
}

static void leave_gives_up_only_the_lease_that_it_names(void **state)
{
	struct fixture *fixture = *state;
	struct lease_setup lease =
		lease_in(fixture, add_job(fixture, (struct job_setup){0}), 5, LEASE_RUNNING);

	put_lease(fixture, 1, lease);
	assert_int_equal(
		send_request(fixture, lease_request(WIRE_LEAVE, 1, (struct lease_token){0})),
		WIRE_OK);
	assert_int_equal(send_request(fixture, lease_request(WIRE_LEAVE, 1, lease.token)), 0);
	assert_int_equal(only_event(fixture).leave.lease.serial, 5);
}

static int take_an_offer(struct fixture *fixture, uint32_t device)
{
	struct kept_offer offer = get_offer(fixture, device);

	return send_request(fixture, accept_request(fixture, device, &offer));
}

static void a_full_ring_answers_wait_and_check_ins_go_on(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){0});

	for (size_t i = 0; i < CHANNEL_EVENTS - CHANNEL_EVENTS / 4; i++)
		assert_int_equal(take_an_offer(fixture, 100 + i), 0);
	assert_int_equal(take_an_offer(fixture, 1), WIRE_WAIT);
	assert_int_equal(fixture->reply.wait.reason, WAIT_BUSY);
	assert_int_equal(shm_count(fixture->shm, COUNT_RING_FULL), 1);
	assert_int_equal(job_offered(fixture, 2), job);
}

static void no_more_answers_are_owed_than_their_ring_holds(void **state)
{
	struct fixture *fixture = *state;
	struct event event;

	add_job(fixture, (struct job_setup){0});
	for (size_t i = 0; i < CHANNEL_ANSWERS - CHANNEL_ANSWERS / 4; i++) {
		take_an_offer(fixture, 100 + i);
		event = only_event(fixture);
	}
	assert_int_equal(take_an_offer(fixture, 1), WIRE_WAIT);
	decide(fixture, &event, (struct answer){.outcome = OUTCOME_BUSY});
	assert_int_equal(take_an_offer(fixture, 1), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(an_accept_goes_to_the_control_thread_and_comes_back_assigned),
		fixture_test(each_decision_has_its_reply),
		fixture_test(a_ticket_is_good_only_for_its_device_address_job_and_round),
		fixture_test(a_ticket_outlives_one_key_rotation_but_not_two),
		fixture_test(a_ticket_expires_even_as_its_clock_wraps),
		fixture_test(a_repeated_accept_gets_the_same_lease_from_any_worker),
		fixture_test(a_holder_is_offered_its_own_lease_at_any_address),
		fixture_test(a_holder_cannot_accept_a_second_job),
		fixture_test(a_late_accept_or_ping_leaves_an_ended_lease_dead),
		fixture_test(a_ping_is_stamped_and_never_reaches_the_control_thread),
		fixture_test(a_lease_needs_its_secret_and_its_device),
		fixture_test(a_report_counts_once_and_its_repeats_get_the_same_answer),
		fixture_test(only_a_report_that_was_stored_is_acknowledged),
		fixture_test(leave_gives_up_only_the_lease_that_it_names),
		fixture_test(a_full_ring_answers_wait_and_check_ins_go_on),
		fixture_test(no_more_answers_are_owed_than_their_ring_holds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
