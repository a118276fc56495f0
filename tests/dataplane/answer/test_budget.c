#include "tests/dataplane/answer/fixture.h"

#include <pthread.h>

#include "dataplane/answer/budget.h"
#include "dataplane/answer/recent.h"

static bool funded(const struct fixture *fixture, uint32_t box)
{
	return (fixture->plan->funded[box / 64] >> box % 64 & 1) != 0;
}

static uint32_t offers_of(struct fixture *fixture, uint32_t job, uint32_t checkins)
{
	uint32_t offers = 0;

	for (uint32_t i = 0; i < checkins; i++) {
		fixture->worker = i % FIXTURE_WORKERS;
		offers += job_offered(fixture, i) == job;
	}
	return offers;
}

static void workers_share_a_small_budget_exactly_and_then_pass_on(void **state)
{
	struct fixture *fixture = *state;
	uint32_t first = add_job(fixture, (struct job_setup){.budget = 100});
	uint32_t second = add_job(fixture, (struct job_setup){0});

	assert_int_equal(offers_of(fixture, first, 1000), 100);
	assert_false(funded(fixture, 0));
	assert_int_equal(job_offered(fixture, 1), second);
}

static void a_large_budget_is_drawn_in_chunks_and_never_overdrawn(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){.budget = 50000});
	static struct budget_chunks chunks[FIXTURE_WORKERS];
	struct plan *plan = fixture->plan;
	uint32_t writes = 0;
	uint32_t offers = 0;

	for (uint32_t i = 0; i < 10000; i++) {
		uint32_t before = fixture->listings[job]->budget;

		assert_true(budget_draw(&chunks[0], plan, &plan->choice_of[0], 1, fixture->now));
		writes += fixture->listings[job]->budget != before;
	}
	assert_in_range(writes, 1, 10000 / 50);
	for (uint32_t i = 0; i < 60000; i++)
		offers += budget_draw(&chunks[i % FIXTURE_WORKERS], plan, &plan->choice_of[0], 1,
		                      fixture->now);
	assert_int_equal(offers, 40000);
}

static void slow_traffic_wastes_none_of_a_large_budget(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){.budget = 50000});

	for (uint32_t i = 0; i < 100; i++, fixture->now += BUDGET_CHUNK_LIFE_MS)
		check_in(fixture, i);
	assert_int_equal(fixture->listings[job]->budget, 50000 - 100);
}

static void a_chunk_lapses_with_time_and_with_its_round(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){.budget = 50000});

	offers_of(fixture, job, 40);
	fixture->listings[job]->budget = 0;
	fixture->worker = 0;
	assert_int_equal(job_offered(fixture, 101), job);
	fixture->listings[job]->round = 2;
	assert_int_equal(job_offered(fixture, 102), 0);

	fixture->listings[job]->round = 1;
	publish(fixture);
	assert_int_equal(job_offered(fixture, 103), job);
	fixture->now += BUDGET_CHUNK_LIFE_MS;
	assert_int_equal(job_offered(fixture, 104), 0);
}

static void without_budgets_a_funded_job_offers_freely(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job;

	fixture->rules.offer_budget = false;
	job = add_job(fixture, (struct job_setup){.budget = 1});
	assert_int_equal(offers_of(fixture, job, 100), 100);
	plan_set_boxes(fixture->plan->funded, 0, 1, false);
	assert_int_equal(job_offered(fixture, 1), 0);
}

static void a_repeat_is_offered_again_without_drawing(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){.budget = 20});

	for (int i = 0; i < 100; i++)
		assert_int_equal(job_offered(fixture, 1), job);
	assert_int_equal(fixture->listings[job]->budget, 19);
	fixture->now += WANTED_MS / 2;
	assert_int_equal(job_offered(fixture, 1), job);
	assert_int_equal(fixture->listings[job]->budget, 18);
}

static void in_a_crowd_a_lost_offer_is_repaired_and_a_looper_waits(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){.budget = 100});

	add_job(fixture, (struct job_setup){0});
	for (uint32_t device = 1; device <= 60; device++)
		check_in(fixture, device);
	assert_int_equal(job_offered(fixture, 1), job);
	assert_int_equal(job_offered(fixture, 1), job);
	assert_int_equal(job_offered(fixture, 1), 0);
	assert_int_equal(fixture->reply.wait.reason, WAIT_WANTED);
	assert_int_equal(fixture->listings[job]->budget, 40);
}

static void a_device_that_got_a_seat_starts_afresh(void **state)
{
	struct fixture *fixture = *state;
	uint32_t job = add_job(fixture, (struct job_setup){.budget = 20});
	struct kept_offer offer = get_offer(fixture, 1);

	assert_int_equal(send_request(fixture, accept_request(fixture, 1, &offer)), 0);

	struct event event = only_event(fixture);

	decide(fixture, &event, (struct answer){.outcome = OUTCOME_SEATED, .serial = 5});
	assert_int_equal(job_offered(fixture, 1), job);
	assert_int_equal(fixture->listings[job]->budget, 18);
}

