#include "tests/dataplane/answer/fixture.h"

#include "shm/base/device_hash.h"
#include "shm/types/constraint_code.h"

/* The worker only copies a constraint, so any bytes will do. */
static const uint8_t code[CONSTRAINT_CODE_MAX] = {CONSTRAINT_TRUE};

static struct job_setup constrained(size_t size)
{
	return (struct job_setup){.constraint = {code, size}};
}

static void a_device_gets_the_best_job_that_it_fits(void **state)
{
	struct fixture *fixture = *state;
	uint32_t large = add_job(fixture, (struct job_setup){.min_ram = 12});
	uint32_t small = add_job(fixture, (struct job_setup){.min_ram = 4});

	assert_int_equal(job_offered(fixture, 1), small);
	assert_int_equal(fixture->reply.offer.count, 1);
	assert_int_equal(fixture->reply.offer.cursor, 0);
	fixture->values[1] = 12;
	assert_int_equal(job_offered(fixture, 1), large);
	fixture->values[1] = 3;
	assert_int_equal(job_offered(fixture, 1), 0);
	assert_int_equal(shm_count(fixture->shm, COUNT_CHECKINS), 3);
	assert_int_equal(shm_count(fixture->shm, COUNT_REPLY_OFFER), 2);
	assert_int_equal(shm_count(fixture->shm, COUNT_REPLY_WAIT), 1);
}

static void the_last_of_ten_thousand_jobs_is_found(void **state)
{
	struct fixture *fixture = *state;

	add_jobs(fixture, 9999, (struct job_setup){.min_ram = 12});
	add_job(fixture, (struct job_setup){.min_ram = 4});
	assert_int_equal(job_offered(fixture, 1), 10000);
}

static void a_value_not_sent_fits_only_an_unbounded_job(void **state)
{
	struct fixture *fixture = *state;
	uint32_t any;

	add_job(fixture, (struct job_setup){.min_ram = 1});
	any = add_job(fixture, (struct job_setup){0});
	fixture->values[1] = NAN;
	assert_int_equal(job_offered(fixture, 1), any);
}

static void a_job_with_a_runtime_needs_that_runtime(void **state)
{
	struct fixture *fixture = *state;
	uint32_t runtimes[] = {runtime_code("jvm"), runtime_code("WASM")};
	struct wire_request request = checkin_request(fixture, 1);

	fixture->rules.runtime_count = 2;
	fixture->rules.runtimes[0] = runtime_code("onnx");
	fixture->rules.runtimes[1] = runtime_code("wasm");
	add_job(fixture, (struct job_setup){.runtimes = 1 << 1});
	request.profile.runtimes = runtimes;
	request.profile.runtime_count = 1;
	assert_int_equal(send_request(fixture, request), WIRE_WAIT);
	request.profile.runtime_count = 2;
	assert_int_equal(send_request(fixture, request), WIRE_OFFER);
}

static void a_closed_round_is_passed_over(void **state)
{
	struct fixture *fixture = *state;
	uint32_t closed = add_job(fixture, (struct job_setup){0});
	uint32_t open = add_job(fixture, (struct job_setup){0});

	fixture->listings[closed]->round = 0;
	fixture->listings[open]->round = 7;
	assert_int_equal(job_offered(fixture, 1), open);
	assert_int_equal(get_offer(fixture, 1).round, 7);
}

static void another_attribute_list_is_never_misread(void **state)
{
	struct fixture *fixture = *state;
	struct attribute_list list;

	add_job(fixture, (struct job_setup){0});
	fixture->rules.attributes = NUMBERS_LIST(99, 2, "ram", "cpu_f");
	publish(fixture);
	assert_int_equal(check_in(fixture, 1), WIRE_RETRY);
	wire_retry_list(&fixture->reply, &list);
	list.numbers_id = list.id;
	assert_memory_equal(&list, &fixture->rules.attributes, sizeof(list));
}

static void a_shorter_list_leaves_no_value_of_an_earlier_device(void **state)
{
	struct fixture *fixture = *state;
	struct wire_request request = checkin_request(fixture, 2);

	add_job(fixture, (struct job_setup){.min_ram = 1});
	assert_int_equal(check_in(fixture, 1), WIRE_OFFER);
	fixture->rules.attributes = NUMBERS_LIST(99, 1, "cpu_f");
	publish(fixture);
	request.profile.attribute_list = 99;
	request.profile.value_count = 1;
	assert_int_equal(send_request(fixture, request), WIRE_WAIT);
}

