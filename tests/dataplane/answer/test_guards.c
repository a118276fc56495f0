/* What is dropped, what is refused, and that no reply amplifies. */
#include "tests/dataplane/answer/stage.h"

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
static void set_scene(struct stage *stage)
{
	static const uint8_t code[CONSTRAINT_CODE_MAX];
	char payload[JOB_PAYLOAD_MAX + 1] = {0};

	memset(payload, 'p', JOB_PAYLOAD_MAX);
	add_job(stage, (struct job_setup){.constraint = {code, 40}, .payload = payload});
	add_job(stage, (struct job_setup){.constraint = {code, sizeof(code)}});
	stage->source = address_of(9);
	put_lease(stage, RUNNER, lease_in(stage, 1, RUNNER, LEASE_RUNNING));
	put_lease(stage, MEMBER, lease_in(stage, 1, MEMBER, LEASE_HELD));
	put_lease(stage, BOUND, lease_in(stage, 2, BOUND, LEASE_BINDING));
	put_lease(stage, FORMER, lease_in(stage, 1, FORMER, LEASE_REPORTED));
	stage->source = address_of(1);
}

static void assert_never_amplified(struct stage *stage, struct wire_request request)
{
	for (stage->pad_to = 0; stage->pad_to <= WIRE_PAYLOAD_MAX; stage->pad_to++) {
		if (send_request(stage, request) == 0) {
			struct event event = only_event(stage);

			decide(stage, &event, (struct answer){.outcome = OUTCOME_OK});
		}
		assert_in_range(stage->reply_size, 1, stage->request_size);
	}
	assert_true(stage->reply.header.type != WIRE_RETRY || stage->reply.retry.pad_to == 0);
}

static void no_reply_to_an_unproven_address_outgrows_its_request(void **state)
{
	struct stage *stage = *state;

	set_scene(stage);
	for (uint32_t device = STRANGER; device < CAST_END; device++) {
		struct lease_token token = {device, ~(uint64_t)device};
		struct wire_request unlisted = checkin_request(stage, device);
		struct kept_offer offer = get_offer(stage, device);

		unlisted.profile = (struct wire_profile){0};
		stage->now += OFFER_TTL_MS;
		assert_never_amplified(stage, unlisted);
		assert_never_amplified(stage, checkin_request(stage, device));
		assert_never_amplified(stage, accept_request(stage, device, &offer));
		offer.ticket_size = 0;
		assert_never_amplified(stage, accept_request(stage, device, &offer));
		for (enum wire_type type = WIRE_PING; type <= WIRE_LEAVE; type++)
			assert_never_amplified(stage, lease_request(type, device, token));
	}
}

static void nor_does_one_that_is_signed_or_encrypted(void **state)
{
	add_fleet_key(*state, 1);
	no_reply_to_an_unproven_address_outgrows_its_request(state);
}

static void nor_one_to_a_request_that_is_turned_away(void **state)
{
	struct stage *stage = *state;

	add_fleet_key(stage, 1);
	for (enum wire_type type = WIRE_CHECKIN; type <= WIRE_LEAVE; type++) {
		struct wire_request request = {.header = {.type = type, .clock = 1}};

		stage->fleet_key = stage->rules.fleet_keys.keys[0];
		assert_never_amplified(stage, request);
		stage->fleet_key.mac_root[0] ^= 1;
		assert_never_amplified(stage, request);
	}
	assert_int_equal(shm_count(stage->shm, COUNT_STALE_REQUESTS), 5 * (WIRE_PAYLOAD_MAX + 1));
	assert_int_equal(shm_count(stage->shm, COUNT_BAD_KEYS), 5 * (WIRE_PAYLOAD_MAX + 1));
}

static void a_lease_proves_only_the_address_that_accepted_it(void **state)
{
	struct stage *stage = *state;
	struct wire_request ping;

	set_scene(stage);
	ping = lease_request(WIRE_PING, RUNNER, entry_of(stage, RUNNER)->leases[0].token);
	stage->pad_to = 0;
	stage->source = address_of(9);
	assert_int_equal(send_request(stage, ping), WIRE_ASSIGN);
	assert_true(stage->reply_size > stage->request_size);
	stage->source = address_of(1);
	assert_int_equal(send_request(stage, ping), WIRE_RETRY);
	stage->pad_to = stage->reply.retry.pad_to;
	assert_int_equal(send_request(stage, ping), WIRE_ASSIGN);
}

