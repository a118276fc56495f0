/* Conditions on versions, text and tags: their meaning, their spelling, and what is refused. */
#include "sched/spec/attributes.h"
#include "sched/spec/job_spec.h"
#include "shm/typed/typed_value.h"
#include "shm/types/constraint_code.h"
#include "tests/sched/spec/refusal.h"

enum {
	RAM,
	APP,
	COUNTRY,
	ABIS,
	ATTRIBUTES
};

static struct attribute_list attribute_list(void)
{
	static const char *const names[] = {"ram", "app", "country", "abis"};
	struct attribute_list list;

	attribute_list_init(&list);
	for (enum attribute_type type = 0; type < ATTRIBUTE_TYPES; type++)
		assert_true(attribute_list_add_typed(&list, names[type], type, NULL));
	return list;
}

/* NULL is an attribute that the device lacks. */
static struct device_profile profile_of(const char *const texts[ATTRIBUTES])
{
	struct device_profile profile = {0};
	double *values = profile.values;

	for (int i = 0; i < DEVICE_VALUES; i++)
		values[i] = VALUE_MISSING;
	if (texts[RAM] != NULL)
		values[RAM] = g_ascii_strtod(texts[RAM], NULL);
	if (texts[APP] != NULL)
		assert_int_equal(version_parse(texts[APP], &values[APP]), 0);
	if (texts[COUNTRY] != NULL)
		assert_int_equal(text_hash("country", texts[COUNTRY], strlen(texts[COUNTRY]),
		                           &values[COUNTRY]),
		                 0);
	if (texts[ABIS] != NULL)
		profile.tag_count = tags_hash("abis", texts[ABIS], profile.tags, DEVICE_TAGS_MAX);
	return profile;
}

/* A text, or with "{" first a map as JSON, with ' for ". */
static struct condition *try_read(const char *text, bool is_private, GError **error)
{
	if (*text != '{')
		return condition_parse(text, error);

	g_autofree char *json = g_strdelimit(g_strdup(text), "'", '"');
	json_auto_t *map = json_loads(json, 0, NULL);

	assert_non_null(map);
	return condition_from_map(map, is_private, error);
}

static struct condition *read_public(const char *text)
{
	GError *error = NULL;
	struct condition *condition = try_read(text, false, &error);

	assert_accepted(error, text);
	return condition;
}

static void assert_holds(const struct condition *condition, const struct device_profile *profile,
                         bool expected)
{
	struct attribute_list list = attribute_list();
	GError *error = NULL;
	device_set_auto_t *set = condition_expand(condition, &list, &error);

	assert_accepted(error, condition_text(condition));
	if (condition_holds(condition, &list, profile) != expected ||
	    device_set_holds(set, profile) != expected)
		fail_msg("%s should be %d", condition_text(condition), expected);
}

struct meaning {
	const char *text;
	const char *device[ATTRIBUTES];
	bool holds;
};

/* As typed, as settled, and as read back from the store. */
static void assert_meaning(const struct meaning *row)
{
	struct attribute_list list = attribute_list();
	struct device_profile profile = profile_of(row->device);
	struct condition *condition = read_public(row->text);

	assert_holds(condition, &profile, row->holds);
	assert_true(condition_settle(&condition, &list, NULL));
	assert_holds(condition, &profile, row->holds);

	struct condition *stored = read_public(condition_text(condition));

	assert_string_equal(condition_text(stored), condition_text(condition));
	assert_true(condition_check_settled(stored, &list, NULL));
	assert_holds(stored, &profile, row->holds);
	condition_free(condition);
	condition_free(stored);
}

static void test_versions_are_compared_part_by_part(G_GNUC_UNUSED void **state)
{
	static const struct meaning rows[] = {
		{"@app:[8.10 +inf]", {[APP] = "8.9"}, false},
		{"@app:[8.10 +inf]", {[APP] = "8.10"}, true},
		{"@app:[8.10 +inf]", {[APP] = "8.10.2"}, true},
		{"@app:[8.10 +inf]", {[APP] = "8.10-beta"}, false},
		{"@app:[8.10 +inf]", {NULL}, false},
		{"-@app:[8.10 +inf]", {NULL}, true},
		{"@app:[3.9 3.11]", {[APP] = "3.10"}, true},
		{"@app:[3.10 (4]", {[APP] = "4.0.0"}, false},
		{"@app:[(3.10 4]", {[APP] = "v3.10+77"}, false},
		{"@app:[(3.10 4]", {[APP] = "3.10.0.1"}, true},
		{"@app:[V3.10-rc.1 3.10.2]", {[APP] = "3.10-beta"}, true},
		{"@app:[-inf 3.1] | @app:[-inf 3.10]", {[APP] = "3.5"}, true},
		{"@ram:[8.10 +inf] @app:[8.10 +inf]", {"8.9", "8.11"}, true},
	};

	FOR_EACH(row, rows)
	assert_meaning(row);
}

