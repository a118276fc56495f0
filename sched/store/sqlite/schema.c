/* The migrations, and the check that a file is muster's and not of a newer format. */
#include "sched/store/sqlite/schema.h"

#include "sched/store/codec.h"
#include "shm/base/invariant.h"

/* "MSTR" in ASCII. It marks the file as muster's. */
#define APPLICATION_ID 0x4d535452

/*
 * Step n takes a file from format n to n + 1, so a new file goes through them all. Once released,
 * a step never changes: add another, and a fixture of the new format to the tests.
 */
static const char *const migrations[] = {
	"CREATE TABLE server (\n"
	"  only_row INTEGER PRIMARY KEY CHECK (only_row = 1),\n"
	"  clock INTEGER NOT NULL, next_job INTEGER NOT NULL, next_lease INTEGER NOT NULL,\n"
	"  lease_key BLOB NOT NULL, ticket_key_number INTEGER NOT NULL,\n"
	"  ticket_key_since INTEGER NOT NULL, ticket_keys BLOB NOT NULL,\n"
	"  attributes TEXT NOT NULL\n"
	") STRICT;"

	"CREATE TABLE jobs (\n"
	"  id INTEGER PRIMARY KEY, spec TEXT NOT NULL, proof_key BLOB NOT NULL,\n"
	"  registered INTEGER NOT NULL, finished INTEGER NOT NULL,\n"
	"  rounds_opened INTEGER NOT NULL, rounds_done INTEGER NOT NULL,\n"
	"  allocated_total INTEGER NOT NULL, waited INTEGER NOT NULL\n"
	") STRICT;"

	"CREATE TABLE rounds (\n"
	"  job INTEGER NOT NULL, number INTEGER NOT NULL, state INTEGER NOT NULL,\n"
	"  failure INTEGER NOT NULL, demand INTEGER NOT NULL, sealed INTEGER NOT NULL,\n"
	"  opened INTEGER NOT NULL, quorum_met INTEGER NOT NULL, filled INTEGER NOT NULL,\n"
	"  closed INTEGER NOT NULL, allocated INTEGER NOT NULL, reported INTEGER NOT NULL,\n"
	"  confirmed INTEGER NOT NULL,\n"
	"  PRIMARY KEY (job, number)\n"
	") STRICT, WITHOUT ROWID;"

	"CREATE TABLE leases (\n"
	"  serial INTEGER PRIMARY KEY, secret INTEGER NOT NULL, device BLOB NOT NULL,\n"
	"  address BLOB NOT NULL, job INTEGER NOT NULL, round INTEGER NOT NULL,\n"
	"  seat INTEGER NOT NULL, attempt INTEGER NOT NULL, turn INTEGER NOT NULL,\n"
	"  state INTEGER NOT NULL, reason INTEGER NOT NULL, confirmed INTEGER NOT NULL,\n"
	"  accepted INTEGER NOT NULL, started INTEGER NOT NULL, ended INTEGER NOT NULL,\n"
	"  took_ms INTEGER NOT NULL, speed REAL NOT NULL, attributes BLOB NOT NULL\n"
	") STRICT;",

	"CREATE TABLE revocations (device BLOB PRIMARY KEY) STRICT, WITHOUT ROWID;",

	/* From this format on, a closed round may also have leases that are stored as live. */
	"CREATE TABLE attribute_lists (\n"
	"  number INTEGER PRIMARY KEY, end_serial INTEGER NOT NULL, attributes TEXT NOT NULL\n"
	") STRICT;"

	"ALTER TABLE leases RENAME TO old_leases;"
	"CREATE TABLE leases (serial INTEGER PRIMARY KEY, details BLOB NOT NULL) STRICT;"
	"INSERT INTO leases SELECT serial, pack(secret, device, address, job, round, seat, attempt,"
	"  turn, state, reason, confirmed, accepted, started, ended, took_ms, speed,"
	"  length(attributes) / 8, attributes) FROM old_leases;"
	"DROP TABLE old_leases;",

	/* From this format on, a job may have keys that release 0.1.0 lacks. */
	"CREATE TABLE series (\n"
	"  id INTEGER PRIMARY KEY, tenant TEXT NOT NULL, name TEXT NOT NULL,\n"
	"  rounds INTEGER NOT NULL, deleted INTEGER NOT NULL\n"
	") STRICT;"

	"CREATE TABLE participants (id INTEGER PRIMARY KEY, details BLOB NOT NULL) STRICT;"
	"ALTER TABLE jobs ADD COLUMN series INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE rounds ADD COLUMN series_round INTEGER NOT NULL DEFAULT 0;"

	"ALTER TABLE jobs ADD paused INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE jobs ADD failures INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE jobs ADD deleted INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE jobs ADD forgotten INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE rounds ADD seats INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE rounds ADD paused_for INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE rounds ADD COLUMN owner_confirmed INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE rounds ADD COLUMN failed INTEGER NOT NULL DEFAULT 0;"
	"ALTER TABLE rounds ADD COLUMN has_payloads INTEGER NOT NULL DEFAULT 0;"

	"CREATE TABLE briefings (\n"
	"  job INTEGER NOT NULL, round INTEGER NOT NULL, number INTEGER NOT NULL,\n"
	"  end_serial INTEGER NOT NULL, exec_timeout INTEGER NOT NULL,\n"
	"  heartbeat_timeout INTEGER NOT NULL, endpoint BLOB NOT NULL, payload BLOB NOT NULL,\n"
	"  PRIMARY KEY (job, round, number)\n"
	") STRICT, WITHOUT ROWID;"

	"CREATE TABLE inputs (\n"
	"  job INTEGER NOT NULL, round INTEGER NOT NULL, number INTEGER NOT NULL,\n"
	"  bytes BLOB NOT NULL, PRIMARY KEY (job, round, number)\n"
	") STRICT;",

	"ALTER TABLE server ADD COLUMN last_audit INTEGER NOT NULL DEFAULT 0;"

	"CREATE TABLE audit (\n"
	"  id INTEGER PRIMARY KEY, clock INTEGER NOT NULL, time INTEGER NOT NULL,\n"
	"  actor INTEGER NOT NULL, subject_kind INTEGER NOT NULL, routine INTEGER NOT NULL,\n"
	"  token BLOB NOT NULL, action BLOB NOT NULL, tenant BLOB NOT NULL,\n"
	"  subject BLOB NOT NULL, details BLOB NOT NULL\n"
	") STRICT;",

	"CREATE TABLE history (\n"
	"  commits INTEGER NOT NULL, cluster_version INTEGER NOT NULL\n"
	") STRICT;"

	"INSERT INTO history VALUES (0, 0);",
};