static void the_wrong_number_of_values_is_dropped(void **state)
{
	struct fixture *fixture = *state;
	struct wire_request request = checkin_request(fixture, 1);

	request.profile.value_count = 1;
	assert_int_equal(send_request(fixture, request), 0);
	assert_int_equal(shm_drops(fixture->shm, DROP_MALFORMED), 1);
}

static void an_offer_ends_at_the_first_job_without_a_constraint(void **state)
{
	struct fixture *fixture = *state;

	add_job(fixture, constrained(20));
	add_job(fixture, constrained(30));
	add_job(fixture, (struct job_setup){0});
	add_job(fixture, (struct job_setup){0});
	check_in(fixture, 1);
	assert_int_equal(fixture->reply.offer.count, 3);
	assert_int_equal(fixture->reply.offer.cursor, 0);
	assert_int_equal(keep_offer(&fixture->reply, 1).job, 2);
	assert_int_equal(keep_offer(&fixture->reply, 1).constraint_size, 30);
	assert_int_equal(keep_offer(&fixture->reply, 2).constraint_size, 0);
	assert_int_equal(fixture->listings[4]->budget, 1000000);
}

static void the_cursor_pages_through_every_job_once(void **state)
{
	struct fixture *fixture = *state;
	struct wire_request request = checkin_request(fixture, 1);
	uint32_t next_job = 1;
	int pages = 0;

	for (int i = 0; i < 30; i++)
		add_job(fixture, constrained(i == 7 ? CONSTRAINT_CODE_MAX : 200));
	add_job(fixture, (struct job_setup){0});
	do {
		assert_int_equal(send_request(fixture, request), WIRE_OFFER);
		for (size_t i = 0; i < fixture->reply.offer.count; i++)
			assert_int_equal(keep_offer(&fixture->reply, i).job, next_job++);
		request.checkin.cursor = fixture->reply.offer.cursor;
		pages++;
	} while (request.checkin.cursor != 0);
	assert_int_equal(next_job, 32);
	assert_int_equal(pages, 8);
}

static void a_cursor_past_the_plan_finds_nothing(void **state)
{
	struct fixture *fixture = *state;
	struct wire_request request = checkin_request(fixture, 1);

	add_job(fixture, (struct job_setup){0});
	request.checkin.cursor = 5000;
	assert_int_equal(send_request(fixture, request), WIRE_WAIT);
	assert_int_equal(fixture->reply.wait.reason, WAIT_WANTED);
}

static void a_job_with_two_choices_is_listed_once(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, constrained(1));

	add_choice(fixture, job, 0);
	add_job(fixture, (struct job_setup){0});
	check_in(fixture, 1);
	assert_int_equal(fixture->reply.offer.count, 2);
	assert_int_equal(keep_offer(&fixture->reply, 1).job, 2);
}

static void a_short_check_in_draws_no_budget_until_it_is_padded(void **state)
{
	struct fixture *fixture = *state;

	add_job(fixture, constrained(100));
	fixture->pad_to = 0;
	assert_int_equal(check_in(fixture, 1), WIRE_RETRY);
	assert_int_equal(fixture->listings[1]->budget, 1000000);
	fixture->pad_to = fixture->reply.retry.pad_to;
	assert_int_equal(job_offered(fixture, 1), 1);
}

static void even_the_shortest_offer_waits_for_padding(void **state)
{
	struct fixture *fixture = *state;

	add_job(fixture, (struct job_setup){0});
	fixture->pad_to = 66;
	assert_int_equal(check_in(fixture, 1), WIRE_RETRY);
	assert_int_equal(fixture->listings[1]->budget, 1000000);
	fixture->pad_to = 67;
	assert_int_equal(job_offered(fixture, 1), 1);
}

