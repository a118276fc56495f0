#include "tests/shm/draw.h"

#include <errno.h>
#include <semaphore.h>
#include <signal.h>
#include <sys/resource.h>
#include <sys/wait.h>
#include <unistd.h>

#include "shm/memory/rcu.h"
#include "shm/room/waiting_room.h"
#include "shm/shm.h"

static struct shm *make_shm(size_t plan_bytes)
{
	struct shm_options options = {.workers = 2, .arena_bytes[ARENA_PLANS] = plan_bytes};
	struct shm *shm = shm_create(&options);

	assert_non_null(shm);
	return shm;
}

static bool publish(struct shm *shm, uint32_t number, struct waiting_room *room)
{
	struct plan_rules rules = {.ticket_key_number = number, .room = room};
	struct plan *plan = plan_create(shm->region, &rules, NULL, 0, NULL);

	assert_non_null(plan);

	bool published = shm_publish_plan(shm, plan);

	if (!published)
		plan_free(shm->region, plan);
	region_flush(shm->region);
	return published;
}

struct stall {
	struct shm *shm;
	sem_t stalled;
	sem_t resume;
	uint32_t number_seen;
	size_t room_bytes_seen;
};

static void *hold_the_plan(void *argument)
{
	struct stall *stall = argument;

	rcu_register_thread();

	const struct plan *plan = plan_current(stall->shm);

	sem_post(&stall->stalled);
	sem_wait(&stall->resume);
	stall->number_seen = plan->rules.ticket_key_number;
	stall->room_bytes_seen = waiting_room_bytes(plan->rules.room);
	rcu_unregister_thread();
	return NULL;
}

/* Returns how many plans could be published meanwhile. */
static unsigned publish_past_a_stalled_reader(struct shm *shm)
{
	struct waiting_room *room = waiting_room_create(100, 2, 4, false, SEED);
	size_t room_bytes = waiting_room_bytes(room);
	struct stall stall = {.shm = shm};
	unsigned published = 0;
	pthread_t reader;

	assert_true(publish(shm, 7, room));
	sem_init(&stall.stalled, 0, 0);
	sem_init(&stall.resume, 0, 0);
	assert_int_equal(pthread_create(&reader, NULL, hold_the_plan, &stall), 0);
	sem_wait(&stall.stalled);

	size_t one_plan = region_used(shm->region, ARENA_PLANS);

	for (uint32_t i = 1; i <= 200; i++) {
		published += publish(shm, 100 + i, NULL);
		usleep(200); /* time for a wrong reclamation to happen */
	}
	assert_int_equal(plan_current(shm)->rules.ticket_key_number, 100 + published);
	assert_true(region_used(shm->region, ARENA_PLANS) <= (published + 1) * one_plan);

	sem_post(&stall.resume);
	pthread_join(reader, NULL);
	assert_int_equal(stall.number_seen, 7);
	assert_int_equal(stall.room_bytes_seen, room_bytes);
	rcu_barrier();
	assert_int_equal(region_used(shm->region, ARENA_PLANS), one_plan);
	assert_true(publish(shm, 8, NULL));
	return published;
}

static void a_stalled_reader_keeps_its_plan_and_few_pile_up(void **state)
{
	struct shm *shm = make_shm(0);

	(void)state;
	assert_int_equal(publish_past_a_stalled_reader(shm), RETIRED_PLANS_MAX);
	shm_destroy(shm);
}

static void old_plans_leave_most_of_a_small_arena_free(void **state)
{
	struct shm *shm = make_shm(65536);

	(void)state;
	assert_in_range(publish_past_a_stalled_reader(shm), 1, 6);
	shm_destroy(shm);
}

static void a_plan_that_does_not_fit_takes_nothing(void **state)
{
	struct shm *shm = make_shm(2048);
	struct plan_rules rules = {0};

	(void)state;
	assert_null(plan_create(shm->region, &rules, NULL, 0, NULL));
	assert_int_equal(region_used(shm->region, ARENA_PLANS), 0);
	shm_destroy(shm);
}

