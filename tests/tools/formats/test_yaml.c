#include "tests/sched/spec/json_text.h"
#include "tests/tools/formats/saved_file.h"
#include "tools/formats/text_file.h"
#include "tools/formats/yaml_file.h"

static struct yaml_file *accept_file(const char *path, const char *title)
{
	GError *error = NULL;
	struct yaml_file *file = yaml_file_read(path, &error);

	assert_accepted(error, title);
	return file;
}

static void assert_documents(const char *text, const char *expected)
{
	struct yaml_file *file = accept_file(save("f", text), text);

	assert_json(file->documents, expected);
	yaml_file_free(file);
}

static void assert_unread(const char *path, const struct refusal *row)
{
	GError *error = NULL;

	assert_null(yaml_file_read(path, &error));
	assert_refused(&error, row);
}

static void test_scalars_stay_as_typed(G_GNUC_UNUSED void **state)
{
	assert_documents("[1.10, 007, no, 1:30, 2026-12-25, ~, 'null']",
	                 "[['1.10', '007', 'no', '1:30', '2026-12-25', null, 'null']]");
}

static void test_types_on_request(G_GNUC_UNUSED void **state)
{
	struct yaml_file *file =
		accept_file(save("f", "a: [1, '1', 0.5, True, no, !!str 2]"), "types");
	json_auto_t *typed = yaml_typed(file, file->documents);

	assert_json(typed, "[{'a': [1, '1', 0.5, true, 'no', '2']}]");
	yaml_file_free(file);
}

static void test_documents_aliases_and_merges(G_GNUC_UNUSED void **state)
{
	assert_documents("# nothing\n", "[]");
	assert_documents("---\na: 1\n---\n---\n- b\n...\n", "[{'a': '1'}, ['b']]");
	assert_documents("- &base {a: 1, b: 2}\n- {b: 3, <<: *base}\n- *base\n",
	                 "[[{'a': '1', 'b': '2'}, {'a': '1', 'b': '3'}, {'a': '1', 'b': '2'}]]");
}

static void test_json_that_yaml_lacks(G_GNUC_UNUSED void **state)
{
	assert_documents("{\n\t\"a\":\t\"\\ud83d\\ude00\\t\\/\\\\ud83d\",\"b\":1e3\n}",
	                 "[{'a': '\U0001f600\\t/\\\\ud83d', 'b': '1e3'}]");
}

/* YAML takes the first three for line breaks, and refuses the rest. */
static void test_json_text_keeps_every_character(G_GNUC_UNUSED void **state)
{
	static const gunichar odd[] = {0x85, 0x2028, 0x2029, 0x7f, 0x9f, 0xfffe};

	FOR_EACH(character, odd)
	{
		char bytes[8] = "";

		g_unichar_to_utf8(*character, bytes);

		g_autofree char *value = g_strdup_printf("a %s b", bytes);
		g_autofree char *text = g_strdup_printf("{\"a\": \"%s\",\n\"b\": 1}", value);
		struct yaml_file *file = accept_file(save("f", text), text);
		json_t *document = json_array_get(file->documents, 0);

		assert_string_equal(json_string_value(json_object_get(document, "a")), value);
		assert_int_equal(yaml_key_line(file, document, "b"), 2);
		yaml_file_free(file);
	}
}

static void test_json_means_what_it_did_as_yaml(G_GNUC_UNUSED void **state)
{
	struct yaml_file *file =
		accept_file(save("f", "[1, \"1\", true, \"true\", null]"), "types");
	json_auto_t *typed = yaml_typed(file, file->documents);

	assert_json(typed, "[[1, '1', true, 'true', null]]");
	yaml_file_free(file);
	assert_documents("{\"a\"\n:\n[1.10,-0,18446744073709551616,\"null\",\"\",{},[]]}",
	                 "[{'a': ['1.10', '-0', '18446744073709551616', 'null', '', {}, []]}]");
	assert_documents("{\"<<\": {\"a\": 1}, \"b\": false}", "[{'a': '1', 'b': 'false'}]");
	assert_documents("{\"a\": 1, } # almost JSON", "[{'a': '1'}]");
	assert_unread(save("f", "{\n\"a\": 1,\n\"a\": 2}"),
	              &(struct refusal){"twice", "is given twice, first on line 2"});
}

static void test_however_it_was_saved(G_GNUC_UNUSED void **state)
{
	FOR_EACH(saving, savings)
	{
		struct yaml_file *file = accept_file(
			save_as("f", "a: caf\u00e9\nb:\n  - 1\n", saving), saving->name);

		assert_json(file->documents, "[{'a': 'caf\u00e9', 'b': ['1']}]");
		assert_int_equal(yaml_key_line(file, json_array_get(file->documents, 0), "b"),
		                 g_str_has_suffix(saving->line_end, "\n\n") ? 3 : 2);
		yaml_file_free(file);
	}
}

/* Detectors that go by the frequency of letters take such prose for Latin-1. */
static void test_one_accent_in_english_stays_utf8(G_GNUC_UNUSED void **state)
{
	assert_documents("a: Send the result to the office in the caf\u00e9 at the end\n",
	                 "[{'a': 'Send the result to the office in the caf\u00e9 at the end'}]");
}

