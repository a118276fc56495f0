#include "tests/dataplane/answer/stage.h"

#include <pthread.h>

#include "dataplane/answer/budget.h"

static bool funded(const struct stage *stage, uint32_t term)
{
	return (stage->plan->funded[term / 64] >> term % 64 & 1) != 0;
}

static uint32_t offers_of(struct stage *stage, uint32_t job, uint32_t checkins)
{
	uint32_t offers = 0;

	for (uint32_t i = 0; i < checkins; i++) {
		stage->worker = i % STAGE_WORKERS;
		offers += job_offered(stage, i) == job;
	}
	return offers;
}

static void workers_share_a_small_budget_exactly_and_then_pass_on(void **state)
{
	struct stage *stage = *state;
	uint32_t first = add_job(stage, (struct job_setup){.budget = 100});
	uint32_t second = add_job(stage, (struct job_setup){0});

	assert_int_equal(offers_of(stage, first, 1000), 100);
	assert_false(funded(stage, 0));
	assert_int_equal(job_offered(stage, 1), second);
}

static void a_large_budget_is_drawn_in_chunks_and_never_overdrawn(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(stage, (struct job_setup){.budget = 50000});
	uint32_t writes = 0;

	for (uint32_t i = 0; i < 10000; i++) {
		uint32_t before = stage->listings[job]->budget;

		assert_int_equal(job_offered(stage, i), job);
		writes += stage->listings[job]->budget != before;
	}
	assert_in_range(writes, 1, 10000 / 50);
	assert_int_equal(offers_of(stage, job, 60000), 40000);
}

static void slow_traffic_wastes_none_of_a_large_budget(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(stage, (struct job_setup){.budget = 50000});

	for (uint32_t i = 0; i < 100; i++, stage->now += BUDGET_CHUNK_LIFE_MS)
		check_in(stage, i);
	assert_int_equal(stage->listings[job]->budget, 50000 - 100);
}

static void a_chunk_lapses_with_time_and_with_its_round(void **state)
{
	struct stage *stage = *state;
	uint32_t job = add_job(stage, (struct job_setup){.budget = 50000});

	offers_of(stage, job, 40);
	stage->listings[job]->budget = 0;
	stage->worker = 0;
	assert_int_equal(job_offered(stage, 1), job);
	stage->listings[job]->round = 2;
	assert_int_equal(job_offered(stage, 1), 0);

	stage->listings[job]->round = 1;
	publish(stage);
	assert_int_equal(job_offered(stage, 1), job);
	stage->now += BUDGET_CHUNK_LIFE_MS;
	assert_int_equal(job_offered(stage, 1), 0);
}

static void without_budgets_a_funded_job_offers_freely(void **state)
{
	struct stage *stage = *state;
	uint32_t job;

	stage->rules.offer_budget = false;
	job = add_job(stage, (struct job_setup){.budget = 1});
	assert_int_equal(offers_of(stage, job, 100), 100);
	plan_set_terms(stage->plan->funded, 0, 1, false);
	assert_int_equal(job_offered(stage, 1), 0);
}

struct drawer {
	pthread_t thread;
	struct stage *stage;
	_Atomic uint32_t *drawn;
	_Atomic bool *stop;
	struct budget_chunks chunks;
};

static void *draw_while_funded(void *argument)
{
	struct drawer *drawer = argument;
	struct plan *plan = drawer->stage->plan;

	while (!*drawer->stop) {
		if (funded(drawer->stage, 0))
			*drawer->drawn += budget_draw(&drawer->chunks, plan, &plan->terms[0], 1, 1);
		else
			sched_yield();
	}
	return NULL;
}

/* Each refill races with the workers that found the last one spent. Were it ever left unfunded,
 * nobody would draw it. */
static void a_refill_is_never_lost_to_workers_that_unfund(void **state)
{
	struct stage *stage = *state;
	struct listing *listing = stage->listings[add_job(stage, (struct job_setup){.budget = 1})];
	static struct drawer drawers[2];
	_Atomic uint32_t drawn = 0;
	_Atomic bool stop = false;
	uint32_t granted = 1;
	time_t limit = time(NULL) + 60;

	for (size_t i = 0; i < 2; i++) {
		drawers[i] = (struct drawer){.stage = stage, .drawn = &drawn, .stop = &stop};
		pthread_create(&drawers[i].thread, NULL, draw_while_funded, &drawers[i]);
	}
	for (time_t end = time(NULL) + 2; time(NULL) < (drawn < granted ? limit : end);) {
		if (drawn < granted) {
			sched_yield();
			continue;
		}
		listing->budget = 1;
		plan_set_terms(stage->plan->funded, 0, 1, true);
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
		stage_test(workers_share_a_small_budget_exactly_and_then_pass_on),
		stage_test(a_large_budget_is_drawn_in_chunks_and_never_overdrawn),
		stage_test(slow_traffic_wastes_none_of_a_large_budget),
		stage_test(a_chunk_lapses_with_time_and_with_its_round),
		stage_test(without_budgets_a_funded_job_offers_freely),
		stage_test(a_refill_is_never_lost_to_workers_that_unfund),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
