/* What follows from the table of settings without a file: defaults, JSON, comparing and freeing. */
#include "sched/config/table.h"
#include "sched/spec/attributes.h"
#include "sched/spec/duration.h"
#include "sched/spec/value.h"
#include "shm/base/device_hash.h"
#include "shm/base/invariant.h"

static bool is_number(const struct setting *setting)
{
	return setting->type <= SETTING_CHOICE;
}

static bool is_text(const struct setting *setting)
{
	return setting->type >= SETTING_WORD && setting->type <= SETTING_FILE;
}

static int64_t load_number(const struct setting *setting, const void *member)
{
	assert(is_number(setting));
	if (setting->type == SETTING_FLAG)
		return *(const bool *)member;
	return setting->size == sizeof(uint32_t) ? *(const uint32_t *)member
	                                         : *(const int64_t *)member;
}

bool setting_read_number(const struct setting *setting, const json_t *value, void *member,
                         GError **error)
{
	int64_t number = 0;
	bool good;

	assert(is_number(setting));
	if (setting->type == SETTING_FLAG)
		return value_flag(value, member, error);
	if (setting->type == SETTING_TIME) {
		good = value_duration(value, setting->least, &number, error) &&
		       duration_check_most(number, setting->most, error);
	} else if (setting->type == SETTING_SIZE) {
		good = value_size(value, setting->most, &number, error);
	} else if (setting->type == SETTING_COUNT) {
		good = value_integer(value, setting->least, setting->most, &number, error);
	} else {
		number = value_choice(value, setting->choices, error);
		good = number >= 0;
	}
	assert(setting->size == sizeof(uint32_t) || setting->size == sizeof(int64_t));
	if (setting->size == sizeof(uint32_t))
		*(uint32_t *)member = number;
	else
		*(int64_t *)member = number;
	return good;
}

void settings_init(struct settings *settings)
{
	*settings = (struct settings){.policies = json_array()};
	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		if (!setting_is_core(setting) || setting->fallback == NULL)
			continue;

		g_auto(GStrv) words = g_strsplit(setting->fallback, ", ", -1);

		for (char **word = words; *word != NULL; word++) {
			json_auto_t *value = json_string(*word);
			void *member = setting_member(setting, settings);
			bool good = true;

			if (setting->type == SETTING_POLICIES)
				json_array_append_new(settings->policies,
				                      json_pack("{sO}", "name", value));
			else if (setting->type == SETTING_ATTRIBUTES)
				good = attribute_list_add(member, *word, NULL);
			else
				good = setting_read_number(setting, value, member, NULL);
			assert(good);
		}
	}
}

void settings_clear(struct settings *settings)
{
	g_clear_pointer(&settings->policies, json_decref);
	g_clear_pointer(&settings->tenants, json_decref);
}

struct settings settings_copy(const struct settings *settings)
{
	struct settings copy = *settings;

	copy.policies = json_deep_copy(settings->policies);
	copy.tenants = json_deep_copy(settings->tenants);
	return copy;
}

struct quota settings_quota(const struct settings *settings, const char *tenant)
{
	const json_t *given = json_object_get(settings->tenants, tenant)
	                              ?: json_object_get(settings->tenants, QUOTA_DEFAULT);
	struct quota quota;

	for (enum quota_kind kind = 0; kind < QUOTA_KINDS; kind++) {
		const json_t *limit = json_object_get(given, quota_names[kind]);

		quota.limits[kind] = limit != NULL ? json_integer_value(limit) : NO_QUOTA;
	}
	return quota;
}

GPtrArray *settings_listed_tenants(const struct settings *settings, guint most)
{
	GPtrArray *names = g_ptr_array_new();
	const char *name;
	json_t *quota;

	json_object_foreach(settings->tenants, name, quota) {
		if (names->len == most)
			break;
		g_ptr_array_add(names, (char *)name);
	}
	return names;
}

bool settings_have_same_policies(const struct settings *a, const struct settings *b)
{
	return json_equal(a->policies, b->policies);
}

void setting_clear(const struct setting *setting, struct config *config)
{
	void *member = setting_member(setting, config);

	if (is_text(setting) || setting->type == SETTING_KEY_FILES) {
		for (size_t i = 0; i < setting->size / sizeof(char *); i++)
			g_free(((char **)member)[i]);
	} else if (setting->type == SETTING_URLS) {
		g_strfreev(*(GStrv *)member);
	} else if (setting->type == SETTING_POLICIES || setting->type == SETTING_TENANTS) {
		json_decref(*(json_t **)member);
	}
	memset(member, 0, setting->size);
	if (setting->count_offset != 0)
		G_STRUCT_MEMBER(unsigned, config, setting->count_offset) = 0;
}