static void a_device_that_has_served_is_offered_the_next_job(void **state)
{
	struct fixture *fixture = *state;
	uint32_t best = add_job(fixture, (struct job_setup){0});
	uint32_t next = add_job(fixture, (struct job_setup){0});
	struct lease_setup served = lease_in(fixture, best, 1, LEASE_REPORTED);

	served.bars_round = true;
	put_lease(fixture, 1, served);
	assert_int_equal(job_offered(fixture, 1), next);
	assert_int_equal(job_offered(fixture, 2), best);
	fixture->listings[best]->round = 2;
	assert_int_equal(job_offered(fixture, 1), best);
}

static void a_resting_device_is_not_wanted_until_its_cooldown_ends(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){0});
	struct lease_setup served = lease_in(fixture, job, 1, LEASE_REPORTED);

	served.until = fixture->now + 1000;
	put_lease(fixture, 1, served);
	fixture->listings[job]->round = 2;
	fixture->now += 999;
	assert_int_equal(check_in(fixture, 1), WIRE_WAIT);
	assert_int_equal(fixture->reply.wait.reason, WAIT_NO_WORK);
	fixture->now += 1;
	assert_int_equal(job_offered(fixture, 1), job);
}

/* Empties the ring. Returns how many sightings were for the sample, with the last in `sighting`. */
static size_t take_sightings(struct fixture *fixture, struct sighting *sighting)
{
	size_t count = 0;

	for (struct sighting each; ring_take(fixture->shm->channels[0].sightings, &each, 1) == 1;) {
		if (each.stands_for > 0)
			continue;
		*sighting = each;
		count++;
	}
	return count;
}

static void a_sampled_device_is_sighted_once_a_second(void **state)
{
	struct fixture *fixture = *state;
	struct device_id id = id_of(1);
	uint64_t hash = device_hash(fixture->shm->hash_seed, &id);
	struct sighting sighting;

	fixture->shm->sample_threshold = hash - 1;
	check_in(fixture, 1);
	assert_int_equal(take_sightings(fixture, &sighting), 0);
	fixture->shm->sample_threshold = hash;
	check_in(fixture, 1);
	assert_int_equal(take_sightings(fixture, &sighting), 1);
	for (int second = 0; second < 3; second++) {
		for (int i = 0; i < 10; i++) {
			fixture->now += 100;
			check_in(fixture, 1);
		}
		assert_int_equal(take_sightings(fixture, &sighting), 1);
	}
	assert_true(device_id_equal(&sighting.id, &id));
	assert_int_equal(sighting.hash, hash);
	assert_int_equal(sighting.attribute_list, FIXTURE_LIST);
	assert_true(sighting.profile.values[1] == 8);
	assert_true(sighting.profile.values[2] == VALUE_MISSING);
	assert_true(sighting.profile.values[DEVICE_SPEED] == VALUE_MISSING);
}

/* So many devices, all of them in the sample, check in once. Returns how many were sighted. */
static size_t sighted_of(struct fixture *fixture, unsigned sample_size)
{
	struct sighting sighting;
	size_t sighted = 0;

	fixture->shm->sample_threshold = UINT64_MAX;
	for (unsigned device = 1; device <= sample_size; device++) {
		check_in(fixture, device);
		sighted += take_sightings(fixture, &sighting);
	}
	return sighted;
}

static void a_whole_sample_that_asks_again_is_hardly_sighted_again(void **state)
{
	const unsigned sample_size = 20480;

	assert_in_range(sighted_of(*state, sample_size), sample_size - 1, sample_size);
	assert_in_range(sighted_of(*state, sample_size), 0, sample_size / 20);
}

static void a_sample_that_keeps_asking_is_sighted_evenly_over_the_second(void **state)
{
	const unsigned sample_size = 4000;
	struct fixture *fixture = *state;

	sighted_of(fixture, sample_size);
	for (int tenth = 1; tenth <= 10; tenth++) {
		fixture->now += 100;
		assert_in_range(sighted_of(fixture, sample_size), sample_size / 12,
		                sample_size / 8);
	}
}

