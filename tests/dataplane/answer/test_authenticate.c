/* With a fleet key, only authentic, recent and new requests have any effect. */
#include "shm/base/device_hash.h"
#include "tests/dataplane/answer/fixture.h"

#define HOLDER 2

struct recording {
	uint8_t bytes[WIRE_PAYLOAD_MAX];
	size_t size;
};

static struct recording record(struct fixture *fixture, struct wire_request request)
{
	struct recording recording = {.size = write_request(fixture, &request)};

	memcpy(recording.bytes, fixture->datagram, recording.size);
	return recording;
}

static int play(struct fixture *fixture, const struct recording *recording)
{
	memcpy(fixture->datagram, recording->bytes, recording->size);
	return send_datagram(fixture, recording->size);
}

/* Offline, with one request of each type that would change something. */
static struct fixture *set_scene(void **state, struct wire_request requests[WIRE_LEAVE],
                                 struct kept_offer *offer)
{
	struct fixture *fixture = *state;
	struct lease_setup lease =
		lease_in(fixture, add_job(fixture, (struct job_setup){0}), 5, LEASE_RUNNING);

	fixture->rules.clock_epoch = 123456;
	add_fleet_key(fixture, 1);
	put_lease(fixture, HOLDER, lease);
	*offer = get_offer(fixture, 1);
	go_offline(fixture, 1000);
	requests[0] = checkin_request(fixture, 1);
	requests[1] = accept_request(fixture, 1, offer);
	for (enum wire_type type = WIRE_PING; type <= WIRE_LEAVE; type++)
		requests[type - 1] = lease_request(type, HOLDER, lease.token);
	fixture->pad_to = 0;
	return fixture;
}

static bool waits_since(const struct fixture *fixture, int64_t since)
{
	struct device_id id = id_of(1);
	struct waiting_device found;

	return waiting_room_find(fixture->rules.room, &id,
	                         device_hash(fixture->shm->hash_seed, &id), &found) &&
	       found.seen >= since;
}

static void assert_nothing_done_since(const struct fixture *fixture, int64_t since)
{
	assert_int_equal(events_queued(fixture), 0);
	assert_true(newest_of(fixture, HOLDER)->heard < since);
	assert_false(waits_since(fixture, since));
}

static void no_key_and_a_wrong_one_are_refused(void **state)
{
	struct wire_request requests[WIRE_LEAVE];
	struct kept_offer offer;
	struct fixture *fixture = set_scene(state, requests, &offer);

	for (uint8_t number = 0; number < 3; number++) {
		fleet_key_expand(&fixture->fleet_key, number, (uint8_t[FLEET_SECRET_SIZE]){99});
		for (size_t i = 0; i < WIRE_LEAVE; i++) {
			assert_int_equal(send_request(fixture, requests[i]), WIRE_REFUSED);
			assert_int_equal(fixture->reply.refused.reason, REFUSED_KEY);
		}
	}
	assert_nothing_done_since(fixture, fixture->now);
	assert_int_equal(shm_count(fixture->shm, COUNT_BAD_KEYS), 3 * WIRE_LEAVE);
}

static void no_bit_of_a_request_can_be_altered(void **state)
{
	struct wire_request requests[WIRE_LEAVE];
	struct kept_offer offer;
	struct fixture *fixture = set_scene(state, requests, &offer);
	uint64_t sent = 0;

	for (size_t i = 0; i < WIRE_LEAVE; i++) {
		struct recording recording = record(fixture, requests[i]);

		for (size_t bit = 0; bit < 8 * recording.size; bit++, sent++) {
			recording.bytes[bit / 8] ^= 1 << bit % 8;

			int reply = play(fixture, &recording);

			assert_true(reply == WIRE_REFUSED || reply == 0);
			recording.bytes[bit / 8] ^= 1 << bit % 8;
		}
	}
	assert_nothing_done_since(fixture, fixture->now);
	/* Of the rest, 8 have another magic and one the reply bit, and 8 are of another version. */
	assert_int_equal(shm_count(fixture->shm, COUNT_BAD_KEYS), sent - 17 * (uint64_t)WIRE_LEAVE);
}

static void a_replay_does_nothing_at_any_worker_address_or_time(void **state)
{
	struct wire_request requests[WIRE_LEAVE];
	struct recording recordings[WIRE_LEAVE];
	struct kept_offer offer;
	struct fixture *fixture = set_scene(state, requests, &offer);
	int64_t first = fixture->now;

	for (size_t i = 0; i < WIRE_LEAVE; i++) {
		recordings[i] = record(fixture, requests[i]);
		play(fixture, &recordings[i]);
	}
	assert_int_equal(events_queued(fixture), 3);
	assert_true(waits_since(fixture, first));
	for (int second = 1; second <= 2 * WIRE_CLOCK_LIFE; second++) {
		fixture->now += 1000;
		fixture->worker = 1 + second % 3;
		fixture->source = address_of(1 + second % 2);
		for (size_t i = 0; i < WIRE_LEAVE; i++)
			assert_int_equal(play(fixture, &recordings[i]), WIRE_RETRY);
		assert_nothing_done_since(fixture, first + 1);
	}
	assert_int_equal(shm_count(fixture->shm, COUNT_REPLAYS), WIRE_CLOCK_LIFE * WIRE_LEAVE);
	assert_int_equal(shm_count(fixture->shm, COUNT_STALE_REQUESTS),
	                 WIRE_CLOCK_LIFE * WIRE_LEAVE);
}

