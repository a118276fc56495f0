/* Checks attributes' names, and keeps a list of them with the id by which devices know it. */
#include "sched/spec/attributes.h"

#include <inttypes.h>

#include "sched/spec/wording.h"
#include "shm/base/invariant.h"

#define RESERVED_PREFIX "muster."

#define FNV_OFFSET 2166136261U
#define FNV_PRIME 16777619U

const char *const attribute_type_names[ATTRIBUTE_TYPES + 1] = {
	[ATTRIBUTE_NUMBER] = "number",
	[ATTRIBUTE_VERSION] = "version",
	[ATTRIBUTE_TEXT] = "text",
	[ATTRIBUTE_TAGS] = "tags",
};

/* 32-bit FNV-1a over each name and a byte for its type, which is 0 for a number. Devices and stores
 * keep ids, so the hash must never change. */
static uint32_t list_id(const struct attribute_list *list, bool numbers_alone)
{
	uint32_t hash = FNV_OFFSET;

	for (uint32_t i = 0; i < list->count; i++) {
		if (numbers_alone && list->types[i] != ATTRIBUTE_NUMBER)
			continue;
		for (const char *letter = list->names[i]; *letter != '\0'; letter++)
			hash = (hash ^ (uint8_t)*letter) * FNV_PRIME;
		hash = (hash ^ list->types[i]) * FNV_PRIME;
	}
	return hash == 0 ? 1 : hash;
}

void attribute_list_seal(struct attribute_list *list)
{
	list->id = list_id(list, false);
	list->numbers_id = list_id(list, true);
	list->number_count = 0;
	for (uint32_t i = 0; i < list->count; i++)
		list->number_count += list->types[i] == ATTRIBUTE_NUMBER;
}

bool attribute_type_parse(const char *name, enum attribute_type *type, GError **error)
{
	for (*type = 0; *type < ATTRIBUTE_TYPES; ++*type)
		if (strcmp(name, attribute_type_names[*type]) == 0)
			return true;
	return refuse_unknown(error, "type", name, attribute_type_names);
}

size_t attribute_name_length(const char *text)
{
	return strspn(text, G_CSET_a_2_z G_CSET_A_2_Z G_CSET_DIGITS "_.-");
}

bool attribute_name_check(const char *name, GError **error)
{
	size_t length = strlen(name);

	if (attribute_name_length(name) != length ||
	    strpbrk(name, G_CSET_a_2_z G_CSET_A_2_Z) == NULL) {
		return refuse_text(
			error, name,
			"cannot name an attribute: use a letter, and besides letters only "
			"digits and _ . -");
	}
	if (length > ATTRIBUTE_NAME_MAX) {
		return refuse_text(error, name,
		                   "is too long: an attribute's name has up to %d characters",
		                   ATTRIBUTE_NAME_MAX);
	}
	return true;
}

void attribute_list_init(struct attribute_list *list)
{
	memset(list, 0, sizeof(*list));
	attribute_list_seal(list);
}

bool attribute_list_add(struct attribute_list *list, const char *name, GError **error)
{
	return attribute_list_add_typed(list, name, ATTRIBUTE_NUMBER, error);
}

bool attribute_list_add_typed(struct attribute_list *list, const char *name,
                              enum attribute_type type, GError **error)
{
	g_autofree char *lower = g_ascii_strdown(name, -1);

	assert(list->count <= DEVICE_ATTRIBUTES_MAX);
	if (!attribute_name_check(name, error))
		return false;
	if (g_str_has_prefix(lower, RESERVED_PREFIX))
		return refuse_text(
			error, name,
			"is reserved, as is every name that starts with \"" RESERVED_PREFIX "\"");
	if (attribute_list_find(list, name) >= 0)
		return refuse_text(error, name, "is listed twice (names ignore case)");
	if (list->count == DEVICE_ATTRIBUTES_MAX) {
		return refuse(error, PROBLEM_LIMIT,
		              "\"%s\" is one too many: there can be %d public attributes", name,
		              DEVICE_ATTRIBUTES_MAX);
	}
	list->types[list->count] = type;
	g_strlcpy(list->names[list->count++], lower, sizeof(list->names[0]));
	attribute_list_seal(list);
	return true;
}

int attribute_list_find(const struct attribute_list *list, const char *name)
{
	for (uint32_t i = 0; i < list->count; i++)
		if (g_ascii_strcasecmp(list->names[i], name) == 0)
			return (int)i;
	return -1;
}

struct attribute_list attribute_list_numbers(const struct attribute_list *list)
{
	struct attribute_list numbers = {.id = list->numbers_id,
	                                 .numbers_id = list->numbers_id,
	                                 .number_count = list->number_count};

	for (uint32_t i = 0; i < list->count; i++)
		if (list->types[i] == ATTRIBUTE_NUMBER)
			memcpy(numbers.names[numbers.count++], list->names[i],
			       sizeof(list->names[i]));
	return numbers;
}

json_t *attribute_types_to_json(const struct attribute_list *list)
{
	json_t *types = json_object();

	for (uint32_t i = 0; i < list->count; i++)
		json_object_set_new(types, list->names[i],
		                    json_string(attribute_type_names[list->types[i]]));
	return types;
}

bool attribute_list_from_json(const json_t *response, struct attribute_list *list, GError **error)
{
	const json_t *names = json_object_get(response, "attributes");
	const json_t *types = json_object_get(response, "attribute_types");

	attribute_list_init(list);
	for (size_t i = 0; i < json_array_size(names); i++) {
		const char *name = json_string_value(json_array_get(names, i));
		enum attribute_type type = ATTRIBUTE_NUMBER;

		if (name == NULL)
			return refuse(error, PROBLEM_INVALID,
			              "`attributes` is not a list of names");

		const char *type_name = json_string_value(json_object_get(types, name));

		if ((type_name != NULL && !attribute_type_parse(type_name, &type, error)) ||
		    !attribute_list_add_typed(list, name, type, error))
			return false;
	}
	return true;
}

const char *hash_format(double hash, char text[HASH_TEXT_SIZE])
{
	uint64_t bits;

	memcpy(&bits, &hash, sizeof(bits));
	g_snprintf(text, HASH_TEXT_SIZE, "#%016" PRIx64, bits);
	return text;
}