#define NEWEST_FORMAT ((int)G_N_ELEMENTS(migrations))

bool database_failed(sqlite3 *database, GError **error)
{
	int code = sqlite3_errcode(database) & 0xff;
	int cause = sqlite3_system_errno(database);

	if (cause != 0 && (code == SQLITE_IOERR || code == SQLITE_CANTOPEN))
		return refuse(error, PROBLEM_FAILED, "%s (%s)", sqlite3_errmsg(database),
		              g_strerror(cause));
	return refuse(error, PROBLEM_FAILED, "%s", sqlite3_errmsg(database));
}

bool database_execute(sqlite3 *database, const char *sql, GError **error)
{
	return sqlite3_exec(database, sql, NULL, NULL, NULL) == SQLITE_OK ||
	       database_failed(database, error);
}

bool database_prepare(sqlite3 *database, const char *sql, sqlite3_stmt **statement, GError **error)
{
	return sqlite3_prepare_v2(database, sql, -1, statement, NULL) == SQLITE_OK ||
	       database_failed(database, error);
}

bool database_run(sqlite3_stmt *statement, GError **error)
{
	bool done = sqlite3_step(statement) == SQLITE_DONE ||
	            database_failed(sqlite3_db_handle(statement), error);

	sqlite3_reset(statement);
	return done;
}

