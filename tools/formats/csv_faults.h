/* Gathers what is wrong in the used columns of a table, so that one message names it all. */
#pragma once

#include "tools/formats/csv_table.h"

/* Of the cells of one column that have one complaint, this many unlike ones are shown. */
#define CSV_FAULTS_SHOWN 50

struct csv_faults;

struct csv_faults *csv_faults_new(const struct csv_table *table);
const struct csv_table *csv_faults_table(const struct csv_faults *faults);

/* Frees the list. If there is anything in it, refuses with a line for each fault. */
bool csv_faults_finish(struct csv_faults *faults, GError **error);

/* The line is `FILE:LINE: COLUMN: "CELL" COMPLAINT; FIX`. Like cells share the first one's. */
G_GNUC_PRINTF(5, 6)
void csv_fault(struct csv_faults *faults, size_t row, const struct csv_column *column,
               const char *complaint, const char *fix, ...);

/* A fault of a whole column, or of the header. */
G_GNUC_PRINTF(2, 3)
void csv_header_fault(struct csv_faults *faults, const char *format, ...);

/* NULL, and a fault, if the table has no such column. */
const struct csv_column *csv_require_column(struct csv_faults *faults, const char *name);
