/*
 * The store in SQLite: a table for each kind of record, and a transaction for each commit. The
 * statements are made from the tables in columns.c.
 */
#include "sched/store/sqlite/sqlite_store.h"

#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "sched/store/columns.h"
#include "sched/store/sqlite/loss.h"
#include "sched/store/sqlite/schema.h"
#include "shm/base/invariant.h"

/* Syncing a log that has stopped growing is cheaper, and a short checkpoint delays few answers. */
#define CHECKPOINT_PAGES 1000

/* A statement for each lease would take a third more work than one for this many. */
#define LEASES_AT_ONCE 16

/* Release 0.1.0 wrote this format, and its clusters have version 1. */
#define FORMAT_OF_VERSION_1 2

struct sqlite_store {
	struct store store;
	char *path;
	sqlite3 *database; /* it has no mutex */
	sqlite3_stmt *begin;
	sqlite3_stmt *commit;
	sqlite3_stmt *write[RECORD_KINDS];
	sqlite3_stmt *erase[RECORD_KINDS];
	sqlite3_stmt *write_leases;
	sqlite3_stmt *write_history;
	GByteArray *details[LEASES_AT_ONCE]; /* of the rows that are being written */
	int log_pages;                       /* in the write-ahead log, after the latest commit */
	bool checkpoint_failing;
	bool is_tentative;
	bool had_no_history;      /* when it was opened */
	struct history history;   /* as stored */
	unsigned cluster_version; /* what a commit writes there */
	int witness;              /* or -1 */
};

/* How many of its first columns are columns in SQLite too. */
static int count_plain_columns(const struct table *table)
{
	return table->is_packed ? 1 : table->column_count;
}

static char *list_columns(const struct table *table)
{
	GString *list = g_string_new(NULL);

	for (int i = 0; i < count_plain_columns(table); i++)
		g_string_append_printf(list, "%s%s", i > 0 ? ", " : "", table->columns[i].name);
	if (table->is_packed)
		g_string_append(list, ", details");
	return g_string_free(list, FALSE);
}

static char *select_sql(enum record_kind kind)
{
	const struct table *table = &record_tables[kind];
	g_autofree char *names = list_columns(table);

	return g_strdup_printf("SELECT %s FROM %s ORDER BY %s", names, table->name, table->key);
}

static char *write_sql(enum record_kind kind, int rows)
{
	const struct table *table = &record_tables[kind];
	g_autofree char *names = list_columns(table);
	GString *sql = g_string_new(NULL);

	g_string_printf(sql, "REPLACE INTO %s (%s%s) VALUES ", table->name, names,
	                kind == RECORD_SERVER ? ", only_row" : "");
	for (int row = 0; row < rows; row++) {
		g_string_append(sql, row > 0 ? ", (?" : "(?");
		for (int i = 1; i < count_plain_columns(table) + table->is_packed; i++)
			g_string_append(sql, ", ?");
		g_string_append(sql, kind == RECORD_SERVER ? ", 1)" : ")");
	}
	return g_string_free(sql, FALSE);
}

static char *erase_sql(enum record_kind kind)
{
	const struct table *table = &record_tables[kind];

	return g_strdup_printf("DELETE FROM %s WHERE (%s) = (%s)", table->name, table->key,
	                       table->key_parameters);
}

static int bind_column(sqlite3_stmt *statement, int index, const struct column *column,
                       const void *record)
{
	if (column->type == COLUMN_INTEGER)
		return sqlite3_bind_int64(statement, index,
		                          (int64_t)column_integer(column, record));
	if (column->type == COLUMN_BYTES)
		return sqlite3_bind_blob64(statement, index,
		                           (const uint8_t *)record + column->offset, column->size,
		                           SQLITE_STATIC);
	if (column->type == COLUMN_BLOB) {
		const struct blob *blob = column_blob(column, record);

		return sqlite3_bind_blob64(statement, index, blob->bytes ?: "", blob->size,
		                           SQLITE_STATIC);
	}
	return sqlite3_bind_text(statement, index, column_text(column, record), -1, g_free);
}

static bool bind_key(sqlite3_stmt *statement, const struct change *change)
{
	switch (change->kind) {
	case RECORD_SERVER:
		return true;
	case RECORD_JOB:
		return sqlite3_bind_int64(statement, 1, change->key.job) == SQLITE_OK;
	case RECORD_ROUND:
		return sqlite3_bind_int64(statement, 1, change->key.job) == SQLITE_OK &&
		       sqlite3_bind_int64(statement, 2, change->key.number) == SQLITE_OK;
	case RECORD_LEASE:
	case RECORD_PARTICIPANTS:
	case RECORD_AUDIT:
		return sqlite3_bind_int64(statement, 1, (int64_t)change->key.serial) == SQLITE_OK;
	case RECORD_REVOCATION:
		return sqlite3_bind_blob(statement, 1, &change->key.device,
		                         sizeof(change->key.device), SQLITE_STATIC) == SQLITE_OK;
	case RECORD_BRIEFING:
	case RECORD_INPUT:
		return sqlite3_bind_int64(statement, 1, change->key.part.job) == SQLITE_OK &&
		       sqlite3_bind_int64(statement, 2, change->key.part.round) == SQLITE_OK &&
		       sqlite3_bind_int64(statement, 3, change->key.part.number) == SQLITE_OK;
	case RECORD_ATTRIBUTES:
	case RECORD_SERIES:
		return sqlite3_bind_int64(statement, 1, change->key.number) == SQLITE_OK;
	}
	return false;
}