bool database_query_number(sqlite3 *database, const char *sql, int *number, GError **error)
{
	sqlite3_stmt *query = NULL;

	if (!database_prepare(database, sql, &query, error))
		return false;

	bool found = sqlite3_step(query) == SQLITE_ROW;

	if (found)
		*number = sqlite3_column_int(query, 0);
	else
		database_failed(database, error);
	sqlite3_finalize(query);
	return found;
}

bool database_read_history(sqlite3 *database, struct history *history, GError **error)
{
	sqlite3_stmt *query = NULL;

	if (!database_prepare(database, "SELECT commits, cluster_version FROM history", &query,
	                      error))
		return false;

	int status = sqlite3_step(query);

	if (status == SQLITE_ROW)
		*history = (struct history){sqlite3_column_int64(query, 0),
		                            sqlite3_column_int(query, 1)};
	else if (status == SQLITE_DONE)
		refuse(error, PROBLEM_FAILED, "the table history is damaged: it has no row");
	else
		database_failed(database, error);
	sqlite3_finalize(query);
	return status == SQLITE_ROW;
}

bool schema_identify(sqlite3 *database, int *format, GError **error)
{
	int application;
	int objects;

	if (!database_query_number(database, "PRAGMA application_id", &application, error) ||
	    !database_query_number(database, "PRAGMA user_version", format, error) ||
	    !database_query_number(database, "SELECT count(*) FROM sqlite_schema", &objects, error))
		return false;
	if (application == 0 && *format == 0 && objects == 0)
		return true;
	if (application != APPLICATION_ID || *format < 1)
		return refuse(error, PROBLEM_FAILED,
		              "this is not a muster database; move it, or set `state` to another "
		              "folder");
	if (*format > NEWEST_FORMAT)
		return refuse(error, PROBLEM_FAILED,
		              "a newer muster wrote this file, in format %d; this one reads up to "
		              "format %d, so upgrade it",
		              *format, NEWEST_FORMAT);
	return true;
}

/* The SQL function pack(), which joins its arguments in the encodings of codec.h. */
static void pack(sqlite3_context *context, int count, sqlite3_value **values)
{
	struct codec codec = codec_writer(g_byte_array_sized_new(128));

	for (int i = 0; i < count; i++) {
		if (sqlite3_value_type(values[i]) == SQLITE_INTEGER)
			code_number(&codec, sqlite3_value_int64(values[i]), UINT64_MAX);
		else if (sqlite3_value_type(values[i]) == SQLITE_FLOAT)
			code_real(&codec, sqlite3_value_double(values[i]));
		else
			code_bytes(&codec, (void *)sqlite3_value_blob(values[i]),
			           sqlite3_value_bytes(values[i]));
	}
	sqlite3_result_blob64(context, codec.out->data, codec.out->len, SQLITE_TRANSIENT);
	g_byte_array_unref(codec.out);
}

bool schema_upgrade(sqlite3 *database, int format, GError **error)
{
	assert(format >= 0 && format <= NEWEST_FORMAT);
	if (format == NEWEST_FORMAT)
		return true;
	if (sqlite3_create_function(database, "pack", -1, SQLITE_UTF8 | SQLITE_DIRECTONLY, NULL,
	                            pack, NULL, NULL) != SQLITE_OK)
		return database_failed(database, error);

	g_autoptr(GString) script = g_string_new("SAVEPOINT upgrade;");

	for (int step = format; step < NEWEST_FORMAT; step++)
		g_string_append(script, migrations[step]);
	g_string_append_printf(
		script, "PRAGMA application_id = %d; PRAGMA user_version = %d; RELEASE upgrade",
		APPLICATION_ID, NEWEST_FORMAT);
	return database_execute(database, script->str, error);
}
