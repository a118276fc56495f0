#include "tests/sched/store/store_contract.h"

#include <glib/gstdio.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>

#include "sched/store/sqlite/sqlite_store.h"

static struct store *open_file(const struct store_fixture *fixture, GError **error)
{
	return sqlite_store_open(fixture->place, error);
}

static void limit_file_size(const struct store_fixture *fixture G_GNUC_UNUSED, bool on)
{
	struct rlimit limit;

	signal(SIGXFSZ, SIG_IGN);
	assert_int_equal(getrlimit(RLIMIT_FSIZE, &limit), 0);
	limit.rlim_cur = on ? 1 << 20 : limit.rlim_max;
	assert_int_equal(setrlimit(RLIMIT_FSIZE, &limit), 0);
}

static int make_folder(void **state)
{
	struct store_fixture *fixture = g_new(struct store_fixture, 1);
	g_autofree char *folder = g_dir_make_tmp("muster-store-XXXXXX", NULL);

	*fixture = (struct store_fixture){open_file, limit_file_size,
	                                  g_build_filename(folder, "muster.db", NULL)};
	*state = fixture;
	return folder == NULL;
}

static int remove_folder(void **state)
{
	static const char *const suffixes[] = {"", "-wal", "-shm"};
	g_autofree struct store_fixture *fixture = *state;
	g_autofree char *folder = g_path_get_dirname(fixture->place);

	for (size_t i = 0; i < G_N_ELEMENTS(suffixes); i++) {
		g_autofree char *path = g_strconcat(fixture->place, suffixes[i], NULL);

		g_unlink(path);
	}
	g_free(fixture->place);
	return g_rmdir(folder);
}

/* Leaves its changes in the log, as a crash would. */
static void run_sql(const struct store_fixture *fixture, const char *sql)
{
	sqlite3 *database;

	assert_int_equal(sqlite3_open(fixture->place, &database), SQLITE_OK);
	sqlite3_db_config(database, SQLITE_DBCONFIG_NO_CKPT_ON_CLOSE, 1, NULL);
	assert_int_equal(sqlite3_exec(database, sql, NULL, NULL, NULL), SQLITE_OK);
	sqlite3_close(database);
}

static char *read_file(const char *path, size_t *size)
{
	char *contents = NULL;

	assert_true(g_file_get_contents(path, &contents, size, NULL));
	return contents;
}

static void assert_refused_untouched(const struct store_fixture *fixture, const char *why)
{
	size_t size_before;
	size_t size_after;
	g_autofree char *before = read_file(fixture->place, &size_before);
	g_autoptr(GError) error = NULL;

	assert_null(open_file(fixture, &error));
	assert_non_null(strstr(error->message, fixture->place));
	assert_non_null(strstr(error->message, why));

	g_autofree char *after = read_file(fixture->place, &size_after);

	assert_int_equal(size_after, size_before);
	assert_memory_equal(after, before, size_before);
}

/* Each format's fixture has what it adds to the one before. */
static void write_format(const struct store_fixture *fixture, int format)
{
	for (int step = 1; step <= format; step++) {
		g_autofree char *path =
			g_strdup_printf(STORE_FIXTURES "/sqlite/format-%d.sql", step);
		g_autofree char *sql = read_file(path, NULL);

		run_sql(fixture, sql);
	}
}

static void format_1_still_opens(void **state)
{
	write_format(*state, 1);

	struct store *store = open_file(*state, NULL);

	assert_non_null(store);
	assert_holds_samples(store);
	commit_samples(store);
	assert_holds_samples(store);
	store_close(store);
}

static bool keep_revoked(void *device, const struct change *record, GError **error G_GNUC_UNUSED)
{
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	if (record->kind == RECORD_REVOCATION)
		*(struct device_id *)device = record->revocation->device;
	return true;
}

static void format_2_still_opens(void **state)
{
	struct change erasure = {RECORD_REVOCATION, .erase = true};

	write_format(*state, 2);

	struct store *store = open_file(*state, NULL);

	assert_true(store_load(store, keep_revoked, &erasure.key.device, NULL));
	assert_int_equal(erasure.key.device.bytes[15], 0xff);
	assert_int_equal(store_commit(store, &erasure, 1, NULL), COMMIT_STORED);
	assert_holds_samples(store);
	store_close(store);
}

