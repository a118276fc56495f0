/* What is derived from the table of settings, where other programs rely on its exact form. */
#include "sched/config/table.h"
#include "tests/sched/spec/refusal.h"

static void test_the_json_of_a_trace(G_GNUC_UNUSED void **state)
{
	struct settings settings;

	settings_init(&settings);
	settings.mode = MODE_OFFLINE;
	settings.pacing.rate = UINT32_MAX;

	json_auto_t *json = settings_to_json(&settings);
	g_autofree char *text = json_dumps(json, JSON_COMPACT | JSON_REAL_PRECISION(15));

	assert_string_equal(
		g_strdelimit(text, "\"", '\''),
		"{'attributes':['cpu_f','ram','fp16_mem','android_os'],'mode':'offline',"
		"'policies':[{'name':'priority'},{'name':'gang'}],'tick':0.1,'offer_ttl':10,"
		"'offer_budget':true,'hold_timeout':30,"
		"'waiting_room':{'capacity':1000000,'ttl':25},"
		"'pacing':{'wanted':0.5,'idle':5,'rate':4294967295}}");
	settings_clear(&settings);
}

/* Nodes of link 1 hash just these, in this order. With one more, an upgraded node would seem to
 * them to have other settings. */
static void test_the_numbers_that_nodes_compare(G_GNUC_UNUSED void **state)
{
	struct settings settings;

	settings_init(&settings);
	settings.attributes.id = 2;
	settings.mode = MODE_OFFLINE;
	settings.tick = 3;
	settings.offer_ttl = 4;
	settings.offer_budget = false;
	settings.hold_timeout = 5;
	settings.waiting_room.capacity = 6;
	settings.waiting_room.ttl = 7;
	settings.pacing.wanted = 8;
	settings.pacing.idle = 9;
	settings.pacing.rate = 10;
	settings.keep.seats = 11;
	settings.keep.jobs = INT64_C(1) << 35;

	const uint64_t expected[] = {2, 1, 3, 4, 0, 5, 6, 7, 8, 9, 10, 11, INT64_C(1) << 35};
	g_autoptr(GArray) numbers = settings_to_numbers(&settings);

	assert_int_equal(numbers->len, G_N_ELEMENTS(expected));
	assert_memory_equal(numbers->data, expected, sizeof(expected));
	settings_clear(&settings);
}

static void test_a_new_setting_is_compared_only_once_it_is_changed(G_GNUC_UNUSED void **state)
{
	const struct setting added = {"added",
	                              SETTING_TIME,
	                              .offset = offsetof(struct settings, tick),
	                              .size = sizeof(int64_t),
	                              .fallback = "2s",
	                              .most = 10000};
	g_autoptr(GArray) numbers = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	setting_add_numbers(&added, &(struct settings){.tick = 2000}, numbers);
	assert_int_equal(numbers->len, 0);
	setting_add_numbers(&added, &(struct settings){.tick = 3000}, numbers);
	assert_int_equal(numbers->len, 2);
	assert_int_equal(g_array_index(numbers, uint64_t, 1), 3000);
}

static GBytes *numbers_with(const char *tenants)
{
	struct settings settings;

	settings_init(&settings);
	settings.tenants = json_loads(tenants, 0, NULL);

	g_autoptr(GArray) numbers = settings_to_numbers(&settings);

	settings_clear(&settings);
	return g_bytes_new(numbers->data, numbers->len * sizeof(uint64_t));
}

static void test_nodes_compare_quotas_only_if_there_are_any(G_GNUC_UNUSED void **state)
{
	g_autoptr(GBytes) absent = numbers_with("");
	g_autoptr(GBytes) empty = numbers_with("{}");
	g_autoptr(GBytes) given = numbers_with("{\"a\": {}, \"b\": {\"max_jobs\": 1}}");
	g_autoptr(GBytes) reordered = numbers_with("{\"b\": {\"max_jobs\": 1}, \"a\": {}}");
	g_autoptr(GBytes) raised = numbers_with("{\"a\": {}, \"b\": {\"max_jobs\": 2}}");

	assert_true(g_bytes_equal(absent, empty));
	assert_true(g_bytes_equal(given, reordered));
	assert_false(g_bytes_equal(given, absent));
	assert_false(g_bytes_equal(given, raised));
}

/* The code that follows the table asserts both. */
static void test_a_core_setting_reloads_and_has_a_type_for_the_core(G_GNUC_UNUSED void **state)
{
	const struct setting *top = setting_table;

	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		if (strchr(setting->name, '.') == NULL)
			top = setting;
		if (setting_is_core(setting) &&
		    (setting->reload != RELOADS || top->reload != RELOADS ||
		     setting->type > SETTING_TENANTS))
			fail_msg("%s cannot be a member of struct settings", setting->name);
	}
}

/* The check of a reload takes a key's section from the rows above it. */
static void test_a_key_follows_its_section(G_GNUC_UNUSED void **state)
{
	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		const char *dot = strrchr(setting->name, '.');

		assert_ptr_equal(setting_named(setting->name), setting);
		if (dot == NULL)
			continue;

		g_autofree char *section = g_strndup(setting->name, dot - setting->name);

		assert_int_equal(setting_named(section)->type, SETTING_SECTION);
		assert_true(g_str_has_prefix(setting[-1].name, section));
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_the_json_of_a_trace),
		cmocka_unit_test(test_the_numbers_that_nodes_compare),
		cmocka_unit_test(test_a_new_setting_is_compared_only_once_it_is_changed),
		cmocka_unit_test(test_a_core_setting_reloads_and_has_a_type_for_the_core),
		cmocka_unit_test(test_nodes_compare_quotas_only_if_there_are_any),
		cmocka_unit_test(test_a_key_follows_its_section),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
