#include "tools/musterd/config_policies.h"

#include "sched/policy/catalog.h"
#include "sched/spec/value.h"
#include "sched/spec/wording.h"

#define POLICY_FORMS "a policy's name, {name: NAME, OPTION: VALUE} or {load: PATH}"

char *config_resolve_path(const struct yaml_file *file, const char *path)
{
	g_autofree char *folder = g_path_get_dirname(file == NULL ? "." : file->path);
	g_autofree char *base = g_canonicalize_filename(folder, NULL);

	if (g_str_has_prefix(path, "~/"))
		return g_canonicalize_filename(path + 2, g_get_home_dir());
	return g_canonicalize_filename(path, base);
}

/* `key` is "name" or "load". */
static bool read_source(const struct yaml_file *file, const char *key, const json_t *value,
                        json_t *policy, GError **error)
{
	g_autofree char *word = value_word(value, POLICY_FORMS, error);

	if (word == NULL)
		return false;
	if (*word == '\0')
		return refuse_type(error, value, POLICY_FORMS);
	if (json_object_size(policy) > 0)
		return refuse(error, PROBLEM_INVALID,
		              "a policy has one \"name\" or one \"load\", not both");

	g_autofree char *source = strcmp(key, "load") == 0 ? config_resolve_path(file, word)
	                                                   : g_ascii_strdown(word, -1);

	return json_object_set_new(policy, key, json_string(source)) == 0 ||
	       refuse_text(error, source, "is not UTF-8");
}

static bool is_source(const char *key)
{
	return key_matches(key, "name") || key_matches(key, "load");
}

/* A loaded policy's options are its own, so only those of a built-in one ignore case. */
static bool read_options(const struct yaml_file *file, json_t *item, json_t *policy, GError **error)
{
	bool built_in = json_object_get(policy, "name") != NULL;
	const char *key;
	json_t *value;

	json_object_foreach(item, key, value) {
		g_autofree char *option = built_in ? g_ascii_strdown(key, -1) : g_strdup(key);

		if (is_source(key))
			continue;
		if (json_object_get(policy, option) != NULL)
			return refuse_text(error, key, "is given twice (options ignore case)");
		json_object_set_new(policy, option, yaml_typed(file, value));
	}
	return true;
}

/* The core would refuse it too, but knows no line. */
static bool check_name(const json_t *policy, GError **error)
{
	const char *name = json_string_value(json_object_get(policy, "name"));
	struct definition unused;

	return name == NULL || definition_find(&unused, name, error);
}

static bool read_policy(const struct yaml_file *file, json_t *item, json_t *policy, GError **error)
{
	const char *key;
	json_t *value;

	if (!json_is_object(item))
		return read_source(file, "name", item, policy, error);
	json_object_foreach(item, key, value)
		if (is_source(key) && !read_source(file, key_matches(key, "load") ? "load" : "name",
		                                   value, policy, error))
			return false;
	if (json_object_size(policy) == 0)
		return refuse(error, PROBLEM_INVALID,
		              "this has no \"name\" or \"load\"; give " POLICY_FORMS);
	return read_options(file, item, policy, error);
}

json_t *config_read_policies(const struct yaml_file *file, json_t *list, size_t *line,
                             GError **error)
{
	json_auto_t *items = json_is_array(list) ? json_incref(list) : json_pack("[O]", list);
	json_auto_t *policies = json_array();

	for (size_t i = 0; i < json_array_size(items); i++) {
		json_auto_t *policy = json_object();

		if (!read_policy(file, json_array_get(items, i), policy, error) ||
		    !check_name(policy, error)) {
			*line = items == list ? yaml_item_line(file, list, i) : *line;
			return NULL;
		}
		json_array_append(policies, policy);
	}
	return json_incref(policies);
}