static void test_lists_of_text_and_tags(G_GNUC_UNUSED void **state)
{
	static const struct meaning rows[] = {
		{"@country:{DE | FR}", {[COUNTRY] = "fr"}, true},
		{"@country:{DE | FR}", {[COUNTRY] = "IT"}, false},
		{"@country:{DE | FR}", {NULL}, false},
		{"-@country:{DE | FR}", {NULL}, true},
		{"-@country:{DE | FR}", {[COUNTRY] = "DE"}, false},
		{"@COUNTRY: { \"Côte d'Ivoire\" }", {[COUNTRY] = "CÔTE D'IVOIRE"}, true},
		{"@country:{New Zealand|Korea\\, South}", {[COUNTRY] = "Korea, South"}, true},
		{"@country:{\"a|}\\\"\\\\\"}", {[COUNTRY] = "a|}\"\\"}, true},
		{"@country:{3.10}", {[COUNTRY] = "3.1"}, false},
		{"@abis:{x86 | riscv64}", {[ABIS] = "arm64-v8a,x86"}, true},
		{"@abis:{arm64\\-v8a}", {[ABIS] = "arm64-v8a"}, true},
		{"@abis:{x86} @abis:{arm}", {[ABIS] = "arm,x86"}, true},
		{"@abis:{x86} @abis:{arm}", {[ABIS] = "arm"}, false},
		{"-@abis:{x86}", {[ABIS] = "arm,x86"}, false},
		{"@country:{x86} | @abis:{DE}", {[COUNTRY] = "DE", [ABIS] = "x86"}, false},
	};

	FOR_EACH(row, rows)
	assert_meaning(row);
}

static void test_a_map_is_read_by_type(G_GNUC_UNUSED void **state)
{
	static const struct meaning rows[] = {
		{"{'app': '3.10'}", {[APP] = "3.9"}, false},
		{"{'app': '3.10', 'ram': '3.10'}", {"3.9", "3.11"}, true},
		{"{'app': 4}", {[APP] = "10"}, true},
		{"{'country': 'DE'}", {[COUNTRY] = "de"}, true},
		{"{'country': ['a|b']}", {[COUNTRY] = "a|b"}, true},
		{"{'country': '’s-Gravenhage'}", {[COUNTRY] = "'s-Gravenhage"}, true},
		{"{'country': '4G'}", {[COUNTRY] = "4g"}, true},
		{"{'country': 262}", {[COUNTRY] = "262"}, true},
		{"{'country': 262}", {[COUNTRY] = "263"}, false},
		{"{'country': '007'}", {[COUNTRY] = "7"}, false},
		{"{'country': 'v2'}", {[COUNTRY] = "V2"}, true},
		{"{'country': ['DE', 'FR'], 'abis': 'x86'}",
	         {[COUNTRY] = "FR", [ABIS] = "a,x86"},
	         true},
		{"{}", {NULL}, true},
	};

	FOR_EACH(row, rows)
	assert_meaning(row);
}

static void test_the_server_has_one_spelling(G_GNUC_UNUSED void **state)
{
	static const char *const rows[][2] = {
		{"@app:[3.10 (4.0]", "@app:[v3.10 (v4]"},
		{"@app:[v3.10.0+b7 inf] @app:[3.10 inf]", "@app:[v3.10 +inf]"},
		{"-(@ram:[8.10 09] | @ram:[8.1 9])", "-@ram:[8.1 9]"},
		{"@Country:{fr|\"DE\"|de| a b }", "@country:{\"a b\" | DE | fr}"},
		{"{'country': '01', 'ram': '4.50'}", "@ram:[4.5 +inf] @country:{01}"},
	};
	struct attribute_list list = attribute_list();

	FOR_EACH(row, rows)
	{
		struct condition *condition = read_public((*row)[0]);

		assert_true(condition_settle(&condition, &list, NULL));
		assert_string_equal(condition_text(condition), (*row)[1]);
		condition_free(condition);
	}
}

