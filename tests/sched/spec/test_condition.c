/* The condition language: what each form means, how it is spelt back, and what is refused. */
#include "sched/spec/attributes.h"
#include "sched/spec/condition.h"
#include "shm/types/constraint_code.h"
#include "tests/sched/spec/refusal.h"

#define NONE VALUE_MISSING

static struct attribute_list attribute_list(void)
{
	static const char *const names[] = {"cpu_f", "ram", "android_os"};
	struct attribute_list list;

	attribute_list_init(&list);
	FOR_EACH(name, names)
	assert_true(attribute_list_add(&list, *name, NULL));
	return list;
}

static struct condition *parse(const char *text)
{
	GError *error = NULL;
	struct condition *condition = condition_parse(text, &error);

	assert_accepted(error, text);
	return condition;
}

/* The plain evaluator's answer, which the boxes and the canonical text must give too. */
static bool holds(const char *text, const double values[3])
{
	struct attribute_list list = attribute_list();
	struct device_profile profile = {0};
	struct condition *typed = parse(text);
	struct condition *respelt = parse(condition_text(typed));
	device_set_auto_t *set = condition_expand(typed, &list, NULL);

	for (int i = 0; i < DEVICE_VALUES; i++)
		profile.values[i] = i < 3 ? values[i] : NONE;

	bool answer = condition_holds(typed, &list, &profile);

	assert_string_equal(condition_text(respelt), condition_text(typed));
	assert_int_equal(condition_holds(respelt, &list, &profile), answer);
	assert_non_null(set);
	assert_int_equal(device_set_holds(set, &profile), answer);
	condition_free(typed);
	condition_free(respelt);
	return answer;
}

struct meaning {
	const char *text;
	double values[3]; /* cpu_f, ram, android_os */
	bool holds;
};

static void assert_meaning(const struct meaning *row)
{
	if (holds(row->text, row->values) != row->holds)
		fail_msg("%s should be %d for %.17g, %.17g, %.17g", row->text, row->holds,
		         row->values[0], row->values[1], row->values[2]);
}

static void test_every_form(G_GNUC_UNUSED void **state)
{
	static const char mixed[] = "(@ram:[8 +inf] | @cpu_f:[12 +inf]) -@android_os:[-inf 9]";
	static const struct meaning rows[] = {
		{"@cpu_f:[6 +inf] @ram:[4 16]", {6, 16, 0}, true},
		{"@cpu_f:[6 +inf] @ram:[4 16]", {6, 17, 0}, false},
		{"@cpu_f:[6 +inf] @ram:[4 16]", {5, 4, 0}, false},
		{"@CPU_F:[0 10], @RAM: [300, 500]", {10, 300, 0}, true},
		{"@CPU_F:[0 10], @RAM: [300, 500]", {11, 300, 0}, false},
		{"@ram:[(4 (8]", {0, 4, 0}, false},
		{"@ram:[(4 (8]", {0, 4.000001, 0}, true},
		{"@ram:[(4 (8]", {0, 8, 0}, false},
		{mixed, {1, 8, 10}, true},
		{mixed, {12, 1, 10}, true},
		{mixed, {12, 8, 9}, false},
		{mixed, {11, 7, 10}, false},
		{"*", {NONE, NONE, NONE}, true},
		{"-*", {1, 1, 1}, false},
		{"--@ram:[-2 -1]", {0, -1.5, 0}, true},
	};

	FOR_EACH(row, rows)
	assert_meaning(row);
}

