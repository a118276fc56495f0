/* Decimal numbers as text, read and written the same way in every locale. */
#pragma once

#include <jansson.h>
#include <stdbool.h>

#include "sched/spec/problem.h"

#define NUMBER_TEXT_SIZE 32

/* From here on, neighbouring whole numbers share one double. */
#define NUMBER_WHOLE_LIMIT 0x1p53

/* How many characters at the start of `text` are a number such as -1, .5 or 2.5e3; 0 if none. */
size_t number_length(const char *text);

/* All of `text`, to the nearest double. An error if it is no number or has no finite double. */
bool number_parse(const char *text, double *value, GError **error);

/* The same, but an error too if the double would stand for a different decimal number. */
bool number_parse_exact(const char *text, double *value, GError **error);

/* The shortest text that reads back as this finite `value`. Returns `text`. */
const char *number_format(double value, char text[NUMBER_TEXT_SIZE]);

/* An integer where `value` is whole. */
json_t *number_to_json(double value);

/* The flag for json_dumps() under which 0.8 stays 0.8, and every number in `value` reads back. */
size_t number_dump_flag(json_t *value);

/*
 * What json_dumps() writes, with each real in its own shortest form. jansson has one precision for
 * a whole document, so beside a long number it writes a quorum of 0.8 as 0.80000000000000004.
 */
GString *number_dump(const json_t *value);