/* A client reads a job without the types, and the server reads what the client sends. */
static void test_no_reading_is_lost_on_the_way(G_GNUC_UNUSED void **state)
{
	struct attribute_list list = attribute_list();
	json_auto_t *typed = json_pack("{ss si s{ss ss}}", "name", "a", "demand", 1,
	                               "public_constraint", "app", "3.10", "country", "007");
	struct job_spec *client = job_spec_from_json(typed, NULL, NULL);
	json_auto_t *sent = job_spec_to_portable_json(client);
	struct job_spec *server = job_spec_from_json(sent, NULL, NULL);

	assert_true(job_spec_settle(server, &list, NULL));

	json_auto_t *stored = job_spec_to_portable_json(server);

	assert_string_equal(json_string_value(json_object_get(stored, "public_constraint")),
	                    "@app:[v3.10 +inf] @country:{007}");
	assert_non_null(job_spec_late_key(server));
	job_spec_free(client);
	job_spec_free(server);
}

/* The number of boxes, or -1. */
static int try_expand(const char *text, GError **error)
{
	struct attribute_list list = attribute_list();
	struct condition *condition = try_read(text, false, error);
	device_set_auto_t *set = condition != NULL && condition_settle(&condition, &list, error)
	                                 ? condition_expand(condition, &list, error)
	                                 : NULL;

	condition_free(condition);
	return set == NULL ? -1 : (int)set->count;
}

static void test_refusals_show_the_right_spelling(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"@country:[49 49]",
	         "country has the type text, so it takes values in braces: write @country:{49}"},
		{"@ram:[1 2] -@abis:[1 +inf]", "write @abis:{a | b}"},
		{"@app:{3.10}",
	         "write @app:[3.10 3.10] for one value, or @app:[3.10 +inf] for a minimum"},
		{"{'ram': [4]}", "ram is a number, so it takes a range"},
		{"{'ram': '4GB'}", "\"4GB\" is not a number, and ram is one"},
		{"{'app': 'latest'}", "\"latest\" is not a version"},
		{"{'app': 3.10}", "put the version in quotes"},
		{"{'country': []}", "country: the list is empty"},
		{"{'country': {}}", "country: expected its minimum, a text or a list"},
		{"@ram:[3.10.1 4]", "ram is a number, and @ram:[v3.10.1 v4] has versions"},
		{"@ram:[3.9 3.11]", "no number lies in @ram:[3.9 3.11]"},
		{"@app:[3.11 3.9]", "no version lies in"},
		{"@app:[v4 v3]", "column 1: no version lies in @app:[v4 v3]"},
		{"@app:[-1 v3]", "one bound is a version, and the other is not"},
		{"@app:[1.2.3.4.5 inf]", "column 7: \"1.2.3.4.5\" is not a version"},
		{"@abis:{\"a,b\"}", "no tag has a comma"},
		{"@country:DE",
	         "column 10: expected \"[\" and two bounds, as in @ram:[4 +inf], or \"{\""},
		{"@country:{DE, FR}", "column 13: expected \"|\" or \"}\""},
		{"@country:{DE", "but found the end"},
		{"@country:{DE\\", "column 13: expected"},
		{"@country:{}", "column 11: expected a value"},
		{"@country:{DE|}", "column 14: expected a value"},
		{"@country:{'DE'}", "bare or in double quotes"},
		{"@country:{\"DE}", "expected a closing quote"},
		{"@country:{\" \"}", "column 11: a value cannot be blank"},
		{"@country:[DE, FR]", "\"DE\" is not a number; texts go in braces"},
		{"@country:{FR | “DE”}", "has curly quotes around it"},
		{"{'country': ['„DE“']}", "has curly quotes around it"},
		{"{'country': 'DE | FR'}", "needs a list, as in [DE, FR]"},
		{"@country:{D*}", "there are no wildcards"},
		{"@country:{a\x1b[2J}", "\"a\\x1b[2J\" has a control character"},
		{"@country:{\xff}", "is not UTF-8"},
	};
	GError *error = NULL;

	FOR_EACH(row, rows)
	{
		try_expand(row->input, &error);
		assert_refused(&error, row);
	}
}

