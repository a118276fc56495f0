/*
 * Stored records, from their bytes to a leader that runs on them. An input is a byte that chooses
 * the story and the store, a step, and then items. For etcd they are a chunk that follows those of
 * the steps before. For SQLite each is a row of a packed table, in the store of one fixed step.
 */
#include <glib/gstdio.h>
#include <sqlite3.h>

#include "sched/store/columns.h"
#include "sched/store/sqlite/sqlite_store.h"
#include "shm/table/entry.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/pair/mutation.h"
#include "tests/fuzz/pair/pair.h"

#define IN_SQLITE STORIES
#define SQLITE_STEP 10

#define STEPS_AFTER 4
#define DAY_MS (24 * 3600 * 1000)

static bool pack(void *out, const struct change *record, GError **error G_GNUC_UNUSED)
{
	pack_change(out, record);
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return true;
}

/* Returns the store's records as one chunk, or NULL. They must read and be written the same again.
 */
static GBytes *read_all(struct store *store)
{
	g_autoptr(GByteArray) first = g_byte_array_new();
	g_autoptr(GByteArray) second = g_byte_array_new();
	g_autoptr(GError) error = NULL;

	if (!store_load(store, pack, first, &error)) {
		REQUIRE(error != NULL);
		return NULL;
	}

	GBytes *chunk = g_bytes_new(first->data, first->len);
	struct log_store copy;

	log_store_init(&copy, 0, 0);
	REQUIRE(log_store_add(&copy, chunk) && store_load(&copy.store, pack, second, NULL));
	REQUIRE(first->len == second->len &&
	        (first->len == 0 || memcmp(first->data, second->data, first->len) == 0));
	log_store_free(&copy);
	return chunk;
}

static bool note_if_far_on(void *is_far_on, const struct change *record,
                           GError **error G_GNUC_UNUSED)
{
	*(bool *)is_far_on = record->server->clock > LEASE_TIME_MAX / 4 ||
	                     record->server->next_job > INT32_MAX ||
	                     record->server->next_lease > INT64_MAX / 2 ||
	                     record->server->last_audit > INT64_MAX;
	return false;
}

/* A store that is taken must serve a node, outlast its deadlines, and be taken again afterwards. */
static void run_on(unsigned story, struct store *store, unsigned first_step)
{
	struct pair *pair = pair_create(story);

	if (!pair_start_leader(pair, store)) {
		pair_destroy(pair);
		return;
	}
	pair_start_node(pair);
	for (unsigned step = first_step; step < first_step + STEPS_AFTER; step++) {
		pair_play(pair, step, NULL);
		REQUIRE(pair_node_serves(pair));
	}
	for (int days = 1; days <= 30; days *= 30) {
		pair_interrupt(pair, (int64_t)days * DAY_MS);
		pair_play(pair, 0, NULL);
	}
	pair_destroy(pair);

	/* One that began at the very end of a range may have run past it. */
	bool is_far_on = false;

	store_load(store, note_if_far_on, &is_far_on, NULL);
	REQUIRE(is_far_on || story_can_resume(story, store));
}

static struct {
	char *folder;
	struct store *store;
	sqlite3 *editor;
} file;

static void remove_file(void)
{
	g_autoptr(GDir) folder = g_dir_open(file.folder, 0, NULL);

	sqlite3_close(file.editor);
	store_close(file.store);
	for (const char *name; (name = g_dir_read_name(folder)) != NULL;) {
		g_autofree char *path = g_build_filename(file.folder, name, NULL);

		g_remove(path);
	}
	g_remove(file.folder);
}

static void edit(const char *sql)
{
	REQUIRE(sqlite3_exec(file.editor, sql, NULL, NULL, NULL) == SQLITE_OK);
}

static bool copy_to_file(void *unused G_GNUC_UNUSED, const struct change *record, GError **error)
{
	REQUIRE(store_commit(file.store, record, 1, error) == COMMIT_STORED);
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return true;
}

