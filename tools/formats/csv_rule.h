/* Holds a column to being numbers, and works out what to write in place of a cell that is not. */
#pragma once

#include <float.h>

#include "tools/formats/csv_faults.h"

struct csv_rule {
	double least;
	double most;
	const char *unit; /* such as "ms"; NULL: the first that the column has */
	bool is_whole;
	bool is_required;      /* in every row */
	bool is_attribute;     /* so that another type is a fix too */
	const char *complaint; /* for a cell that breaks the rule, such as "is not a number" */
};

/* True if it adds no fault. `column->numbers` is then there. */
bool csv_check_numbers(struct csv_faults *faults, const struct csv_column *column,
                       const struct csv_rule *rule);
