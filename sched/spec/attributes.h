/* The list of public attributes. Names ignore case. */
#pragma once

#include "sched/spec/problem.h"
#include "shm/types/device.h"

/* Checks the name, appends it and brings the list's id up to date. */
bool attribute_list_add(struct attribute_list *list, const char *name, GError **error);

/* A list with no names yet, and its id. */
void attribute_list_init(struct attribute_list *list);

/* Its position, or -1. */
int attribute_list_find(const struct attribute_list *list, const char *name);

/* How many characters at the start of `text` could be part of a name. */
size_t attribute_name_length(const char *text);

/* Letters, digits and _ . -, with at least one letter. Private attributes follow the same rule. */
bool attribute_name_check(const char *name, GError **error);
