/* Writes a configuration as YAML that reads back the same, by the table of settings. */
#include "sched/config/table.h"
#include "sched/spec/attributes.h"
#include "sched/spec/duration.h"
#include "tools/config/config_file.h"
#include "tools/formats/address.h"

#define HIDDEN "(hidden)"

static json_t *take_text(char *text)
{
	json_t *value = json_string(text);

	g_free(text);
	return value;
}

/* A path need not be UTF-8. */
static json_t *describe_text(const char *text)
{
	return text != NULL ? take_text(g_utf8_make_valid(text, -1)) : NULL;
}

static json_t *describe_texts(char *const *texts, unsigned count)
{
	json_t *list = count > 0 ? json_array() : NULL;

	for (unsigned i = 0; i < count; i++)
		json_array_append_new(list, describe_text(texts[i]));
	return list;
}

static json_t *describe_size(size_t bytes)
{
	static const char *const units[] = {"KiB", "MiB", "GiB"};

	for (unsigned i = G_N_ELEMENTS(units); bytes > 0 && i > 0; i--)
		if (bytes % ((size_t)1 << 10 * i) == 0)
			return json_sprintf("%zu%s", bytes >> 10 * i, units[i - 1]);
	return json_integer((json_int_t)bytes);
}

static json_t *describe_address(const struct sockaddr_storage *address)
{
	char text[ADDRESS_TEXT_SIZE];

	return address->ss_family != AF_UNSPEC ? json_string(address_format(address, text)) : NULL;
}

static json_t *describe_attributes(const struct attribute_list *attributes)
{
	json_t *list = json_array();

	for (uint32_t i = 0; i < attributes->count; i++)
		json_array_append_new(
			list, attributes->types[i] == ATTRIBUTE_NUMBER
				      ? json_string(attributes->names[i])
				      : json_pack("{ss ss}", "name", attributes->names[i], "type",
		                                  attribute_type_names[attributes->types[i]]));
	return list;
}

/* Only a loaded policy knows what its options mean, and any text among them may be a secret. */
static json_t *describe_policy(const json_t *policy)
{
	const json_t *name = json_object_get(policy, "name");
	json_t *shown =
		json_deep_copy(name != NULL && json_object_size(policy) == 1 ? name : policy);
	const char *key;
	json_t *value;

	if (json_object_get(policy, "load") == NULL)
		return shown;
	json_object_foreach(shown, key, value)
		if (!g_str_equal(key, "load") && !json_is_number(value) && !json_is_boolean(value))
			json_object_set_new(shown, key, json_string(HIDDEN));
	return shown;
}

/* memif takes a secret, and VFIO a token. */
static json_t *describe_arguments(const char *arguments)
{
	g_autoptr(GRegex) secret =
		g_regex_new("(secret=|token[= ]+)(\"[^\"]*\"|'[^']*'|[^,\\s])+", 0, 0, NULL);

	return arguments != NULL
	               ? take_text(g_regex_replace(secret, arguments, -1, 0, "\\1" HIDDEN, 0, NULL))
	               : NULL;
}

json_t *config_describe_setting(const struct setting *setting, const struct config *config)
{
	const void *member = setting_member(setting, config);
	char *const *texts = member;
	unsigned count = setting->count_offset != 0
	                         ? G_STRUCT_MEMBER(unsigned, config, setting->count_offset)
	                         : 0;
	json_auto_t *list = json_array();

	switch (setting->type) {
	case SETTING_FLAG:
		return json_boolean(*(const bool *)member);
	case SETTING_COUNT:
		return json_integer(setting->size == sizeof(uint32_t) ? *(const uint32_t *)member
		                                                      : *(const int64_t *)member);
	case SETTING_SIZE:
		return describe_size(*(const size_t *)member);
	case SETTING_TIME:
		return take_text(duration_format(*(const int64_t *)member));
	case SETTING_CHOICE:
		return json_string(setting->choices[*(const unsigned *)member]);
	case SETTING_ATTRIBUTES:
		return describe_attributes(member);
	case SETTING_POLICIES:
		for (size_t i = 0; i < json_array_size(config->settings.policies); i++)
			json_array_append_new(list, describe_policy(json_array_get(
							    config->settings.policies, i)));
		return json_incref(list);
	case SETTING_TENANTS:
		return json_deep_copy(config->settings.tenants);
	case SETTING_WORD:
	case SETTING_NAME:
	case SETTING_FOLDER:
	case SETTING_FILE:
		return describe_text(*texts);
	case SETTING_ARGUMENTS:
		return describe_arguments(*texts);
	case SETTING_URLS:
		return describe_texts(*(const GStrv *)member,
		                      g_strv_length(*(const GStrv *)member));
	case SETTING_KEY_FILES:
		return describe_texts(texts, count);
	case SETTING_ADDRESS:
		return describe_address(member);
	case SETTING_ADDRESSES:
		for (unsigned i = 0; i < count; i++)
			json_array_append_new(
				list,
				describe_address((const struct sockaddr_storage *)member + i));
		break;
	case SETTING_CPUS:
		for (unsigned i = 0; i < count; i++)
			json_array_append_new(list, json_integer(((const unsigned *)member)[i]));
		break;
	case SETTING_SECTION:
		break;
	}
	return count > 0 ? json_incref(list) : NULL;
}

