/*
 * A YAML or JSON file as jansson values, with the line of every key and item. Every scalar but null
 * is a string, exactly as typed: only the reader of a key knows whether 1.10, 007 or "no" is text.
 * sched/spec/value.h reads such strings.
 */
#pragma once

#include <jansson.h>

#include "sched/spec/problem.h"

#define YAML_SIZE_MAX ((size_t)64 << 20)
#define YAML_DEPTH_MAX 32

/* An alias counts as all the values that it stands for. */
#define YAML_VALUES_MAX 5000000

struct yaml_file {
	char *path;
	json_t *documents;  /* an array, without the empty ones */
	GHashTable *lines;  /* by container, and key or index */
	GHashTable *quoted; /* the strings that were marked as text; it holds a reference to each */
};

/* An error names the file and line. */
struct yaml_file *yaml_file_read(const char *path, GError **error);

/* The same for a text, which an error calls `name`. */
struct yaml_file *yaml_text_read(const char *name, const char *text, GError **error);
void yaml_file_free(struct yaml_file *file);

/* From 1, or 0 if the file has no such key or item. */
size_t yaml_key_line(const struct yaml_file *file, const json_t *object, const char *key);
size_t yaml_item_line(const struct yaml_file *file, const json_t *array, size_t index);

/* For values whose types we do not know: a copy with unquoted numbers, true and false as such. */
json_t *yaml_typed(const struct yaml_file *file, json_t *value);