/* The device is asked to pad its check-in, and then follows a cursor to the second job. */
static void walk_past_a_constraint(struct fixture *fixture)
{
	struct wire_request request = checkin_request(fixture, 1);

	fixture->pad_to = 0;
	assert_int_equal(send_request(fixture, request), WIRE_RETRY);
	fixture->pad_to = fixture->reply.retry.pad_to;
	assert_int_equal(send_request(fixture, request), WIRE_OFFER);
	request.checkin.cursor = fixture->reply.offer.cursor;
	assert_int_not_equal(request.checkin.cursor, 0);
	assert_int_equal(send_request(fixture, request), WIRE_OFFER);
}

static void padding_and_cursors_draw_once_on_each_budget(void **state)
{
	struct fixture *fixture = *state;
	static const uint8_t constraint[100];

	add_jobs(fixture, 2,
	         (struct job_setup){.budget = 20, .constraint = {constraint, sizeof(constraint)}});
	for (int i = 0; i < 10; i++) {
		walk_past_a_constraint(fixture);
		assert_int_equal(fixture->listings[1]->budget, 19);
		assert_int_equal(fixture->listings[2]->budget, 19);
	}
}

/* Returns how much of the budget went to the looper, which is one check-in in 1,000. */
static uint32_t drawn_by_looper(struct fixture *fixture, uint32_t checkins)
{
	uint32_t drawn = 0;

	fixture->pad_to = 80;
	for (uint32_t i = 0; i < checkins; i++) {
		fixture->listings[1]->budget = 100;
		check_in(fixture, i % 1000 == 0 ? 1 : 100 + i);
		drawn += i % 1000 == 0 && fixture->listings[1]->budget < 100;
	}
	return drawn;
}

static void a_crowd_that_overruns_the_table_does_not_hide_a_looper(void **state)
{
	add_job(*state, (struct job_setup){0});
	assert_int_equal(drawn_by_looper(*state, 4 * RECENT_BUCKETS * RECENT_WAYS), 1);
}

struct drawer {
	pthread_t thread;
	struct fixture *fixture;
	_Atomic uint32_t *drawn;
	_Atomic bool *stop;
	struct budget_chunks chunks;
};

static void *draw_while_funded(void *argument)
{
	struct drawer *drawer = argument;
	struct plan *plan = drawer->fixture->plan;

	while (!*drawer->stop) {
		if (funded(drawer->fixture, 0))
			*drawer->drawn +=
				budget_draw(&drawer->chunks, plan, &plan->choice_of[0], 1, 1);
		else
			sched_yield();
	}
	return NULL;
}

/* Each refill races with the workers that found the last one spent. Were it ever left unfunded,
 * nobody would draw it. */
static void a_refill_is_never_lost_to_workers_that_unfund(void **state)
{
	struct fixture *fixture = *state;
	struct listing *listing =
		fixture->listings[add_job(fixture, (struct job_setup){.budget = 1})];
	static struct drawer drawers[2];
	_Atomic uint32_t drawn = 0;
	_Atomic bool stop = false;
	uint32_t granted = 1;
	time_t limit = time(NULL) + 60;

	for (size_t i = 0; i < 2; i++) {
		drawers[i] = (struct drawer){.fixture = fixture, .drawn = &drawn, .stop = &stop};
		pthread_create(&drawers[i].thread, NULL, draw_while_funded, &drawers[i]);
	}
	for (time_t end = time(NULL) + 2; time(NULL) < (drawn < granted ? limit : end);) {
		if (drawn < granted) {
			sched_yield();
			continue;
		}
		listing->budget = 1;
		plan_set_boxes(fixture->plan->funded, 0, 1, true);
		granted++;
	}
	stop = true;
	for (size_t i = 0; i < 2; i++)
		pthread_join(drawers[i].thread, NULL);
	assert_int_equal(drawn, granted);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		fixture_test(workers_share_a_small_budget_exactly_and_then_pass_on),
		fixture_test(a_large_budget_is_drawn_in_chunks_and_never_overdrawn),
		fixture_test(slow_traffic_wastes_none_of_a_large_budget),
		fixture_test(a_chunk_lapses_with_time_and_with_its_round),
		fixture_test(without_budgets_a_funded_job_offers_freely),
		fixture_test(a_repeat_is_offered_again_without_drawing),
		fixture_test(in_a_crowd_a_lost_offer_is_repaired_and_a_looper_waits),
		fixture_test(a_device_that_got_a_seat_starts_afresh),
		fixture_test(padding_and_cursors_draw_once_on_each_budget),
		fixture_test(a_crowd_that_overruns_the_table_does_not_hide_a_looper),
		fixture_test(a_refill_is_never_lost_to_workers_that_unfund),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