static void a_wrong_clock_is_corrected_by_one_retry(void **state)
{
	static const int32_t errors[] = {1, 3600, -WIRE_CLOCK_LIFE - 1, INT32_MIN};
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){0});
	struct wire_request request = checkin_request(fixture, 1);

	add_fleet_key(fixture, 1);
	for (size_t i = 0; i < sizeof(errors) / sizeof(*errors); i++) {
		request.header.clock = fixture->now / 1000 + errors[i];
		assert_int_equal(send_request(fixture, request), WIRE_RETRY);
		assert_int_equal(fixture->reply.retry.attribute_list, FIXTURE_LIST);
		request.header.clock = fixture->reply.header.clock;
		send_request(fixture, request);
		assert_int_equal(keep_offer(&fixture->reply, 0).job, job);
	}
}

static void a_good_key_does_not_make_anothers_ticket_good(void **state)
{
	struct fixture *fixture = *state;

	add_job(fixture, (struct job_setup){0});
	add_fleet_key(fixture, 1);

	struct kept_offer offer = get_offer(fixture, 1);

	assert_gone(fixture, accept_request(fixture, 2, &offer), GONE_TICKET);
	offer.round++;
	assert_gone(fixture, accept_request(fixture, 1, &offer), GONE_TICKET);
	offer.round--;
	fixture->source = address_of(2);
	assert_gone(fixture, accept_request(fixture, 1, &offer), GONE_TICKET);
	assert_int_equal(shm_count(fixture->shm, COUNT_BAD_TICKETS), 3);
}

static void every_assign_is_encrypted_under_a_new_nonce(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){.payload = "the model"});
	struct lease_setup lease = lease_in(fixture, job, 5, LEASE_RUNNING);
	uint8_t nonces[1 + FIXTURE_WORKERS][WIRE_NONCE_SIZE];

	add_fleet_key(fixture, 1);

	struct kept_offer offer = get_offer(fixture, 1);

	send_request(fixture, accept_request(fixture, 1, &offer));

	struct event event = only_event(fixture);

	put_lease(fixture, 1, lease);
	decide(fixture, &event, (struct answer){.outcome = OUTCOME_SEATED, .serial = 5});
	for (size_t i = 0; i <= FIXTURE_WORKERS; i++) {
		assert_int_equal(fixture->reply.header.type, WIRE_ASSIGN);
		assert_memory_equal(fixture->reply.payload.data, "the model", 9);
		assert_null(memmem(fixture->datagram, fixture->reply_size, "the model", 9));
		memcpy(nonces[i], fixture->datagram + fixture->reply_size - WIRE_NONCE_SIZE,
		       WIRE_NONCE_SIZE);
		for (size_t earlier = 0; earlier < i; earlier++)
			assert_memory_not_equal(nonces[earlier], nonces[i], WIRE_NONCE_SIZE);
		fixture->worker = i % FIXTURE_WORKERS;
		send_request(fixture, lease_request(WIRE_PING, 1, lease.token));
	}
}

static void an_answer_whose_key_was_retired_meanwhile_tells_nothing(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){0});

	add_fleet_key(fixture, 1);

	struct kept_offer offer = get_offer(fixture, 1);

	send_request(fixture, accept_request(fixture, 1, &offer));

	struct event event = only_event(fixture);

	fixture->rules.fleet_keys.count = 0;
	add_fleet_key(fixture, 2);
	put_lease(fixture, 1, lease_in(fixture, job, 5, LEASE_RUNNING));
	assert_int_equal(
		decide(fixture, &event, (struct answer){.outcome = OUTCOME_SEATED, .serial = 5}),
		WIRE_REFUSED);
}

