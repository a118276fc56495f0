/* The stored format and its history. Private to the SQLite store. */
#pragma once

#include <sqlite3.h>
#include <stdbool.h>
#include <stdint.h>

#include "sched/spec/problem.h"

#define FORMAT_OF_HISTORY 6

/* The one row of the table `history`, which every commit writes. */
struct history {
	int64_t commits;
	unsigned cluster_version; /* of the cluster that all the records came from, or 0 */
};

/* Finds the file's format, 0 for an empty file, and refuses one that cannot be upgraded. Only
 * reads. */
bool schema_identify(sqlite3 *database, int *format, GError **error);

/* Migrates from `format` to the newest, in the open transaction or else in one of its own. After
 * a failure, close the database. */
bool schema_upgrade(sqlite3 *database, int format, GError **error);

/* Sets the error from the database's latest, and returns false. */
bool database_failed(sqlite3 *database, GError **error);
bool database_execute(sqlite3 *database, const char *sql, GError **error);
bool database_prepare(sqlite3 *database, const char *sql, sqlite3_stmt **statement, GError **error);
bool database_run(sqlite3_stmt *statement, GError **error);
bool database_query_number(sqlite3 *database, const char *sql, int *number, GError **error);

bool database_read_history(sqlite3 *database, struct history *history, GError **error);

/* Opens the file so that nothing in its folder changes. Close it after a failure too. */
bool database_open_untouched(const char *path, sqlite3 **file, GError **error);

/* Fills the empty database `copy` from the file, in the file's format. If `lacks_bulk` is NULL,
 * nothing is left out. */
bool database_copy(const char *path, sqlite3 *copy, int *format, bool *lacks_bulk, GError **error);

/* Makes a tentative store in an empty database, which it closes in the end, even on failure. */
struct store *sqlite_store_adopt(sqlite3 *database, const char *path, unsigned cluster_version,
                                 GError **error);

/* 0 if there is no such file. */
uint64_t file_size(const char *path);

/* SQLite keeps a database's log and index beside the file itself, and not beside a link to it. */
char *companion_path(const char *path, const char *suffix);
