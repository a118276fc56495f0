/* Encrypted requests. The fixture checks that every authentic reply to one is encrypted too. */
#include "tests/dataplane/answer/fixture.h"

#include "shm/types/constraint_code.h"

static struct fixture *with_key(void **state, struct job_setup job)
{
	struct fixture *fixture = *state;

	add_job(fixture, job);
	add_fleet_key(fixture, 1);
	fixture->encrypts = true;
	return fixture;
}

static struct device_key key_of(const struct fixture *fixture, uint32_t device)
{
	struct device_id id = id_of(device);
	struct device_key key;

	device_key_derive(&key, &fixture->fleet_key, &id);
	return key;
}

static void the_server_matches_values_that_no_observer_sees(void **state)
{
	struct fixture *fixture = with_key(state, (struct job_setup){.min_ram = 6});
	struct wire_request request = checkin_request(fixture, 1);

	fixture->values[1] = 6.25;
	for (int encrypts = 0; encrypts < 2; encrypts++) {
		fixture->encrypts = encrypts;

		size_t size = write_request(fixture, &request);

		assert_int_equal(memmem(fixture->datagram, size, &fixture->values[1], 8) == NULL,
		                 encrypts);
		assert_int_equal(send_datagram(fixture, size), WIRE_OFFER);
	}
	fixture->values[1] = 5.75;
	assert_int_equal(check_in(fixture, 1), WIRE_WAIT);
	assert_int_equal(shm_count(fixture->shm, COUNT_ENCRYPTED_REQUESTS), 2);
}

static void a_deferred_reply_is_sealed_as_its_own_request_was(void **state)
{
	struct fixture *fixture = with_key(state, (struct job_setup){0});
	struct kept_offer offer = get_offer(fixture, 1);
	struct event events[2];

	for (int encrypts = 0; encrypts < 2; encrypts++) {
		fixture->encrypts = encrypts;
		assert_int_equal(send_request(fixture, accept_request(fixture, 1, &offer)), 0);
		events[encrypts] = only_event(fixture);
	}
	for (int encrypts = 1; encrypts >= 0; encrypts--) {
		fixture->encrypts = encrypts;
		assert_int_equal(decide(fixture, &events[encrypts],
		                        (struct answer){.outcome = OUTCOME_GONE}),
		                 WIRE_GONE);
		assert_int_equal(fixture->reply.header.flags, encrypts ? WIRE_FLAG_ENCRYPTED : 0);
	}
}

/* One RETRY names a size that is enough. */
static void assert_fits_once_padded(struct fixture *fixture, struct wire_request request,
                                    enum wire_type reply)
{
	fixture->pad_to = 0;
	assert_int_equal(send_request(fixture, request), WIRE_RETRY);
	fixture->pad_to = fixture->reply.retry.pad_to;
	assert_int_equal(send_request(fixture, request), reply);
	assert_true(fixture->reply_size <= fixture->request_size);
}

static void an_offer_and_an_assign_of_any_size_fit(void **state)
{
	static const uint8_t code[CONSTRAINT_CODE_MAX];
	struct fixture *fixture = with_key(state, (struct job_setup){.min_ram = 1000});
	char payload[JOB_PAYLOAD_MAX + 1] = {0};

	/* Steps of less than a nonce, so that some size lies just under each of RETRY's. */
	for (uint32_t less = 0; less <= 144; less += 16) {
		memset(payload, 'p', JOB_PAYLOAD_MAX);
		payload[JOB_PAYLOAD_MAX - less] = '\0';

		struct job_setup job = {.min_ram = 500 - less,
		                        .constraint = {code, sizeof(code) - less},
		                        .payload = payload};
		struct lease_setup lease =
			lease_in(fixture, add_job(fixture, job), 1 + less, LEASE_RUNNING);

		fixture->values[1] = job.min_ram;
		assert_fits_once_padded(fixture, checkin_request(fixture, 1), WIRE_OFFER);
		assert_int_equal(keep_offer(&fixture->reply, 0).constraint_size,
		                 job.constraint.size);
		put_lease(fixture, 2 + less, lease);
		fixture->source.bytes[15]++;
		assert_fits_once_padded(fixture, lease_request(WIRE_PING, 2 + less, lease.token),
		                        WIRE_ASSIGN);
	}
}

static void a_first_request_gets_the_clock_and_the_list_at_once(void **state)
{
	struct fixture *fixture = with_key(state, (struct job_setup){0});
	struct wire_request request = {.header = {.type = WIRE_CHECKIN, .clock = UINT32_MAX}};

	fixture->pad_to = WIRE_LIST_REQUEST_SIZE + WIRE_NONCE_SIZE;
	assert_int_equal(send_request(fixture, request), WIRE_RETRY);
	assert_int_equal(fixture->reply.retry.attribute_list, FIXTURE_LIST);
	assert_int_equal(shm_count(fixture->shm, COUNT_STALE_REQUESTS), 1);
}

static void a_right_mac_does_not_make_up_for_a_wrong_tag(void **state)
{
	struct fixture *fixture = with_key(state, (struct job_setup){0});
	struct wire_header *header = (struct wire_header *)fixture->datagram;
	struct device_key key = key_of(fixture, 1);

	fixture->pad_to = WIRE_PAYLOAD_MAX;
	for (unsigned body_size = 0; body_size < 2 * WIRE_CIPHER_SIZE; body_size++) {
		struct wire_request request = checkin_request(fixture, 1);
		size_t size = write_request(fixture, &request);

		if (body_size == header->body_size)
			fixture->datagram[WIRE_HEADER_SIZE] ^= 1;
		header->body_size = body_size;
		assert_int_equal(send_datagram(fixture, wire_sign(fixture->datagram, size, &key)),
		                 WIRE_REFUSED);
		assert_int_equal(fixture->reply.refused.reason, REFUSED_KEY);
	}
	assert_int_equal(shm_count(fixture->shm, COUNT_CHECKINS), 0);
}