/* More tickets than one queue of signatures holds, among requests that get none. */
static void every_ticket_of_a_mixed_burst_is_good(void **state)
{
	struct fixture *fixture = *state;
	uint8_t payloads[BURST_MAX][WIRE_PAYLOAD_MAX];
	struct datagram burst[BURST_MAX];

	for (int i = 0; i < 7; i++)
		add_job(fixture, constrained(1));
	for (uint32_t i = 0; i < BURST_MAX; i++) {
		struct wire_request request = checkin_request(fixture, i);
		size_t size = wire_request_write(&request, WIRE_PAYLOAD_MAX, payloads[i]);

		burst[i] = (struct datagram){payloads[i], i % 5 == 0 ? 3 : size, address_of(i)};
	}
	answer_requests(fixture->answerers[1], burst, BURST_MAX, &numbered_paths, fixture->now);

	for (uint32_t i = 0; i < BURST_MAX; i++) {
		struct wire_reply reply;

		assert_int_equal(burst[i].size == 0, i % 5 == 0);
		if (wire_reply_read(payloads[i], burst[i].size, &reply) != WIRE_VALID)
			continue;
		fixture->source = address_of(i);
		for (size_t item = 0; item < 7; item++) {
			struct kept_offer offer = keep_offer(&reply, item);

			send_request(fixture, accept_request(fixture, i, &offer));
			assert_int_equal(only_event(fixture).accept.job, item + 1);
		}
	}
}

/* The whole burst is matched before any of it draws on a budget. */
static void each_device_of_a_burst_gets_its_own_best_job_that_is_left(void **state)
{
	struct fixture *fixture = *state;
	uint8_t payloads[BURST_MAX][WIRE_PAYLOAD_MAX];
	struct datagram burst[BURST_MAX];

	add_job(fixture, (struct job_setup){.min_ram = 12, .budget = 3});
	add_job(fixture, (struct job_setup){.min_ram = 10});
	add_job(fixture, (struct job_setup){0});
	for (uint32_t i = 0; i < BURST_MAX; i++) {
		struct wire_request request =
			i % 3 == 0 ? lease_request(WIRE_PING, i, (struct lease_token){0})
				   : checkin_request(fixture, i);

		fixture->values[1] = i % 3 == 1 ? 12 : 8;
		burst[i] = (struct datagram){payloads[i],
		                             wire_request_write(&request, 100, payloads[i]),
		                             fixture->source};
	}
	answer_requests(fixture->answerers[0], burst, BURST_MAX, &numbered_paths, fixture->now);

	for (uint32_t i = 0; i < BURST_MAX; i++) {
		uint32_t for_large = i < 9 ? 1 : 2;
		struct wire_reply reply;

		assert_int_equal(wire_reply_read(payloads[i], burst[i].size, &reply), WIRE_VALID);
		if (i % 3 == 0)
			assert_int_equal(reply.header.type, WIRE_GONE);
		else
			assert_int_equal(keep_offer(&reply, 0).job, i % 3 == 1 ? for_large : 3);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(a_device_gets_the_best_job_that_it_fits),
		fixture_test(the_last_of_ten_thousand_jobs_is_found),
		fixture_test(a_value_not_sent_fits_only_an_unbounded_job),
		fixture_test(a_job_with_a_runtime_needs_that_runtime),
		fixture_test(a_closed_round_is_passed_over),
		fixture_test(another_attribute_list_is_never_misread),
		fixture_test(a_shorter_list_leaves_no_value_of_an_earlier_device),
		fixture_test(the_wrong_number_of_values_is_dropped),
		fixture_test(an_offer_ends_at_the_first_job_without_a_constraint),
		fixture_test(the_cursor_pages_through_every_job_once),
		fixture_test(a_cursor_past_the_plan_finds_nothing),
		fixture_test(a_job_with_two_choices_is_listed_once),
		fixture_test(a_short_check_in_draws_no_budget_until_it_is_padded),
		fixture_test(even_the_shortest_offer_waits_for_padding),
		fixture_test(a_device_that_has_served_is_offered_the_next_job),
		fixture_test(a_resting_device_is_not_wanted_until_its_cooldown_ends),
		fixture_test(a_sampled_device_is_sighted_once_a_second),
		fixture_test(a_whole_sample_that_asks_again_is_hardly_sighted_again),
		fixture_test(a_sample_that_keeps_asking_is_sighted_evenly_over_the_second),
		fixture_test(every_ticket_of_a_mixed_burst_is_good),
		fixture_test(each_device_of_a_burst_gets_its_own_best_job_that_is_left),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
