/* The list of public attributes. Names ignore case. */
#pragma once

#include <jansson.h>

#include "sched/spec/problem.h"
#include "shm/types/device.h"

/* By enum attribute_type, and then NULL. */
extern const char *const attribute_type_names[ATTRIBUTE_TYPES + 1];

bool attribute_type_parse(const char *name, enum attribute_type *type, GError **error);

/* Checks the name, appends it and brings the list's ids up to date. The first adds a number. */
bool attribute_list_add(struct attribute_list *list, const char *name, GError **error);
bool attribute_list_add_typed(struct attribute_list *list, const char *name,
                              enum attribute_type type, GError **error);

/* Works out the ids and `number_count` of a list whose names and types were written directly. */
void attribute_list_seal(struct attribute_list *list);

/* A list with no names yet, and its id. */
void attribute_list_init(struct attribute_list *list);

/* Its position, or -1. */
int attribute_list_find(const struct attribute_list *list, const char *name);

/* How many characters at the start of `text` could be part of a name. */
size_t attribute_name_length(const char *text);

/* Letters, digits and _ . -, with at least one letter. Private attributes follow the same rule. */
bool attribute_name_check(const char *name, GError **error);

/* The list of its numbers alone. */
struct attribute_list attribute_list_numbers(const struct attribute_list *list);

/* A response's `attribute_types`: every name, with its type. */
json_t *attribute_types_to_json(const struct attribute_list *list);

/* Reads a response's `attributes`, with the `attribute_types` that release 0.1.0 lacks. */
bool attribute_list_from_json(const json_t *response, struct attribute_list *list, GError **error);

#define HASH_TEXT_SIZE 18

/* A text's or a tag's hash as "#" and 16 hex digits, so that nobody takes it for a number. */
const char *hash_format(double hash, char text[HASH_TEXT_SIZE]);

/* Returns the numbers among a device's values, closed up. It uses `space` unless all are numbers.
 */
static inline const double *values_numbers(const struct attribute_list *list, const double *values,
                                           double space[DEVICE_ATTRIBUTES_MAX])
{
	uint32_t count = 0;

	if (!attribute_list_is_typed(list))
		return values;
	for (uint32_t i = 0; i < list->count; i++)
		if (list->types[i] == ATTRIBUTE_NUMBER)
			space[count++] = values[i];
	while (count < DEVICE_ATTRIBUTES_MAX)
		space[count++] = VALUE_MISSING;
	return space;
}
