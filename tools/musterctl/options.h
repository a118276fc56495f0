/* musterctl's command line, taken apart. Options may stand anywhere among the words. */
#pragma once

#include <stdbool.h>
#include <stdint.h>

#include "sched/spec/problem.h"

/* In the order of the help. */
enum option_id {
	OPTION_DEMAND,
	OPTION_PAYLOAD,
	OPTION_PAYLOADS,
	OPTION_ENDPOINT,
	OPTION_ROUND,
	OPTION_UNTIL,
	OPTION_WAIT,
	OPTION_TIMEOUT,
	OPTION_FAILED,
	OPTION_ATTEMPT,
	OPTION_IGNORE_UNKNOWN,
	OPTION_CHECK,
	OPTION_DURATION,
	OPTION_NUMBER,
	OPTION_FROM,
	OPTION_FLEET_KEY,
	OPTION_ID,
	OPTION_NAME,
	OPTION_JOB, /* from here to OPTION_BEFORE: the filters of `audit` */
	OPTION_SERIES,
	OPTION_DEVICE,
	OPTION_NODE,
	OPTION_TENANT,
	OPTION_BY,
	OPTION_ACTION,
	OPTION_SINCE,
	OPTION_BEFORE,
	OPTION_KIND,
	OPTION_LIMIT,
	OPTION_ALL,
	OPTION_INTERVAL,
	OPTION_ONCE,
	OPTION_ATTR,
	OPTION_PRIVATE,
	OPTION_RUNTIME,
	OPTION_CURSOR,
	OPTION_TICKET,
	OPTION_LEASE,
	OPTION_TOOK,
	OPTION_RESULT,
	OPTION_STAY,
	OPTION_SERVER,
	OPTION_KEY,
	OPTION_ENCRYPT,
	/* Every command but a device's takes the rest. */
	OPTION_API,
	OPTION_TOKEN,
	OPTION_CACERT,
	OPTION_JSON,
	OPTION_HELP,
	OPTION_VERSION,
	OPTION_COUNT,
};

/* The group of commands that speak UDP and not to the API, but for `show`. */
#define DEVICE_GROUP "device"

#define TAKES(option) (UINT64_C(1) << (option))
#define COMMON_OPTIONS (TAKES(OPTION_COUNT) - TAKES(OPTION_API))

struct option_spec {
	const char *name;
	const char *value; /* what to call its value, or NULL if it takes none */
	const char *help;
};

extern const struct option_spec option_specs[OPTION_COUNT];

/* The strings are those of argv. Each GArray holds strings, and ends with NULL. */
struct command_line {
	const char *options[OPTION_COUNT]; /* the last value; "" for a flag; NULL if not given */
	GArray *repeats[OPTION_COUNT];     /* every value */
	GArray *words;
};

/* One thread only, since getopt_long() has global state. Clear the line after an error too. */
bool command_line_parse(struct command_line *line, int argc, char **argv, GError **error);
void command_line_clear(struct command_line *line);
