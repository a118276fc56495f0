#include "tests/tools/formats/saved_file.h"
#include "tools/formats/job_file.h"

static struct job_files *accept_file(const char *path, bool ignore_unknown, const char *title)
{
	struct job_files *files = job_files_new(ignore_unknown);
	GError *error = NULL;

	job_files_read(files, path, &error);
	assert_accepted(error, title);
	return files;
}

static const struct job_spec *spec_at(const struct job_files *files, guint index)
{
	assert_true(index < files->definitions->len);
	return ((const struct job_definition *)files->definitions->pdata[index])->spec;
}

/* `expected` is NAME=DEMAND for each job. */
static void assert_jobs(const char *path, const char *text, const char *expected)
{
	struct job_files *files = accept_file(save(path, text), false, text);
	g_autoptr(GString) found = g_string_new(NULL);

	for (guint i = 0; i < files->definitions->len; i++)
		g_string_append_printf(found, "%s=%u ", spec_at(files, i)->name,
		                       spec_at(files, i)->demand);
	assert_string_equal(g_strchomp(found->str), expected);
	job_files_free(files);
}

static void test_one_job_a_list_or_documents(G_GNUC_UNUSED void **state)
{
	assert_jobs("f", "name: a\ndemand: 1", "a=1");
	assert_jobs("f", "[{\"name\":\"a\",\"demand\":1},{\"name\":\"b\",\"demand\":2}]",
	            "a=1 b=2");
	assert_jobs("f", "{name: a, demand: 1}\n---\n- {name: b, demand: 2}\n---\n", "a=1 b=2");
	assert_jobs("f", "- &a {name: a, demand: 7}\n- {<<: *a, name: 1.10}", "a=7 1.10=7");
}

static void test_a_job_without_a_name_takes_the_files(G_GNUC_UNUSED void **state)
{
	assert_jobs("./key.board.yaml", "demand: 1", "key.board=1");
	assert_jobs("my job.yaml", "demand: 1", "my-job=1");
	assert_jobs("f.json", "[&a {demand: 1}, {name: b, demand: 2}, *a]", "f-1=1 b=2 f-3=1");
}

static void assert_is_the_sample(const char *path, const char *title)
{
	struct job_files *files = accept_file(path, false, title);
	const struct job_spec *spec = spec_at(files, 0);

	assert_int_equal(job_spec_seats(spec, spec->demand), 110);
	assert_string_equal(condition_text(spec->public_constraint), "@ram:[8.1 +inf]");
	assert_string_equal(spec->payload, "1.10");
	assert_true(spec->auto_open);
	job_files_free(files);
}

static void test_however_it_was_saved_or_typed(G_GNUC_UNUSED void **state)
{
	static const char *const texts[] = {
		"demand: 100\nover_selection: 1.1\npublic_constraint:\n  ram: 8.1\npayload: "
		"1.10\nauto: true\n",
		"# A title\n  Demand :   \"100\"\n  OVER_SELECTION: ' 1.10 '\n  Public_Constraint: "
		"{RAM: '8.1'}\n  Payload: 1.10 # why\n  Auto: YES",
		"{\n\t\"demand\": 1e2,\n\t\"over_selection\": 1.1,\n\t\"public_constraint\": "
		"\"@ram:[8.1 inf]\",\n\t\"payload\": \"1.10\",\n\t\"auto\": true\n}\n",
	};

	FOR_EACH(text, texts)
	{
		FOR_EACH(saving, savings)
		assert_is_the_sample(save_as("f", *text, saving), saving->name);
	}
}

static void test_ignored_keys_are_warned_of(G_GNUC_UNUSED void **state)
{
	struct job_files *files = accept_file(
		save("f", "demand: 50\nbatch_size: 20\nqourum: 0.5\n"), true, "training keys");

	assert_int_equal(files->warnings->len, 2);
	assert_string_equal(files->warnings->pdata[0],
	                    "f:2: ignoring the unknown key \"batch_size\"");
	assert_string_equal(files->warnings->pdata[1],
	                    "f:3: ignoring the unknown key \"qourum\"; did you mean \"quorum\"?");
	job_files_free(files);
}

static void test_errors_name_the_file_line_and_key(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"", "f: there is no job in it"},
		{"demand: 1\nbatch_size: 20\n", "preemptible; --ignore-unknown skips others"},
		{"[]", "f: there is no job in it"},
		{"demand:10",
	         "f:1: expected a job, with keys such as \"demand\", but found \"demand:10\""},
		{"- demand: 1\n- name: b\n", "f:2: demand: missing"},
		{"demand: 1\n---\nname: b\ndemand: many\n",
	         "f:4: demand: \"many\" is not a number"},
		{"demand: 1\n\npriorty: 1\n",
	         "f:3: unknown key \"priorty\"; did you mean \"priority\"?"},
		{"demand: 1\nover_selection: 1,3\n",
	         "f:2: over_selection: \"1,3\" is not a number: write a decimal point"},
		{"demand: 1\npublic_constraint: {ram: 4,5}\n",
	         "f:2: public_constraint: \"5\" cannot name"},
		{"demand: 1\npublic_constraint:\nram: 4\n", "f:3: unknown key \"ram\""},
		{"demand: 1\npublic_constraint: {day: 9007199254740993}\n", "would be rounded"},
		{"- {name: a, demand: 1}\n- {name: a, demand: 2}\n",
	         "f:2: name: another job is called \"a\", at f:1"},
	};
	GError *error = NULL;

	FOR_EACH(row, rows)
	{
		struct job_files *files = job_files_new(false);

		assert_false(job_files_read(files, save("f", row->input), &error));
		assert_refused(&error, row);
		job_files_free(files);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_one_job_a_list_or_documents),
		cmocka_unit_test(test_a_job_without_a_name_takes_the_files),
		cmocka_unit_test(test_however_it_was_saved_or_typed),
		cmocka_unit_test(test_ignored_keys_are_warned_of),
		cmocka_unit_test(test_errors_name_the_file_line_and_key),
	};

	return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
