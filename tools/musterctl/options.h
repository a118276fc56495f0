/* musterctl's command line, taken apart. Options may stand anywhere among the words. */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

enum option {
	OPTION_DEMAND,
	OPTION_ROUND,
	OPTION_UNTIL,
	OPTION_TIMEOUT,
	OPTION_FAILED,
	OPTION_ATTEMPT,
	OPTION_IGNORE_UNKNOWN,
	OPTION_CHECK,
	OPTION_DURATION,
	OPTION_NUMBER,
	OPTION_FLEET_KEY,
	OPTION_ID,
	OPTION_INTERVAL,
	OPTION_ONCE,
	/* Every command takes the rest. */
	OPTION_API,
	OPTION_TOKEN,
	OPTION_CACERT,
	OPTION_JSON,
	OPTION_HELP,
	OPTION_VERSION,
	OPTION_COUNT,
};

#define TAKES(option) (1U << (option))
#define COMMON_OPTIONS (TAKES(OPTION_COUNT) - TAKES(OPTION_API))

struct option_spec {
	const char *name;
	const char *value; /* what to call its value, or NULL if it takes none */
	const char *help;
};

extern const struct option_spec option_specs[OPTION_COUNT];

struct command_line {
	const char *options[OPTION_COUNT]; /* NULL if not given; "" for one that takes no value */
	GPtrArray *words;
};

/*
 * From a first word for which `owns_options` is true, all the rest are words. The strings are those
 * of `argv`, and the caller frees `words`, after an error too.
 */
bool command_line_parse(struct command_line *line, char **argv,
                        bool (*owns_options)(const char *word), GError **error);
