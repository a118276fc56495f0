/* Reads a store's file into memory without a write to its folder, while a server may be using it.
 */
#include <sys/stat.h>
#include <sys/statvfs.h>

#include "sched/store/columns.h"
#include "sched/store/sqlite/schema.h"
#include "sched/store/store.h"

#define BUSY_MS 10000
#define LOG_HEADER_BYTES 32

/* Upgrading a file of an earlier format rewrites its leases, in this many times its size. */
#define FORMAT_OF_PACKED_LEASES 3
#define UPGRADE_SPACE_FACTOR 3

uint64_t file_size(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? status.st_size : 0;
}

char *companion_path(const char *path, const char *suffix)
{
	g_autofree char *target = realpath(path, NULL);

	return g_strconcat(target ?: path, suffix, NULL);
}

/* Even a read-only connection would make the write-ahead log and its index, and write to that
 * index. A running server has both files, so without them no locks are needed. */
bool database_open_untouched(const char *path, sqlite3 **file, GError **error)
{
	g_autofree char *log = companion_path(path, "-wal");
	/* SQLite would delete the log of an empty file, and that may be all that is left. And with
	 * an index that it may not write, it fails on a log that has only its header. */
	bool has_log = file_size(log) > LOG_HEADER_BYTES && file_size(path) > 0;
	g_autofree char *index = companion_path(path, "-shm");
	bool lacks_index = has_log && !g_file_test(index, G_FILE_TEST_EXISTS);
	g_autofree char *escaped = g_uri_escape_string(path, NULL, FALSE);
	g_autofree char *uri = g_strconcat("file:", escaped,
	                                   !has_log      ? "?immutable=1"
	                                   : lacks_index ? "?vfs=unix-none"
	                                                 : "?readonly_shm=1",
	                                   NULL);

	if (sqlite3_open_v2(uri, file, SQLITE_OPEN_READONLY | SQLITE_OPEN_URI, NULL) != SQLITE_OK)
		return database_failed(*file, error);
	sqlite3_busy_timeout(*file, BUSY_MS);
	sqlite3_db_config(*file, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	/* In this mode SQLite keeps the index in memory. */
	return !lacks_index || database_execute(*file, "PRAGMA locking_mode = EXCLUSIVE", error);
}

static bool insert_rows(sqlite3_stmt *select, sqlite3_stmt *insert, GError **error)
{
	int status;

	while ((status = sqlite3_step(select)) == SQLITE_ROW) {
		for (int i = 0; i < sqlite3_column_count(select); i++)
			sqlite3_bind_value(insert, i + 1, sqlite3_column_value(select, i));
		if (!database_run(insert, error))
			return false;
	}
	return status == SQLITE_DONE || database_failed(sqlite3_db_handle(select), error);
}

static bool copy_rows(sqlite3 *file, sqlite3 *copy, const char *table, GError **error)
{
	g_autoptr(GString) sql = g_string_new(NULL);
	sqlite3_stmt *select = NULL;
	sqlite3_stmt *insert = NULL;

	g_string_printf(sql, "SELECT * FROM %s", table);
	if (!database_prepare(file, sql->str, &select, error))
		return false;
	g_string_printf(sql, "INSERT INTO %s VALUES (?", table);
	for (int i = 1; i < sqlite3_column_count(select); i++)
		g_string_append(sql, ", ?");
	g_string_append_c(sql, ')');

	bool copied = database_prepare(copy, sql->str, &insert, error) &&
	              insert_rows(select, insert, error);

	sqlite3_finalize(select);
	sqlite3_finalize(insert);
	return copied;
}

/* Indexes too, since a migration may name them. Each was made after its table. */
static bool copy_schema(sqlite3 *file, sqlite3 *copy, GError **error)
{
	sqlite3_stmt *select = NULL;
	bool copied = database_prepare(
		file,
		"SELECT sql FROM sqlite_schema WHERE type IN ('table', 'index') AND "
		"name NOT LIKE 'sqlite%' ORDER BY type DESC",
		&select, error);

	while (copied && sqlite3_step(select) == SQLITE_ROW) {
		sqlite3_stmt *create = NULL;

		copied = database_prepare(copy, (const char *)sqlite3_column_text(select, 0),
		                          &create, error) &&
		         database_run(create, error);
		sqlite3_finalize(create);
	}
	sqlite3_finalize(select);
	return copied;
}

/* An older format lacks some. */
static bool has_table(sqlite3 *database, const char *table)
{
	return sqlite3_table_column_metadata(database, NULL, table, NULL, NULL, NULL, NULL, NULL,
	                                     NULL) == SQLITE_OK;
}

/* Counting visits every page of a table, so it also finds one that is damaged. */
static bool count_bulk(sqlite3 *file, int64_t *total, GError **error)
{
	for (enum record_kind kind = RECORD_SERVER; kind < RECORD_KINDS; kind++) {
		const char *table = record_tables[kind].name;
		g_autofree char *sql = g_strconcat("SELECT count(*) FROM ", table, NULL);
		int count = 0;

		if (record_is_bulk(kind) && has_table(file, table) &&
		    !database_query_number(file, sql, &count, error))
			return false;
		*total += count;
	}
	return true;
}

static bool copy_tables(sqlite3 *file, sqlite3 *copy, bool *lacks_bulk, GError **error)
{
	int64_t bulk = 0;

	if (!copy_schema(file, copy, error) || !count_bulk(file, &bulk, error))
		return false;

	bool skips_bulk = lacks_bulk != NULL && bulk > COPY_BULK_MAX;

	if (lacks_bulk != NULL)
		*lacks_bulk = skips_bulk;
	for (enum record_kind kind = RECORD_SERVER; kind < RECORD_KINDS; kind++) {
		const char *table = record_tables[kind].name;

		if (has_table(file, table) && !(skips_bulk && record_is_bulk(kind)) &&
		    !copy_rows(file, copy, table, error))
			return false;
	}
	return !has_table(file, "history") || copy_rows(file, copy, "history", error);
}

static void warn_of_space(const char *path)
{
	struct stat status;
	struct statvfs disk;

	if (stat(path, &status) != 0 || statvfs(path, &disk) != 0)
		return;

	uint64_t needed = UPGRADE_SPACE_FACTOR * (uint64_t)status.st_size;

	if ((uint64_t)disk.f_bavail * disk.f_frsize < needed)
		g_warning("a start may fail: upgrading %s takes up to %" G_GUINT64_FORMAT
		          " MiB, and its disk has less free",
		          path, (needed >> 20) + 1);
}

bool database_copy(const char *path, sqlite3 *copy, int *format, bool *lacks_bulk, GError **error)
{
	sqlite3 *file = NULL;
	/* The file's transaction makes the copy that of one commit. */
	bool copied = database_open_untouched(path, &file, error) &&
	              database_execute(file, "BEGIN", error) &&
	              schema_identify(file, format, error) &&
	              database_execute(copy, "BEGIN", error) &&
	              copy_tables(file, copy, lacks_bulk, error) &&
	              database_execute(copy, "COMMIT", error);

	sqlite3_close(file);
	if (copied && lacks_bulk != NULL && *format < FORMAT_OF_PACKED_LEASES)
		warn_of_space(path);
	return copied;
}