static void test_bad_syntax_gets_libyamls_message_and_place(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *text;
		int line;
		const char *message;
	} rows[] = {
		{"a:\n\tb: 1\n", 2,
	         "column 1: found character that cannot start any token (while scanning for the "
	         "next token from line 2)"},
		{"a: 1\nb: @ram:[4 8]\n", 2,
	         "column 4: found character that cannot start any token (while scanning for the "
	         "next token from line 2)"},
		{"a: 1\nb: *\n", 2,
	         "column 5: did not find expected alphabetic or numeric character (while scanning "
	         "an alias from line 2)"},
		{"a:1\nb: 2\n", 2, "column 2: mapping values are not allowed in this context"},
		{"a: 1\nb = 2\nc: 3\n", 3,
	         "column 1: could not find expected ':' (while scanning a simple key from line 2)"},
		{"a: \"x\nb: 1\n", 3,
	         "column 1: found unexpected end of stream (while scanning a quoted scalar from "
	         "line 1)"},
		{"a: [1, 2\nb: 1\n", 2,
	         "column 2: did not find expected ',' or ']' (while parsing a flow sequence from "
	         "line 1)"},
		{"a: 1\nb: \x01\n", 2, "control characters are not allowed (U+0001)"},
	};

	FOR_EACH(row, rows)
	{
		g_autoptr(GError) error = NULL;
		g_autofree char *expected = g_strdup_printf("f:%d: not valid YAML or JSON: %s",
		                                            row->line, row->message);

		assert_null(yaml_file_read(save("f", row->text), &error));
		assert_string_equal(error->message, expected);
		assert_int_equal(error->code, PROBLEM_INVALID);
	}
}

static void test_errors_give_the_line_and_the_fix(G_GNUC_UNUSED void **state)
{
	static const struct {
		const char *text;
		const char *place;
		const char *fix;
	} rows[] = {
		{"a: 1\nb: 2\na: 3\n", "f:3: ", "given twice, first on line 1"},
		{"a: *b\n", "f:1: ", "is no finished anchor"},
		{"a: &a [*a]\n", "f:1: ", "is no finished anchor"},
		{"a: !env HOME\n", "f:1: ", "unknown tag"},
		{"<<: 1\n", "f:1: ", "takes keys with values"},
		{"[a]: 1\n", "f:1: ", "expected a key"},
		{"a: \"\\0\"\n", "f:1: ", "zero byte"},
		{"a: 1\nb: caf\xe9\n", "f:2: ", "save the file as UTF-8"},
		{"\xff\xfex", "f: ", "neither UTF-8 nor whole UTF-16;"},
	};

	FOR_EACH(row, rows)
	{
		assert_unread(save("f", row->text), &(struct refusal){row->text, row->place});
		assert_unread("f", &(struct refusal){row->text, row->fix});
	}
}

static void test_files_that_are_no_text(G_GNUC_UNUSED void **state)
{
	GError *error = NULL;

	assert_unread("absent", &(struct refusal){"no file", "absent: No such file"});
	assert_unread(".", &(struct refusal){"a folder", ".: Is a directory"});
	assert_unread(save_bytes("f", "a: 1\n\0b: 2", 10),
	              &(struct refusal){"a zero", "f: it has zero bytes"});
	assert_unread(save_bytes("f", "PK\3\4\24\0", 6),
	              &(struct refusal){"a zip archive", "save it as plain text"});
	assert_null(text_file_read("/dev/zero", 1 << 20, LEGACY_REFUSED, &error));
	assert_refused(&error, &(struct refusal){"no end", "larger than the limit of 1 MiB"});
}

/* Each line is a list of `width` aliases of the line above. */
static const char *save_aliases(int lines, int width)
{
	g_autoptr(GString) text = g_string_new("- &0 []\n");

	for (int line = 1; line < lines; line++) {
		g_string_append_printf(text, "- &%d [", line);
		for (int i = 0; i < width; i++)
			g_string_append_printf(text, "*%d, ", line - 1);
		g_string_append(text, "]\n");
	}
	return save("f", text->str);
}

static void test_limits_count_what_aliases_stand_for(G_GNUC_UNUSED void **state)
{
	g_autofree char *brackets = g_strnfill(1000, '[');

	yaml_file_free(accept_file(save_aliases(7, 10), "a million values"));
	assert_unread(save_aliases(20, 10),
	              &(struct refusal){"wide", "f:8: with its aliases expanded"});
	yaml_file_free(accept_file(save_aliases(YAML_DEPTH_MAX - 1, 1), "the deepest"));
	assert_unread(save_aliases(YAML_DEPTH_MAX, 1),
	              &(struct refusal){"deep", "f:32: lists and keys may nest only 32"});
	assert_unread(save("f", brackets), &(struct refusal){brackets, "nest only 32 deep"});
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_scalars_stay_as_typed),
		cmocka_unit_test(test_types_on_request),
		cmocka_unit_test(test_documents_aliases_and_merges),
		cmocka_unit_test(test_json_that_yaml_lacks),
		cmocka_unit_test(test_json_text_keeps_every_character),
		cmocka_unit_test(test_json_means_what_it_did_as_yaml),
		cmocka_unit_test(test_however_it_was_saved),
		cmocka_unit_test(test_one_accent_in_english_stays_utf8),
		cmocka_unit_test(test_bad_syntax_gets_libyamls_message_and_place),
		cmocka_unit_test(test_errors_give_the_line_and_the_fix),
		cmocka_unit_test(test_files_that_are_no_text),
		cmocka_unit_test(test_limits_count_what_aliases_stand_for),
	};

	return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
