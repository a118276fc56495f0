/* A copy of the store, read through a connection of its own while the server goes on writing. */
#include <errno.h>
#include <fcntl.h>
#include <sys/stat.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "sched/store/sqlite/schema.h"
#include "sched/store/sqlite/sqlite_store.h"

/* Disk space for the server's write-ahead log, which cannot be recycled during the copy. */
#define SPARE_BYTES ((uint64_t)64 << 20)
#define BUSY_MS 10000

static char *scratch_path(const char *path)
{
	return g_strconcat(path, "-copy", NULL);
}

void sqlite_backup_clean(const char *path)
{
	g_autofree char *scratch = scratch_path(path);
	g_autofree char *journal = g_strconcat(scratch, "-journal", NULL);

	unlink(scratch);
	unlink(journal);
}

static uint64_t file_size(const char *path)
{
	struct stat status;

	return stat(path, &status) == 0 ? status.st_size : 0;
}

static bool check_space(const char *path, GError **error)
{
	g_autofree char *log = g_strconcat(path, "-wal", NULL);
	uint64_t needed = file_size(path) + file_size(log) + SPARE_BYTES;
	struct statvfs disk;

	if (statvfs(path, &disk) != 0 || (uint64_t)disk.f_bavail * disk.f_frsize >= needed)
		return true;
	return refuse(error, PROBLEM_FAILED,
	              "a backup needs %" G_GUINT64_FORMAT " MiB free in the state folder, or it "
	              "could fill the disk",
	              (needed >> 20) + 1);
}

static bool copy_into(const char *path, const char *scratch, GError **error)
{
	char *sql = sqlite3_mprintf("PRAGMA synchronous = OFF; VACUUM INTO %Q", scratch);
	sqlite3 *database = NULL;
	bool copied = sqlite3_open_v2(path, &database, SQLITE_OPEN_READONLY, NULL) == SQLITE_OK ||
	              database_failed(database, error);

	if (copied) {
		sqlite3_busy_timeout(database, BUSY_MS);
		copied = database_execute(database, sql, error);
	}
	sqlite3_close(database);
	sqlite3_free(sql);
	return copied;
}

int sqlite_backup(const char *path, GError **error)
{
	g_autofree char *scratch = scratch_path(path);

	if (!check_space(path, error))
		return -1;

	int file = open(scratch, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (file < 0) {
		refuse(error, PROBLEM_FAILED, "cannot make %s: %s", scratch, g_strerror(errno));
	} else if (!copy_into(path, scratch, error)) {
		g_prefix_error(error, "cannot copy %s: ", path);
		close(file);
		file = -1;
	}
	sqlite_backup_clean(path);
	return file;
}
