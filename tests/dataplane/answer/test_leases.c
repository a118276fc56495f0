#include "tests/dataplane/answer/stage.h"

#include "dataplane/wire/proof.h"

static void an_accept_goes_to_the_control_thread_and_comes_back_assigned(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(
		stage,
		(struct job_setup){.gang_size = 4, .heartbeat_ms = 30000, .payload = "model-v7"});
	struct kept_offer offer = get_offer(stage, 1);
	struct device_lease lease = lease_in(stage, job, 5, LEASE_RUNNING);
	struct proof proof = {.claim = {.job = job, .round = 1, .seat = 9, .attempt = 2, id_of(1)}};
	struct wire_assign assign = {lease.token, job, 1, 9, 2, 2, 1, 4, 599750, 30000};
	struct event event;

	stage->now += 250;
	stage->pad_to = 0;
	assert_int_equal(send_request(stage, accept_request(stage, 1, &offer)), 0);
	assert_true(answerer_expects_answers(stage->answerers[0]));
	event = only_event(stage);
	assert_int_equal(event.kind, EVENT_ACCEPT);
	assert_memory_equal(&event.address, &stage->source, sizeof(event.address));
	assert_int_equal(event.accept.offer_age_ms, 250);
	assert_true(event.accept.profile.values[1] == 8);

	lease.seat = 9;
	lease.attempt = 2;
	put_lease(stage, 1, lease);
	assert_int_equal(decide(stage, &event, (struct answer){OUTCOME_SEATED, .serial = 5}),
	                 WIRE_ASSIGN);
	assert_int_equal(stage->path.bytes[0], 1);
	assert_int_equal(stage->reply.header.serial, 1001);
	assert_memory_equal(&stage->reply.assign, &assign, sizeof(assign));
	assert_memory_equal(stage->reply.payload.data, "model-v7", 8);
	proof_sign(&proof, stage->listings[job]->key);
	assert_memory_equal(stage->reply.proof.data, &proof, sizeof(proof));
	assert_false(answerer_expects_answers(stage->answerers[0]));
}

static int accept_decided_as(struct stage *stage, struct answer answer)
{
	struct kept_offer offer = get_offer(stage, 1);
	struct event event;

	send_request(stage, accept_request(stage, 1, &offer));
	event = only_event(stage);
	return decide(stage, &event, answer);
}

static void each_decision_has_its_reply(void **state)
{
	struct stage *stage = *state;

	add_job(stage, (struct job_setup){0});
	assert_int_equal(
		accept_decided_as(stage, (struct answer){OUTCOME_GONE, .reason = GONE_FULL}),
		WIRE_GONE);
	assert_int_equal(stage->reply.gone.reason, GONE_FULL);
	assert_int_equal(accept_decided_as(stage, (struct answer){.outcome = OUTCOME_BUSY}),
	                 WIRE_WAIT);
	assert_int_equal(stage->reply.wait.reason, WAIT_BUSY);

	/* The lease ended before the worker came to tell of it. */
	put_lease(stage, 1, tombstone_in(1, 5, GONE_ROUND_CLOSED));
	assert_int_equal(accept_decided_as(stage, (struct answer){OUTCOME_SEATED, .serial = 5}),
	                 WIRE_GONE);
	assert_int_equal(stage->reply.gone.reason, GONE_ROUND_CLOSED);
}

static void a_ticket_is_good_only_for_its_device_address_job_and_round(void **state)
{
	struct stage *stage = *state;
	struct kept_offer offer;
	struct kept_offer altered;

	add_job(stage, (struct job_setup){0});
	offer = get_offer(stage, 1);
	assert_gone(stage, accept_request(stage, 2, &offer), GONE_TICKET);
	altered = offer;
	altered.round++;
	assert_gone(stage, accept_request(stage, 1, &altered), GONE_TICKET);
	altered = offer;
	altered.job++;
	assert_gone(stage, accept_request(stage, 1, &altered), GONE_TICKET);
	stage->source = address_of(2);
	assert_gone(stage, accept_request(stage, 1, &offer), GONE_TICKET);
	assert_int_equal(shm_count(stage->shm, COUNT_BAD_TICKETS), 4);
}

