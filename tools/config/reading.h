/* The state of reading one configuration file, for this folder alone. */
#pragma once

#include "sched/config/table.h"
#include "sched/spec/value.h"
#include "tools/formats/yaml_file.h"

/* Of a cluster and of a node. */
#define NAME_LENGTH_MAX 63

/* What the file has for one setting. Zeroed if it lacks the key. */
struct given {
	const json_t *value;
	size_t line;
};

struct reading {
	struct config *config;
	const struct yaml_file *file; /* NULL for the defaults alone */
	struct given *given;          /* one for each row of the table */
	size_t line;                  /* of the key or item being read, and so of an error */
	GError **error;
};

static inline struct given *given_for(const struct reading *reading, const char *name)
{
	return &reading->given[setting_named(name) - setting_table];
}

static inline bool says_none(const json_t *value)
{
	return json_is_string(value) && key_matches(json_string_value(value), "none");
}

/* Replaces the member of a setting that is no section. */
bool read_value(struct reading *reading, const struct setting *setting, json_t *value);

bool read_tenants(struct reading *reading, json_t *given, json_t **tenants);

/* Refuses keys that do not fit together, and fills in the defaults that depend on other keys. */
bool check_together(struct reading *reading);