static void test_a_number_does_not_become_a_version_unseen(G_GNUC_UNUSED void **state)
{
	struct attribute_list list = attribute_list();
	struct condition *whole = read_public("@app:[9 +inf]");
	struct condition *fraction = read_public("-@app:[8.1 +inf]");
	GError *error = NULL;

	assert_true(condition_check_settled(whole, &list, NULL));
	assert_false(condition_check_settled(fraction, &list, &error));
	assert_refused(&error, &(struct refusal){"8.1", "was written for a number"});
	condition_free(whole);
	condition_free(fraction);
}

/* Each number from `first` up to `end`, between the same two texts. */
static char *repeated(const char *before, const char *after, int first, int end)
{
	GString *text = g_string_new(NULL);

	for (int i = first; i < end; i++)
		g_string_append_printf(text, "%s%d%s", before, i, after);
	return g_string_free(text, FALSE);
}

static char *list_of(const char *name, int first, int end)
{
	g_autofree char *values = repeated("|v", "", first, end);

	return g_strdup_printf("@%s:{%s}", name, values + 1);
}

static void test_a_list_is_one_term(G_GNUC_UNUSED void **state)
{
	g_autofree char *countries = list_of("country", 0, CONDITION_TEXTS_MAX);
	g_autofree char *abis = list_of("abis", 0, CONDITION_TEXTS_MAX);
	g_autofree char *too_many = list_of("country", 0, CONDITION_TEXTS_MAX + 1);
	g_autofree char *both = g_strconcat(countries, " -", abis, NULL);
	g_autofree char *either = g_strconcat(countries, "|", abis, NULL);
	GError *error = NULL;

	assert_int_equal(try_expand(both, NULL), 1);
	assert_int_equal(try_expand(either, NULL), 2);
	assert_meaning(&(struct meaning){both, {[COUNTRY] = "v999", [ABIS] = "v1000"}, true});
	assert_int_equal(try_expand(too_many, &error), -1);
	assert_refused(&error, &(struct refusal){too_many, "a list may have 1000 values"});
	assert_int_equal(try_expand("@country:{a} @country:{b}", NULL), 0);
	assert_int_equal(try_expand("@abis:{a} -@abis:{a | b}", NULL), 0);
	assert_int_equal(try_expand("@country:{a} | @country:{a | b}", NULL), 1);
}

static void test_expansion_has_bounded_work(G_GNUC_UNUSED void **state)
{
	g_autofree char *alternatives = repeated("|@country:{c", "}", 0, CONDITION_BOXES_MAX);
	g_autofree char *bars = repeated("-@abis:{t", "} ", 0, 3000);
	g_autofree char *costly = g_strdup_printf("-(-(%s) | -(%s))", alternatives + 1, bars);
	g_autofree char *needs = repeated("@abis:{t", "} ", 0, 33);
	g_autofree char *many_bars = repeated("-@abis:{t", "} ", 0, 500);
	GError *error = NULL;

	assert_int_equal(try_expand(many_bars, NULL), 1);
	assert_int_equal(try_expand(costly, &error), -1);
	assert_refused(&error, &(struct refusal){costly, "it takes too long to multiply out"});
	assert_int_equal(try_expand(needs, &error), -1);
	assert_refused(&error, &(struct refusal){needs, "more than 32 lists at once"});
}

static GBytes *try_compile(const char *text, GError **error)
{
	struct condition *condition = try_read(text, true, error);
	GBytes *code = condition != NULL && condition_settle(&condition, NULL, error)
	                       ? condition_code(condition, error)
	                       : NULL;

	condition_free(condition);
	return code;
}

static void assert_code(const char *text, const char *head, double value)
{
	g_autoptr(GBytes) code = try_compile(text, NULL);
	const char *bytes = g_bytes_get_data(code, NULL);

	assert_int_equal(g_bytes_get_size(code), strlen(head) + sizeof(value));
	assert_memory_equal(bytes, head, strlen(head));
	assert_memory_equal(bytes + strlen(head), &value, sizeof(value));
}

