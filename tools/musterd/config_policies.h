/* The key `policies` of the configuration, for config.c. */
#pragma once

#include "tools/formats/yaml_file.h"

/*
 * As struct settings has them. The core checks names and options. After an error, `line` is that of
 * the item at fault, or as it was.
 */
json_t *config_read_policies(const struct yaml_file *file, json_t *list, size_t *line,
                             GError **error);

/* A path that the file gives, made absolute. `file` may be NULL. */
char *config_resolve_path(const struct yaml_file *file, const char *path);
