/* The stored format and its history. Private to the SQLite store. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>

#include "sched/spec/problem.h"

/* Finds the file's format, 0 for an empty file, and refuses one that cannot be upgraded. Only
 * reads. */
bool schema_identify(sqlite3 *database, int *format, GError **error);

/* Migrates from `format` to the newest, in the open transaction or else in one of its own. After
 * a failure, close the database. */
bool schema_upgrade(sqlite3 *database, int format, GError **error);

/* Sets the error from the database's latest, and returns false. */
bool database_failed(sqlite3 *database, GError **error);
bool database_execute(sqlite3 *database, const char *sql, GError **error);
bool database_query_number(sqlite3 *database, const char *sql, int *number, GError **error);

/* Fills the empty database `copy` from the file, in the file's format. */
bool database_copy(const char *path, sqlite3 *copy, int *format, bool *lacks_bulk, GError **error);
