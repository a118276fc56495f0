/* Looks at the store's files before SQLite does, which would delete or cut short what is left. */
#include "sched/store/sqlite/loss.h"

#include <errno.h>
#include <fcntl.h>
#include <stdio.h>
#include <unistd.h>

#include "sched/store/sqlite/schema.h"
#include "sched/store/sqlite/wal.h"
#include "sched/store/state_folder.h"

/* The witness has its count twice, so that a torn one is known. */
#define WITNESS_LINE "%020" G_GINT64_FORMAT "\n"
#define WITNESS_LINE_SIZE 21

/* The start of a database's file. */
struct file_header {
	char magic[16];
	uint16_t page_size; /* big-endian, and 1 for 65,536 */
	uint8_t write_version;
};

#define WRITE_VERSION_WITH_LOG 2

static char *witness_path(const char *path)
{
	g_autofree char *folder = g_path_get_dirname(path);

	return g_build_filename(folder, STATE_WITNESS, NULL);
}

static int64_t read_witness(const char *path)
{
	g_autofree char *witness = witness_path(path);
	g_autofree char *text = NULL;
	size_t size;

	if (!g_file_get_contents(witness, &text, &size, NULL) || size != 2 * WITNESS_LINE_SIZE ||
	    memcmp(text, text + WITNESS_LINE_SIZE, WITNESS_LINE_SIZE) != 0)
		return 0;
	return g_ascii_strtoll(text, NULL, 10);
}

/* A failure only leaves the witness behind. */
void witness_write(int witness, int64_t commits)
{
	char text[2 * WITNESS_LINE_SIZE + 1];

	g_snprintf(text, sizeof(text), WITNESS_LINE WITNESS_LINE, commits, commits);
	G_GNUC_UNUSED ssize_t written = pwrite(witness, text, sizeof(text) - 1, 0);
}

static bool refuse_loss(const char *path, const char *what, GError **error)
{
	g_autofree char *folder = g_path_get_dirname(path);

	return refuse(error, PROBLEM_FAILED,
	              "%s. Nothing was changed. Move %s aside and make it anew; then restore a "
	              "backup into it as muster.db, or leave it empty to start afresh",
	              what, folder);
}

/* A count of -1 tells that the file's format has none. */
static bool read_counts(const char *path, int *format, int64_t *commits, GError **error)
{
	sqlite3 *file = NULL;
	struct history history = {.commits = -1};
	bool is_read =
		database_open_untouched(path, &file, error) &&
		schema_identify(file, format, error) &&
		(*format < FORMAT_OF_HISTORY || database_read_history(file, &history, error));
	int code = sqlite3_errcode(file) & 0xff;

	sqlite3_close(file);
	if (!is_read &&
	    (code == SQLITE_CORRUPT || code == SQLITE_NOTADB || code == SQLITE_PROTOCOL)) {
		g_autoptr(GError) damage = g_steal_pointer(error);

		refuse_loss(path, damage->message, error);
	}
	*commits = history.commits;
	return is_read;
}

/* Returns how many bytes it has read, or -1. */
static ssize_t read_header(const char *path, struct file_header *header)
{
	int file = open(path, O_RDONLY | O_CLOEXEC);

	if (file < 0)
		return -1;

	ssize_t size = read(file, header, sizeof(*header));

	close(file);
	return size;
}

enum origin {
	ORIGIN_OTHER,
	ORIGIN_WITNESSED,      /* the witness is this database's */
	ORIGIN_FORMER_RELEASE, /* it is not, and this is no backup */
};

