/* The list of public attributes. Names ignore case. */
#pragma once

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
