/* Numbers as spreadsheets write them, with either decimal mark and with grouped digits. */
#pragma once

#include <stdbool.h>

/* Each is a bit, so that a cell can fit both: 1,234 is 1234 with one and 1.234 with the other. */
enum decimal_mark {
	MARK_POINT = 1,
	MARK_COMMA = 2,
	MARK_EITHER = MARK_POINT | MARK_COMMA,
};

/* False if the cell is no finite number where `mark` is the decimal mark. */
bool csv_number_read(const char *cell, enum decimal_mark mark, double *value);

/* The marks with which the cell is a number, or 0. */
unsigned csv_number_marks(const char *cell);

/* Empty, or a word such as N/A. */
bool csv_cell_is_missing(const char *cell);

/* As in "8 GB" or "15%". */
bool csv_cell_has_unit(const char *cell);