static void make_file(void)
{
	struct log_store log;

	file.folder = g_dir_make_tmp("muster-fuzz-XXXXXX", NULL);

	g_autofree char *path = g_build_filename(file.folder, "muster.db", NULL);

	REQUIRE((file.store = sqlite_store_open(path, NULL)) != NULL);
	log_store_init(&log, 0, SQLITE_STEP);
	REQUIRE(store_load(&log.store, copy_to_file, NULL, NULL));
	log_store_free(&log);
	REQUIRE(sqlite3_open(path, &file.editor) == SQLITE_OK && atexit(remove_file) == 0);
	edit("PRAGMA synchronous = OFF; CREATE TEMP TABLE real_leases AS SELECT * FROM leases;"
	     "CREATE TEMP TABLE real_participants AS SELECT * FROM participants");
}

/* A row is whether it is of participants, its key, and its `details`. */
static void write_rows(struct codec rows)
{
	if (file.store == NULL)
		make_file();
	edit("BEGIN; DELETE FROM leases; INSERT INTO leases SELECT * FROM real_leases;"
	     "DELETE FROM participants; INSERT INTO participants SELECT * FROM real_participants");
	while (codec_has_more(&rows)) {
		const char *sql = code_number(&rows, 0, 1)
		                          ? "REPLACE INTO participants VALUES (?, ?)"
		                          : "REPLACE INTO leases VALUES (?, ?)";
		uint64_t key = code_number(&rows, 0, UINT64_MAX);
		struct span details = code_span(&rows, (struct span){0});
		sqlite3_stmt *replace;

		REQUIRE(sqlite3_prepare_v2(file.editor, sql, -1, &replace, NULL) == SQLITE_OK);
		sqlite3_bind_int64(replace, 1, (int64_t)key);
		sqlite3_bind_blob64(replace, 2, details.bytes, details.size, SQLITE_STATIC);
		REQUIRE(sqlite3_step(replace) == SQLITE_DONE);
		sqlite3_finalize(replace);
	}
	edit("COMMIT");
}

void fuzz_try(const uint8_t *data, size_t size)
{
	if (size < 2)
		return;

	bool in_sqlite = data[0] & IN_SQLITE;
	unsigned story = in_sqlite ? 0 : data[0] % STORIES;
	unsigned step = in_sqlite ? SQLITE_STEP : data[1] % STORY_STEPS;
	g_autoptr(GBytes) input = g_bytes_new(data + 2, size - 2);
	g_autoptr(GBytes) records = NULL;
	struct log_store log;

	log_store_init(&log, story, in_sqlite ? 0 : step);
	if (in_sqlite) {
		write_rows(codec_reader(data + 2, size - 2));
		records = read_all(file.store);
		REQUIRE(records == NULL || log_store_add(&log, records));
	} else if (log_store_add(&log, input)) {
		records = read_all(&log.store);
	}
	if (records != NULL)
		run_on(story, &log.store, step);
	log_store_free(&log);
}

struct mutation {
	GRand *random;
	GByteArray *out;
};

static bool change_field(void *context, const struct change *record, GError **error G_GNUC_UNUSED)
{
	const struct mutation *mutation = context;
	const struct table *table = &record_tables[record->kind];
	const struct column *column =
		&table->columns[g_rand_int_range(mutation->random, 0, table->column_count)];
	struct row *row = (struct row *)record->server;
	uint8_t *field = (uint8_t *)row + column->offset;

	if (column->type == COLUMN_INTEGER)
		while (!column_set_integer(
			column, row, odd_number(mutation->random, column_integer(column, row)),
			NULL))
			continue;
	else if (column->type == COLUMN_REAL)
		memcpy(field, &(double){odd_real(mutation->random)}, sizeof(double));
	else if (column->type == COLUMN_VALUES)
		row->values[0] = odd_real(mutation->random);
	else if (column->type == COLUMN_BYTES)
		field[column->size - 1] = g_rand_int(mutation->random) % 16;
	else if (column->type == COLUMN_BLOB)
		column_blob(column, row)->size /= 2;
	else if (column->type == COLUMN_PARTICIPANTS)
		LLVMFuzzerMutate(field, sizeof(struct participant), sizeof(struct participant));
	return pack(mutation->out, record, NULL);
}

