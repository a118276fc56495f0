/* Prints the API's JSON for people or for programs. Text from it never reaches a terminal raw. */
#pragma once

#include <glib.h>
#include <jansson.h>
#include <stdbool.h>

void output_json(json_t *value);

/* For json_dumps(), where `value` is printed as part of something longer. */
size_t output_json_flags(json_t *value);

/* A line for each key, with the values aligned and inner objects indented. Nulls are left out. */
void output_record(json_t *object);

/* One line on standard error. */
void output_complaint(const char *kind, const char *message);

/* The value at a path such as "round.state", or NULL. */
json_t *output_find(json_t *object, const char *path);

/* That value as text for people; "-" if there is none. The caller frees it. */
char *output_text(json_t *object, const char *path);

/* Prints `before`, that text and `after`. */
void output_value(const char *before, json_t *object, const char *path, const char *after);
