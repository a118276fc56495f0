#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sched/base/expiring_set.h"

#define HASHES 1000000
#define SPAN INT64_C(1000)

static uint64_t hash_of(uint64_t number)
{
	return number * UINT64_C(0x9e3779b97f4a7c15);
}

static size_t size_of(GHashTable *table)
{
	return table != NULL ? g_hash_table_size(table) : 0;
}

static size_t count_hashes(const struct expiring_set *set)
{
	size_t count = 0;

	for (unsigned i = 0; i < EXPIRING_SET_SHARDS; i++)
		count += size_of(set->shards[i].young) + size_of(set->shards[i].old);
	return count;
}

static void a_million_hashes_come_and_go_in_parts(void **state)
{
	struct expiring_set set;

	(void)state;
	expiring_set_init(&set);
	for (int64_t i = 1; i <= HASHES; i++)
		expiring_set_add(&set, hash_of(i), i);
	for (unsigned i = 0; i < EXPIRING_SET_SHARDS; i++)
		assert_in_range(size_of(set.shards[i].young), 1, HASHES / 20);

	expiring_set_age(&set, SPAN, SPAN);
	expiring_set_age(&set, 2 * SPAN - 1, SPAN);
	for (int64_t i = 1; i <= HASHES; i++)
		assert_int_equal(expiring_set_time(&set, hash_of(i)), i);

	for (size_t before; (before = count_hashes(&set)) > 0;) {
		expiring_set_age(&set, 2 * SPAN, SPAN);
		assert_in_range(before - count_hashes(&set), 1, HASHES / 4);
	}
	assert_int_equal(expiring_set_time(&set, hash_of(1)), 0);
	expiring_set_free(&set);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(a_million_hashes_come_and_go_in_parts)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
