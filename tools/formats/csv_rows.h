/* Splits the text of a CSV file into rows of cells, finding its separator. For csv_table.c. */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

struct csv_row {
	size_t line;
	size_t first;  /* its first cell's place among all the cells */
	size_t count;  /* its cells */
	size_t extent; /* the same without the empty ones at its end; at least 1 */
};

struct csv_rows {
	char separator;
	GArray *rows;     /* struct csv_row, without the empty ones */
	GPtrArray *cells; /* without the spaces around them */
	GStringChunk *storage;
};

/* `rows` needs csv_rows_clear() after an error too. `path` is for the error. */
bool csv_rows_split(struct csv_rows *rows, const char *path, const char *text, GError **error);
void csv_rows_clear(struct csv_rows *rows);

/* The commonest `extent` among the rows. */
size_t csv_rows_usual_extent(const struct csv_rows *rows);

static inline const struct csv_row *csv_row_at(const struct csv_rows *rows, size_t index)
{
	return &g_array_index(rows->rows, struct csv_row, index);
}

static inline const char *csv_cell(const struct csv_rows *rows, size_t row, size_t column)
{
	return g_ptr_array_index(rows->cells, csv_row_at(rows, row)->first + column);
}
