/* What is dropped, what is refused, and that no reply amplifies. */
#include "tests/dataplane/answer/fixture.h"

#include <stdlib.h>

#include "shm/types/constraint_code.h"

enum cast {
	STRANGER = 1,
	RUNNER,
	MEMBER,
	BOUND,
	FORMER,
	CAST_END
};

/* Long replies for a device in each state, whose leases were accepted from another address. */
static void set_scene(struct fixture *fixture)
{
	static const uint8_t code[CONSTRAINT_CODE_MAX];
	char payload[JOB_PAYLOAD_MAX + 1] = {0};

	memset(payload, 'p', JOB_PAYLOAD_MAX);
	add_job(fixture, (struct job_setup){.constraint = {code, 40}, .payload = payload});
	add_job(fixture, (struct job_setup){.constraint = {code, sizeof(code)}});
	fixture->source = address_of(9);
	put_lease(fixture, RUNNER, lease_in(fixture, 1, RUNNER, LEASE_RUNNING));
	put_lease(fixture, MEMBER, lease_in(fixture, 1, MEMBER, LEASE_HELD));
	put_lease(fixture, BOUND, lease_in(fixture, 2, BOUND, LEASE_BINDING));
	put_lease(fixture, FORMER, lease_in(fixture, 1, FORMER, LEASE_REPORTED));
	fixture->source = address_of(1);
}

static void assert_never_amplified(struct fixture *fixture, struct wire_request request)
{
	for (fixture->pad_to = 0; fixture->pad_to <= WIRE_PAYLOAD_MAX; fixture->pad_to++) {
		if (send_request(fixture, request) == 0) {
			struct event event = only_event(fixture);

			decide(fixture, &event, (struct answer){.outcome = OUTCOME_OK});
		}
		assert_in_range(fixture->reply_size, 1, fixture->request_size);
	}
	assert_true(fixture->reply.header.type != WIRE_RETRY || fixture->reply.retry.pad_to == 0);
}

static void no_reply_to_an_unproven_address_outgrows_its_request(void **state)
{
	struct fixture *fixture = *state;

	set_scene(fixture);
	for (uint32_t device = STRANGER; device < CAST_END; device++) {
		struct lease_token token = {device, ~(uint64_t)device};
		struct wire_request unlisted = checkin_request(fixture, device);
		struct kept_offer offer = get_offer(fixture, device);

		unlisted.profile = (struct wire_profile){0};
		fixture->now += OFFER_TTL_MS;
		assert_never_amplified(fixture, unlisted);
		assert_never_amplified(fixture, checkin_request(fixture, device));
		assert_never_amplified(fixture, accept_request(fixture, device, &offer));
		offer.ticket_size = 0;
		assert_never_amplified(fixture, accept_request(fixture, device, &offer));
		for (enum wire_type type = WIRE_PING; type <= WIRE_LEAVE; type++)
			assert_never_amplified(fixture, lease_request(type, device, token));
	}
}

static void nor_does_one_that_is_signed_or_encrypted(void **state)
{
	add_fleet_key(*state, 1);
	no_reply_to_an_unproven_address_outgrows_its_request(state);
}

static void nor_one_to_an_encrypted_request(void **state)
{
	((struct fixture *)*state)->encrypts = true;
	nor_does_one_that_is_signed_or_encrypted(state);
}

static void nor_one_to_a_request_that_is_turned_away(void **state)
{
	struct fixture *fixture = *state;

	add_fleet_key(fixture, 1);
	for (enum wire_type type = WIRE_CHECKIN; type <= WIRE_LEAVE; type++) {
		struct wire_request request = {.header = {.type = type, .clock = 1}};

		fixture->fleet_key = fixture->rules.fleet_keys.keys[0];
		assert_never_amplified(fixture, request);
		fixture->fleet_key.mac_root[0] ^= 1;
		assert_never_amplified(fixture, request);
	}
	assert_int_equal(shm_count(fixture->shm, COUNT_STALE_REQUESTS), 5 * (WIRE_PAYLOAD_MAX + 1));
	assert_int_equal(shm_count(fixture->shm, COUNT_BAD_KEYS), 5 * (WIRE_PAYLOAD_MAX + 1));
}

static void nor_if_that_request_is_encrypted(void **state)
{
	((struct fixture *)*state)->encrypts = true;
	nor_one_to_a_request_that_is_turned_away(state);
}

