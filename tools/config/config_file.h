/* Reads musterd's configuration file. Any thread may call these: they share no state. */
#pragma once

#include "sched/config/config.h"

/* The defaults, and over them the file at `path` unless that is NULL. An error names the file, line
 * and key, and leaves nothing to clear. The files that the configuration names are not read. */
bool config_load(struct config *config, const char *path, GError **error);
void config_clear(struct config *config);

/* A new string with every setting that has a value, as a file would spell it. It has no secret. */
char *config_print(const struct config *config);

struct setting;

/* One setting of those, as JSON. NULL if it has no value. */
json_t *config_describe_setting(const struct setting *setting, const struct config *config);