static json_t *member_to_json(const struct setting *setting, const void *member)
{
	const struct attribute_list *attributes = member;
	json_t *names;

	switch (setting->type) {
	case SETTING_FLAG:
		return json_boolean(load_number(setting, member));
	case SETTING_TIME:
		return duration_to_json(load_number(setting, member));
	case SETTING_CHOICE:
		return json_string(setting->choices[load_number(setting, member)]);
	case SETTING_POLICIES:
	case SETTING_TENANTS:
		return json_deep_copy(*(json_t *const *)member);
	case SETTING_ATTRIBUTES:
		names = json_array();
		for (uint32_t i = 0; i < attributes->count; i++)
			json_array_append_new(names, json_string(attributes->names[i]));
		return names;
	default:
		return json_integer(load_number(setting, member));
	}
}

json_t *settings_to_json(const struct settings *settings)
{
	json_t *top = json_object();

	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		if (!setting_is_core(setting) || setting->is_untraced ||
		    (setting->type == SETTING_TENANTS && settings->tenants == NULL))
			continue;

		g_auto(GStrv) keys = g_strsplit(setting->name, ".", -1);
		char **key = keys;
		json_t *section = top;

		for (; key[1] != NULL; key++) {
			if (json_object_get(section, *key) == NULL)
				json_object_set_new(section, *key, json_object());
			section = json_object_get(section, *key);
		}
		json_object_set_new(section, *key,
		                    member_to_json(setting, setting_member(setting, settings)));
	}
	return top;
}

static bool has_default(const struct setting *setting, const void *member)
{
	json_auto_t *fallback = json_string(setting->fallback);
	int64_t value = 0;

	if (fallback != NULL)
		setting_read_number(setting, fallback, &value, NULL);
	return memcmp(member, &value, setting->size) == 0;
}

/* The order in which the file lists them makes no difference. */
static void add_tenants(const json_t *tenants, GArray *numbers)
{
	if (json_object_size(tenants) == 0)
		return;

	g_autofree char *text = json_dumps(tenants, JSON_SORT_KEYS | JSON_COMPACT);
	uint64_t hash = XXH3_64bits(text, strlen(text));

	g_array_append_val(numbers, hash);
}

void setting_add_numbers(const struct setting *setting, const struct settings *settings,
                         GArray *numbers)
{
	if (setting->type == SETTING_TENANTS) {
		add_tenants(settings->tenants, numbers);
		return;
	}

	const void *member = setting_member(setting, settings);
	uint64_t name = g_str_hash(setting->name);
	uint64_t value = setting->type == SETTING_ATTRIBUTES ? settings->attributes.id
	                                                     : load_number(setting, member);

	if (!setting->always_compared) {
		if (has_default(setting, member))
			return;
		g_array_append_val(numbers, name);
	}
	g_array_append_val(numbers, value);
}

GArray *settings_to_numbers(const struct settings *settings)
{
	GArray *numbers = g_array_new(FALSE, FALSE, sizeof(uint64_t));

	for (const struct setting *setting = setting_table; setting->name != NULL; setting++)
		if (setting_is_core(setting) && setting->type != SETTING_POLICIES)
			setting_add_numbers(setting, settings, numbers);
	return numbers;
}

/* Members without pointers compare as bytes, since their unused parts are kept zeroed. */
static bool needs_restart(const struct setting *setting, enum reload_rule rule,
                          const struct config *running, const struct config *wanted)
{
	const void *before = setting_member(setting, running);
	const void *after = setting_member(setting, wanted);

	if (rule == RELOADS || setting->type == SETTING_SECTION)
		return false;
	assert(!setting_is_core(setting) && setting->type != SETTING_KEY_FILES);
	assert(rule == NEEDS_RESTART || is_text(setting));
	if (is_text(setting) || setting->type == SETTING_URLS) {
		const void *a = *(void *const *)before;
		const void *b = *(void *const *)after;

		if (rule == RESTART_TO_SWITCH || a == NULL || b == NULL)
			return (a == NULL) != (b == NULL);
		return is_text(setting) ? strcmp(a, b) != 0 : !g_strv_equal(a, b);
	}
	if (setting->count_offset != 0 &&
	    G_STRUCT_MEMBER(unsigned, running, setting->count_offset) !=
	            G_STRUCT_MEMBER(unsigned, wanted, setting->count_offset))
		return true;
	return memcmp(before, after, setting->size) != 0;
}

const char *config_restart_key(const struct config *running, const struct config *wanted)
{
	const struct setting *top = setting_table;

	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		if (strchr(setting->name, '.') == NULL)
			top = setting;

		const struct setting *ruling = top->reload != RELOADS ? top : setting;

		if (needs_restart(setting, ruling->reload, running, wanted))
			return ruling->name;
	}
	return NULL;
}
