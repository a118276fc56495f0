/* The file of `musterctl round open --payloads`. */
#pragma once

#include <jansson.h>

#include "sched/spec/problem.h"

/* Returns a list of texts, one for each seat. The file has one on each line that is not blank, or
 * is a list in JSON, or is one column of CSV. */
json_t *payload_file_read(const char *path, GError **error);
