/* A column of times, as logs and databases write them. */
#pragma once

#include "tools/formats/csv_faults.h"

/*
 * Each row's time in milliseconds from the start, for the caller to free; NULL if there is a fault.
 * Numbers within DURATION_MAX of 0 are seconds from the start. Unix times and ISO 8601 dates count
 * from the earliest of them.
 */
int64_t *csv_read_times(struct csv_faults *faults, const struct csv_column *column);
