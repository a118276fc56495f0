/* The spellings of musterctl's command line, on which scripts rely. */
#include "tests/sched/spec/refusal.h"
#include "tools/musterctl/options.h"

/* The words, a bar, and every value of each option that counts. Or NULL. */
static char *parse(const char *typed, GError **error)
{
	g_autofree char *whole = g_strconcat("musterctl ", typed, NULL);
	g_auto(GStrv) argv = g_strsplit(whole, " ", -1);
	struct command_line line;
	bool parsed = command_line_parse(&line, (int)g_strv_length(argv), argv, error);
	g_autofree char *words = g_strjoinv(" ", (char **)line.words->data);
	GString *text = g_string_append(g_string_new(words), " |");

	for (int i = 0; i < OPTION_COUNT; i++) {
		g_autofree char *values = g_strjoinv(",", (char **)line.repeats[i]->data);

		if (line.options[i] == NULL)
			continue;
		assert_true(g_str_has_suffix(values, line.options[i]));
		g_string_append_printf(text, " %s(%s)", option_specs[i].name, values);
	}
	command_line_clear(&line);
	return g_string_free(text, !parsed);
}

static void test_spellings(G_GNUC_UNUSED void **state)
{
	static const char *const rows[][2] = {
		{"--json round --round=2 show a", "round show a | --round(2) --json()"},
		{"round open a --demand 1 --demand=2", "round open a | --demand(1,2)"},
		{"stats --token --json", "stats | --token(--json)"},
		{"stats --token=a=b --api=", "stats | --api() --token(a=b)"},
		{"job submit - --check -- --json -h", "job submit - --json -h | --check()"},
		{"supply -@health:[0,2] -h", "supply -@health:[0,2] | --help()"},
		{"help job show help", "job show help | --help()"},
		{"--api a --token b --json device ping", "device ping | --json()"},
		{"--api a device --json show 7", "device show 7 | --api(a) --json()"},
		{"device ping --api a", "device ping | --api(a)"},
		{"-- device join --attr a=1 --attr=b=2", "device join | --attr(a=1,b=2)"},
		{"device report --failed=true -?", "device report | --failed(true) --help()"},
	};

	FOR_EACH(row, rows)
	{
		g_autoptr(GError) error = NULL;
		g_autofree char *parsed = parse((*row)[0], &error);

		assert_accepted(error, (*row)[0]);
		assert_string_equal(parsed, (*row)[1]);
	}
}

static void test_wrong_spellings(G_GNUC_UNUSED void **state)
{
	static const struct refusal rows[] = {
		{"stats --jso", "unknown option \"--jso\"; did you mean \"--json\"?"},
		{"stats -j", "unknown option \"-j\""},
		{"round open a --demand", "--demand needs a value: --demand N"},
		{"round confirm a 0 --failed=true", "--failed takes no value"},
		{"device report --failed=false", "--failed takes no value"},
	};
	GError *error = NULL;

	FOR_EACH(row, rows)
	{
		assert_null(parse(row->input, &error));
		assert_refused(&error, row);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_spellings),
		cmocka_unit_test(test_wrong_spellings),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
