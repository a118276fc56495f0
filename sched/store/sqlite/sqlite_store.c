#include "sched/store/sqlite/sqlite_store.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "sched/store/sqlite/rows.h"
#include "sched/store/sqlite/schema.h"

/* Syncing a log that has stopped growing is cheaper, and a short checkpoint delays few answers. */
#define CHECKPOINT_PAGES 1000

struct sqlite_store {
	struct store store;
	char *path;
	sqlite3 *database;
	sqlite3_stmt *begin;
	sqlite3_stmt *commit;
	sqlite3_stmt *write[RECORD_KINDS];
	sqlite3_stmt *erase[RECORD_KINDS];
	int log_pages;
	bool checkpoint_failing;
};

static bool prepare(struct sqlite_store *self, const char *sql, sqlite3_stmt **statement,
                    GError **error)
{
	return sqlite3_prepare_v2(self->database, sql, -1, statement, NULL) == SQLITE_OK ||
	       database_failed(self->database, error);
}

static bool run(struct sqlite_store *self, sqlite3_stmt *statement, GError **error)
{
	bool done =
		sqlite3_step(statement) == SQLITE_DONE || database_failed(self->database, error);

	sqlite3_reset(statement);
	return done;
}

static bool visit_rows(sqlite3_stmt *select, enum record_kind kind, store_visitor *visit,
                       void *context, GError **error)
{
	struct row row;
	struct change record;
	int status;

	while ((status = sqlite3_step(select)) == SQLITE_ROW)
		if (!row_read(select, kind, &row, &record, error) ||
		    !visit(context, &record, error))
			return false;
	return status == SQLITE_DONE || database_failed(sqlite3_db_handle(select), error);
}

static bool load(struct store *store, store_visitor *visit, void *context, GError **error)
{
	struct sqlite_store *self = (struct sqlite_store *)store;
	bool loaded = true;

	for (enum record_kind kind = RECORD_SERVER; loaded && kind < RECORD_KINDS; kind++) {
		g_autofree char *sql = row_select_sql(kind);
		sqlite3_stmt *select = NULL;

		loaded = prepare(self, sql, &select, error) &&
		         visit_rows(select, kind, visit, context, error);
		sqlite3_finalize(select);
	}
	if (!loaded)
		g_prefix_error(error, "%s: ", self->path);
	return loaded;
}

/* Taking this hook turns off the automatic checkpoints, which would discard their errors. */
static int note_log_size(void *context, sqlite3 *database G_GNUC_UNUSED,
                         const char *schema G_GNUC_UNUSED, int pages)
{
	((struct sqlite_store *)context)->log_pages = pages;
	return SQLITE_OK;
}

/* A failure loses nothing, since the log keeps what it could not hand over. */
static void checkpoint(struct sqlite_store *self)
{
	bool failed = sqlite3_wal_checkpoint(self->database, NULL) != SQLITE_OK;

	if (failed && !self->checkpoint_failing)
		g_warning("%s: cannot checkpoint, so its log will grow: %s", self->path,
		          sqlite3_errmsg(self->database));
	self->checkpoint_failing = failed;
}

/* After some errors SQLite has rolled back by itself, and after others it has not. */
static void roll_back(struct sqlite_store *self)
{
	if (!sqlite3_get_autocommit(self->database))
		database_execute(self->database, "ROLLBACK", NULL);
}

/* Stops at the first error: the transaction may be gone, and the rest would commit singly. */
static bool apply(struct sqlite_store *self, const struct change *changes, size_t count,
                  GError **error)
{
	for (const struct change *change = changes; count > 0; change++, count--) {
		sqlite3_stmt *statement = (change->erase ? self->erase : self->write)[change->kind];

		if (!row_bind(statement, change))
			return database_failed(self->database, error);
		if (!run(self, statement, error))
			return false;
	}
	return true;
}