static void a_reply_never_passes_for_a_request(void **state)
{
	struct fixture *fixture = with_key(state, (struct job_setup){0});
	struct wire_header *header = (struct wire_header *)fixture->datagram;
	struct device_key key = key_of(fixture, 1);

	assert_int_equal(check_in(fixture, 1), WIRE_OFFER);
	assert_int_equal(send_datagram(fixture, fixture->reply_size), 0);
	/* Nor when someone with the MAC's key gives it a request's type and layout. */
	for (enum wire_type type = WIRE_CHECKIN; type <= WIRE_LEAVE; type++) {
		assert_int_equal(check_in(fixture, 1), WIRE_OFFER);
		header->type = type;
		header->body_size += WIRE_CIPHER_SIZE;
		assert_int_equal(send_datagram(fixture, wire_sign(fixture->datagram, 0, &key)),
		                 WIRE_REFUSED);
		assert_int_equal(fixture->reply.refused.reason, REFUSED_KEY);
	}
}

static void where_it_is_required_a_clear_request_does_nothing(void **state)
{
	struct fixture *fixture = with_key(state, (struct job_setup){0});
	struct lease_setup lease = lease_in(fixture, 1, 5, LEASE_RUNNING);
	struct kept_offer offer = get_offer(fixture, 1);
	const struct wire_request requests[] = {
		checkin_request(fixture, 1),
		accept_request(fixture, 1, &offer),
		lease_request(WIRE_PING, 2, lease.token),
		lease_request(WIRE_REPORT, 2, lease.token),
		lease_request(WIRE_LEAVE, 2, lease.token),
		{.header = {.type = WIRE_CHECKIN, .clock = UINT32_MAX}},
	};
	size_t count = sizeof(requests) / sizeof(requests[0]);

	put_lease(fixture, 2, lease);
	fixture->rules.requires_encryption = true;
	publish(fixture);
	assert_int_equal(check_in(fixture, 1), WIRE_OFFER);
	fixture->encrypts = false;
	for (size_t i = 0; i < count; i++) {
		assert_int_equal(send_request(fixture, requests[i]), WIRE_REFUSED);
		assert_int_equal(fixture->reply.refused.reason, REFUSED_NOT_ENCRYPTED);
		assert_int_equal(fixture->reply.header.key, 1);
	}
	assert_int_equal(events_queued(fixture), 0);
	assert_true(newest_of(fixture, 2)->heard < fixture->now);
	assert_int_equal(shm_count(fixture->shm, COUNT_CLEAR_REFUSALS), count);
}

static void in_a_mixed_burst_each_reply_has_its_own_seal_and_nonce(void **state)
{
	struct fixture *fixture = with_key(state, (struct job_setup){0});
	static uint8_t payloads[BURST_MAX][WIRE_PAYLOAD_MAX];
	uint8_t nonces[2 * BURST_MAX][WIRE_NONCE_SIZE];
	struct datagram burst[BURST_MAX];
	size_t nonce_count = 0;

	for (uint32_t pass = 0; pass < 2; pass++) {
		for (uint32_t i = 0; i < BURST_MAX; i++) {
			struct wire_request request = checkin_request(fixture, i);

			fixture->encrypts = (i + pass) % 3 != 0;
			burst[i] = (struct datagram){payloads[i], write_request(fixture, &request),
			                             fixture->source};
			memcpy(payloads[i], fixture->datagram, burst[i].size);
		}
		answer_requests(fixture->answerers[0], burst, BURST_MAX, &numbered_paths,
		                fixture->now);
		for (uint32_t i = 0; i < BURST_MAX; i++) {
			struct device_key key = key_of(fixture, i);
			struct wire_reply reply;

			assert_int_equal(wire_reply_open(payloads[i], burst[i].size, &key,
			                                 fixture->opened, &reply),
			                 WIRE_VALID);
			assert_int_equal(reply.header.type, WIRE_OFFER);
			assert_int_equal(reply.header.flags != 0, (i + pass) % 3 != 0);
			if (reply.header.flags != 0)
				memcpy(nonces[nonce_count++],
				       payloads[i] + burst[i].size - WIRE_NONCE_SIZE,
				       WIRE_NONCE_SIZE);
		}
	}
	for (size_t i = 0; i < nonce_count; i++)
		for (size_t earlier = 0; earlier < i; earlier++)
			assert_memory_not_equal(nonces[i], nonces[earlier], WIRE_NONCE_SIZE);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(the_server_matches_values_that_no_observer_sees),
		fixture_test(a_deferred_reply_is_sealed_as_its_own_request_was),
		fixture_test(an_offer_and_an_assign_of_any_size_fit),
		fixture_test(a_first_request_gets_the_clock_and_the_list_at_once),
		fixture_test(a_right_mac_does_not_make_up_for_a_wrong_tag),
		fixture_test(a_reply_never_passes_for_a_request),
		fixture_test(where_it_is_required_a_clear_request_does_nothing),
		fixture_test(in_a_mixed_burst_each_reply_has_its_own_seal_and_nonce),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
