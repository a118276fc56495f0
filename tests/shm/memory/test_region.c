#include "tests/shm/draw.h"

#include <dlfcn.h>

#include "shm/memory/rcu.h"
#include "shm/memory/region.h"

#define MIB ((size_t)1 << 20)

static struct region *make_region(bool single_threaded)
{
	struct region_limits limits = {
		.bytes = {[ARENA_PLANS] = 8 * MIB, [ARENA_DEVICES] = MIB},
		.single_threaded = single_threaded,
	};
	struct region *region = region_create(&limits);

	assert_non_null(region);
	return region;
}

static void an_arena_stops_at_its_cap_and_spares_the_other(void **state)
{
	struct region *region = make_region(true);
	void *blocks[256];

	(void)state;
	for (int i = 0; i < 256; i++) {
		blocks[i] = region_alloc(region, ARENA_DEVICES, 4096, 64);
		assert_non_null(blocks[i]);
	}
	assert_int_equal(region_used(region, ARENA_DEVICES), MIB);
	assert_null(region_alloc(region, ARENA_DEVICES, 1, 1));
	assert_null(region_alloc(region, ARENA_PLANS, SIZE_MAX, 64));

	void *plan = region_alloc(region, ARENA_PLANS, 8 * MIB, 64);

	assert_non_null(plan);
	region_free(region, ARENA_PLANS, plan);
	region_retire(region, ARENA_DEVICES, blocks[0]);
	blocks[0] = region_alloc(region, ARENA_DEVICES, 4096, 64);
	assert_non_null(blocks[0]);
	for (int i = 0; i < 256; i++)
		region_free(region, ARENA_DEVICES, blocks[i]);
	assert_int_equal(region_used(region, ARENA_DEVICES), 0);
	region_destroy(region);
}

/* Many times the reserved range passes through, so memory has to be reused. */
static void reused_memory_is_zeroed_and_aligned(void **state)
{
	static const uint8_t zeros[MIB / 4];
	struct region *region = make_region(true);
	void *blocks[16] = {0};
	uint64_t random = SEED;

	(void)state;
	for (int i = 0; i < 10000; i++) {
		void **block = &blocks[draw_below(&random, 16)];
		size_t size = 1 + draw_below(&random, sizeof(zeros) >> draw_below(&random, 8));
		size_t alignment = (size_t)1 << draw_below(&random, 13);

		region_free(region, ARENA_PLANS, *block);
		*block = region_alloc(region, ARENA_PLANS, size, alignment);
		assert_non_null(*block);
		assert_int_equal((uintptr_t)*block % alignment, 0);
		assert_int_equal(memcmp(*block, zeros, size), 0);
		memset(*block, 0xff, size);
	}
	for (int i = 0; i < 16; i++)
		region_free(region, ARENA_PLANS, blocks[i]);
	assert_int_equal(region_used(region, ARENA_PLANS), 0);
	region_destroy(region);
}

/* Blocks that together span several ranges of addresses, and one that is larger than any range. */
static void an_arena_grows_to_a_large_cap(void **state)
{
	struct region *region = region_create(
		&(struct region_limits){.bytes = {[ARENA_PLANS] = MIB, [ARENA_DEVICES] = 512 * MIB},
	                                .single_threaded = true});
	char *blocks[17];

	(void)state;
	for (int i = 0; i < 17; i++) {
		blocks[i] = region_alloc(region, ARENA_DEVICES, i == 8 ? 192 * MIB : 20 * MIB, 64);
		assert_non_null(blocks[i]);
		blocks[i][0] = (char)i;
	}
	blocks[8][192 * MIB - 1] = 1;
	assert_null(region_alloc(region, ARENA_DEVICES, 1, 1));
	for (int i = 0; i < 17; i++) {
		assert_int_equal(blocks[i][0], i);
		region_free(region, ARENA_DEVICES, blocks[i]);
	}
	region_destroy(region);
}

static void raise_flag(void *flag)
{
	*(bool *)flag = true;
}

static void what_is_retired_counts_until_a_flush_and_a_grace_period(void **state)
{
	struct region *region = make_region(false);
	bool released = false;

	(void)state;
	for (int i = 0; i < 1000; i++)
		region_retire(region, ARENA_DEVICES, region_alloc(region, ARENA_DEVICES, 128, 64));
	region_defer(region, raise_flag, &released);
	rcu_barrier();
	assert_int_equal(region_retired(region, ARENA_DEVICES), 128000);
	assert_int_equal(region_used(region, ARENA_DEVICES), 128000);
	assert_false(released);

	region_flush(region);
	rcu_barrier();
	assert_int_equal(region_retired(region, ARENA_DEVICES), 0);
	assert_int_equal(region_used(region, ARENA_DEVICES), 0);
	assert_true(released);
	region_destroy(region);
}

static unsigned rcu_calls;
static unsigned rcu_calls_online;

/* This stands before the library's own. */
void call_rcu(struct rcu_head *head, void (*function)(struct rcu_head *head))
{
	__typeof__(call_rcu) *real = dlsym(RTLD_NEXT, "urcu_qsbr_call_rcu");

	rcu_calls++;
	rcu_calls_online += rcu_read_ongoing() != 0;
	real(head, function);
}

static void the_retirer_is_registered_for_call_rcu_and_no_longer(void **state)
{
	bool released = false;

	(void)state;
	rcu_calls = rcu_calls_online = 0;

	struct region *region = make_region(false);

	region_defer(region, raise_flag, &released);
	region_flush(region);
	assert_int_equal(rcu_calls, 2);
	assert_int_equal(rcu_calls_online, 2);
	assert_false(rcu_read_ongoing());
	region_destroy(region);
	assert_true(released);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(an_arena_stops_at_its_cap_and_spares_the_other),
		cmocka_unit_test(reused_memory_is_zeroed_and_aligned),
		cmocka_unit_test(an_arena_grows_to_a_large_cap),
		cmocka_unit_test(what_is_retired_counts_until_a_flush_and_a_grace_period),
		cmocka_unit_test(the_retirer_is_registered_for_call_rcu_and_no_longer),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
