/* How each kind of record lies in its table. Private to the SQLite store. */
#pragma once

#include <sqlite3.h>

#include "sched/store/columns.h"

/* Statements for a kind of record, as new strings. */
char *row_select_sql(enum record_kind kind);
char *row_write_sql(enum record_kind kind);
char *row_erase_sql(enum record_kind kind);

/* Fills in the statement that writes or erases. It points into the record until it has run. */
bool row_bind(sqlite3_stmt *statement, const struct change *change);

/* Reads the select statement's current row into `row`, and points `record` at it. */
bool row_read(sqlite3_stmt *select, enum record_kind kind, struct row *row, struct change *record,
              GError **error);
