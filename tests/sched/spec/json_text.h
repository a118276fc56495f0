/* JSON written with single quotes, so that it can be read inside a C string. */
#pragma once

#include <jansson.h>

#include "sched/spec/number.h"
#include "tests/sched/spec/refusal.h"

static inline json_t *json_from(const char *text)
{
	g_autofree char *quoted = g_strdelimit(g_strdup(text), "'", '"');
	json_t *value = json_loads(quoted, JSON_DECODE_ANY | JSON_ALLOW_NUL, NULL);

	if (value == NULL)
		fail_msg("not JSON: %s", text);
	return value;
}

static inline void assert_json(json_t *value, const char *expected)
{
	json_auto_t *wanted = json_from(expected);
	g_autofree char *found = json_dumps(value, JSON_ENCODE_ANY | number_dump_flag(value));

	if (!json_equal(value, wanted))
		fail_msg("found %s\nand not %s", found, expected);
}
