/* Reads the value of one setting, by its type. */
#include "sched/policy/catalog.h"
#include "sched/spec/attributes.h"
#include "sched/spec/wording.h"
#include "shm/base/invariant.h"
#include "tools/config/reading.h"
#include "tools/formats/address.h"

#define NAME_CHARACTERS G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "._-"
#define POLICY_FORMS "a policy's name, {name: NAME, OPTION: VALUE} or {load: PATH}"
#define SECRET_LENGTH_MIN 24

/* A relative path starts at the file's folder, or with no file at the working one. */
static char *resolve_path(const struct yaml_file *file, const char *path)
{
	g_autofree char *folder = g_path_get_dirname(file == NULL ? "." : file->path);
	g_autofree char *base = g_canonicalize_filename(folder, NULL);

	if (g_str_has_prefix(path, "~/"))
		return g_canonicalize_filename(path + 2, g_get_home_dir());
	return g_canonicalize_filename(path, base);
}

/* An error about the missing file would put such a word in the log. */
static bool is_pasted_secret(const char *word, const char *path)
{
	bool is_random = strlen(word) >= SECRET_LENGTH_MIN &&
	                 strpbrk(word, G_CSET_DIGITS) != NULL && word[0] != '/' &&
	                 strchr(word, '.') == NULL;

	return (is_random || strstr(word, "-----BEGIN") != NULL) &&
	       !g_file_test(path, G_FILE_TEST_EXISTS);
}

static bool read_path(const struct reading *reading, const json_t *value, bool is_folder,
                      char **path)
{
	const char *wanted = is_folder ? "a folder" : "a file";
	g_autofree char *word = value_word(value, wanted, reading->error);

	if (word == NULL)
		return false;
	if (*word == '\0')
		return refuse_type(reading->error, value, wanted);
	*path = resolve_path(reading->file, word);
	return is_folder || !is_pasted_secret(word, *path) ||
	       refuse(reading->error, PROBLEM_INVALID,
	              "there is no such file; give the name of a file, not the secret in it");
}

static bool check_name(const char *name, GError **error)
{
	size_t length = strspn(name, NAME_CHARACTERS);

	return (length > 0 && length <= NAME_LENGTH_MAX && name[length] == '\0') ||
	       refuse(error, PROBLEM_INVALID, "a name is up to %d letters, digits and . _ -",
	              NAME_LENGTH_MAX);
}

/* An empty string counts as none. */
static bool check_arguments(char **arguments, GError **error)
{
	if (**arguments == '\0')
		g_free(g_steal_pointer(arguments));
	return *arguments == NULL || g_shell_parse_argv(*arguments, NULL, NULL, NULL) ||
	       refuse_text(error, *arguments, "cannot be split into arguments; check its quotes");
}

static bool read_address(const struct setting *setting, const json_t *value,
                         struct sockaddr_storage *address, GError **error)
{
	g_autofree char *text = value_word(value, "HOST:PORT", error);

	return text != NULL && address_parse(text, address, error) &&
	       (address_port(address) >= setting->least ||
	        refuse(error, PROBLEM_INVALID,
	               "devices need a port that they know; give one from 1 to 65535"));
}