static void a_reply_is_never_answered(void **state)
{
	struct stage *stage = *state;

	assert_int_equal(check_in(stage, 1), WIRE_WAIT);
	assert_int_equal(send_datagram(stage, stage->reply_size), 0);
	assert_int_equal(send_datagram(stage, WIRE_PAYLOAD_MAX), 0);
	assert_int_equal(shm_drops(stage->shm, DROP_REPLY), 2);
}

static void assert_refused(struct stage *stage, size_t offset, uint8_t value, enum refusal reason)
{
	struct wire_request request = lease_request(WIRE_PING, 1, (struct lease_token){0});
	size_t size = wire_request_write(&request, 0, stage->datagram);

	stage->datagram[offset] = value;
	assert_int_equal(send_datagram(stage, size), WIRE_REFUSED);
	assert_int_equal(stage->reply.refused.reason, reason);
	assert_int_equal(stage->reply.refused.newest_version, WIRE_VERSION);
	assert_int_equal(stage->reply.header.serial, request.header.serial);
	assert_int_equal(stage->reply.header.key, 0);
}

static void what_this_version_lacks_is_refused_by_name(void **state)
{
	struct stage *stage = *state;

	assert_refused(stage, offsetof(struct wire_header, version), 2, REFUSED_VERSION);
	assert_refused(stage, offsetof(struct wire_header, key), 1, REFUSED_KEY);
	assert_refused(stage, offsetof(struct wire_header, type), 0x40, REFUSED_TYPE);
	assert_refused(stage, offsetof(struct wire_header, flags) + 1, 1, REFUSED_FEATURE);
	assert_int_equal(shm_count(stage->shm, COUNT_REPLY_REFUSED), 4);
}

/* Else a newer device could not tell what the server has understood. */
static void an_unknown_flag_is_not_echoed(void **state)
{
	struct stage *stage = *state;
	struct wire_request request = checkin_request(stage, 1);
	size_t size = wire_request_write(&request, 100, stage->datagram);

	add_job(stage, (struct job_setup){0});
	stage->datagram[offsetof(struct wire_header, flags)] = 0xff;
	assert_int_equal(send_datagram(stage, size), WIRE_OFFER);
	assert_int_equal(stage->reply.header.flags, 0);
}

static void damaged_requests_are_answered_briefly_or_counted(void **state)
{
	struct stage *stage = *state;
	unsigned short seed[3] = {1, 2, 3};
	uint64_t silent = 0;

	set_scene(stage);
	go_offline(stage, 1000);
	for (int i = 0; i < 100000; i++) {
		struct wire_request request = checkin_request(stage, STRANGER + nrand48(seed) % 3);
		size_t size = wire_request_write(&request, nrand48(seed) % 200, stage->datagram);

		stage->datagram[offsetof(struct wire_header, type)] = 1 + nrand48(seed) % 4;
		for (long flips = nrand48(seed) % 4; flips > 0; flips--)
			stage->datagram[nrand48(seed) % size] ^= 1 << nrand48(seed) % 8;
		silent += send_datagram(stage, i % 4 == 0 ? nrand48(seed) % size : size) == 0;
		assert_true(stage->reply_size <= stage->request_size);
	}
	assert_false(answerer_expects_answers(stage->answerers[0]));
	assert_int_equal(silent,
	                 shm_drops(stage->shm, DROP_MALFORMED) + shm_drops(stage->shm, DROP_REPLY));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		stage_test(no_reply_to_an_unproven_address_outgrows_its_request),
		stage_test(nor_does_one_that_is_signed_or_encrypted),
		stage_test(nor_one_to_a_request_that_is_turned_away),
		stage_test(a_lease_proves_only_the_address_that_accepted_it),
		stage_test(a_reply_is_never_answered),
		stage_test(what_this_version_lacks_is_refused_by_name),
		stage_test(an_unknown_flag_is_not_echoed),
		stage_test(damaged_requests_are_answered_briefly_or_counted),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
