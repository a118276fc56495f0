/* Walks a configuration file's sections, and finds each key's row in the table of settings. */
#include "tools/config/config_file.h"

#include "sched/spec/wording.h"
#include "tools/config/reading.h"
#include "tools/formats/text_file.h"

/* The rest of its name after `prefix`, which is "" or "SECTION.". NULL if it has another. */
static const char *name_within(const struct setting *setting, const char *prefix)
{
	return g_str_has_prefix(setting->name, prefix) ? setting->name + strlen(prefix) : NULL;
}

static const struct setting *find_setting(const char *prefix, const char *typed, GError **error)
{
	g_autoptr(GPtrArray) keys = g_ptr_array_new();
	const char *misplaced = NULL;

	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		const char *name = name_within(setting, prefix);
		const char *dot = name != NULL ? strrchr(name, '.') : NULL;

		if (name != NULL && dot == NULL) {
			if (key_matches(typed, name))
				return setting;
			g_ptr_array_add(keys, (char *)name);
		} else if (dot != NULL && misplaced == NULL && key_matches(typed, dot + 1)) {
			misplaced = name;
		}
	}
	g_ptr_array_add(keys, NULL);
	if (misplaced != NULL)
		refuse_text(error, typed, "belongs under \"%.*s\"; indent it there",
		            (int)(strrchr(misplaced, '.') - misplaced), misplaced);
	else
		refuse_unknown(error, "key", typed, (const char *const *)keys->pdata);
	return NULL;
}

static bool read_section(struct reading *reading, const char *prefix, json_t *object);

static bool read_setting(struct reading *reading, const struct setting *setting, json_t *value)
{
	g_autofree char *prefix = g_strconcat(setting->name, ".", NULL);

	if (json_is_null(value) || (setting->takes_none && says_none(value)))
		return true;
	if (setting->type != SETTING_SECTION)
		return read_value(reading, setting, value);
	/* The wrong value of `auth` is not quoted, since it may be a secret that was pasted in. */
	if (setting->takes_none && !json_is_object(value))
		return refuse(reading->error, PROBLEM_INVALID,
		              "give \"none\", or {fleet_key: FILE, api_tokens: FILE}");
	return read_section(reading, prefix, value);
}

static bool read_section(struct reading *reading, const char *prefix, json_t *object)
{
	const char *typed;
	json_t *value;

	if (!json_is_object(object))
		return refuse_type(reading->error, object, "keys with values");
	json_object_foreach(object, typed, value) {
		const struct setting *setting = find_setting(prefix, typed, reading->error);

		reading->line = yaml_key_line(reading->file, object, typed);
		if (setting == NULL)
			return false;

		struct given *given = given_for(reading, setting->name);

		if (given->value != NULL)
			return refuse_text(reading->error, typed,
			                   "is given twice (keys ignore case)");
		*given = (struct given){value, reading->line};
		if (!read_setting(reading, setting, value)) {
			g_prefix_error(reading->error, "%s: ", name_within(setting, prefix));
			return false;
		}
	}
	return true;
}

static bool read_documents(struct reading *reading)
{
	const json_t *documents = reading->file->documents;

	if (json_array_size(documents) == 0)
		return true;
	if (json_array_size(documents) > 1) {
		reading->line = yaml_item_line(reading->file, documents, 1);
		return refuse(reading->error, PROBLEM_INVALID,
		              "a configuration is one document; remove the --- above");
	}
	reading->line = yaml_item_line(reading->file, documents, 0);
	return read_section(reading, "", json_array_get(documents, 0)) && check_together(reading);
}

static bool read_defaults(struct reading *reading)
{
	settings_init(&reading->config->settings);
	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		json_auto_t *value = json_string(setting->fallback);

		if (value != NULL && !setting_is_core(setting) &&
		    !read_value(reading, setting, value))
			return false;
	}
	return true;
}

bool config_load(struct config *config, const char *path, GError **error)
{
	struct yaml_file *file = path == NULL ? NULL : yaml_file_read(path, error);
	struct reading reading = {.config = config, .file = file, .error = error};

	if (path != NULL && file == NULL)
		return false;
	*config = (struct config){0};
	reading.given = g_new0(struct given, setting_count);

	bool loaded = read_defaults(&reading) && (file == NULL || read_documents(&reading) ||
	                                          text_file_blame(path, reading.line, error));
	size_t line = given_for(&reading, "policies")->line;

	config->policies_place =
		line == 0 ? g_strdup("policies")
			  : g_strdup_printf("%s:%zu: policies", text_file_name(path), line);
	if (!loaded)
		config_clear(config);
	g_free(reading.given);
	yaml_file_free(file);
	return loaded;
}

void config_clear(struct config *config)
{
	for (const struct setting *setting = setting_table; setting->name != NULL; setting++)
		setting_clear(setting, config);
	g_clear_pointer(&config->cluster.etcd.password, secret_free);
	g_clear_pointer(&config->policies_place, g_free);
}