static void test_private_conditions_say_their_types(G_GNUC_UNUSED void **state)
{
	g_autofree char *too_long = list_of("x", 0, 256);
	const struct refusal rows[] = {
		{"@x:[3.9 3.11]", "a version is written as in v3.10"},
		{"{'x': '4GB'}", "\"4GB\" is not a number; if it is a text, put it in a list"},
		{too_long, "only 1024 fit an offer"},
	};
	GError *error = NULL;
	double version = 0;
	double hash = 0;

	assert_int_equal(version_parse("3.10", &version), 0);
	assert_int_equal(text_hash("x", "wifi", 4, &hash), 0);
	assert_code("@x:[3.10 +inf]", "\x11\x01x", 3.1);
	assert_code("{'x': '3.10'}", "\x11\x01x", 3.1);
	assert_code("@x:[v3.10 +inf]", "\x15\x01x", version);
	assert_code("{'x': 'v3.10'}", "\x15\x01x", version);
	assert_code("@X:{WiFi}", "\x20\x01x\x01", hash);
	assert_code("{'x': 'wifi'}", "\x20\x01x\x01", hash);
	FOR_EACH(row, rows)
	{
		assert_null(try_compile(row->input, &error));
		assert_refused(&error, row);
	}
}

/* The letters a to d whose bits are set, with `mark` between them. */
static char *letters(unsigned bits, char mark)
{
	GString *text = g_string_new(NULL);

	for (int i = 0; i < 4; i++)
		if ((bits >> i & 1) != 0)
			g_string_append_printf(text, "%c%c", mark, 'a' + i);
	return g_string_free(g_string_erase(text, 0, bits != 0), FALSE);
}

/* Appends a random condition, and returns its value for a device with these letters. */
static bool draw(GRand *random, int depth, const unsigned has[2], GString *text)
{
	int kind = depth == 0 ? 0 : g_rand_int_range(random, 0, 5);

	if (kind == 0) {
		bool is_tags = g_rand_boolean(random);
		unsigned bits = g_rand_int_range(random, 1, 16);
		g_autofree char *values = letters(bits, '|');

		g_string_append_printf(text, "@%s:{%s}", is_tags ? "abis" : "country", values);
		return (bits & has[is_tags]) != 0;
	}
	g_string_append(text, kind == 1 ? "-(" : "(");

	bool answer = draw(random, depth - 1, has, text);

	if (kind > 1) {
		g_string_append(text, kind == 2 ? " | " : " ");

		bool second = draw(random, depth - 1, has, text);

		answer = kind == 2 ? answer || second : answer && second;
	}
	g_string_append_c(text, ')');
	return kind == 1 ? !answer : answer;
}

static void test_random_lists_keep_their_meaning(G_GNUC_UNUSED void **state)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(1);

	for (int round = 0; round < 3000; round++) {
		const unsigned has[] = {1U << g_rand_int_range(random, 0, 5) & 15,
		                        g_rand_int_range(random, 0, 16)};
		g_autoptr(GString) text = g_string_new(NULL);
		g_autofree char *country = has[0] != 0 ? letters(has[0], ',') : NULL;
		g_autofree char *abis = letters(has[1], ',');
		bool holds = draw(random, 4, has, text);

		assert_meaning(
			&(struct meaning){text->str, {[COUNTRY] = country, [ABIS] = abis}, holds});
	}
}

static void test_a_list_of_numbers_keeps_its_id(G_GNUC_UNUSED void **state)
{
	struct attribute_list typed = attribute_list();
	struct attribute_list plain;
	struct attribute_list read;
	json_auto_t *response =
		json_pack("{s[ssss] so}", "attributes", "ram", "app", "country", "abis",
	                  "attribute_types", attribute_types_to_json(&typed));

	attribute_list_init(&plain);
	assert_true(attribute_list_add(&plain, "ram", NULL));
	assert_int_equal(typed.numbers_id, plain.id);
	assert_true(attribute_list_from_json(response, &read, NULL));
	assert_memory_equal(&read, &typed, sizeof(read));
	json_object_del(response, "attribute_types");
	assert_true(attribute_list_from_json(response, &read, NULL));
	assert_int_not_equal(read.id, typed.id);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_versions_are_compared_part_by_part),
		cmocka_unit_test(test_lists_of_text_and_tags),
		cmocka_unit_test(test_a_map_is_read_by_type),
		cmocka_unit_test(test_the_server_has_one_spelling),
		cmocka_unit_test(test_no_reading_is_lost_on_the_way),
		cmocka_unit_test(test_refusals_show_the_right_spelling),
		cmocka_unit_test(test_a_number_does_not_become_a_version_unseen),
		cmocka_unit_test(test_a_list_is_one_term),
		cmocka_unit_test(test_expansion_has_bounded_work),
		cmocka_unit_test(test_private_conditions_say_their_types),
		cmocka_unit_test(test_random_lists_keep_their_meaning),
		cmocka_unit_test(test_a_list_of_numbers_keeps_its_id),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