static void any_run_of_boxes_can_be_set_and_cleared(void **state)
{
	(void)state;
	for (uint32_t start = 0; start <= 192; start++) {
		for (uint32_t end = start; end <= 192; end++) {
			_Atomic uint64_t set[3] = {0};
			_Atomic uint64_t cleared[3] = {UINT64_MAX, UINT64_MAX, UINT64_MAX};
			uint64_t expected[3] = {0};

			plan_set_boxes(set, start, end, true);
			plan_set_boxes(cleared, start, end, false);
			for (uint32_t box = start; box < end; box++)
				expected[box / 64] |= (uint64_t)1 << box % 64;
			for (int word = 0; word < 3; word++) {
				assert_int_equal(set[word], expected[word]);
				assert_int_equal(cleared[word], ~expected[word]);
			}
		}
	}
}

static void a_ring_holds_its_capacity_in_order(void **state)
{
	struct ring *ring = ring_create(5, 12);
	uint32_t items[7][3] = {{1, 2, 3}, {4}, {5}, {6}, {7, 8, 9}, {10}, {11}};
	uint32_t taken[7][3];

	(void)state;
	for (int lap = 0; lap < 4; lap++) {
		assert_int_equal(ring_put(ring, items, 7), 5);
		assert_int_equal(ring_count(ring), 5);
		assert_int_equal(ring_take(ring, taken, 7), 5);
		assert_memory_equal(taken, items, 5 * sizeof(items[0]));
		assert_int_equal(ring_take(ring, taken, 1), 0);
	}
	ring_destroy(ring);
	assert_null(ring_create(5, 6));
	assert_int_equal(errno, EINVAL);
}

static void *put_one(void *ring)
{
	ring_put(ring, &(uint32_t){1}, 1);
	return NULL;
}

/* A child makes a ring and has another thread put in it. Returns the child's wait status. */
static int status_after_putting(bool on_both_threads)
{
	pid_t child = fork();
	int status;

	if (child == 0) {
		struct ring *ring = ring_create(4, sizeof(uint32_t));
		pthread_t thread;

		setrlimit(RLIMIT_CORE, &(struct rlimit){0});
		pthread_create(&thread, NULL, put_one, ring);
		pthread_join(thread, NULL);
		if (on_both_threads)
			put_one(ring);
		_exit(0);
	}
	assert_int_equal(waitpid(child, &status, 0), child);
	return status;
}

static void a_second_producer_stops_a_build_with_debug_assertions(void **state)
{
	(void)state;
	if (!MUSTER_DEBUG_ASSERTS)
		skip();
	assert_int_equal(status_after_putting(false), 0);
	assert_int_equal(WTERMSIG(status_after_putting(true)), SIGABRT);
}

static void counters_sum_over_workers_that_share_no_cache_line(void **state)
{
	struct shm *shm = make_shm(0);

	(void)state;
	for (unsigned i = 0; i < shm->worker_count; i++)
		assert_int_equal((uintptr_t)shm->channels[i].counters % CACHE_LINE, 0);
	counter_add(&shm->channels[0].counters->counts[COUNT_CHECKINS], 2);
	counter_add(&shm->channels[1].counters->counts[COUNT_CHECKINS], 3);
	counter_add(&shm->channels[1].counters->drops[DROP_REPLY], 4);
	assert_int_equal(shm->channels[1].counters->counts[COUNT_CHECKINS], 3);
	assert_int_equal(shm_count(shm, COUNT_CHECKINS), 5);
	assert_int_equal(shm_drops(shm, DROP_REPLY), 4);
	shm_destroy(shm);
}

static void every_counter_has_a_name(void **state)
{
	(void)state;
	for (int counter = 0; counter < COUNTER_KINDS; counter++)
		assert_non_null(counter_name(counter));
	for (int reason = 0; reason < DROP_REASONS; reason++)
		assert_non_null(drop_reason_name(reason));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		/* It forks, so it runs before any test has started liburcu's thread. */
		cmocka_unit_test(a_second_producer_stops_a_build_with_debug_assertions),
		cmocka_unit_test(a_stalled_reader_keeps_its_plan_and_few_pile_up),
		cmocka_unit_test(old_plans_leave_most_of_a_small_arena_free),
		cmocka_unit_test(a_plan_that_does_not_fit_takes_nothing),
		cmocka_unit_test(any_run_of_boxes_can_be_set_and_cleared),
		cmocka_unit_test(a_ring_holds_its_capacity_in_order),
		cmocka_unit_test(counters_sum_over_workers_that_share_no_cache_line),
		cmocka_unit_test(every_counter_has_a_name),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