static bool inspect(const char *path, bool was_used, enum origin *origin, GError **error)
{
	g_autofree char *log = companion_path(path, "-wal");
	/* This comes first, since a running server may commit meanwhile. */
	int64_t acknowledged = read_witness(path);
	bool has_log = file_size(log) > 0;
	struct file_header header = {0};
	ssize_t size = read_header(path, &header);
	int64_t commits;
	int format = 0;

	was_used |= acknowledged > 0;
	if (size < 0 && errno != ENOENT)
		return refuse(error, PROBLEM_FAILED, "%s", g_strerror(errno));
	if (size <= 0 && !was_used && !has_log)
		return true;
	if (size == 0)
		return refuse_loss(path, "it is empty, but this state folder has been used", error);
	if (size < 0)
		return refuse_loss(path,
		                   "it is missing, but this state folder has been used (if by a "
		                   "cluster, see --move-to sqlite)",
		                   error);

	/* A backup has no log until it is first opened. */
	bool is_backup = header.write_version != WRITE_VERSION_WITH_LOG;
	uint32_t page_size = GUINT16_FROM_BE(header.page_size);

	if (is_backup && has_log)
		return refuse_loss(path, "it is not the file that the log beside it belongs to",
		                   error);
	if (has_log && faccessat(AT_FDCWD, log, R_OK, AT_EACCESS) != 0 && errno != ENOENT)
		return refuse(error, PROBLEM_FAILED, "%s: %s", log, g_strerror(errno));
	if (!is_backup && wal_has_lost_commits(path, page_size == 1 ? 65536 : page_size))
		return refuse_loss(path,
		                   "its write-ahead log is damaged or missing, and with it commits "
		                   "that were acknowledged",
		                   error);
	if (!read_counts(path, &format, &commits, error))
		return false;
	if (format == 0 && was_used)
		return refuse_loss(path, "it has no tables, but this state folder has been used",
		                   error);
	if (!is_backup)
		*origin = commits >= 0 ? ORIGIN_WITNESSED : ORIGIN_FORMER_RELEASE;
	if (*origin != ORIGIN_WITNESSED || commits >= acknowledged)
		return true;

	g_autofree char *what = g_strdup_printf(
		"it has %" G_GINT64_FORMAT " of the %" G_GINT64_FORMAT " commits that were "
		"acknowledged, so it is an older copy, or its write-ahead log is lost or damaged",
		commits, acknowledged);

	return refuse_loss(path, what, error);
}

bool sqlite_store_check(const char *path, bool was_used, GError **error)
{
	g_autoptr(GError) failure = NULL;

	return inspect(path, was_used, &(enum origin){ORIGIN_OTHER}, &failure) ||
	       refuse(error, PROBLEM_FAILED, "%s: %s", path, failure->message);
}

/* A process that was killed may have left a commit unsynced, which SQLite will now build on. */
static void sync_log(const char *path)
{
	g_autofree char *log = companion_path(path, "-wal");
	int file = open(log, O_RDONLY | O_CLOEXEC);

	if (file >= 0) {
		fdatasync(file);
		close(file);
	}
}

int witness_open(const char *path, GError **error)
{
	g_autofree char *name = witness_path(path);
	g_autoptr(GError) failure = NULL;
	enum origin origin = ORIGIN_OTHER;

	if (!inspect(path, false, &origin, &failure)) {
		g_propagate_error(error, g_steal_pointer(&failure));
		return -1;
	}
	/* It is not refused, since a return to that release and a second upgrade look the same. */
	if (origin == ORIGIN_FORMER_RELEASE && read_witness(path) > 0)
		g_warning("%s is of an earlier release than the last to use this folder, and lacks "
		          "whatever that one stored",
		          path);
	sync_log(path);

	int witness = open(name, O_WRONLY | O_CREAT | O_NOFOLLOW | O_CLOEXEC, 0600);

	/* Another database's count must be gone for good before this one can be held to it. */
	if (witness >= 0 && (origin == ORIGIN_WITNESSED || file_size(name) == 0 ||
	                     (ftruncate(witness, 0) == 0 && fsync(witness) == 0)))
		return witness;
	refuse(error, PROBLEM_FAILED, "cannot write %s: %s", name, g_strerror(errno));
	if (witness >= 0)
		close(witness);
	return -1;
}

bool sqlite_store_set_aside(const char *path, const char *new_path, GError **error)
{
	g_autofree char *witness = witness_path(path);

	return (unlink(witness) == 0 && rename(path, new_path) == 0) ||
	       refuse(error, PROBLEM_FAILED, "%s cannot be renamed: %s", path, g_strerror(errno));
}