static void rotate_keys(struct stage *stage)
{
	stage->rules.ticket_keys[++stage->rules.ticket_key_number % 2][0]++;
	publish(stage);
}

static void a_ticket_outlives_one_key_rotation_but_not_two(void **state)
{
	struct stage *stage = *state;
	struct kept_offer offer;

	add_job(stage, (struct job_setup){0});
	offer = get_offer(stage, 1);
	rotate_keys(stage);
	send_request(stage, accept_request(stage, 1, &offer));
	assert_int_equal(only_event(stage).kind, EVENT_ACCEPT);
	rotate_keys(stage);
	assert_gone(stage, accept_request(stage, 1, &offer), GONE_TICKET);
}

static void a_ticket_expires_even_as_its_clock_wraps(void **state)
{
	struct stage *stage = *state;
	struct kept_offer offer;

	add_job(stage, (struct job_setup){0});
	stage->now = (INT64_C(1) << 32) - 5;
	offer = get_offer(stage, 1);
	stage->now += OFFER_TTL_MS - 1;
	send_request(stage, accept_request(stage, 1, &offer));
	assert_int_equal(only_event(stage).accept.offer_age_ms, OFFER_TTL_MS - 1);
	stage->now += 1;
	assert_gone(stage, accept_request(stage, 1, &offer), GONE_TICKET);
}

static void a_repeated_accept_gets_the_same_lease_from_any_worker(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(stage, (struct job_setup){0});
	struct kept_offer offer = get_offer(stage, 1);

	put_lease(stage, 1, lease_in(stage, job, 5, LEASE_RUNNING));
	for (stage->worker = 0; stage->worker < STAGE_WORKERS; stage->worker++) {
		assert_int_equal(send_request(stage, accept_request(stage, 1, &offer)),
		                 WIRE_ASSIGN);
		assert_int_equal(stage->reply.assign.lease.serial, 5);
		assert_int_equal(entry_of(stage, 1)->heard, stage->now);
		assert_int_equal(events_queued(stage), 0);
		stage->now += OFFER_TTL_MS;
	}
}

static void a_holder_is_offered_its_own_lease_at_any_address(void **state)
{
	struct stage *stage = *state;
	uint32_t job;
	struct device_lease lease;
	struct kept_offer offer;

	add_job(stage, (struct job_setup){0});
	job = add_job(stage, (struct job_setup){.min_ram = 64, .constraint = {(uint8_t[]){1}, 1}});
	lease = lease_in(stage, job, 5, LEASE_RUNNING);
	lease.turn = 3;
	put_lease(stage, 1, lease);
	check_in(stage, 1);
	assert_int_equal(shm_count(stage->shm, COUNT_ID_CONFLICTS), 0);

	stage->source = address_of(2);
	offer = get_offer(stage, 1);
	assert_int_equal(shm_count(stage->shm, COUNT_ID_CONFLICTS), 1);
	assert_int_equal(offer.job, job);
	assert_int_equal(offer.constraint_size, 0);
	assert_int_equal(stage->listings[job]->budget, 1000000);
	assert_int_equal(send_request(stage, accept_request(stage, 1, &offer)), WIRE_ASSIGN);
	assert_int_equal(stage->reply.assign.lease.secret, lease.token.secret);
}

static void a_holder_cannot_accept_a_second_job(void **state)
{
	struct stage *stage = *state;
	struct kept_offer offer;

	add_job(stage, (struct job_setup){0});
	offer = get_offer(stage, 1);
	put_lease(stage, 1, lease_in(stage, add_job(stage, (struct job_setup){0}), 5, LEASE_HELD));
	assert_gone(stage, accept_request(stage, 1, &offer), GONE_OTHER_LEASE);
}

