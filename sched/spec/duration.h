/* Times as people type them: 90, 1.5s, 200ms, 10m, 2h, 7d, 1h30m. A bare number is seconds. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

#include "sched/spec/problem.h"

/* Ten years, in milliseconds: sums of such times stay far from overflow. */
#define DURATION_MAX (INT64_C(3650) * 24 * 3600 * 1000)

/* To the nearest millisecond. Zero is a time, but one that only rounds to zero is an error. */
bool duration_parse(const char *text, int64_t *milliseconds, GError **error);

/* Refuses a time that is longer than `most`. */
bool duration_check_most(int64_t milliseconds, int64_t most, GError **error);

/* Seconds: an integer where they are whole. */
json_t *duration_to_json(int64_t milliseconds);

/* For people, such as "1m30s". It parses to the same again. The caller frees it. */
char *duration_format(int64_t milliseconds);
