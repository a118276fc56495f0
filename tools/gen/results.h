/* What a run prints: one JSON object, or the same as a line for each key. */
#pragma once

#include <jansson.h>
#include <stdbool.h>
#include <stdint.h>

void results_set_count(json_t *results, const char *name, uint64_t count);

/* To three decimals. */
void results_set_real(json_t *results, const char *name, double value);

void results_print(json_t *results, bool as_json);