static void a_late_accept_or_ping_leaves_an_ended_lease_dead(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(stage, (struct job_setup){0});
	struct kept_offer first = get_offer(stage, 1);
	struct device_lease left = tombstone_in(job, 5, GONE_LEFT);
	struct device_lease again = lease_in(stage, job, 6, LEASE_RUNNING);
	struct kept_offer second;

	put_lease(stage, 1, left);
	assert_gone(stage, accept_request(stage, 1, &first), GONE_LEFT);
	assert_gone(stage, lease_request(WIRE_PING, 1, left.token), GONE_LEFT);

	second = get_offer(stage, 1);
	send_request(stage, accept_request(stage, 1, &second));
	again.turn = only_event(stage).accept.turn;
	assert_int_equal(again.turn, 1);
	put_lease(stage, 1, again);
	assert_gone(stage, accept_request(stage, 1, &first), GONE_SERVED);
	assert_int_equal(send_request(stage, lease_request(WIRE_LEAVE, 1, left.token)), WIRE_OK);
	assert_int_equal(events_queued(stage), 0);
}

static void a_ping_is_stamped_and_never_reaches_the_control_thread(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(stage, (struct job_setup){.heartbeat_ms = 600});
	struct device_lease lease = lease_in(stage, job, 5, LEASE_HELD);

	put_lease(stage, 1, lease);
	assert_int_equal(send_request(stage, lease_request(WIRE_PING, 1, lease.token)), WIRE_HOLD);
	assert_in_range(stage->reply.hold.delay_ms, 1, 600 / 4);
	assert_int_equal(entry_of(stage, 1)->heard, stage->now);
	put_lease(stage, 1, lease_in(stage, job, 5, LEASE_RUNNING));
	assert_int_equal(send_request(stage, lease_request(WIRE_PING, 1, lease.token)),
	                 WIRE_ASSIGN);
	assert_int_equal(events_queued(stage), 0);
}

static void a_lease_needs_its_secret_and_its_device(void **state)
{
	struct stage *stage = *state;
	struct device_lease lease =
		lease_in(stage, add_job(stage, (struct job_setup){0}), 5, LEASE_RUNNING);
	struct lease_token wrong = {5, 0};

	put_lease(stage, 1, lease);
	assert_gone(stage, lease_request(WIRE_PING, 1, wrong), GONE_UNKNOWN);
	assert_gone(stage, lease_request(WIRE_REPORT, 1, wrong), GONE_UNKNOWN);
	assert_gone(stage, lease_request(WIRE_REPORT, 2, lease.token), GONE_UNKNOWN);
	assert_int_equal(send_request(stage, lease_request(WIRE_LEAVE, 1, wrong)), WIRE_OK);
	assert_int_equal(events_queued(stage), 0);
	assert_int_equal(entry_of(stage, 1)->heard, 0);
}

static void a_report_counts_once_and_its_repeats_get_the_same_answer(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(stage, (struct job_setup){0});
	struct device_lease reported = lease_in(stage, job, 5, LEASE_REPORTED);
	struct wire_request report = lease_request(WIRE_REPORT, 1, reported.token);
	struct event event;

	put_lease(stage, 1, lease_in(stage, job, 5, LEASE_RUNNING));
	report.report = (struct wire_report){.took_ms = 1500, .stay_ms = 60000};
	assert_int_equal(send_request(stage, report), 0);
	event = only_event(stage);
	assert_int_equal(event.report.took_ms, 1500);
	assert_int_equal(event.report.stay_ms, 60000);
	assert_int_equal(decide(stage, &event, (struct answer){OUTCOME_OK, .speed = 2}), WIRE_OK);
	assert_true(stage->reply.ok.speed == 2);

	reported.speed = 2;
	put_lease(stage, 1, reported);
	put_lease(stage, 1, lease_in(stage, job, 6, LEASE_RUNNING));
	assert_int_equal(send_request(stage, report), WIRE_OK);
	assert_true(stage->reply.ok.speed == 2);
	report.report.failed = true;
	assert_gone(stage, report, GONE_REPORTED);
}

