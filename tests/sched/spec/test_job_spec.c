#include "sched/spec/job_spec.h"
#include "tests/sched/spec/json_text.h"

/* A job called "j" with a demand of 1, but for `keys`. */
static struct job_spec *read_keys(const char *keys, struct spec_report *report, GError **error)
{
	g_autofree char *text = g_strdup_printf("{'name': 'j', 'demand': 1, %s}", keys);
	json_auto_t *object = json_from(text);

	return job_spec_from_json(object, report, error);
}

static struct job_spec *accept_keys(const char *keys)
{
	GError *error = NULL;
	struct job_spec *spec = read_keys(keys, NULL, &error);

	assert_accepted(error, keys);
	return spec;
}

static void assert_written(const char *keys, const char *expected)
{
	struct job_spec *spec = accept_keys(keys);
	json_auto_t *written = job_spec_to_json(spec);
	struct job_spec *again = job_spec_from_json(written, NULL, NULL);

	assert_json(written, expected);
	assert_non_null(again);
	assert_true(job_spec_equal(spec, again));
	job_spec_free(spec);
	job_spec_free(again);
}

static void test_defaults(G_GNUC_UNUSED void **state)
{
	assert_written("'quorum': null",
	               "{'name': 'j', 'demand': 1, 'total_round': null, 'over_selection': 1,"
	               " 'quorum': 1, 'public_constraint': '*', 'private_constraint': '*',"
	               " 'endpoint': '', 'payload': '', 'sched_timeout': null, 'exec_timeout': 600,"
	               " 'deadline': null, 'heartbeat_timeout': null, 'auto': false, 'priority': 0,"
	               " 'tenant': 'default', 'weight': 1, 'resources': null, 'gang_size': 1,"
	               " 'concurrency': null, 'runtime': null, 'reuse': false,"
	               " 'max_attempts': null, 'confirm': 'device', 'cooldown': null,"
	               " 'series': null, 'percent': 100, 'max_participation': null,"
	               " 'min_separation': null, 'exclude': [], 'max_failures': null,"
	               " 'skip_failed': false, 'paused': false, 'preemptible': false}");
}

static void test_every_key(G_GNUC_UNUSED void **state)
{
	assert_written(
		"'demand': '100', 'total_round': 150.0, 'over_selection': 1.3, 'QUORUM': 0.8,"
		" 'public_constraint': {'RAM': 4, 'cpu_f': '6.5'},"
		" 'private_constraint': '@rows:[100, inf]', 'endpoint': 'host:1',"
		" 'payload': ' a\\nb', 'sched_timeout': '100s', 'exec_timeout': '2m',"
		" 'deadline': 1000, 'heartbeat_timeout': '200ms', 'auto': 'Yes',"
		" 'priority': -3, 'tenant': 'ads', 'weight': 2.5, 'resources': {'Ram': 2},"
		" 'gang_size': 4, 'concurrency': 50, 'runtime': 'WASM', 'reuse': true,"
		" 'max_attempts': 5, 'confirm': 'Owner', 'cooldown': '24h',"
		" 'series': 's', 'percent': ['0.5', '10%'], 'max_participation': 3,"
		" 'min_separation': 10, 'exclude': ['z', 'a', 'z'], 'max_failures': 7,"
		" 'skip_failed': true, 'paused': 'on', 'preemptible': 'yes'",
		"{'name': 'j', 'demand': 100, 'total_round': 150, 'over_selection': 1.3,"
		" 'quorum': 0.8, 'public_constraint': '@cpu_f:[6.5 +inf] @ram:[4 +inf]',"
		" 'private_constraint': '@rows:[100 +inf]', 'endpoint': 'host:1',"
		" 'payload': ' a\\nb', 'sched_timeout': 100, 'exec_timeout': 120,"
		" 'deadline': 1000, 'heartbeat_timeout': 0.2, 'auto': true, 'priority': -3,"
		" 'tenant': 'ads', 'weight': 2.5, 'resources': {'ram': 2}, 'gang_size': 4,"
		" 'concurrency': 50, 'runtime': 'wasm', 'reuse': true, 'max_attempts': 5,"
		" 'confirm': 'owner', 'cooldown': 86400, 'series': 's', 'percent': [0.5, 10],"
		" 'max_participation': 3, 'min_separation': 10, 'exclude': ['a', 'z'],"
		" 'max_failures': 7, 'skip_failed': true, 'paused': true, 'preemptible': true}");
}