static enum commit_outcome transact(struct sqlite_store *self, const struct change *changes,
                                    size_t count, GError **error)
{
	if (!run(self, self->begin, error) || !apply(self, changes, count, error))
		return COMMIT_NOT_STORED;
	/* A commit whose sync failed may yet be found whole in the log after a crash. */
	return run(self, self->commit, error) ? COMMIT_STORED : COMMIT_UNKNOWN;
}

static enum commit_outcome commit(struct store *store, const struct change *changes, size_t count,
                                  GError **error)
{
	struct sqlite_store *self = (struct sqlite_store *)store;
	enum commit_outcome outcome = transact(self, changes, count, error);

	if (outcome != COMMIT_STORED) {
		roll_back(self);
		g_prefix_error(error, "%s: ", self->path);
	}
	/* On a full disk, a checkpoint lets the next try reuse the log's space. */
	if (outcome != COMMIT_STORED || self->log_pages >= CHECKPOINT_PAGES)
		checkpoint(self);
	return outcome;
}

static void close_store(struct store *store)
{
	struct sqlite_store *self = (struct sqlite_store *)store;

	sqlite3_finalize(self->begin);
	sqlite3_finalize(self->commit);
	for (int kind = 0; kind < RECORD_KINDS; kind++) {
		sqlite3_finalize(self->write[kind]);
		sqlite3_finalize(self->erase[kind]);
	}
	sqlite3_close(self->database);
	g_free(self->path);
	g_free(self);
}

/* It holds keys. SQLite would make it readable by all, and gives its log the same mode. */
static bool create_privately(const char *path, GError **error)
{
	int file = open(path, O_WRONLY | O_CREAT | O_EXCL | O_CLOEXEC, 0600);

	if (file < 0)
		return errno == EEXIST || refuse(error, PROBLEM_FAILED, "%s", g_strerror(errno));
	close(file);
	return true;
}

static bool open_database(struct sqlite_store *self, GError **error)
{
	static const char pragmas[] = "PRAGMA journal_mode = WAL;"
				      "PRAGMA synchronous = FULL;"
				      "PRAGMA journal_size_limit = 67108864;"
				      "PRAGMA cache_size = -32768;";
	int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
	int format;

	if (sqlite3_open_v2(self->path, &self->database, flags, NULL) != SQLITE_OK)
		return database_failed(self->database, error);
	sqlite3_busy_timeout(self->database, 250);

	/* Even closing would write to a file that has a log, and it may not be ours. */
	sqlite3_db_config(self->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	if (!schema_identify(self->database, &format, error))
		return false;
	sqlite3_db_config(self->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);

	sqlite3_wal_hook(self->database, note_log_size, self);
	return database_execute(self->database, pragmas, error) &&
	       schema_upgrade(self->database, format, error);
}

static bool prepare_statements(struct sqlite_store *self, GError **error)
{
	for (enum record_kind kind = RECORD_SERVER; kind < RECORD_KINDS; kind++) {
		g_autofree char *write_sql = row_write_sql(kind);
		g_autofree char *erase_sql = row_erase_sql(kind);

		if (!prepare(self, write_sql, &self->write[kind], error) ||
		    !prepare(self, erase_sql, &self->erase[kind], error))
			return false;
	}
	return prepare(self, "BEGIN IMMEDIATE", &self->begin, error) &&
	       prepare(self, "COMMIT", &self->commit, error);
}

struct store *sqlite_store_open(const char *path, GError **error)
{
	static const struct store_operations operations = {load, commit, close_store};
	struct sqlite_store *self = g_new0(struct sqlite_store, 1);

	self->store.operations = &operations;
	self->path = g_strdup(path);
	if (!create_privately(path, error) || !open_database(self, error) ||
	    !prepare_statements(self, error)) {
		g_prefix_error(error, "%s: ", path);
		close_store(&self->store);
		return NULL;
	}
	sqlite_backup_clean(path);
	return &self->store;
}