static void test_not_binds_tightest_then_and_then_or(G_GNUC_UNUSED void **state)
{
	static const struct meaning rows[] = {
		{"@cpu_f:[1 1] | @ram:[1 1] @android_os:[1 1]", {1, 0, 0}, true},
		{"@cpu_f:[1 1] @ram:[1 1] | @android_os:[1 1]", {0, 0, 1}, true},
		{"(@cpu_f:[1 1] | @ram:[1 1]) @android_os:[1 1]", {1, 0, 0}, false},
		{"-@cpu_f:[1 1] @ram:[1 1]", {0, 0, 0}, false},
		{"-(@cpu_f:[1 1] @ram:[1 1])", {0, 0, 0}, true},
		{"-@cpu_f:[1 1] | @ram:[1 1]", {1, 1, 0}, true},
	};

	FOR_EACH(row, rows)
	assert_meaning(row);
}

static void test_a_missing_attribute_is_only_in_the_endless_range(G_GNUC_UNUSED void **state)
{
	static const struct meaning rows[] = {
		{"@ram:[-inf +inf]", {0, NONE, 0}, true},
		{"@ram:[-inf 9]", {0, NONE, 0}, false},
		{"@ram:[-1e15 +inf]", {0, NONE, 0}, false},
		{"-@ram:[-inf 9]", {0, NONE, 0}, true},
		{"-@ram:[-inf +inf]", {0, NONE, 0}, false},
		{"@ram:[(-inf +inf]", {0, NONE, 0}, false},
		{"@ram:[(-inf +inf]", {0, -1e300, 0}, true},
	};

	FOR_EACH(row, rows)
	assert_meaning(row);
}

static void test_numbers_are_exact(G_GNUC_UNUSED void **state)
{
	static const struct meaning rows[] = {
		{"@android_os:[8.1 +inf]", {0, 0, 8.1}, true},
		{"@android_os:[-inf 8.10]", {0, 0, 8.1}, true},
		{"@android_os:[(8.1 +inf]", {0, 0, 8.1}, false},
		{"@ram:[20261225 +inf]", {0, 20261225, 0}, true},
		{"@ram:[20261225 +inf]", {0, 20261224, 0}, false},
		{"@ram:[9007199254740991 +inf]", {0, 9007199254740990, 0}, false},
		{"@ram:[0 0]", {0, -0.0, 0}, true},
	};

	FOR_EACH(row, rows)
	assert_meaning(row);
}

static void test_one_spelling(G_GNUC_UNUSED void **state)
{
	static const char *const spellings[] = {
		"@cpu_f:[6 +inf] @ram:[4 16]",
		" @RAM : [ 4.0 , 1.6e1 ] ,\n\t@Cpu_F:[+6 INF] ",
		"(@ram:[4,16](*))(--@cpu_f:[6 inf] @ram:[4 16])",
	};

	FOR_EACH(spelling, spellings)
	{
		struct condition *condition = parse(*spelling);

		assert_string_equal(condition_text(condition), spellings[0]);
		assert_int_equal(condition_clause_count(condition), 2);
		assert_string_equal(condition_text(condition_clause(condition, 1)), "@ram:[4 16]");
		condition_free(condition);
	}
}

static void assert_unparsed(const char *text, const char *message)
{
	GError *error = NULL;

	assert_null(condition_parse(text, &error));
	assert_refused(&error, &(struct refusal){text, message});
}