/* The statement points into the record and into `details` until it has run. */
static bool bind_change(sqlite3_stmt *statement, int row, const struct change *change,
                        GByteArray *details)
{
	const struct table *table = &record_tables[change->kind];
	int index = 1 + row * (count_plain_columns(table) + table->is_packed);
	const void *record = change->server; /* the union's pointers are all the same one */

	if (change->erase)
		return bind_key(statement, change);
	for (int i = 0; i < count_plain_columns(table); i++)
		if (bind_column(statement, index++, &table->columns[i], record) != SQLITE_OK)
			return false;
	if (!table->is_packed)
		return true;

	struct codec codec = codec_writer(g_byte_array_set_size(details, 0));

	columns_pack(table, 1, record, &codec);
	return sqlite3_bind_blob64(statement, index, details->data, details->len, SQLITE_STATIC) ==
	       SQLITE_OK;
}

static bool read_bytes(sqlite3_stmt *select, int index, void *field, size_t size, GError **error)
{
	const void *bytes = sqlite3_column_blob(select, index);

	if ((size_t)sqlite3_column_bytes(select, index) != size)
		return refuse(error, PROBLEM_FAILED, "it must be %zu bytes long", size);
	memcpy(field, bytes, size);
	return true;
}

static bool read_column(sqlite3_stmt *select, int index, const struct column *column,
                        struct row *row, GError **error)
{
	if (column->type == COLUMN_INTEGER)
		return column_set_integer(column, row, sqlite3_column_int64(select, index), error);
	if (column->type == COLUMN_BYTES)
		return read_bytes(select, index, (uint8_t *)row + column->offset, column->size,
		                  error);
	if (column->type == COLUMN_BLOB) {
		struct blob *blob = column_blob(column, row);

		blob->bytes = sqlite3_column_blob(select, index) ?: "";
		blob->size = sqlite3_column_bytes(select, index);
		return true;
	}
	return column_set_text(column, row, (const char *)sqlite3_column_text(select, index),
	                       error);
}

static bool name_damage(sqlite3_stmt *select, const struct table *table, const char *column,
                        GError **error)
{
	g_prefix_error(error, "%s.%s is damaged where %s is %lld: ", table->name, column,
	               table->columns[0].name, sqlite3_column_int64(select, 0));
	return false;
}

static bool read_details(sqlite3_stmt *select, const struct table *table, struct row *row,
                         GError **error)
{
	const void *bytes = sqlite3_column_blob(select, 1);
	struct codec codec = codec_reader(bytes ?: "", sqlite3_column_bytes(select, 1));
	const struct column *damaged = columns_unpack(table, 1, row, &codec, error);

	if (damaged != NULL)
		return name_damage(select, table, damaged->name, error);
	if (!codec_has_more(&codec))
		return true;
	refuse(error, PROBLEM_FAILED, "it is too long");
	return name_damage(select, table, "details", error);
}

static bool read_row(sqlite3_stmt *select, const struct table *table, struct row *row,
                     GError **error)
{
	for (int i = 0; i < count_plain_columns(table); i++)
		if (!read_column(select, i, &table->columns[i], row, error))
			return name_damage(select, table, table->columns[i].name, error);
	return !table->is_packed || read_details(select, table, row, error);
}

static bool visit_rows(sqlite3_stmt *select, enum record_kind kind, store_visitor *visit,
                       void *context, GError **error)
{
	struct row row;
	int status;

	/* Each row sets the same fields, so the others stay zero. */
	memset(&row, 0, sizeof(row));
	while ((status = sqlite3_step(select)) == SQLITE_ROW) {
		if (!read_row(select, &record_tables[kind], &row, error)) {
			row_discard(kind, &row);
			return false;
		}
		if (!visit(context, &(struct change){.kind = kind, .server = &row.server}, error))
			return false;
		/* The visitor has taken it over. */
		if (kind == RECORD_JOB)
			row.job.spec = NULL;
	}
	return status == SQLITE_DONE || database_failed(sqlite3_db_handle(select), error);
}

