/* Makes a backup's file in the state folder while the server goes on writing, and never at the cost
 * of that server's disk space. */
#include <errno.h>
#include <fcntl.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "sched/store/sqlite/schema.h"
#include "sched/store/sqlite/sqlite_store.h"

/* The server's write-ahead log cannot be recycled during the copy, and grows with every commit. So
 * a backup begins only with this much disk space to spare, and is given up once half of it is left.
 */
#define SPARE_BYTES ((uint64_t)64 << 20)
#define INSTRUCTIONS_PER_LOOK 1000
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

static uint64_t free_space(const char *folder)
{
	struct statvfs disk;

	return statvfs(folder, &disk) == 0 ? (uint64_t)disk.f_bavail * disk.f_frsize : UINT64_MAX;
}

/* The file that a backup is written to. */
struct scratch {
	char *folder;
	char *path;
	int file;
	bool lacks_space;
};

/* As SQLite's progress handler, it interrupts the statement by returning true. */
static int lacks_space(void *context)
{
	struct scratch *scratch = context;

	scratch->lacks_space |= free_space(scratch->folder) < SPARE_BYTES / 2;
	return scratch->lacks_space;
}

/* Call scratch_finish() after a failure too. */
static bool scratch_begin(struct scratch *scratch, const char *path, uint64_t size, GError **error)
{
	uint64_t needed = size + SPARE_BYTES;

	*scratch = (struct scratch){g_path_get_dirname(path), scratch_path(path), -1, false};
	sqlite_backup_clean(path);
	if (free_space(scratch->folder) < needed)
		return refuse(error, PROBLEM_FAILED,
		              "a backup needs %" G_GUINT64_FORMAT " MiB free in the state folder, "
		              "or it could fill the disk",
		              (needed >> 20) + 1);
	scratch->file = open(scratch->path, O_RDWR | O_CREAT | O_EXCL | O_CLOEXEC, 0600);
	return scratch->file >= 0 || refuse(error, PROBLEM_FAILED, "cannot make %s: %s",
	                                    scratch->path, g_strerror(errno));
}

/* Returns the file's descriptor if it `is_made`, or else -1. */
static int scratch_finish(struct scratch *scratch, const char *path, bool is_made, GError **error)
{
	sqlite_backup_clean(path);
	g_free(scratch->folder);
	g_free(scratch->path);
	if (is_made)
		return scratch->file;
	if (scratch->file >= 0)
		close(scratch->file);
	if (scratch->lacks_space) {
		g_clear_error(error);
		refuse(error, PROBLEM_FAILED,
		       "the backup was given up before it filled the disk of the state folder; "
		       "make room for the copy, and for all that is committed while it is made");
	}
	return -1;
}

/* Close the database after a failure too. */
static bool connect_to(const char *path, int flags, struct scratch *scratch, sqlite3 **database,
                       GError **error)
{
	if (sqlite3_open_v2(path, database, flags, NULL) != SQLITE_OK)
		return database_failed(*database, error);
	sqlite3_busy_timeout(*database, BUSY_MS);
	sqlite3_progress_handler(*database, INSTRUCTIONS_PER_LOOK, lacks_space, scratch);
	return database_execute(*database, "PRAGMA synchronous = OFF", error);
}

static bool copy_file(const char *path, struct scratch *scratch, GError **error)
{
	char *sql = sqlite3_mprintf("VACUUM INTO %Q", scratch->path);
	sqlite3 *database = NULL;
	bool copied = connect_to(path, SQLITE_OPEN_READONLY, scratch, &database, error) &&
	              database_execute(database, sql, error);

	sqlite3_close(database);
	sqlite3_free(sql);
	if (!copied)
		g_prefix_error(error, "cannot copy %s: ", path);
	return copied;
}

int sqlite_backup(const char *path, GError **error)
{
	g_autofree char *log = companion_path(path, "-wal");
	struct scratch scratch;
	bool is_made = scratch_begin(&scratch, path, file_size(path) + file_size(log), error) &&
	               copy_file(path, &scratch, error);

	return scratch_finish(&scratch, path, is_made, error);
}

static bool copy_records(struct store *source, unsigned cluster_version, struct scratch *scratch,
                         GError **error)
{
	sqlite3 *database = NULL;
	size_t count = 0;

	if (!connect_to(scratch->path, SQLITE_OPEN_READWRITE, scratch, &database, error) ||
	    !database_execute(database, "PRAGMA journal_mode = OFF", error)) {
		sqlite3_close(database);
		return false;
	}
	/* Without a journal SQLite needs the name no more, and a crash then leaves no file. */
	unlink(scratch->path);

	struct store *copy = sqlite_store_adopt(database, scratch->path, cluster_version, error);
	bool copied = copy != NULL && sqlite_store_fill(copy, source, &count, error) &&
	              (count > 0 || refuse(error, PROBLEM_CONFLICT,
	                                   "etcd has no state of this cluster to back up")) &&
	              sqlite_store_confirm(copy, error);

	g_clear_pointer(&copy, store_close);
	return copied;
}

int sqlite_backup_of(struct store *source, unsigned cluster_version, const char *path,
                     GError **error)
{
	struct scratch scratch;
	bool is_made = scratch_begin(&scratch, path, 0, error) &&
	               copy_records(source, cluster_version, &scratch, error);

	return scratch_finish(&scratch, path, is_made, error);
}
