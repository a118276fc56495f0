/* Copies all records from one kind of store to the other, in one commit. */
#include "sched/cluster/membership/move.h"

#include "sched/cluster/membership/history.h"
#include "sched/store/etcd/etcd_store.h"
#include "sched/store/etcd/packed_record.h"
#include "sched/store/sqlite/sqlite_store.h"

/* A visitor that fails with `message` at any record but the server's own. */
static bool refuse_state(void *message, const struct change *record, GError **error)
{
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return record->kind == RECORD_SERVER ||
	       refuse(error, PROBLEM_CONFLICT, "%s", (char *)message);
}

/* For a write that was fenced by there being no leader. Returns false. */
static bool blame_leader(const struct cluster_options *options, const GError *failure,
                         GError **error)
{
	if (g_error_matches(failure, PROBLEM, PROBLEM_CONFLICT))
		return refuse(error, PROBLEM_CONFLICT,
		              "the cluster %s has a leader; stop all its nodes first",
		              options->name);
	g_propagate_error(error, g_error_copy(failure));
	return false;
}

static bool check_cluster_is_empty(const struct cluster_options *options, const char *prefix,
                                   GError **error)
{
	g_autofree char *occupied =
		g_strdup_printf("the cluster %s has jobs of its own or an audit trail, which would "
	                        "be lost; add --replace to discard them",
	                        options->name);
	struct store *copy = etcd_store_copy(&options->etcd, prefix, false, &(bool){false}, error);
	bool is_empty = copy != NULL && store_load(copy, refuse_state, occupied, error) &&
	                (!copy->lacks_bulk || refuse(error, PROBLEM_CONFLICT, "%s", occupied));

	g_clear_pointer(&copy, store_close);
	return is_empty;
}

struct packing {
	GPtrArray *chunks;
	GByteArray *items; /* of the chunk that comes next */
	size_t count;
};

static void end_chunk(struct packing *packing)
{
	g_ptr_array_add(packing->chunks, g_bytes_new(packing->items->data, packing->items->len));
	g_byte_array_set_size(packing->items, 0);
}

static bool pack_record(void *context, const struct change *record, GError **error G_GNUC_UNUSED)
{
	struct packing *packing = context;

	if (packing->items->len >= LOG_CHUNK_BYTES)
		end_chunk(packing);
	pack_change(packing->items, record);
	packing->count++;
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return true;
}

/* One append adds the chunks and drops all others, so the old state may be unreadable. */
static bool replace_log(const struct cluster_options *options, const GPtrArray *chunks,
                        const struct move *move, GError **error)
{
	g_autofree char *prefix = cluster_key(options, "");
	g_autofree char *leader = cluster_key(options, "leader");
	g_autoptr(GError) failure = NULL;
	struct etcd_log log;

	etcd_log_init(&log, &options->etcd, prefix, (struct etcd_fence){leader, 0});
	log.is_discarded = move->replaces;

	bool replaced = (etcd_log_claim(&log, &failure) || blame_leader(options, failure, error)) &&
	                (move->replaces || check_cluster_is_empty(options, prefix, error)) &&
	                (!(move->replaces || move->is_restore) || history_mark(options, error));

	if (replaced) {
		log.format = move->version;
		/* The gap tells any reader of the old log that these chunks do not continue it. */
		log.next++;
		replaced = etcd_log_append(&log, chunks, log.next, &failure) ||
		           blame_leader(options, failure, error);
	}
	etcd_log_free(&log);
	return replaced;
}

/* Closes the file, which is NULL if it has failed to open. */
static bool copy_to_etcd(struct store *file, const char *path,
                         const struct cluster_options *options, struct move *move, GError **error)
{
	g_autoptr(GPtrArray) chunks = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	g_autoptr(GByteArray) items = g_byte_array_new();
	struct packing packing = {chunks, items, 0};

	if (file == NULL)
		return false;
	/* A single server writes whatever the newest format can hold. */
	move->version = sqlite_store_cluster_version(file) == 1 ? 1 : LOG_FORMAT;

	bool is_packed = store_load(file, pack_record, &packing, error);

	store_close(file);
	if (!is_packed)
		return false;
	move->count = packing.count;
	if (move->count == 0)
		return refuse(error, PROBLEM_CONFLICT, "%s has nothing to move", path);
	end_chunk(&packing);
	return replace_log(options, chunks, move, error);
}

