/*
 * A CSV file with a header, as people and spreadsheets save it. Each column is numbers or text.
 * What could be read in two ways is refused, with its line.
 */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

#define CSV_SIZE_MAX ((size_t)256 << 20)

struct csv_column {
	char *name;      /* in lower case, with "_" for spaces */
	size_t position; /* among a row's cells */
	double *numbers; /* for each row, NAN where the cell is empty; NULL for a column of text */
};

struct csv_table {
	char *path;
	size_t row_count; /* below the header; at least 1 */
	size_t column_count;
	struct csv_column *columns; /* those that have a name */
	size_t header_line;
	struct csv_rows *rows; /* private */
};

struct csv_table *csv_table_read(const char *path, GError **error);
void csv_table_free(struct csv_table *table);

const char *csv_table_text(const struct csv_table *table, size_t row,
                           const struct csv_column *column);

/* Puts the file, line and column before an error that is set already, and returns false. */
bool csv_table_blame(const struct csv_table *table, size_t row, const struct csv_column *column,
                     GError **error);
