#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sched/store/etcd/packed_record.h"

static bool count(void *visits, const struct change *record G_GNUC_UNUSED,
                  GError **error G_GNUC_UNUSED)
{
	return ++*(int *)visits;
}

/* It could be loaded twice or out of order, and would never be erased. */
static void a_record_under_another_key_is_refused(void **state G_GNUC_UNUSED)
{
	g_autoptr(GByteArray) bytes = g_byte_array_new();
	g_autoptr(GError) error = NULL;
	int visits = 0;

	pack_change(bytes,
	            &(struct change){.kind = RECORD_ROUND,
	                             .round = &(struct round_record){.job = 1, .number = 2}});

	struct codec codec = codec_reader(bytes->data, bytes->len);
	struct item item = code_item(&codec, (struct item){0});

	assert_true(visit_item(item, count, &visits, NULL));
	bytes->data[item.key.size]++;
	assert_false(visit_item(item, count, &visits, &error));
	assert_string_equal(error->message, "a record of rounds is stored under another's key");
	item.key.size--;
	assert_false(visit_item(item, count, &visits, NULL));
	assert_int_equal(visits, 1);
}

int main(void)
{
	const struct CMUnitTest tests[] = {cmocka_unit_test(a_record_under_another_key_is_refused)};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
