/* What workers tell the control thread of who asks how often, and of who was offered a job. */
#include "tests/dataplane/answer/fixture.h"

#define LOOPER 1

struct tally {
	uint64_t checks;
	uint64_t checkins;
	uint64_t of_looper;
	uint64_t offers;
	struct sighting last;
};

static void take_checks(struct fixture *fixture, struct tally *tally)
{
	struct device_id looper = id_of(LOOPER);

	while (ring_take(fixture->shm->channels[0].sightings, &tally->last, 1) == 1) {
		uint32_t checkins = tally->last.is_offered ? 0 : tally->last.stands_for;

		assert_true(tally->last.stands_for > 0);
		tally->checks++;
		tally->offers += tally->last.is_offered;
		tally->checkins += checkins;
		tally->of_looper += device_id_equal(&tally->last.id, &looper) ? checkins : 0;
	}
}

/* Every fourth check-in is the looper's, which a fixed gap would always or never pick. */
static struct tally run(struct fixture *fixture, int ms, uint32_t per_ms)
{
	struct tally tally = {0};

	fixture->pad_to = 0;
	for (uint32_t sent = 0; ms-- > 0; fixture->now++) {
		for (uint32_t i = 0; i < per_ms; i++, sent++)
			check_in(fixture, sent % 4 == 0 ? LOOPER : 100 + sent);
		take_checks(fixture, &tally);
	}
	return tally;
}

static void spot_checks_show_a_rate_and_stay_few_under_any_load(void **state)
{
	struct fixture *fixture = *state;
	struct tally busy = run(fixture, 1000, 200);

	assert_in_range(busy.checks, 250, 1000);
	assert_in_range(busy.checkins, 198000, 200000);
	assert_in_range(busy.of_looper, 37500, 62500);

	fixture->now += 1000;
	assert_in_range(run(fixture, 320, 1).checks, 10, 30);
}

static void a_spot_check_has_the_delay_that_the_device_was_told(void **state)
{
	struct fixture *fixture = *state;
	struct tally tally = {0};

	while (tally.checks == 0) {
		check_in(fixture, LOOPER);
		take_checks(fixture, &tally);
	}
	assert_int_equal(tally.last.told_ms, fixture->reply.wait.delay_ms);
	assert_int_equal(tally.last.time, fixture->now);
	assert_memory_equal(&tally.last.address, &fixture->source, sizeof(fixture->source));
}

static uint64_t offers_checked(struct fixture *fixture, uint32_t device, uint32_t job)
{
	struct tally tally = {0};

	fixture->now += WANTED_MS;
	assert_int_equal(check_in(fixture, device), WIRE_OFFER);
	take_checks(fixture, &tally);
	assert_true(tally.offers == 0 || tally.last.job == job);
	return tally.offers;
}

static void only_an_offer_that_calls_for_an_accept_is_passed_on(void **state)
{
	struct fixture *fixture = *state;
	uint32_t picky = add_job(fixture, (struct job_setup){.constraint = {(uint8_t[4]){0}, 4}});

	assert_int_equal(offers_checked(fixture, 1, 0), 0);

	uint32_t plain = add_job(fixture, (struct job_setup){0});

	assert_int_equal(offers_checked(fixture, 1, plain), 1);
	put_lease(fixture, 2, lease_in(fixture, picky, 5, LEASE_RUNNING));
	assert_int_equal(offers_checked(fixture, 2, 0), 0);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(spot_checks_show_a_rate_and_stay_few_under_any_load),
		fixture_test(a_spot_check_has_the_delay_that_the_device_was_told),
		fixture_test(only_an_offer_that_calls_for_an_accept_is_passed_on),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