bool move_backup_to_etcd(const char *backup, const struct cluster_options *options,
                         struct move *move, GError **error)
{
	move->is_restore = true;
	return copy_to_etcd(sqlite_store_copy(backup, true, error), backup, options, move, error);
}

bool move_to_etcd(const char *database, const struct cluster_options *options, struct move *move,
                  GError **error)
{
	g_autofree char *moved = g_strconcat(database, ".moved", NULL);

	if (!g_file_test(database, G_FILE_TEST_EXISTS))
		return refuse(error, PROBLEM_CONFLICT,
		              "there is no %s to move; name a backup with --from", database);
	/* Opening an emptied file would make a new store of it. */
	if (!sqlite_store_check(database, true, error) ||
	    !copy_to_etcd(sqlite_store_open_tentative(database, error), database, options, move,
	                  error))
		return false;
	if (sqlite_store_set_aside(database, moved, error))
		return true;
	g_prefix_error(error, "the state is in etcd now, but ");
	return false;
}

static bool erase_cluster(const struct cluster_options *options, GError **error)
{
	g_autofree char *prefix = cluster_key(options, "");
	g_autofree char *leader = cluster_key(options, "leader");
	g_autofree char *end = g_strdup(prefix);
	struct etcd *etcd = etcd_open(&options->etcd);

	end[strlen(end) - 1]++;

	json_t *request = json_pack("{s[o] s[o]}", "compare", etcd_if_created_at(leader, 0),
	                            "success", etcd_delete(prefix, end));
	json_auto_t *response = etcd_ask(etcd, "kv/txn", request, options->election_ttl, error);

	etcd_close(etcd);
	if (response != NULL && !etcd_succeeded(response))
		refuse(error, PROBLEM_CONFLICT, "one of its nodes has started");
	if (!etcd_succeeded(response))
		g_prefix_error(error, "the state is in SQLite now, but etcd has it as well: ");
	return etcd_succeeded(response);
}

static bool copy_to_sqlite(struct store *cluster, const char *database,
                           const struct cluster_options *options, struct move *move, GError **error)
{
	char occupied[] = "the file has jobs of its own or an audit trail, which would be lost";
	struct store *file = sqlite_store_open_tentative(database, error);
	bool copied =
		file != NULL && store_load(file, refuse_state, occupied, error) &&
		sqlite_store_fill(file, cluster, &move->count, error) &&
		(move->count > 0 || refuse(error, PROBLEM_CONFLICT,
	                                   "the cluster %s has nothing to move", options->name)) &&
		sqlite_store_confirm(file, error);

	g_clear_pointer(&file, store_close);
	return copied;
}

bool move_to_sqlite(const char *database, const struct cluster_options *options, struct move *move,
                    GError **error)
{
	g_autofree char *prefix = cluster_key(options, "");
	g_autofree char *leader = cluster_key(options, "leader");
	g_autoptr(GError) failure = NULL;
	struct store *cluster =
		etcd_store_open(&options->etcd, prefix, (struct etcd_fence){leader, 0}, &failure);

	if (cluster == NULL)
		return blame_leader(options, failure, error);

	bool copied = copy_to_sqlite(cluster, database, options, move, error);

	store_close(cluster);
	return copied && erase_cluster(options, error);
}

int move_back_up(const char *database, const struct cluster_options *options,
                 const _Atomic bool *gives_up, GError **error)
{
	g_autofree char *prefix = cluster_key(options, "");
	struct etcd_access access = options->etcd;

	access.gives_up = gives_up;

	struct store *copy = etcd_store_copy(&access, prefix, true, &(bool){false}, error);

	if (copy == NULL)
		return -1;

	int file = sqlite_backup_of(copy, etcd_store_format(copy), database, error);

	store_close(copy);
	return file;
}

bool move_check_empty(struct store *file, GError **error)
{
	char advice[] =
		"it has the jobs or the audit trail of a single server; bring them along with "
		"musterd --move-to etcd, or give this node another state folder";

	return store_load(file, refuse_state, advice, error);
}

bool move_check_done(const char *database, GError **error)
{
	if (!g_file_test(database, G_FILE_TEST_EXISTS))
		return sqlite_store_check(database, false, error);

	struct store *file = sqlite_store_open_tentative(database, error);
	bool is_empty = file != NULL && move_check_empty(file, error);
	g_autofree char *unused = g_strconcat(database, ".unused", NULL);

	g_clear_pointer(&file, store_close);
	/* A single server would otherwise start on it later, as if the cluster had never been. */
	return is_empty && sqlite_store_set_aside(database, unused, error);
}
