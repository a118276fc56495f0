/* Tells a table's columns of numbers from those of text, and reads them. For csv_table.c. */
#pragma once

#include "tools/formats/csv_table.h"

bool csv_columns_read(struct csv_table *table, GError **error);
