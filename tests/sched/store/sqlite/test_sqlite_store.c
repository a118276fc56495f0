#include "tests/sched/store/store_contract.h"

#include <glib/gstdio.h>
#include <signal.h>
#include <sqlite3.h>
#include <sys/resource.h>
#include <sys/statvfs.h>
#include <unistd.h>

#include "sched/store/sqlite/sqlite_store.h"
#include "sched/store/state_folder.h"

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

static const char *const store_files[] = {"muster.db", "muster.db-wal", "muster.db-shm",
                                          STATE_WITNESS};

enum {
	DATABASE,
	LOG,
	INDEX,
	WITNESS,
	STORE_FILES
};

static char *beside(const struct store_fixture *fixture, const char *name)
{
	g_autofree char *folder = g_path_get_dirname(fixture->place);

	return g_build_filename(folder, name, NULL);
}

static void remove_file(const struct store_fixture *fixture, const char *name)
{
	g_autofree char *path = beside(fixture, name);

	g_unlink(path);
}

static int remove_folder(void **state)
{
	g_autofree struct store_fixture *fixture = *state;
	g_autofree char *folder = g_path_get_dirname(fixture->place);

	for (size_t i = 0; i < STORE_FILES; i++)
		remove_file(fixture, store_files[i]);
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

/* Each format's fixture has what it changes in the one before. */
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

static bool count_running(void *count, const struct change *record, GError **error G_GNUC_UNUSED)
{
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	if (record->kind == RECORD_LEASE && record->lease->state == LEASE_RUNNING)
		++*(int *)count;
	return true;
}

/* Its only round is closed, and yet has a running lease. */
static void format_3_still_opens(void **state)
{
	struct change erasures[] = {
		{RECORD_LEASE, true, .key = {.serial = 1099511627777}},
		{RECORD_ATTRIBUTES, true, .key = {.number = 1}},
		{RECORD_REVOCATION, true,
	         .key = {.device = {{0x00, 0x11, 0x22, 0x33, 0x44, 0x55, 0x66, 0x77, 0x88, 0x99,
	                             0xaa, 0xbb, 0xcc, 0xdd, 0xee, 0xff}}}},
	};
	int running = 0;

	write_format(*state, 3);

	struct store *store = open_file(*state, NULL);

	assert_keys(store, "server job:4294967295 round:4294967295.21=22 lease:1099511627776 "
	                   "lease:1099511627777 attributes:1<1099511627777=ram");
	assert_true(store_load(store, count_running, &running, NULL));
	assert_int_equal(running, 1);
	assert_int_equal(store_commit(store, erasures, G_N_ELEMENTS(erasures), NULL),
	                 COMMIT_STORED);
	assert_holds_samples(store);
	store_close(store);
}

/* To a file of format 1 or 2. Their serials count from 1, and their fields follow from that. */
static void add_old_leases(const struct store_fixture *fixture, int count)
{
	g_autofree char *sql = g_strdup_printf(
		"WITH RECURSIVE numbers(n) AS"
		" (SELECT 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < %d)"
		" INSERT INTO leases SELECT n, -n, CAST(printf('%%016d', n) AS BLOB), address, job,"
		" round, n, attempt, turn, 1 + n %% 4, reason, confirmed, n << 20, started, ended,"
		" took_ms, n / 2.0, substr(attributes, 1, 8 * (n %% 4)) FROM leases, numbers;"
		"PRAGMA wal_checkpoint(TRUNCATE)",
		count);

	run_sql(fixture, sql);
}

static bool check_old_lease(void *context, const struct change *record,
                            GError **error G_GNUC_UNUSED)
{
	uint64_t *count = context;
	char device[sizeof(struct device_id) + 1];

	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	if (record->kind != RECORD_LEASE || record->lease->token.serial > UINT32_MAX)
		return true;

	const struct lease_record *lease = record->lease;
	uint64_t n = ++*count;

	g_snprintf(device, sizeof(device), "%016u", (unsigned)n);
	assert_memory_equal(&lease->device, device, sizeof(lease->device));
	assert_true(lease->token.serial == n && lease->token.secret == -n && lease->seat == n);
	assert_true(lease->state == 1 + n % 4 && lease->accepted == (int64_t)n << 20);
	assert_true(lease->speed == n / 2.0 && lease->value_count == n % 4);
	assert_true(lease->value_count < 3 || lease->values[2] == -0.25);
	return true;
}

/* The connection that was opened last, and the instructions that it has run, in hundreds. */
static sqlite3 *watched;
static uint64_t instructions;

static int count_instructions(void *unused G_GNUC_UNUSED)
{
	instructions++;
	return 0;
}

static int watch(sqlite3 *database, char **error G_GNUC_UNUSED, const void *api G_GNUC_UNUSED)
{
	watched = database;
	instructions = 0;
	sqlite3_progress_handler(database, 100, count_instructions, NULL);
	return SQLITE_OK;
}

static int watched_status(int what)
{
	int now;
	int most;

	assert_int_equal(sqlite3_db_status(watched, what, &now, &most, false), SQLITE_OK);
	return now;
}

struct work {
	uint64_t instructions;
	uint64_t pages; /* read or written */
};

/* Leaves the folder empty again. */
static struct work migrate_and_load(const struct store_fixture *fixture, int format, int leases)
{
	uint64_t count = 0;

	write_format(fixture, format);
	add_old_leases(fixture, leases);
	sqlite3_auto_extension((void (*)(void))watch);

	struct store *store = open_file(fixture, NULL);

	sqlite3_reset_auto_extension();
	assert_true(store_load(store, check_old_lease, &count, NULL));
	assert_int_equal(count, leases);
	assert_in_range(watched_status(SQLITE_DBSTATUS_CACHE_USED), 1, 3 << 20);

	struct work work = {instructions, watched_status(SQLITE_DBSTATUS_CACHE_MISS) +
	                                          watched_status(SQLITE_DBSTATUS_CACHE_WRITE)};

	store_close(store);
	assert_int_equal(g_unlink(fixture->place), 0);
	return work;
}

/* Even the smaller store is larger than the cache. */
static void a_large_store_migrates_whole_and_in_linear_work(void **state)
{
	for (int format = 1; format <= 2; format++) {
		struct work small = migrate_and_load(*state, format, 30000);
		struct work large = migrate_and_load(*state, format, 300000);

		assert_in_range(large.instructions, 8 * small.instructions,
		                12 * small.instructions);
		assert_in_range(large.pages, 8 * small.pages, 12 * small.pages);
	}
}

static void a_failed_migration_leaves_the_old_format(void **state)
{
	const struct store_fixture *fixture = *state;
	uint64_t count = 0;

	write_format(fixture, 2);
	add_old_leases(fixture, 20000);
	limit_file_size(fixture, true);

	struct store *store = open_file(fixture, NULL);

	limit_file_size(fixture, false);
	assert_null(store);
	run_sql(fixture, "SELECT seat FROM leases");
	store = open_file(fixture, NULL);
	assert_true(store_load(store, check_old_lease, &count, NULL));
	assert_int_equal(count, 20000);
	store_close(store);
}

static void a_tentative_store_changes_the_file_only_once_confirmed(void **state)
{
	const struct store_fixture *fixture = *state;

	write_format(fixture, 1);

	struct store *store = sqlite_store_open_tentative(fixture->place, NULL);

	assert_holds_samples(store);
	commit_samples(store);
	store_close(store);
	run_sql(fixture, "SELECT seat FROM leases");

	store = sqlite_store_open_tentative(fixture->place, NULL);
	assert_true(sqlite_store_confirm(store, NULL));
	commit_samples(store);
	store_close(store);
	run_sql(fixture, "SELECT details FROM leases");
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

/* Each damage is met before the one above it, so they can pile up in one file. The first is from
 * before the migration. */
static void damaged_row_is_named(void **state)
{
	static const char *const damages[][2] = {
		{"UPDATE leases SET attributes = zeroblob(31)", "leases.details"},
		{"UPDATE leases SET details = substr(details, 1, 80)", "leases.attributes"},
		{"UPDATE leases SET details = CAST(substr(details, 1, 53) || x'09' AS BLOB)",
	         "leases.state is damaged where serial is 1099511627776: 9 is out of range"},
		{"UPDATE leases SET details = CAST(substr(details, 1, 50) || x'808004' AS BLOB)",
	         "leases.turn is damaged where serial is 1099511627776: 65536 is out of range"},
		{"UPDATE leases SET details = substr(details, 1, 11)", "leases.device"},
		{"UPDATE leases SET details = x''", "leases.secret"},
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

static bool note_seat(void *seats, const struct change *record, GError **error G_GNUC_UNUSED)
{
	((uint32_t *)seats)[record->lease->token.serial] = record->lease->seat;
	return true;
}

/* The store writes a run of leases in groups. These runs have many lengths, and repeat keys. */
static void leases_in_runs_apply_in_order(void **state)
{
	struct store *store = open_file(*state, NULL);
	g_autoptr(GRand) random = g_rand_new_with_seed(1);
	struct lease_record leases[200];
	struct change changes[G_N_ELEMENTS(leases)];
	uint32_t expected[50] = {0};

	for (size_t count = 1; count <= G_N_ELEMENTS(leases); count += 5) {
		uint32_t found[G_N_ELEMENTS(expected)] = {0};

		for (size_t i = 0; i < count; i++) {
			uint64_t serial = g_rand_int_range(random, 0, G_N_ELEMENTS(expected));
			bool erases = g_rand_int_range(random, 0, 20) == 0;

			expected[serial] = erases ? 0 : 1000 * count + i;
			leases[i] = (struct lease_record){.token.serial = serial,
			                                  .seat = expected[serial]};
			changes[i] =
				erases ? (struct change){RECORD_LEASE, true, .key.serial = serial}
				       : (struct change){RECORD_LEASE, .lease = &leases[i]};
		}
		assert_int_equal(store_commit(store, changes, count, NULL), COMMIT_STORED);
		assert_true(store_load(store, note_seat, found, NULL));
		assert_memory_equal(found, expected, sizeof(found));
	}
	store_close(store);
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

static void commit_leases(struct store *store, uint64_t first, size_t count)
{
	g_autofree struct lease_record *leases = g_new0(struct lease_record, count);
	g_autofree struct change *changes = g_new(struct change, count);

	for (size_t i = 0; i < count; i++) {
		leases[i].token.serial = first + i;
		changes[i] = (struct change){RECORD_LEASE, .lease = &leases[i]};
	}
	assert_int_equal(store_commit(store, changes, count, NULL), COMMIT_STORED);
}

/* The other writes more than its cache holds, and so to the log. */
static void a_store_is_taken_back_unless_another_has_committed(void **state)
{
	const struct store_fixture *fixture = *state;
	g_autofree char *log = g_strconcat(fixture->place, "-wal", NULL);
	struct store *store = open_file(fixture, NULL);

	for (int confirms = 0; confirms <= 1; confirms++) {
		struct store *other = sqlite_store_open_tentative(fixture->place, NULL);
		g_autoptr(GError) error = NULL;
		GStatBuf status;

		commit_leases(other, 1, 100000);
		assert_true(!confirms || sqlite_store_confirm(other, NULL));
		store_close(other);
		assert_true(g_stat(log, &status) == 0 && status.st_size > 1 << 20);
		assert_int_equal(sqlite_store_take_back(store, &error), !confirms);
		assert_int_equal(g_error_matches(error, PROBLEM, PROBLEM_CONFLICT), confirms);
		assert_true(confirms || (g_stat(log, &status) == 0 && status.st_size == 0));
	}
	store_close(store);
}

#define FRAME_SIZE (24 + 4096)

struct image {
	char *bytes[STORE_FILES];
	size_t sizes[STORE_FILES];
};

static struct image take_image(const struct store_fixture *fixture)
{
	struct image image;

	for (int i = 0; i < STORE_FILES; i++) {
		g_autofree char *path = beside(fixture, store_files[i]);

		image.bytes[i] = read_file(path, &image.sizes[i]);
	}
	return image;
}

static void free_image(struct image *image)
{
	for (int i = 0; i < STORE_FILES; i++)
		g_free(image->bytes[i]);
}

/* Whether those files pass, if the log has `size` bytes and the one at `damaged` is wrong. */
static bool passes(const struct store_fixture *fixture, struct image image, size_t size,
                   size_t damaged)
{
	g_autofree char *log = g_memdup2(image.bytes[LOG], image.sizes[LOG]);

	if (damaged < size)
		log[damaged] ^= 1;
	image.bytes[LOG] = log;
	image.sizes[LOG] = size;
	for (int i = 0; i < STORE_FILES; i++) {
		g_autofree char *path = beside(fixture, store_files[i]);

		assert_true(g_file_set_contents_full(path, image.bytes[i], (gssize)image.sizes[i],
		                                     G_FILE_SET_CONTENTS_NONE, 0600, NULL));
	}
	return sqlite_store_check(fixture->place, true, NULL);
}

/* A power cut during the last commit leaves any part of it, and the unsynced files as of any time
 * before. Each witness alone, and the log alone, must tell that from a loss. */
static void a_torn_commit_passes_and_a_lost_one_does_not(void **state)
{
	/* This leaves no log, so that the next one ends where its file does. */
	store_close(open_file(*state, NULL));

	struct store *store = open_file(*state, NULL);

	for (int i = 0; i < 4; i++)
		commit_leases(store, 1 + 100 * i, 100);

	struct image before = take_image(*state);

	commit_leases(store, 1000, 200);

	struct image after = take_image(*state);
	struct image torn = before;
	size_t start = before.sizes[LOG];
	size_t end = after.sizes[LOG];

	store_close(store);
	assert_true(end >= start + 3 * FRAME_SIZE);
	torn.bytes[LOG] = after.bytes[LOG];
	torn.sizes[LOG] = end;

	struct image only_log = torn;
	struct image only_index = after;
	struct image only_witness = after;

	only_log.sizes[INDEX] = only_log.sizes[WITNESS] = 0;
	only_index.sizes[WITNESS] = only_witness.sizes[INDEX] = 0;
	assert_true(passes(*state, after, end, SIZE_MAX));
	assert_false(passes(*state, only_log, end, 17));
	/* These offsets are in each frame's salt and in its page. */
	for (size_t frame = 32; frame < end; frame += FRAME_SIZE) {
		for (size_t at = frame + 9; at < frame + FRAME_SIZE; at += 3000) {
			assert_int_equal(passes(*state, torn, end, at), at >= start);
			assert_int_equal(passes(*state, torn, at, SIZE_MAX), at >= start);
			if (at >= start || at < start - FRAME_SIZE)
				assert_int_equal(passes(*state, only_log, end, at), at >= start);
			assert_false(passes(*state, only_index, end, at));
			assert_false(passes(*state, only_witness, end, at));
		}
	}
	free_image(&before);
	free_image(&after);
}

/* Once the log is used again from its start, it ends in frames that no longer count. */
static void what_is_left_of_an_earlier_log_is_no_loss(void **state)
{
	struct store *store = open_file(*state, NULL);

	commit_leases(store, 1, 10);
	commit_leases(store, 1, 10);

	struct image early = take_image(*state);

	for (int i = 0; i < 40; i++)
		commit_leases(store, 1, 2000);

	struct image late = take_image(*state);
	struct image mixed = late;

	store_close(store);
	assert_memory_not_equal(early.bytes[LOG], late.bytes[LOG], 32);
	assert_true(passes(*state, late, late.sizes[LOG], SIZE_MAX));
	mixed.bytes[INDEX] = early.bytes[INDEX];
	mixed.bytes[WITNESS] = early.bytes[WITNESS];
	assert_true(passes(*state, mixed, late.sizes[LOG], SIZE_MAX));
	free_image(&early);
	free_image(&late);
}

/* A disk of `size` bytes that holds only the store's log, and a server that commits on it. */
static struct {
	char *log;
	uint64_t size;
	struct store *store;
	uint64_t grows_to;
} disk;

static uint64_t log_size(void)
{
	GStatBuf status;

	return disk.log != NULL && g_stat(disk.log, &status) == 0 ? status.st_size : 0;
}

/* It takes the place of the C library's. */
int statvfs(const char *restrict file G_GNUC_UNUSED, struct statvfs *restrict buf)
{
	*buf = (struct statvfs){.f_frsize = 1,
	                        .f_bavail = disk.log != NULL ? disk.size - log_size() : 1 << 30};
	return 0;
}

/* SQLite asks this about the backup's first INSERT, by when that holds off checkpoints. */
static int commit_meanwhile(void *unused G_GNUC_UNUSED, int action, const char *a G_GNUC_UNUSED,
                            const char *b G_GNUC_UNUSED, const char *c G_GNUC_UNUSED,
                            const char *d G_GNUC_UNUSED)
{
	while (action == SQLITE_INSERT && log_size() < disk.grows_to)
		commit_leases(disk.store, 1, 20000);
	return SQLITE_OK;
}

static int slow_down(sqlite3 *database, char **error G_GNUC_UNUSED, const void *api G_GNUC_UNUSED)
{
	return sqlite3_set_authorizer(database, commit_meanwhile, NULL);
}

static int back_up_while_log_grows(const struct store_fixture *fixture, uint64_t size,
                                   GError **error)
{
	disk.grows_to = size;
	sqlite3_auto_extension((void (*)(void))slow_down);

	int file = sqlite_backup(fixture->place, error);

	sqlite3_reset_auto_extension();
	return file;
}

static void a_backup_is_given_up_before_the_log_fills_the_disk(void **state)
{
	g_autofree char *log = beside(*state, "muster.db-wal");
	g_autoptr(GError) error = NULL;

	disk.log = log;
	disk.size = 72 << 20;
	disk.store = open_file(*state, NULL);
	commit_leases(disk.store, 1, 20000);
	assert_int_equal(back_up_while_log_grows(*state, 42 << 20, &error), -1);
	assert_non_null(strstr(error->message, "given up"));

	/* The log is used again from its start, and with room the same growth does no harm. */
	commit_leases(disk.store, 1, 20000);

	uint64_t size = log_size();

	for (int i = 0; i < 5; i++)
		commit_leases(disk.store, 1, 20000);
	assert_int_equal(log_size(), size);
	disk.size = 200 << 20;
	assert_int_equal(close(back_up_while_log_grows(*state, size + 1, NULL)), 0);
	store_close(disk.store);
	disk.log = NULL;
}

#define IN_A_FOLDER(test) cmocka_unit_test_setup_teardown(test, make_folder, remove_folder)

int main(void)
{
	const struct CMUnitTest tests[] = {
		STORE_CONTRACT(IN_A_FOLDER),
		IN_A_FOLDER(format_1_still_opens),
		IN_A_FOLDER(format_2_still_opens),
		IN_A_FOLDER(format_3_still_opens),
		IN_A_FOLDER(a_large_store_migrates_whole_and_in_linear_work),
		IN_A_FOLDER(a_failed_migration_leaves_the_old_format),
		IN_A_FOLDER(a_tentative_store_changes_the_file_only_once_confirmed),
		IN_A_FOLDER(a_store_is_taken_back_unless_another_has_committed),
		IN_A_FOLDER(newer_format_is_refused),
		IN_A_FOLDER(foreign_database_is_refused),
		IN_A_FOLDER(other_file_is_refused),
		IN_A_FOLDER(damaged_row_is_named),
		IN_A_FOLDER(leases_in_runs_apply_in_order),
		IN_A_FOLDER(log_does_not_grow_for_ever),
		IN_A_FOLDER(a_torn_commit_passes_and_a_lost_one_does_not),
		IN_A_FOLDER(what_is_left_of_an_earlier_log_is_no_loss),
		IN_A_FOLDER(a_backup_is_given_up_before_the_log_fills_the_disk),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