static void a_mixed_burst_is_answered_each_under_its_own_key(void **state)
{
	struct fixture *fixture = *state;
	struct recording recordings[BURST_MAX];
	struct datagram burst[BURST_MAX];
	struct device_key keys[BURST_MAX];

	add_job(fixture, (struct job_setup){0});
	add_fleet_key(fixture, 1);
	add_fleet_key(fixture, 2);
	for (uint32_t i = 0; i < BURST_MAX; i++) {
		struct wire_request request =
			i % 5 == 0 ? lease_request(WIRE_PING, i, (struct lease_token){0})
				   : checkin_request(fixture, i);

		fixture->fleet_key = fixture->rules.fleet_keys.keys[i % 2];
		fixture->fleet_key.mac_root[0] ^= i % 7 == 0;
		device_key_derive(&keys[i], &fixture->fleet_key, &request.header.device);
		recordings[i] = record(fixture, request);
		burst[i] =
			(struct datagram){recordings[i].bytes, recordings[i].size, fixture->source};
	}
	answer_requests(fixture->answerers[0], burst, BURST_MAX, &numbered_paths, fixture->now);
	for (uint32_t i = 0; i < BURST_MAX; i++) {
		int served = i % 5 == 0 ? WIRE_GONE : WIRE_OFFER;

		assert_int_equal(wire_reply_open(burst[i].payload, burst[i].size, &keys[i],
		                                 fixture->opened, &fixture->reply),
		                 WIRE_VALID);
		assert_int_equal(fixture->reply.header.type, i % 7 == 0 ? WIRE_REFUSED : served);
	}
}

/* Sends a burst under the server's keys in turn, and adds to `good` what each should count. A third
 * of it is forged, stale or a replay. */
static void send_troubled_burst(struct fixture *fixture, uint64_t good[UINT8_MAX + 1])
{
	const struct fleet_keys *keys = &fixture->rules.fleet_keys;
	struct recording recordings[BURST_MAX];
	struct datagram burst[BURST_MAX];

	for (uint32_t i = 0; i < BURST_MAX; i++) {
		struct wire_request request =
			i % 5 == 0 ? lease_request(WIRE_PING, i, (struct lease_token){0})
				   : checkin_request(fixture, i);
		bool is_forged = i % 9 == 1;
		bool is_stale = i % 9 == 5;
		bool is_replay = i % 9 == 8;

		fixture->fleet_key = keys->keys[i % keys->count];
		fixture->fleet_key.mac_root[0] ^= is_forged;
		request.header.clock = fixture->now / 1000 + is_stale;
		recordings[i] = is_replay ? recordings[i - 1] : record(fixture, request);
		burst[i] =
			(struct datagram){recordings[i].bytes, recordings[i].size, fixture->source};
		good[fixture->fleet_key.number] += !is_forged && !is_stale && !is_replay;
	}
	answer_requests(fixture->answerers[fixture->worker], burst, BURST_MAX, &numbered_paths,
	                fixture->now);
}

static void requests_are_counted_by_key_as_keys_come_move_and_go(void **state)
{
	static const uint8_t lists[][FLEET_KEYS_MAX + 1] = {{7}, {255, 7}, {7, 255}, {1, 255, 9, 7},
	                                                    {9}, {7, 9}};
	struct fixture *fixture = *state;
	uint64_t good[UINT8_MAX + 1] = {0};

	add_job(fixture, (struct job_setup){0});
	answerer_keep_to_general_path(fixture->answerers[1]);
	for (size_t i = 0; i < sizeof(lists) / sizeof(*lists); i++) {
		uint8_t in_force[FLEET_KEYS_MAX + 1] = {0};

		fixture->rules.fleet_keys.count = 0;
		for (const uint8_t *number = lists[i]; *number != 0; number++)
			add_fleet_key(fixture, *number);
		assert_int_equal(shm_key_numbers(fixture->shm, in_force),
		                 fixture->rules.fleet_keys.count);
		assert_memory_equal(in_force, lists[i], sizeof(in_force));
		for (fixture->worker = 0; fixture->worker < 2; fixture->worker++)
			send_troubled_burst(fixture, good);
		for (unsigned number = 0; number <= UINT8_MAX; number++)
			assert_int_equal(shm_key_requests(fixture->shm, number), good[number]);
	}
}

static int encrypting_setup(void **state)
{
	int status = fixture_setup(state);

	((struct fixture *)*state)->encrypts = true;
	return status;
}

#define encrypting_test(test)                                                       \
	{                                                                           \
		"encrypted: " #test, test, encrypting_setup, fixture_teardown, NULL \
	}

int main(void)
{
	const struct CMUnitTest tests[] = {
		encrypting_test(no_key_and_a_wrong_one_are_refused),
		encrypting_test(no_bit_of_a_request_can_be_altered),
		encrypting_test(a_replay_does_nothing_at_any_worker_address_or_time),
		encrypting_test(requests_are_counted_by_key_as_keys_come_move_and_go),
		fixture_test(requests_are_counted_by_key_as_keys_come_move_and_go),
		fixture_test(no_key_and_a_wrong_one_are_refused),
		fixture_test(no_bit_of_a_request_can_be_altered),
		fixture_test(a_replay_does_nothing_at_any_worker_address_or_time),
		fixture_test(a_wrong_clock_is_corrected_by_one_retry),
		fixture_test(a_good_key_does_not_make_anothers_ticket_good),
		fixture_test(every_assign_is_encrypted_under_a_new_nonce),
		fixture_test(an_answer_whose_key_was_retired_meanwhile_tells_nothing),
		fixture_test(a_mixed_burst_is_answered_each_under_its_own_key),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
