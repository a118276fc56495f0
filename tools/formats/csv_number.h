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
 * file's `separator` they settle a cell that fits both marks. False if they do not, or if the cell
 * is no number.
 */
bool csv_number_read(const char *cell, unsigned marks, char separator, double *value);

/* A cell that can be read only as `value`. The caller frees it. */
char *csv_number_write(double value, enum decimal_mark mark);

/* The marks with which the cell is a number, or 0. */
unsigned csv_number_marks(const char *cell);

/* Empty, or a word such as N/A. */
bool csv_cell_is_missing(const char *cell);

/* The same in a column of text, where NA is Namibia and "none" may be a value. */
bool csv_text_is_missing(const char *cell);
