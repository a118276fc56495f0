/* Numbers as spreadsheets write them, with either decimal mark and with grouped digits. */
#pragma once

#include <stdbool.h>

#include "sched/spec/problem.h"

/* Each is a bit, so that a cell can fit both: 1,234 is 1234 with one and 1.234 with the other. */
enum decimal_mark {
	MARK_POINT = 1,
	MARK_COMMA = 2,
	MARK_EITHER = MARK_POINT | MARK_COMMA,
};

/*
 * `marks` are those that the file shows to be decimal marks: one, or else none or both. With the
 * file's `separator` they settle a cell that fits both marks, or else that cell is refused.
 */
bool csv_number_read(const char *cell, unsigned marks, char separator, double *value,
                     GError **error);

/* Refuses a decimal mark unlike those of the cells above, which `seen` gathers. */
bool csv_number_check_mark(const char *cell, unsigned *seen, GError **error);

/* The marks with which the cell is a number, or 0. */
unsigned csv_number_marks(const char *cell);

/* Empty, or a word such as N/A. */
bool csv_cell_is_missing(const char *cell);

/* As in "8 GB" or "15%". */
bool csv_cell_has_unit(const char *cell);
