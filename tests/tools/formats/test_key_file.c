#include "tests/tools/formats/saved_file.h"

#include <unistd.h>

#include "tools/formats/key_file.h"

#define SECRET "404142434445464748494a4b4c4d4e4f505152535455565758595a5b5c5d5e5f"

static const char *made_private(const char *path)
{
	assert_int_equal(g_chmod(path, 0600), 0);
	return path;
}

static void a_key_reads_the_same_however_it_was_saved(G_GNUC_UNUSED void **state)
{
	static const char *const texts[] = {
		"7 " SECRET, "# ours\n\n  007\t" SECRET "\n",
		"7 404142434445464748494A4B4C4D4E4F 505152535455565758595A5B5C5D5E5F\n"};
	struct fleet_key expected;
	struct fleet_key key;

	assert_true(key_file_read(made_private(save("key", texts[0])), &expected, NULL));
	assert_int_equal(expected.number, 7);
	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++) {
		for (size_t j = 0; j < G_N_ELEMENTS(savings); j++) {
			assert_true(key_file_read(
				made_private(save_as("key", texts[i], &savings[j])), &key, NULL));
			assert_memory_equal(&key, &expected, sizeof(key));
		}
	}
}

static void a_wrong_file_is_explained_and_not_quoted(G_GNUC_UNUSED void **state)
{
	static const char *const cases[][2] = {
		{"", "holds no key"},
		{SECRET, "key:1: a fleet key is"},
		{"0 " SECRET, "key:1: a fleet key is"},
		{"256 " SECRET, "key:1: a fleet key is"},
		{"\n7 " SECRET "0", "key:2: a fleet key is"},
		{"7 " SECRET "00", "key:1: a fleet key is"},
		{"7 " SECRET " x", "key:1: a fleet key is"},
		{"7 40414243", "key:1: a fleet key is"},
		{"7 " SECRET "\n8 " SECRET, "key:2: a file holds one key"},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		g_autoptr(GError) error = NULL;
		struct fleet_key key;

		assert_false(key_file_read(made_private(save("key", cases[i][0])), &key, &error));
		assert_non_null(strstr(error->message, cases[i][1]));
		assert_null(strstr(error->message, "404142"));
	}
}

/* systemd's LoadCredential and Kubernetes' fsGroup both give a file of root's with mode 0440. */
static void only_root_may_share_a_secret_with_a_group(G_GNUC_UNUSED void **state)
{
	static const struct {
		int mode;
		bool is_good_for_root;
		bool is_good_for_others;
	} cases[] = {{0600, true, true},   {0400, true, true},   {0440, true, false},
	             {0640, true, false},  {0660, false, false}, {0644, false, false},
	             {0602, false, false}, {0650, false, false}};
	const char *path = save("key", "7 " SECRET);
	struct fleet_key key;

	for (size_t i = 0; i < G_N_ELEMENTS(cases); i++) {
		assert_int_equal(g_chmod(path, cases[i].mode), 0);
		if (geteuid() == 0) {
			assert_int_equal(chown(path, 0, 7420), 0);
			assert_int_equal(key_file_read(path, &key, NULL),
			                 cases[i].is_good_for_root);
			assert_int_equal(chown(path, 7420, 7420), 0);
		}
		assert_int_equal(key_file_read(path, &key, NULL), cases[i].is_good_for_others);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(a_key_reads_the_same_however_it_was_saved),
		cmocka_unit_test(a_wrong_file_is_explained_and_not_quoted),
		cmocka_unit_test(only_root_may_share_a_secret_with_a_group),
	};

	return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
