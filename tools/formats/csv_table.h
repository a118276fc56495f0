/*
 * A CSV file with a header, as people and spreadsheets save it. Reading it refuses only a fault in
 * its shape. Whoever uses a column checks its cells, so an unused one may hold anything.
 */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

#define CSV_SIZE_MAX ((size_t)256 << 20)

struct csv_column {
	char *name;      /* in lower case, with "_" for spaces */
	size_t position; /* among a row's cells */
	/* For each row, NAN where the cell is empty. NULL unless every other cell is surely a
	 * number. */
	double *numbers;
	unsigned marks; /* the decimal marks that its cells show, or else those of the file */
};

struct csv_table {
	char *path;
	size_t row_count; /* below the header; at least 1 */
	size_t column_count;
	struct csv_column *columns; /* those that have a name */
	size_t header_line;
	char separator;
	struct csv_rows *rows; /* private */
};

struct csv_table *csv_table_read(const char *path, GError **error);
/* The same from plain UTF-8, which messages call `path`. */
struct csv_table *csv_table_parse(const char *path, const char *text, GError **error);
void csv_table_free(struct csv_table *table);

/* NULL if there is none. Names ignore case. */
const struct csv_column *csv_table_column(const struct csv_table *table, const char *name);

/* The columns' names in quotes, for a message. The caller frees it. */
char *csv_table_names(const struct csv_table *table);

const char *csv_table_text(const struct csv_table *table, size_t row,
                           const struct csv_column *column);

/* The line of the file on which the row starts. */
size_t csv_table_line(const struct csv_table *table, size_t row);