static bool load(struct store *store, store_visitor *visit, void *context, GError **error)
{
	struct sqlite_store *self = (struct sqlite_store *)store;
	bool loaded = true;

	for (enum record_kind kind = RECORD_SERVER; loaded && kind < RECORD_KINDS; kind++) {
		g_autofree char *sql = select_sql(kind);
		sqlite3_stmt *select = NULL;

		loaded = database_prepare(self->database, sql, &select, error) &&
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

/* A failed checkpoint loses nothing: the pages stay in the write-ahead log. */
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

static bool starts_with_leases(const struct change *changes, size_t count)
{
	for (size_t i = 0; i < LEASES_AT_ONCE; i++)
		if (i == count || changes[i].kind != RECORD_LEASE || changes[i].erase)
			return false;
	return true;
}

/* Stops at the first error: the transaction may be gone, and the rest would commit singly. */
static bool apply(struct sqlite_store *self, const struct change *changes, size_t count,
                  GError **error)
{
	for (int rows; count > 0; changes += rows, count -= rows) {
		sqlite3_stmt *statement =
			(changes->erase ? self->erase : self->write)[changes->kind];

		rows = 1;
		if (starts_with_leases(changes, count)) {
			statement = self->write_leases;
			rows = LEASES_AT_ONCE;
		}
		for (int row = 0; row < rows; row++)
			if (!bind_change(statement, row, &changes[row], self->details[row]))
				return database_failed(self->database, error);
		if (!database_run(statement, error))
			return false;
	}
	return true;
}

/* Ends the open transaction. */
static enum commit_outcome conclude(struct sqlite_store *self, GError **error)
{
	struct history history = {self->history.commits + 1, self->cluster_version};

	sqlite3_bind_int64(self->write_history, 1, history.commits);
	sqlite3_bind_int64(self->write_history, 2, history.cluster_version);
	if (!database_run(self->write_history, error))
		return COMMIT_NOT_STORED;
	/* A commit whose sync failed may yet be found whole in the log after a crash. */
	if (!database_run(self->commit, error))
		return COMMIT_UNKNOWN;
	self->history = history;
	if (self->witness >= 0)
		witness_write(self->witness, history.commits);
	return COMMIT_STORED;
}

static enum commit_outcome transact(struct sqlite_store *self, const struct change *changes,
                                    size_t count, GError **error)
{
	if (self->is_tentative || count == 0)
		return apply(self, changes, count, error) ? COMMIT_STORED : COMMIT_NOT_STORED;
	if (!database_run(self->begin, error) || !apply(self, changes, count, error))
		return COMMIT_NOT_STORED;
	return conclude(self, error);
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
	sqlite3_finalize(self->write_leases);
	sqlite3_finalize(self->write_history);
	for (int kind = 0; kind < RECORD_KINDS; kind++) {
		sqlite3_finalize(self->write[kind]);
		sqlite3_finalize(self->erase[kind]);
	}
	sqlite3_close(self->database);
	if (self->witness >= 0)
		close(self->witness);
	for (int row = 0; row < LEASES_AT_ONCE; row++)
		g_byte_array_unref(self->details[row]);
	g_free(self->path);
	g_free(self);
}

/* The file holds keys. SQLite would make it readable by all, and gives its log the same mode. */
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
	/* The cache is 2 MiB. More would only repeat what the kernel has cached. */
	static const char pragmas[] = "PRAGMA journal_mode = WAL;"
				      "PRAGMA synchronous = FULL;"
				      "PRAGMA journal_size_limit = 67108864;"
				      "PRAGMA cache_size = -2048;";
	int flags = SQLITE_OPEN_READWRITE | SQLITE_OPEN_NOMUTEX;
	int format;

	if (sqlite3_open_v2(self->path, &self->database, flags, NULL) != SQLITE_OK)
		return database_failed(self->database, error);
	sqlite3_busy_timeout(self->database, 250);

	/* Closing would checkpoint, and so write to a file that may turn out not to be ours. */
	sqlite3_db_config(self->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	if (!schema_identify(self->database, &format, error))
		return false;
	sqlite3_db_config(self->database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 0, NULL);

	self->had_no_history = format < FORMAT_OF_HISTORY;
	sqlite3_wal_hook(self->database, note_log_size, self);
	return database_execute(self->database, pragmas, error) &&
	       (!self->is_tentative ||
	        database_execute(self->database, "BEGIN IMMEDIATE", error)) &&
	       schema_upgrade(self->database, format, error);
}

static bool prepare_statements(struct sqlite_store *self, GError **error)
{
	for (enum record_kind kind = RECORD_SERVER; kind < RECORD_KINDS; kind++) {
		g_autofree char *write = write_sql(kind, 1);
		g_autofree char *erase = erase_sql(kind);

		if (!database_prepare(self->database, write, &self->write[kind], error) ||
		    !database_prepare(self->database, erase, &self->erase[kind], error))
			return false;
	}

	g_autofree char *write_leases = write_sql(RECORD_LEASE, LEASES_AT_ONCE);

	return database_read_history(self->database, &self->history, error) &&
	       database_prepare(self->database,
	                        "UPDATE history SET commits = ?, cluster_version = ?",
	                        &self->write_history, error) &&
	       database_prepare(self->database, write_leases, &self->write_leases, error) &&
	       database_prepare(self->database, "BEGIN IMMEDIATE", &self->begin, error) &&
	       database_prepare(self->database, "COMMIT", &self->commit, error);
}

static struct sqlite_store *create(const char *path)
{
	static const struct store_operations operations = {load, commit, close_store};
	struct sqlite_store *self = g_new0(struct sqlite_store, 1);

	self->store.operations = &operations;
	self->path = g_strdup(path);
	self->witness = -1;
	for (int row = 0; row < LEASES_AT_ONCE; row++)
		self->details[row] = g_byte_array_new();
	return self;
}

struct store *sqlite_store_copy(const char *path, bool is_whole, GError **error)
{
	struct sqlite_store *self = create(path);
	int format;

	if ((sqlite3_open(":memory:", &self->database) == SQLITE_OK ||
	     database_failed(self->database, error)) &&
	    database_copy(path, self->database, &format, is_whole ? NULL : &self->store.lacks_bulk,
	                  error) &&
	    schema_upgrade(self->database, format, error) && prepare_statements(self, error)) {
		if (format <= FORMAT_OF_VERSION_1)
			self->history.cluster_version = 1;
		return &self->store;
	}
	g_prefix_error(error, "%s: ", path);
	close_store(&self->store);
	return NULL;
}

struct store *sqlite_store_adopt(sqlite3 *database, const char *path, unsigned cluster_version,
                                 GError **error)
{
	struct sqlite_store *self = create(path);

	self->database = database;
	self->is_tentative = true;
	self->cluster_version = cluster_version;
	if (database_execute(database, "BEGIN", error) && schema_upgrade(database, 0, error) &&
	    prepare_statements(self, error))
		return &self->store;
	close_store(&self->store);
	return NULL;
}

static struct store *open_store(const char *path, bool is_tentative, GError **error)
{
	struct sqlite_store *self = create(path);

	self->is_tentative = is_tentative;
	self->witness = witness_open(path, error);
	if (self->witness < 0 || !create_privately(path, error) || !open_database(self, error) ||
	    !prepare_statements(self, error)) {
		g_prefix_error(error, "%s: ", path);
		close_store(&self->store);
		return NULL;
	}
	/* The file itself must show that it counts its commits, or its log would not be missed. */
	if (!is_tentative)
		checkpoint(self);
	return &self->store;
}

struct store *sqlite_store_open(const char *path, GError **error)
{
	return open_store(path, false, error);
}

struct store *sqlite_store_open_tentative(const char *path, GError **error)
{
	return open_store(path, true, error);
}

bool sqlite_store_confirm(struct store *store, GError **error)
{
	struct sqlite_store *self = (struct sqlite_store *)store;

	assert(self->is_tentative);
	self->is_tentative = false;
	if (conclude(self, error) != COMMIT_STORED) {
		g_prefix_error(error, "cannot commit: %s: ", self->path);
		return false;
	}
	if (self->had_no_history)
		checkpoint(self);
	return true;
}

struct filling {
	struct sqlite_store *target;
	size_t count;
};

static bool add_record(void *context, const struct change *record, GError **error)
{
	struct filling *filling = context;
	bool added = apply(filling->target, record, 1, error);

	if (!added)
		g_prefix_error(error, "%s: ", filling->target->path);
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	filling->count++;
	return added;
}

bool sqlite_store_fill(struct store *store, struct store *source, size_t *count, GError **error)
{
	struct filling filling = {(struct sqlite_store *)store, 0};

	assert(filling.target->is_tentative);

	bool filled = store_load(source, add_record, &filling, error);

	*count = filling.count;
	return filled;
}

unsigned sqlite_store_cluster_version(const struct store *store)
{
	return ((const struct sqlite_store *)store)->history.cluster_version;
}

bool sqlite_store_take_back(struct store *store, GError **error)
{
	struct sqlite_store *self = (struct sqlite_store *)store;
	struct history found;

	if (!database_read_history(self->database, &found, error)) {
		g_prefix_error(error, "%s: ", self->path);
		return false;
	}
	if (found.commits != self->history.commits)
		return refuse(error, PROBLEM_CONFLICT, "another process has committed to %s",
		              self->path);
	/* A migration that was rolled back may have filled the disk. */
	sqlite3_wal_checkpoint_v2(self->database, NULL, SQLITE_CHECKPOINT_TRUNCATE, NULL, NULL);
	return true;
}