/* A section is made by its first key that has a value. */
static void put(json_t *section, const char *name, json_t *value)
{
	g_auto(GStrv) keys = g_strsplit(name, ".", -1);
	char **key = keys;

	for (; key[1] != NULL; key++) {
		if (json_object_get(section, *key) == NULL)
			json_object_set_new(section, *key, json_object());
		section = json_object_get(section, *key);
	}
	json_object_set_new(section, *key, value);
}

/* Whether any reader of YAML takes it for that text without quotes. */
static bool is_plain(const char *text)
{
	return g_regex_match_simple("^(?!(null|true|false|yes|no|on|off)\\z)"
	                            "([a-z_/][a-z0-9_./-]*|([0-9.]+(ms|[smhd]|[kmg]ib))+)\\z",
	                            text, G_REGEX_CASELESS, 0);
}

static void write_text(GString *out, const char *text)
{
	if (is_plain(text)) {
		g_string_append(out, text);
		return;
	}
	g_string_append_c(out, '"');
	for (; *text != '\0'; text = g_utf8_next_char(text)) {
		gunichar character = g_utf8_get_char(text);

		if (character == '"' || character == '\\')
			g_string_append_c(out, '\\');
		if (character == ' ' || g_unichar_isgraph(character))
			g_string_append_unichar(out, character);
		else
			g_string_append_printf(out, "\\U%08x", character);
	}
	g_string_append_c(out, '"');
}

static void write_value(GString *out, json_t *value)
{
	const char *separator = "";
	const char *key;
	json_t *member;
	size_t index;

	if (json_is_string(value)) {
		write_text(out, json_string_value(value));
	} else if (json_is_array(value)) {
		g_string_append_c(out, '[');
		json_array_foreach(value, index, member)
			write_value(g_string_append(out, index > 0 ? ", " : ""), member);
		g_string_append_c(out, ']');
	} else if (json_is_object(value)) {
		g_string_append_c(out, '{');
		json_object_foreach(value, key, member) {
			write_text(g_string_append(out, separator), key);
			write_value(g_string_append(out, ": "), member);
			separator = ", ";
		}
		g_string_append_c(out, '}');
	} else {
		g_autofree char *text =
			json_dumps(value, JSON_ENCODE_ANY | JSON_REAL_PRECISION(15));

		g_string_append(out, text);
	}
}

static void write_section(GString *out, json_t *section, int indent)
{
	const char *key;
	json_t *value;

	json_object_foreach(section, key, value) {
		g_string_append_printf(out, "%*s", indent, "");
		write_text(out, key);
		if (json_object_size(value) > 0) {
			write_section(g_string_append(out, ":\n"), value, indent + 2);
		} else {
			write_value(g_string_append(out, ": "), value);
			g_string_append_c(out, '\n');
		}
	}
}

char *config_print(const struct config *config)
{
	json_auto_t *top = json_object();
	GString *out = g_string_new(NULL);

	for (const struct setting *setting = setting_table; setting->name != NULL; setting++) {
		if (g_str_has_prefix(setting->name, "cluster") && !config_has_cluster(config))
			continue;

		json_t *value = config_describe_setting(setting, config);

		if (value == NULL && setting->takes_none && setting->type != SETTING_SECTION)
			value = json_string("none");
		if (value != NULL)
			put(top, setting->name, value);
	}
	write_section(out, top, 0);
	return g_string_free(out, FALSE);
}