static void only_a_report_that_was_stored_is_acknowledged(void **state)
{
	struct stage *stage = *state;
	struct device_lease failed = tombstone_in(1, 5, GONE_FAILED);
	struct device_lease late = tombstone_in(1, 6, GONE_ROUND_CLOSED);
	struct wire_request report = lease_request(WIRE_REPORT, 1, failed.token);

	put_lease(stage, 1, failed);
	put_lease(stage, 1, late);
	assert_gone(stage, lease_request(WIRE_REPORT, 1, late.token), GONE_ROUND_CLOSED);
	assert_gone(stage, report, GONE_FAILED);
	report.report.failed = true;
	assert_int_equal(send_request(stage, report), WIRE_OK);
}

static void leave_gives_up_only_the_lease_that_it_names(void **state)
{
	struct stage *stage = *state;
	struct device_lease lease =
		lease_in(stage, add_job(stage, (struct job_setup){0}), 5, LEASE_RUNNING);

	put_lease(stage, 1, lease);
	assert_int_equal(send_request(stage, lease_request(WIRE_LEAVE, 1, (struct lease_token){0})),
	                 WIRE_OK);
	assert_int_equal(send_request(stage, lease_request(WIRE_LEAVE, 1, lease.token)), 0);
	assert_int_equal(only_event(stage).leave.lease.serial, 5);
}

static void a_full_ring_answers_wait_and_check_ins_go_on(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(stage, (struct job_setup){0});
	struct kept_offer offer = get_offer(stage, 1);

	for (size_t i = 0; i < CHANNEL_EVENTS - CHANNEL_EVENTS / 4; i++)
		assert_int_equal(send_request(stage, accept_request(stage, 1, &offer)), 0);
	assert_int_equal(send_request(stage, accept_request(stage, 1, &offer)), WIRE_WAIT);
	assert_int_equal(stage->reply.wait.reason, WAIT_BUSY);
	assert_int_equal(shm_count(stage->shm, COUNT_RING_FULL), 1);
	assert_int_equal(job_offered(stage, 2), job);
}

static void no_more_answers_are_owed_than_their_ring_holds(void **state)
{
	struct stage *stage = *state;
	struct kept_offer offer;
	struct event event;

	add_job(stage, (struct job_setup){0});
	offer = get_offer(stage, 1);
	for (size_t i = 0; i < CHANNEL_ANSWERS - CHANNEL_ANSWERS / 4; i++) {
		send_request(stage, accept_request(stage, 1, &offer));
		event = only_event(stage);
	}
	assert_int_equal(send_request(stage, accept_request(stage, 1, &offer)), WIRE_WAIT);
	decide(stage, &event, (struct answer){.outcome = OUTCOME_BUSY});
	assert_int_equal(send_request(stage, accept_request(stage, 1, &offer)), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		stage_test(an_accept_goes_to_the_control_thread_and_comes_back_assigned),
		stage_test(each_decision_has_its_reply),
		stage_test(a_ticket_is_good_only_for_its_device_address_job_and_round),
		stage_test(a_ticket_outlives_one_key_rotation_but_not_two),
		stage_test(a_ticket_expires_even_as_its_clock_wraps),
		stage_test(a_repeated_accept_gets_the_same_lease_from_any_worker),
		stage_test(a_holder_is_offered_its_own_lease_at_any_address),
		stage_test(a_holder_cannot_accept_a_second_job),
		stage_test(a_late_accept_or_ping_leaves_an_ended_lease_dead),
		stage_test(a_ping_is_stamped_and_never_reaches_the_control_thread),
		stage_test(a_lease_needs_its_secret_and_its_device),
		stage_test(a_report_counts_once_and_its_repeats_get_the_same_answer),
		stage_test(only_a_report_that_was_stored_is_acknowledged),
		stage_test(leave_gives_up_only_the_lease_that_it_names),
		stage_test(a_full_ring_answers_wait_and_check_ins_go_on),
		stage_test(no_more_answers_are_owed_than_their_ring_holds),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
