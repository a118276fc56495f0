/* docs/configuration.md against the table of settings. */
#include "sched/config/table.h"
#include "tests/tools/formats/saved_file.h"
#include "tools/formats/yaml_file.h"

/* The manual's first example, which shows the defaults. */
static struct yaml_file *read_defaults(const char *manual)
{
	const char *start = strstr(manual, "```yaml\n");

	assert_non_null(start);
	start += strlen("```yaml\n");
	return yaml_file_read(save_bytes("defaults", start, strstr(start, "```") - start), NULL);
}

/* As the table spells a default. NULL if the example lacks the setting. */
static char *shown_default(json_t *value, const char *name)
{
	g_auto(GStrv) keys = g_strsplit(name, ".", -1);

	for (char **key = keys; *key != NULL; key++)
		value = json_object_get(value, *key);
	if (!json_is_array(value))
		return g_strdup(json_string_value(value));

	GString *text = g_string_new(NULL);

	for (size_t i = 0; i < json_array_size(value); i++)
		g_string_append_printf(text, "%s%s", i > 0 ? ", " : "",
		                       json_string_value(json_array_get(value, i)));
	return g_string_free(text, FALSE);
}

static void test_each_setting_is_described_with_its_default(G_GNUC_UNUSED void **state)
{
	g_autofree char *manual = NULL;

	assert_true(g_file_get_contents(MANUAL, &manual, NULL, NULL));

	struct yaml_file *defaults = read_defaults(manual);

	assert_non_null(defaults);
	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		g_autofree char *shown =
			shown_default(json_array_get(defaults->documents, 0), setting->name);
		/* A default that the example lacks follows the name, in brackets. */
		g_autofree char *mention =
			shown == NULL && setting->fallback != NULL
				? g_strdup_printf("`%s` (`%s`)", setting->name, setting->fallback)
				: g_strdup_printf("`%s`", setting->name);

		if (setting->type != SETTING_SECTION && strstr(manual, mention) == NULL)
			fail_msg("the manual lacks %s", mention);
		if (shown != NULL && g_strcmp0(shown, setting->fallback) != 0)
			fail_msg("the manual gives %s the wrong default %s", setting->name, shown);
	}
	yaml_file_free(defaults);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(test_each_setting_is_described_with_its_default),
	};

	return cmocka_run_group_tests(tests, enter_scratch_folder, remove_scratch_folder);
}
