/*
 * The value of one key in a job or a configuration. A number, time or truth value may also come as
 * text, which is how YAML scalars and quoted numbers arrive. The caller adds the key to an error.
 */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "sched/spec/problem.h"

/* Text as it is, or a number spelt out. The caller frees it. `wanted` is for the error. */
char *value_text(const json_t *value, const char *wanted, GError **error);

/* The same without the spaces around it. */
char *value_word(const json_t *value, const char *wanted, GError **error);

bool value_number(const json_t *value, double *number, GError **error);
bool value_integer(const json_t *value, int64_t least, int64_t most, int64_t *integer,
                   GError **error);
bool value_duration(const json_t *value, int64_t least, int64_t *milliseconds, GError **error);

/* A number of bytes, or one with a unit such as MB or GiB. */
bool value_size(const json_t *value, int64_t most, int64_t *bytes, GError **error);

/* true, yes or on; false, no or off. */
bool value_flag(const json_t *value, bool *flag, GError **error);

/* Its position in `choices`, which end with NULL, or -1. Case is ignored. */
int value_choice(const json_t *value, const char *const *choices, GError **error);

/* Whether a key as it was typed is `name`, but for letter case and spaces around it. */
bool key_matches(const char *key, const char *name);

/* Refuses a value of the wrong type, as "expected WANTED, but found a list". */
bool refuse_type(GError **error, const json_t *value, const char *wanted);