static void format_3_still_opens(void **state)
{
	write_format(*state, 3);

	struct store *store = open_file(*state, NULL);

	assert_keys(store, "server job:4294967295 round:4294967295.21=22 lease:1099511627776 "
	                   "lease:1099511627777 attributes:1<1099511627777=ram");
	store_close(store);
}

static void newer_format_is_refused(void **state)
{
	store_close(open_file(*state, NULL));
	run_sql(*state, "PRAGMA user_version = 1000");
	assert_refused_untouched(*state, "format 1000");
}

static void foreign_database_is_refused(void **state)
{
	run_sql(*state, "CREATE TABLE recipes (name)");
	assert_refused_untouched(*state, "not a muster database");
	run_sql(*state, "PRAGMA user_version = 1");
	assert_refused_untouched(*state, "not a muster database");
}

static void other_file_is_refused(void **state)
{
	const struct store_fixture *fixture = *state;

	assert_true(g_file_set_contents(fixture->place, "Dear diary, today I", -1, NULL));
	assert_refused_untouched(fixture, "not a database");
}

static bool ignore_record(void *context G_GNUC_UNUSED, const struct change *record,
                          GError **error G_GNUC_UNUSED)
{
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return true;
}

/* Each damage is met before the one above it, so they can pile up in one file. */
static void damaged_row_is_named(void **state)
{
	static const char *const damages[][2] = {
		{"UPDATE leases SET attributes = zeroblob(800)", "leases.attributes"},
		{"UPDATE leases SET state = 9", "leases.state is damaged where serial is 10995"},
		{"UPDATE leases SET turn = 65536", "leases.turn"},
		{"UPDATE leases SET device = x'00'", "leases.device"},
		{"UPDATE rounds SET number = -1", "rounds.number"},
		{"UPDATE jobs SET spec = '{\"name\": \"a\"}'", "demand"},
		{"UPDATE jobs SET spec = '{'", "jobs.spec"},
		{"UPDATE server SET attributes = 'a b'", "server.attributes"},
	};

	write_format(*state, 1);
	for (size_t i = 0; i < G_N_ELEMENTS(damages); i++) {
		g_autoptr(GError) error = NULL;

		run_sql(*state, damages[i][0]);

		struct store *store = open_file(*state, NULL);

		assert_false(store_load(store, ignore_record, NULL, &error));
		assert_non_null(strstr(error->message, damages[i][1]));
		store_close(store);
	}
}

static void log_does_not_grow_for_ever(void **state)
{
	const struct store_fixture *fixture = *state;
	g_autofree char *log = g_strconcat(fixture->place, "-wal", NULL);
	struct store *store = open_file(fixture, NULL);
	struct lease_record leases[500] = {0};
	struct change changes[G_N_ELEMENTS(leases)];
	GStatBuf status;

	for (size_t serial = 0; serial < 300 * G_N_ELEMENTS(leases); serial++) {
		size_t i = serial % G_N_ELEMENTS(leases);

		leases[i].token.serial = serial + 1;
		changes[i] = (struct change){RECORD_LEASE, .lease = &leases[i]};
		if (i == G_N_ELEMENTS(leases) - 1)
			assert_int_equal(store_commit(store, changes, i + 1, NULL), COMMIT_STORED);
	}
	assert_int_equal(g_stat(log, &status), 0);
	assert_in_range(status.st_size, 1, 5 << 20);
	store_close(store);
}

#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_CONTRACT(IN_A_FOLDER),
		IN_A_FOLDER(format_1_still_opens),
		IN_A_FOLDER(format_2_still_opens),
		IN_A_FOLDER(format_3_still_opens),
		IN_A_FOLDER(newer_format_is_refused),
		IN_A_FOLDER(foreign_database_is_refused),
		IN_A_FOLDER(other_file_is_refused),
		IN_A_FOLDER(damaged_row_is_named),
		IN_A_FOLDER(log_does_not_grow_for_ever),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
