/* Times, numbers, attribute lists, and text as it is shown back. */
#include "sched/spec/attributes.h"
#include "sched/spec/duration.h"
#include "sched/spec/wording.h"
#include "tests/sched/spec/json_text.h"

static void test_times(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *text;
		int64_t milliseconds;
		const char *shown;
	} rows[] = {
		{"90", 90000, "1m30s"},
		{"1.5s", 1500, "1.5s"},
		{"200ms", 200, "200ms"},
		{"10m", 600000, "10m"},
		{"2h", 7200000, "2h"},
		{"0", 0, "0s"},
		{"1.001", 1001, "1.001s"},
		{" 1 H 30 min ", 5400000, "1h30m"},
		{"1d0.25s", 86400250, "1d0.25s"},
		{"3650 days", DURATION_MAX, "3650d"},
	};

	FOR_EACH(row, rows)
	{
		g_autofree char *shown = duration_format(row->milliseconds);
		int64_t typed = -1;
		int64_t again = -1;

		assert_true(duration_parse(row->text, &typed, NULL));
		assert_int_equal(typed, row->milliseconds);
		assert_string_equal(shown, row->shown);
		assert_true(duration_parse(shown, &again, NULL));
		assert_int_equal(again, row->milliseconds);
	}
}

static void test_wrong_times(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"", "is not a time"},
		{"soon", "is not a time such as 90, 1.5s"},
		{"1,5s", "is not a time"},
		{"1:30", "is not a time"},
		{"1h30", "is not a time"},
		{"1 000", "is not a time"},
		{"30m1h", "is not a time"},
		{"1h-5m", "is not a time"},
		{"5us", "is not a time"},
		{"inf", "is not a time"},
		{"-5s", "is negative"},
		{"0.0001", "shorter than the shortest time"},
		{"3651d", "longer than the longest time"},
		{"1e999", "longer than the longest time"},
	};
	GError *error = NULL;
	int64_t milliseconds = 0;

	FOR_EACH(row, rows)
	{
		assert_false(duration_parse(row->input, &milliseconds, &error));
		assert_refused(&error, row);
	}
}

static void test_json_keeps_numbers_short_and_exact(G_GNUC_UNUSED void **state)
{
	static const char *const texts[] = {"[0.8, 1.1]", "[[0.30000000000000004], 7]"};

	FOR_EACH(text, texts)
	{
		json_auto_t *value = json_from(*text);
		g_autofree char *dumped = json_dumps(value, number_dump_flag(value));

		assert_string_equal(dumped, *text);
	}
}

static uint32_t id_of(const char *first, const char *second)
{
	struct attribute_list list;

	attribute_list_init(&list);
	assert_true(attribute_list_add(&list, first, NULL));
	assert_true(attribute_list_add(&list, second, NULL));
	return list.id;
}

static void test_each_real_can_have_its_own_length(G_GNUC_UNUSED void **state)
{
	json_auto_t *value =
		json_pack("{s[fffff] sI s[ssb]}", "0.10", 0.8, 0.1 + 0.2, -2.0, 1e-7, 1e20, "whole",
	                  (json_int_t)1000000000000000, "text", "\" 0.50\\", "1.0", true);
	g_autoptr(GString) dumped = number_dump(value);

	assert_string_equal(
		dumped->str,
		"{\"0.10\": [0.8, 0.30000000000000004, -2, 1e-07, 1e20], "
		"\"whole\": 1000000000000000, \"text\": [\"\\\" 0.50\\\\\", \"1.0\", true]}");
}

static void test_a_changed_attribute_list_has_another_id(G_GNUC_UNUSED void **state)
{
	assert_int_equal(id_of("cpu", "ram"), id_of("CPU", "Ram"));
	assert_int_not_equal(id_of("cpu", "ram"), id_of("ram", "cpu"));
	assert_int_not_equal(id_of("cpu", "ram"), id_of("cp", "uram"));
}

static void test_wrong_attributes(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"A0", "is listed twice"},
		{"free ram", "cannot name an attribute"},
		{"", "cannot name an attribute"},
		{"Muster.speed", "is reserved"},
		{"a2345678901234567890123456789012", "up to 31 characters"},
		{"extra", "there can be 16 public attributes"},
	};
	struct attribute_list list;
	GError *error = NULL;

	attribute_list_init(&list);
	for (int i = 0; i < DEVICE_ATTRIBUTES_MAX; i++) {
		g_autofree char *name = g_strdup_printf("a%d", i);

		assert_true(attribute_list_add(&list, name, NULL));
	}
	FOR_EACH(row, rows)
	{
		assert_false(attribute_list_add(&list, row->input, &error));
		assert_refused(&error, row);
	}
	assert_int_equal(list.count, DEVICE_ATTRIBUTES_MAX);
}

static void test_text_is_safe_for_a_terminal(G_GNUC_UNUSED void **state)
{
	static const char *const rows[][2] = {
		{"caf\u00e9 \U0001f600", "caf\u00e9 \U0001f600"},
		{"a\r\n\tb", "a\\r\\n\\tb"},
		{"\x1b[2J\x7f", "\\x1b[2J\\x7f"},
		{"\xc2\x9b \xe2\x80\x8f", "\\u009b \\u200f"},
		{"a\u00a0b\u2028", "a\\u00a0b\\u2028"},
		{"\xff \xc3", "\\xff \\xc3"},
	};
	g_autofree char *endless = g_strnfill(1000, 'x');
	g_autofree char *quoted = wording_quote(endless);

	FOR_EACH(row, rows)
	{
		g_autofree char *escaped = wording_escape((*row)[0]);

		assert_string_equal(escaped, (*row)[1]);
	}
	assert_in_range(strlen(quoted), 20, 80);
	assert_true(g_str_has_suffix(quoted, "x...\""));
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_times),
		cmocka_unit_test(test_wrong_times),
		cmocka_unit_test(test_json_keeps_numbers_short_and_exact),
		cmocka_unit_test(test_each_real_can_have_its_own_length),
		cmocka_unit_test(test_a_changed_attribute_list_has_another_id),
		cmocka_unit_test(test_wrong_attributes),
		cmocka_unit_test(test_text_is_safe_for_a_terminal),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