static void test_errors_give_their_column(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"", "column 1: expected a range"},
		{"ram >= 4", "column 1: expected a range such as @ram:[4 +inf]"},
		{"@:[1 2]", "column 2: expected an attribute's name"},
		{"@12:[1 2]", "column 2: \"12\" cannot name an attribute"},
		{"@ram[1 2]", "column 5: expected \":\""},
		{"@ram:4", "column 6: expected \"[\""},
		{"@ram:[4]", "column 8: expected a bound"},
		{"@ram:[4 8", "column 10: expected \"]\" after the two bounds, but found the end"},
		{"@ram:[4 8)", "column 10: expected \"]\" (to exclude a bound"},
		{"@ram:[1,5 8]", "column 11: expected \"]\""},
		{"@ram:[4GB 8]", "column 7: \"4GB\" is not a number"},
		{"@ram:[nan 8]", "column 7: \"nan\" is not a number"},
		{"@ram:[0x10 20]", "column 7: \"0x10\" is not a number"},
		{"* @ram:[8 4]", "column 3: no number lies in @ram:[8 4]"},
		{"@ram:[(4 4]", "column 1: no number lies in"},
		{"@ram:[+inf +inf]", "column 1: no number lies in"},
		{"@ram:[-inf -inf]", "column 1: no number lies in"},
		{"@ram:[1 2] |", "column 13: expected a range"},
		{"@ram:[1 2],", "column 12: expected a range"},
		{"@ram:[1 2] AND *", "column 12: expected a range"},
		{"(@ram:[1 2]", "column 12: expected \")\""},
		{"@ram:[1 2])", "column 11: this \")\" closes nothing"},
		{"@ram:[9007199254740993 +inf]", "column 7: \"9007199254740993\" would be rounded"},
		{"@ram:[9007199254740992 +inf]", "too large to tell from its neighbours"},
		{"@ram:[0.12345678901234567890 1]", "would be rounded"},
		{"@ram:[1e-999 1]", "would be rounded to 0"},
		{"@ram:[1 1e999]", "column 9: \"1e999\" is too large"},
		{"\x1b[2J", "found \"\\x1b[2J\""},
	};

	FOR_EACH(row, rows)
	assert_unparsed(row->input, row->message);
}

static char *nested(size_t depth)
{
	g_autofree char *opening = g_strnfill(depth, '(');
	g_autofree char *closing = g_strnfill(depth, ')');

	return g_strconcat(opening, "*", closing, NULL);
}

static void test_limits_on_length_and_nesting(G_GNUC_UNUSED void **state)
{
	g_autofree char *deepest = nested(CONDITION_DEPTH_MAX);
	g_autofree char *too_deep = nested(CONDITION_DEPTH_MAX + 1);
	g_autofree char *longest = g_strnfill(CONDITION_LENGTH_MAX, '*');
	g_autofree char *too_long = g_strnfill(CONDITION_LENGTH_MAX + 1, '*');

	condition_free(parse(deepest));
	condition_free(parse(longest));
	assert_unparsed(too_deep, "column 17: brackets may nest only 16 deep");
	assert_unparsed(too_long, "it has 65537 bytes, and may have 65536");
}

/* That many points of one attribute, no two of which share a box. */
static char *points(const char *name, int count)
{
	GString *text = g_string_new("(");

	for (int i = 0; i < count; i++)
		g_string_append_printf(text, "%s@%s:[%d %d]", i > 0 ? "|" : "", name, i, i);
	return g_string_free(g_string_append_c(text, ')'), FALSE);
}

/* The number of boxes, or -1. */
static int expand(const char *text, GError **error)
{
	struct attribute_list list = attribute_list();
	struct condition *condition = parse(text);
	device_set_auto_t *set = condition_expand(condition, &list, error);

	condition_free(condition);
	return set == NULL ? -1 : (int)set->count;
}

static void test_limit_on_expansion(G_GNUC_UNUSED void **state)
{
	g_autofree char *cpus = points("cpu_f", 8);
	g_autofree char *rams = points("ram", 8);
	g_autofree char *most = g_strconcat(cpus, rams, NULL);
	g_autofree char *too_many = g_strconcat(most, "| @ram:[99 99]", NULL);
	GError *error = NULL;

	assert_int_equal(expand(most, NULL), CONDITION_BOXES_MAX);
	assert_int_equal(expand(too_many, &error), -1);
	assert_refused(&error, &(struct refusal){too_many, "more than 64 alternatives"});
	assert_int_equal(expand("@ram:[1 9] | @ram:[2 3]", NULL), 1);
	assert_int_equal(expand("@ram:[1 2] @ram:[3 4]", NULL), 0);
}