static void test_release_reads_a_job_without_late_keys(G_GNUC_UNUSED void **state)
{
	struct job_spec *plain = accept_keys("'percent': 100, 'exclude': [], 'min_separation': 0");
	struct job_spec *late = accept_keys("'percent': 0");
	json_auto_t *first = job_spec_to_portable_json(plain);
	json_auto_t *second = job_spec_to_portable_json(late);

	assert_null(job_spec_late_key(plain));
	assert_int_equal(json_object_size(first), 25);
	assert_non_null(json_object_get(first, "cooldown"));
	assert_string_equal(job_spec_late_key(late), "percent");
	assert_int_equal(json_object_size(second), 26);
	job_spec_free(plain);
	job_spec_free(late);
}

static void test_jobs_that_differ_are_not_equal(G_GNUC_UNUSED void **state)
{
	struct job_spec *first = accept_keys("'public_constraint': '@ram:[4 +inf]'");
	struct job_spec *second = accept_keys("'public_constraint': '@ram:[(4 +inf]'");

	assert_false(job_spec_equal(first, second));
	job_spec_free(first);
	job_spec_free(second);
}

static void test_seats(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *keys;
		uint64_t seats;
	} rows[] = {
		{"'demand': 100, 'over_selection': 1.1", 110},
		{"'demand': 101, 'over_selection': 1.1", 112},
		{"'demand': 1, 'over_selection': 1.000000001", 2},
		{"'demand': 1, 'gang_size': 2", 2},
		{"'demand': 5, 'gang_size': 2", 6},
		{"'demand': 10000000", 10000000},
	};

	FOR_EACH(row, rows)
	{
		struct job_spec *spec = accept_keys(row->keys);

		assert_int_equal(job_spec_seats(spec, spec->demand), row->seats);
		job_spec_free(spec);
	}
}

static void test_factors_agree_with_whole_number_arithmetic(G_GNUC_UNUSED void **state)
{
	for (uint64_t hundredths = 1; hundredths <= 100; hundredths++) {
		const struct job_spec spec = {.over_selection = (double)(100 + hundredths) / 100,
		                              .quorum = (double)hundredths / 100};

		for (uint32_t demand = 1; demand <= 2000; demand++) {
			assert_int_equal(job_spec_tasks(&spec, demand),
			                 (demand * (100 + hundredths) + 99) / 100);
			assert_int_equal(job_spec_quorum(&spec, demand),
			                 (demand * hundredths + 99) / 100);
		}
	}
}

static void test_training_keys_can_be_ignored(G_GNUC_UNUSED void **state)
{
	g_autoptr(GPtrArray) ignored = g_ptr_array_new_with_free_func(g_free);
	struct job_spec *spec = read_keys(
		"'demand': 50, 'over_selection': 1.3, 'batch_size': 20, 'model': {'layers': [1]}",
		&(struct spec_report){.ignored = ignored}, NULL);

	assert_non_null(spec);
	assert_int_equal(job_spec_seats(spec, spec->demand), 65);
	assert_int_equal(spec->gang_size, 1);
	assert_int_equal(ignored->len, 2);
	assert_string_equal(ignored->pdata[0], "batch_size");
	job_spec_free(spec);
}

static const char *nearest_key(const char *typed)
{
	const char *key = job_spec_nearest_key(typed);

	return key == NULL ? "nothing" : key;
}

static void test_the_nearest_key(G_GNUC_UNUSED void **state)
{
	static const char *const slips[][2] = {
		{"demnad", "demand"},
		{"total_rounds", "total_round"},
		{"rounds", "total_round"},
		{"overSelection", "over_selection"},
		{"exec-timeout", "exec_timeout"},
		{"public_constraints", "public_constraint"},
		{"prio", "priority"},
	};
	static const char *const strangers[] = {"batch_size", "learning_rate", "model",
	                                        "ip",         "port",          ""};

	FOR_EACH(slip, slips)
	assert_string_equal(nearest_key((*slip)[0]), (*slip)[1]);
	FOR_EACH(stranger, strangers)
	assert_string_equal(nearest_key(*stranger), "nothing");
}