static void a_lease_proves_only_the_address_that_accepted_it(void **state)
{
	struct fixture *fixture = *state;
	struct wire_request ping;

	set_scene(fixture);
	ping = lease_request(WIRE_PING, RUNNER, newest_of(fixture, RUNNER)->token);
	fixture->pad_to = 0;
	fixture->source = address_of(9);
	assert_int_equal(send_request(fixture, ping), WIRE_ASSIGN);
	assert_true(fixture->reply_size > fixture->request_size);
	fixture->source = address_of(1);
	assert_int_equal(send_request(fixture, ping), WIRE_RETRY);
	fixture->pad_to = fixture->reply.retry.pad_to;
	assert_int_equal(send_request(fixture, ping), WIRE_ASSIGN);
}

static void a_reply_is_never_answered(void **state)
{
	struct fixture *fixture = *state;

	assert_int_equal(check_in(fixture, 1), WIRE_WAIT);
	assert_int_equal(send_datagram(fixture, fixture->reply_size), 0);
	assert_int_equal(send_datagram(fixture, WIRE_PAYLOAD_MAX), 0);
	assert_int_equal(shm_drops(fixture->shm, DROP_REPLY), 2);
}

static void assert_refused(struct fixture *fixture, size_t offset, uint8_t value,
                           enum refusal reason)
{
	struct wire_request request = lease_request(WIRE_PING, 1, (struct lease_token){0});
	size_t size = wire_request_write(&request, 0, fixture->datagram);

	fixture->datagram[offset] = value;
	assert_int_equal(send_datagram(fixture, size), WIRE_REFUSED);
	assert_int_equal(fixture->reply.refused.reason, reason);
	assert_int_equal(fixture->reply.refused.newest_version, WIRE_VERSION);
	assert_int_equal(fixture->reply.header.serial, request.header.serial);
	assert_int_equal(fixture->reply.header.key, 0);
}

static void what_this_version_lacks_is_refused_by_name(void **state)
{
	struct fixture *fixture = *state;

	assert_refused(fixture, offsetof(struct wire_header, version), 2, REFUSED_VERSION);
	assert_refused(fixture, offsetof(struct wire_header, key), 1, REFUSED_KEY);
	assert_refused(fixture, offsetof(struct wire_header, type), 0x40, REFUSED_TYPE);
	assert_refused(fixture, offsetof(struct wire_header, flags) + 1, 1, REFUSED_FEATURE);
	assert_int_equal(shm_count(fixture->shm, COUNT_REPLY_REFUSED), 4);
}

/* Else a newer device could not tell what the server has understood. */
static void an_unknown_flag_is_not_echoed(void **state)
{
	struct fixture *fixture = *state;
	struct wire_request request = checkin_request(fixture, 1);
	size_t size = wire_request_write(&request, 100, fixture->datagram);

	add_job(fixture, (struct job_setup){0});
	fixture->datagram[offsetof(struct wire_header, flags)] = 0xff;
	assert_int_equal(send_datagram(fixture, size), WIRE_OFFER);
	assert_int_equal(fixture->reply.header.flags, 0);
}

static void damaged_requests_are_answered_briefly_or_counted(void **state)
{
	struct fixture *fixture = *state;
	unsigned short seed[3] = {1, 2, 3};
	uint64_t silent = 0;

	set_scene(fixture);
	go_offline(fixture, 1000);
	for (int i = 0; i < 100000; i++) {
		struct wire_request request =
			checkin_request(fixture, STRANGER + nrand48(seed) % 3);
		size_t size = wire_request_write(&request, nrand48(seed) % 200, fixture->datagram);

		fixture->datagram[offsetof(struct wire_header, type)] = 1 + nrand48(seed) % 4;
		for (long flips = nrand48(seed) % 4; flips > 0; flips--)
			fixture->datagram[nrand48(seed) % size] ^= 1 << nrand48(seed) % 8;
		silent += send_datagram(fixture, i % 4 == 0 ? nrand48(seed) % size : size) == 0;
		assert_true(fixture->reply_size <= fixture->request_size);
	}
	assert_false(answerer_expects_answers(fixture->answerers[0]));
	assert_int_equal(silent, shm_drops(fixture->shm, DROP_MALFORMED) +
	                                 shm_drops(fixture->shm, DROP_REPLY));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(no_reply_to_an_unproven_address_outgrows_its_request),
		fixture_test(nor_does_one_that_is_signed_or_encrypted),
		fixture_test(nor_one_to_an_encrypted_request),
		fixture_test(nor_one_to_a_request_that_is_turned_away),
		fixture_test(nor_if_that_request_is_encrypted),
		fixture_test(a_lease_proves_only_the_address_that_accepted_it),
		fixture_test(a_reply_is_never_answered),
		fixture_test(what_this_version_lacks_is_refused_by_name),
		fixture_test(an_unknown_flag_is_not_echoed),
		fixture_test(damaged_requests_are_answered_briefly_or_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