static void test_an_unknown_attribute_is_named(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"@cpu:[1 2]", "unknown public attribute \"cpu\"; did you mean \"cpu_f\"?"},
		{"* | -@battery:[1 2]", "the known ones are: cpu_f, ram, android_os"},
	};
	GError *error = NULL;

	FOR_EACH(row, rows)
	{
		assert_int_equal(expand(row->input, &error), -1);
		assert_refused(&error, row);
	}
	assert_int_equal(expand("@" CONDITION_SPEED ":[1 2]", NULL), 1);
}

static GBytes *compile(const char *text, GError **error)
{
	struct condition *condition = parse(text);
	GBytes *code = condition_code(condition, error);

	condition_free(condition);
	return code;
}

static void test_code_for_devices(G_GNUC_UNUSED void **state)
{
	static const char expected[] = "\x11\x01x\0\0\0\0\0\0\xf0\x3f" /* x from 1 */
				       "\x12\x01y\0\0\0\0\0\0\0\x40"   /* y up to 2 */
				       "\x02\x04";                     /* NOT, OR */
	g_autoptr(GBytes) code = compile("-@Y:[-inf 2] | @x:[1 +inf]", NULL);
	g_autoptr(GBytes) empty = compile("*", NULL);
	g_autofree char *too_long = points("x", CONSTRAINT_CODE_MAX / 16);
	GError *error = NULL;

	assert_int_equal(g_bytes_get_size(code), sizeof(expected) - 1);
	assert_memory_equal(g_bytes_get_data(code, NULL), expected, sizeof(expected) - 1);
	assert_int_equal(g_bytes_get_size(empty), 0);
	assert_null(compile(too_long, &error));
	assert_refused(&error, &(struct refusal){too_long, "only 1024 fit an offer"});
}

/* Appends a random condition, and returns its value for `values` as worked out here. */
static bool draw(GRand *random, int depth, const double values[3], GString *text)
{
	static const char *const names[] = {"cpu_f", "ram", "android_os"};
	int kind = depth == 0 ? 0 : g_rand_int_range(random, 0, 4);

	if (kind == 0) {
		int which = g_rand_int_range(random, 0, 3);
		int low = g_rand_int_range(random, 0, 4);
		int high = g_rand_int_range(random, low + 1, 5);
		bool open = g_rand_boolean(random);

		g_string_append_printf(text, "@%s:[%s%d %d]", names[which], open ? "(" : "", low,
		                       high);
		return (open ? values[which] > low : values[which] >= low) && values[which] <= high;
	}
	g_string_append(text, kind == 1 ? "-(" : "(");

	bool answer = draw(random, depth - 1, values, text);

	if (kind > 1) {
		g_string_append(text, kind == 2 ? " " : " | ");

		bool second = draw(random, depth - 1, values, text);

		answer = kind == 2 ? answer && second : answer || second;
	}
	g_string_append_c(text, ')');
	return kind == 1 ? !answer : answer;
}

static void test_random_conditions_keep_their_meaning(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 3000; round++) {
		g_autoptr(GString) text = g_string_new(NULL);
		struct meaning row = {0};

		for (int i = 0; i < 3; i++) {
			int value = g_rand_int_range(random, -1, 6);

			row.values[i] = value < 0 ? NONE : value;
		}
		row.holds = draw(random, 3, row.values, text);
		row.text = text->str;
		assert_meaning(&row);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_every_form),
		cmocka_unit_test(test_not_binds_tightest_then_and_then_or),
		cmocka_unit_test(test_a_missing_attribute_is_only_in_the_endless_range),
		cmocka_unit_test(test_numbers_are_exact),
		cmocka_unit_test(test_one_spelling),
		cmocka_unit_test(test_errors_give_their_column),
		cmocka_unit_test(test_limits_on_length_and_nesting),
		cmocka_unit_test(test_limit_on_expansion),
		cmocka_unit_test(test_an_unknown_attribute_is_named),
		cmocka_unit_test(test_code_for_devices),
		cmocka_unit_test(test_random_conditions_keep_their_meaning),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