static void assert_keys_refused(const struct refusal *row)
{
	GError *error = NULL;

	assert_null(read_keys(row->input, NULL, &error));
	assert_refused(&error, row);
}

static void test_errors_name_the_key(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"'demnad': 1", "unknown key \"demnad\"; did you mean \"demand\"?"},
		{"'batch_size': 1", "the known ones are: name, demand,"},
		{"'Demand': 2", "demand: given twice"},
		{"'demand': null", "demand: missing"},
		{"'demand': 0", "demand: \"0\" is not a whole number from 1 to 10000000"},
		{"'demand': 2.5", "demand: \"2.5\" is not a whole number"},
		{"'demand': 4294967297", "is not a whole number from"},
		{"'demand': '1,000'", "no commas"},
		{"'demand': '1.000'", "is ambiguous"},
		{"'demand': true", "demand: expected a whole number, but found true"},
		{"'demand': 10000000, 'over_selection': 1.1", "it makes 11000000 seats"},
		{"'name': null", "name: missing"},
		{"'name': '\\'><x>,=1+1'", "cannot be a name"},
		{"'name': 'a\\nb'", "name: \"a\\nb\" cannot be a name"},
		{"'name': '..'", "cannot be part of a URL"},
		{"'tenant': 'a b'", "tenant: \"a b\" cannot be a name"},
		{"'runtime': ''", "runtime: \"\" cannot be a name"},
		{"'over_selection': 0.3", "over_selection: must be at least 1"},
		{"'over_selection': '1,3'", "write a decimal point"},
		{"'quorum': 80", "quorum: must be above 0 and at most 1, not 80"},
		{"'weight': 0", "weight: must be above 0"},
		{"'priority': 2147483648", "priority: "},
		{"'exec_timeout': 0", "exec_timeout: \"0\" is too short"},
		{"'heartbeat_timeout': '31d'", "the most is 30d"},
		{"'auto': 'maybe'", "auto: expected true or false"},
		{"'confirm': true", "confirm: expected device or owner"},
		{"'payload': {'a': 1}", "payload: expected text"},
		{"'payload': 'a\\u0000b'", "zero byte"},
		{"'public_constraint': '@ram:4'", "public_constraint: column 6: "},
		{"'public_constraint': ['@ram:[1 2]']", "but found a list"},
		{"'private_constraint': {'ram': '4 GB'}",
	         "private_constraint: ram: \"4 GB\" is not a number"},
		{"'public_constraint': {'ram': null}", "ram: expected its minimum"},
		{"'private_constraint': {'a:[0 1] | @b': 1}", "cannot name an attribute"},
		{"'resources': {'ram': -1}", "resources: ram: an amount cannot be negative"},
		{"'resources': {'ram': 1, 'RAM': 1}", "given twice"},
		{"'gang_size': 4, 'concurrency': 3", "concurrency: no gang could ever start"},
	};

	FOR_EACH(row, rows)
	assert_keys_refused(row);
}

static void test_the_longest_texts(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *key;
		int length;
	} rows[] = {{"name", 63}, {"tenant", 63}, {"endpoint", 255}, {"payload", 512}};

	FOR_EACH(row, rows)
	{
		g_autofree char *longest =
			g_strdup_printf("'%s': '%0*d'", row->key, row->length, 0);
		g_autofree char *longer =
			g_strdup_printf("'%s': '%0*d'", row->key, row->length + 1, 0);

		job_spec_free(accept_keys(longest));
		assert_keys_refused(&(struct refusal){longer, row->key});
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_defaults),
		cmocka_unit_test(test_every_key),
		cmocka_unit_test(test_release_reads_a_job_without_late_keys),
		cmocka_unit_test(test_jobs_that_differ_are_not_equal),
		cmocka_unit_test(test_seats),
		cmocka_unit_test(test_factors_agree_with_whole_number_arithmetic),
		cmocka_unit_test(test_training_keys_can_be_ignored),
		cmocka_unit_test(test_the_nearest_key),
		cmocka_unit_test(test_errors_name_the_key),
		cmocka_unit_test(test_the_longest_texts),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
