/* A ring between two real threads. */
#include "tests/shm/draw.h"

#include <pthread.h>
#include <sched.h>
#include <stdlib.h>

#include "shm/channel/ring.h"

#define ITEMS 100000
#define BURST 32

/* The ring must hand over what an item points to, as well as the item. */
struct item {
	uint64_t number;
	uint64_t *copy;
};

static void *produce(void *ring)
{
	uint64_t random = 1;

	for (uint64_t next = 0; next < ITEMS;) {
		struct item items[BURST];
		size_t count = 1 + draw_below(&random, BURST);
		size_t filled = 0;

		for (; filled < count && next < ITEMS; filled++, next++) {
			items[filled] = (struct item){next, malloc(sizeof(uint64_t))};
			*items[filled].copy = next;
		}
		for (size_t put = 0; (put += ring_put(ring, items + put, filled - put)) < filled;)
			sched_yield();
	}
	return NULL;
}

static void items_cross_whole_and_in_order(void **state)
{
	struct ring *ring = ring_create(1000, sizeof(struct item));
	uint64_t random = 2;
	uint64_t wrong = 0;
	pthread_t producer;

	(void)state;
	assert_int_equal(pthread_create(&producer, NULL, produce, ring), 0);
	for (uint64_t next = 0; next < ITEMS;) {
		struct item items[BURST];
		size_t count = ring_take(ring, items, 1 + draw_below(&random, BURST));

		for (size_t i = 0; i < count; i++, next++) {
			wrong += items[i].number != next || *items[i].copy != next;
			free(items[i].copy);
		}
		if (count == 0)
			sched_yield();
	}
	pthread_join(producer, NULL);
	assert_int_equal(wrong, 0);
	assert_int_equal(ring_count(ring), 0);
	ring_destroy(ring);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(items_cross_whole_and_in_order)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