/* Changes a field of some items, or makes erasures of them. */
size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t most, unsigned seed)
{
	g_autoptr(GRand) random = g_rand_new_with_seed(seed);
	g_autoptr(GByteArray) out = g_byte_array_new();

	if (size < 3 || (data[0] & IN_SQLITE) != 0 || g_rand_int(random) % 4 == 0)
		return LLVMFuzzerMutate(data, size, most);
	g_byte_array_append(out, data, 2);
	for (struct codec codec = codec_reader(data + 2, size - 2); codec_has_more(&codec);) {
		struct item item = code_item(&codec, (struct item){0});
		bool changes = g_rand_int(random) % (size - 2) < 2 * item.value.size;

		if (changes && g_rand_int(random) % 16 == 0)
			item.value.size = 0;
		else if (changes &&
		         visit_item(item, change_field, &(struct mutation){random, out}, NULL))
			continue;
		code_item((struct codec[]){codec_writer(out)}, item);
	}
	if (out->len > most || (out->len == size && memcmp(data, out->data, size) == 0))
		return LLVMFuzzerMutate(data, size, most);
	memcpy(data, out->data, out->len);
	return out->len;
}

static bool seed_row(void *unused G_GNUC_UNUSED, const struct change *record,
                     GError **error G_GNUC_UNUSED)
{
	const struct table *table = &record_tables[record->kind];
	g_autoptr(GByteArray) details = g_byte_array_new();
	g_autoptr(GByteArray) row = g_byte_array_new();
	struct codec codec = codec_writer(details);

	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	if (!table->is_packed)
		return true;
	columns_pack(table, 1, record->server, &codec);
	codec = codec_writer(row);
	code_number(&codec, record->kind == RECORD_PARTICIPANTS, 1);
	code_number(&codec, column_integer(&table->columns[0], record->server), UINT64_MAX);
	code_span(&codec, (struct span){details->data, details->len});

	g_autoptr(GBytes) bytes = g_bytes_new(row->data, row->len);

	story_seed(IN_SQLITE, 0, bytes);
	return true;
}

/* An item by itself is written over the whole commit that it came in, so it fits the rest. */
static void seed_items(unsigned story, unsigned step, GBytes *chunk)
{
	const uint8_t *bytes = g_bytes_get_data(chunk, NULL);
	unsigned kinds = 0;

	for (struct codec codec =
	             codec_reader(bytes ?: (const uint8_t *)"", g_bytes_get_size(chunk));
	     codec_has_more(&codec);) {
		const uint8_t *start = codec.at;
		struct span key = code_item(&codec, (struct item){0}).key;

		REQUIRE(key.bytes != NULL);

		unsigned kind = 1U << key.bytes[0];
		g_autoptr(GBytes) item = g_bytes_new(start, codec.at - start);

		if ((kinds & kind) == 0)
			story_seed(story, step + 1, item);
		kinds |= kind;
	}
}

void fuzz_write_seeds(void)
{
	struct log_store log;

	for (unsigned story = 0; story < STORIES; story++) {
		for (unsigned step = 0; step + 1 < STORY_STEPS; step++) {
			GBytes *chunk = story_recording(story)->committed[step];

			if (story == 0 || step % 4 == 0)
				seed_items(story, step, chunk);
			if (step % 4 == 1)
				story_seed(story, step, chunk);
		}
	}
	log_store_init(&log, 0, SQLITE_STEP);
	REQUIRE(store_load(&log.store, seed_row, NULL, NULL));
	log_store_free(&log);
}