static bool add_url(GStrv *urls, const json_t *value, GError **error)
{
	g_autofree char *word = value_word(value, "a URL", error);

	if (word == NULL)
		return false;

	g_autoptr(GUri) url = g_uri_parse(word, G_URI_FLAGS_NONE, NULL);
	const char *scheme = url != NULL ? g_uri_get_scheme(url) : "";
	guint count = *urls != NULL ? g_strv_length(*urls) : 0;

	/* This error does not quote the URL, which may have a password in it. */
	if (url != NULL && g_uri_get_userinfo(url) != NULL)
		return refuse(
			error, PROBLEM_INVALID,
			"a URL may have no user or password; use etcd_user and etcd_password");
	if (!(g_str_equal(scheme, "http") || g_str_equal(scheme, "https")) ||
	    g_uri_get_host(url) == NULL || strlen(g_uri_get_path(url)) > 1)
		return refuse(error, PROBLEM_INVALID,
		              "\"%s\" is no URL such as http://10.0.0.1:2379", word);
	*urls = g_renew(char *, *urls, count + 2);
	(*urls)[count] = g_uri_join(G_URI_FLAGS_NONE, scheme, NULL, g_uri_get_host(url),
	                            g_uri_get_port(url), "", NULL, NULL);
	(*urls)[count + 1] = NULL;
	return true;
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

	g_autofree char *source =
		strcmp(key, "load") == 0 ? resolve_path(file, word) : g_ascii_strdown(word, -1);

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

/* The core would refuse an unknown name too, but knows no line. It alone checks the options. */
static bool add_policy(const struct reading *reading, json_t *policies, json_t *item)
{
	json_t *policy = json_object();
	struct policy_definition unused;

	json_array_append_new(policies, policy);
	if (!read_policy(reading->file, item, policy, reading->error))
		return false;

	const char *name = json_string_value(json_object_get(policy, "name"));

	return name == NULL || catalog_find(&unused, name, reading->error);
}

static bool read_attribute_type(const json_t *value, enum attribute_type *type, GError **error)
{
	int choice = value_choice(value, attribute_type_names, error);

	if (choice < 0)
		g_prefix_error(error, "type: ");
	else
		*type = choice;
	return choice >= 0;
}

/* An item is a name, or {name: app, type: version}. */
static bool add_attribute(struct attribute_list *attributes, json_t *item, GError **error)
{
	const json_t *named = json_is_object(item) ? NULL : item;
	enum attribute_type type = ATTRIBUTE_NUMBER;
	const char *key;
	json_t *value;

	json_object_foreach(item, key, value) {
		if (key_matches(key, "name"))
			named = value;
		else if (!key_matches(key, "type"))
			return refuse_text(error, key,
			                   "is not a key here: write {name: app, type: version}");
		else if (!read_attribute_type(value, &type, error))
			return false;
	}
	if (named == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "`name` is missing, as in {name: app, type: version}");

	g_autofree char *name = value_word(named, "an attribute's name", error);

	if (name != NULL && strchr(name, ':') != NULL)
		return refuse_text(error, name,
		                   "is no name: for a type, write {name: app, type: version}");
	return name != NULL && attribute_list_add_typed(attributes, name, type, error);
}

static unsigned *count_of(const struct reading *reading, const struct setting *setting)
{
	assert(setting->count_offset != 0);
	return G_STRUCT_MEMBER_P(reading->config, setting->count_offset);
}

/* Counts one more item of the setting's array, and returns it. NULL if the array is full. */
static void *append(const struct reading *reading, const struct setting *setting, size_t item_size,
                    const char *items)
{
	unsigned *count = count_of(reading, setting);

	if (*count < setting->size / item_size)
		return (char *)setting_member(setting, reading->config) + item_size * (*count)++;
	refuse(reading->error, PROBLEM_INVALID, "there can be %u %s at most", *count, items);
	return NULL;
}

static bool add_address(const struct reading *reading, const struct setting *setting,
                        const json_t *value)
{
	const struct sockaddr_storage *earlier = setting_member(setting, reading->config);
	struct sockaddr_storage *address = append(reading, setting, sizeof(*address), "addresses");

	if (address == NULL || !read_address(setting, value, address, reading->error))
		return false;
	for (; earlier < address; earlier++)
		if (address_equal(earlier, address))
			return refuse_text(reading->error, json_string_value(value),
			                   "is listed twice");
	return true;
}

static bool add_cpu(const struct reading *reading, const struct setting *setting,
                    const json_t *value)
{
	unsigned *cpu = append(reading, setting, sizeof(*cpu), "workers");
	int64_t number = 0;

	if (cpu == NULL ||
	    !value_integer(value, setting->least, setting->most, &number, reading->error))
		return false;
	*cpu = number;
	return true;
}

static bool add_key_file(const struct reading *reading, const struct setting *setting,
                         const json_t *value)
{
	if (says_none(value))
		return refuse(reading->error, PROBLEM_INVALID, "\"none\" cannot stand in a list");

	char **path = append(reading, setting, sizeof(*path), "keys");

	return path != NULL && read_path(reading, value, false, path);
}

static bool add_item(const struct reading *reading, const struct setting *setting, json_t *item)
{
	void *member = setting_member(setting, reading->config);

	switch (setting->type) {
	case SETTING_ATTRIBUTES:
		return add_attribute(member, item, reading->error);
	case SETTING_POLICIES:
		return add_policy(reading, *(json_t **)member, item);
	case SETTING_URLS:
		return add_url(member, item, reading->error);
	case SETTING_ADDRESSES:
		return add_address(reading, setting, item);
	case SETTING_CPUS:
		return add_cpu(reading, setting, item);
	default:
		assert(setting->type == SETTING_KEY_FILES);
		return add_key_file(reading, setting, item);
	}
}

/* A lone value is a list of one. */
static bool read_list(struct reading *reading, const struct setting *setting, json_t *list)
{
	size_t index;
	json_t *item;

	if (!json_is_array(list))
		return add_item(reading, setting, list);
	json_array_foreach(list, index, item) {
		reading->line = yaml_item_line(reading->file, list, index);
		if (!add_item(reading, setting, item))
			return false;
	}
	return true;
}

bool read_value(struct reading *reading, const struct setting *setting, json_t *value)
{
	void *member = setting_member(setting, reading->config);
	GError **error = reading->error;
	char **text = member;

	setting_clear(setting, reading->config);
	switch (setting->type) {
	case SETTING_WORD:
		*text = value_word(value, setting->wanted, error);
		return *text != NULL;
	case SETTING_NAME:
		*text = value_word(value, "a name", error);
		return *text != NULL && check_name(*text, error);
	case SETTING_ARGUMENTS:
		*text = value_word(value, "arguments in one string", error);
		return *text != NULL && check_arguments(text, error);
	case SETTING_FOLDER:
	case SETTING_FILE:
		return read_path(reading, value, setting->type == SETTING_FOLDER, text);
	case SETTING_ADDRESS:
		return read_address(setting, value, member, error);
	case SETTING_ATTRIBUTES:
		attribute_list_init(member);
		return read_list(reading, setting, value);
	case SETTING_POLICIES:
		*(json_t **)member = json_array();
		return read_list(reading, setting, value);
	case SETTING_TENANTS:
		return read_tenants(reading, value, member);
	case SETTING_URLS:
	case SETTING_CPUS:
		return read_list(reading, setting, value);
	case SETTING_ADDRESSES:
	case SETTING_KEY_FILES:
		return read_list(reading, setting, value) &&
		       (*count_of(reading, setting) > 0 ||
		        refuse(error, PROBLEM_INVALID, "give at least one %s", setting->wanted));
	default:
		return setting_read_number(setting, value, member, error);
	}
}
