/* Copies all records from one kind of store to the other, in one commit. */
#include "sched/cluster/membership/move.h"

#include <errno.h>
#include <glib/gstdio.h>

#include "sched/store/columns.h"
#include "sched/store/etcd/etcd_store.h"
#include "sched/store/sqlite/sqlite_store.h"

static void free_record(void *element)
{
	struct change *change = element;
	const struct table *table = &record_tables[change->kind];

	if (change->kind == RECORD_JOB)
		job_spec_free(change->job->spec);
	for (int i = 0; i < table->column_count; i++)
		if (table->columns[i].type == COLUMN_BLOB)
			g_free((void *)column_blob(&table->columns[i], change->server)->bytes);
	g_free((void *)change->server);
}

static void copy_blobs(const struct table *table, void *record)
{
	for (int i = 0; i < table->column_count; i++) {
		if (table->columns[i].type != COLUMN_BLOB)
			continue;

		struct blob *blob = column_blob(&table->columns[i], record);

		blob->bytes = g_memdup2(blob->bytes, blob->size);
	}
}

/* The record is good only during the call, so the change that is kept points to a copy. */
static bool add_record(void *context, const struct change *record, GError **error G_GNUC_UNUSED)
{
	GArray *changes = context;
	size_t size = record_size(record->kind);
	size_t values =
		record->kind == RECORD_LEASE ? record->lease->value_count * sizeof(double) : 0;
	void *copy = memcpy(g_malloc(size + values), record->server, size);

	if (record->kind == RECORD_LEASE)
		((struct lease_record *)copy)->values =
			memcpy((uint8_t *)copy + size, record->lease->values, values);
	copy_blobs(&record_tables[record->kind], copy);
	g_array_set_size(changes, changes->len + 1);
	g_array_index(changes, struct change, changes->len - 1) =
		(struct change){record->kind, .server = copy};

	return true;
}

/* A visitor that fails with `message` at any record but the server's own. */
static bool refuse_state(void *message, const struct change *record, GError **error)
{
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return record->kind == RECORD_SERVER ||
	       refuse(error, PROBLEM_CONFLICT, "%s", (char *)message);
}

/* It makes one commit, so that the target has all of it or none. */
static bool copy_records(struct store *source, const char *source_name, struct store *target,
                         const char *target_name, size_t *count, GError **error)
{
	g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(struct change));
	g_autofree char *occupied = g_strdup_printf(
		"%s has jobs of its own or an audit trail, which would be lost", target_name);

	g_array_set_clear_func(changes, free_record);
	if (!store_load(target, refuse_state, occupied, error) ||
	    !store_load(source, add_record, changes, error))
		return false;
	*count = changes->len;
	if (changes->len == 0)
		return refuse(error, PROBLEM_CONFLICT, "%s has nothing to move", source_name);
	return store_commit(target, (const void *)changes->data, changes->len, error) ==
	       COMMIT_STORED;
}

static struct store *open_cluster(const struct cluster_options *options, GError **error)
{
	g_autofree char *prefix = cluster_key(options, "");
	g_autofree char *leader = cluster_key(options, "leader");
	GError *failure = NULL;
	struct store *store =
		etcd_store_open(&options->etcd, prefix, (struct etcd_fence){leader, 0}, &failure);

	if (g_error_matches(failure, PROBLEM, PROBLEM_CONFLICT)) {
		refuse(error, PROBLEM_CONFLICT,
		       "the cluster %s has a leader; stop all its nodes first", options->name);
		g_error_free(failure);
	} else if (failure != NULL) {
		g_propagate_error(error, failure);
	}
	return store;
}

static bool copy_state(const char *database, const struct cluster_options *options, bool to_etcd,
                       size_t *count, GError **error)
{
	g_autofree char *name = g_strdup_printf("the cluster %s", options->name);
	struct store *cluster = open_cluster(options, error);
	struct store *file = cluster != NULL ? sqlite_store_open(database, error) : NULL;

	/* A single server writes whatever the newest format can hold. */
	if (file != NULL && to_etcd)
		etcd_store_raise_format(cluster, LOG_FORMAT);

	bool copied = file != NULL &&
	              (to_etcd ? copy_records(file, database, cluster, name, count, error)
	                       : copy_records(cluster, name, file, "the file", count, error));

	g_clear_pointer(&file, store_close);
	g_clear_pointer(&cluster, store_close);
	return copied;
}

bool move_to_etcd(const char *database, const struct cluster_options *options, size_t *count,
                  GError **error)
{
	g_autofree char *moved = g_strconcat(database, ".moved", NULL);

	if (!g_file_test(database, G_FILE_TEST_EXISTS))
		return refuse(error, PROBLEM_CONFLICT, "there is no %s to move", database);
	return copy_state(database, options, true, count, error) &&
	       (g_rename(database, moved) == 0 ||
	        refuse(error, PROBLEM_FAILED,
	               "the state is in etcd now, but %s cannot be renamed: %s", database,
	               g_strerror(errno)));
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

bool move_to_sqlite(const char *database, const struct cluster_options *options, size_t *count,
                    GError **error)
{
	return copy_state(database, options, false, count, error) && erase_cluster(options, error);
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
		return true;

	struct store *file = sqlite_store_open(database, error);
	bool is_empty = file != NULL && move_check_empty(file, error);

	g_clear_pointer(&file, store_close);
	return is_empty;
}
