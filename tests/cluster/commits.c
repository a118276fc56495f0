/* Reads each commit from the model's keys as it takes effect, and enters it in the ledger. */
#include "sched/store/etcd/log.h"
#include "sched/store/etcd/packed_record.h"
#include "tests/cluster/cluster.h"
#include "tests/sched/core/memory_store.h"
#include "tests/system/ledger.h"

struct stored_commit {
	GByteArray *items;
	int64_t next_chunk;
	unsigned format;
};

static void clear_commit(void *commit)
{
	g_byte_array_unref(((struct stored_commit *)commit)->items);
}

void commits_init(struct cluster *cluster)
{
	static const char old_head[] = "{\"format\": 1, \"first\": 0, \"next\": 0}";

	cluster->last_commit = 1;
	cluster->commits = g_array_new(FALSE, FALSE, sizeof(struct stored_commit));
	g_array_set_clear_func(cluster->commits, clear_commit);
	cluster->records =
		g_hash_table_new_full(g_bytes_hash, g_bytes_equal, (GDestroyNotify)g_bytes_unref,
	                              (GDestroyNotify)g_bytes_unref);
	if (!cluster->world->keeps_old_format)
		return;

	json_auto_t *request =
		json_pack("{s[o]}", "success", etcd_put(PREFIX "head", etcd_text(old_head), 0));

	json_decref(etcd_model_serve(cluster->etcd, "kv/txn", request, 0));
	cluster->format = 1;
}

static uint64_t big_endian(struct span key, size_t from, size_t size)
{
	uint64_t number = 0;

	require(from + size <= key.size);
	for (size_t i = from; i < from + size; i++)
		number = number << 8 | key.bytes[i];
	return number;
}

/* It has a key only if the ledger reads that. */
static struct change erasure_of(struct span key)
{
	struct change change = {key.bytes[0], true, .key = {0}};

	if (change.kind == RECORD_JOB || change.kind == RECORD_ROUND)
		change.key.job = big_endian(key, 1, 4);
	if (change.kind == RECORD_ROUND)
		change.key.number = big_endian(key, 5, 4);
	if (change.kind == RECORD_ATTRIBUTES)
		change.key.number = big_endian(key, 1, 4);
	if (change.kind == RECORD_LEASE)
		change.key.serial = big_endian(key, 1, 8);
	if (change.kind == RECORD_REVOCATION)
		memcpy(&change.key.device, key.bytes + 1, sizeof(change.key.device));
	return change;
}

static bool keep_copy(void *copies, const struct change *record, GError **error UNUSED)
{
	memory_store_commit(copies, record, 1);
	if (record->kind == RECORD_JOB)
		job_spec_free(record->job->spec);
	return true;
}

static bool list_change(void *changes, const struct change *record, GError **error UNUSED)
{
	g_array_append_vals(changes, record, 1);
	return true;
}

static void clear_change(void *data)
{
	const struct change *change = data;

	if (change->kind == RECORD_JOB && !change->erase)
		job_spec_free(change->job->spec);
}

/* An update of its job may give it more seats, and writes it again as it was. */
static bool is_open_round(const struct cluster *cluster, struct span key)
{
	struct change named = erasure_of(key);

	return named.kind == RECORD_ROUND &&
	       ledger_round(cluster->world->ledger, named.key.job, named.key.number)
	                       ->record.state == ROUND_OPEN;
}

/* A commit also carries old records along, and a retry repeats all of its own. So only a key's last
 * item counts, and only if that changes it. */
static void enter_items(struct cluster *cluster, const GByteArray *bytes)
{
	g_autoptr(GArray) items = g_array_new(FALSE, FALSE, sizeof(struct item));
	g_autoptr(GHashTable) seen = g_hash_table_new_full(g_bytes_hash, g_bytes_equal,
	                                                   (GDestroyNotify)g_bytes_unref, NULL);
	g_autoptr(GTree) copies = memory_store_create();
	g_autoptr(GArray) changes = g_array_new(FALSE, FALSE, sizeof(struct change));
	struct codec codec = codec_reader(bytes->data, bytes->len);

	g_array_set_clear_func(changes, clear_change);
	while (codec_has_more(&codec)) {
		struct item item = code_item(&codec, (struct item){0});

		g_array_append_val(items, item);
	}
	require(!codec.failed);
	for (guint i = items->len; i > 0; i--) {
		struct item item = g_array_index(items, struct item, i - 1);
		g_autoptr(GBytes) key = g_bytes_new(item.key.bytes, item.key.size);
		g_autoptr(GBytes) value = g_bytes_new(item.value.bytes, item.value.size);
		GBytes *former = g_hash_table_lookup(cluster->records, key);

		if (!g_hash_table_add(seen, g_bytes_ref(key)))
			continue;
		if (item.value.size == 0) {
			struct change erasure = erasure_of(item.key);

			g_hash_table_remove(cluster->records, key);
			g_array_append_val(changes, erasure);
		} else if (former == NULL || !g_bytes_equal(former, value) ||
		           is_open_round(cluster, item.key)) {
			g_hash_table_replace(cluster->records, g_bytes_ref(key),
			                     g_bytes_ref(value));
			require(visit_item(item, keep_copy, copies, NULL));
		}
	}
	require(memory_store_load(copies, list_change, changes, NULL));
	cluster->world->keeps_old_format = cluster->format == 1;
	ledger_enter(cluster->world, (const void *)changes->data, changes->len);
}

/* If a term stored on top of a commit that its core has never seen, both would acknowledge. */
static void check_one_leader(struct cluster *cluster, struct leader *writer)
{
	bool no_other_leader_has_committed =
		writer->commit_known == cluster->last_commit ||
		(writer->may_repeat && cluster->last_commit == cluster->snapshot_commit);

	require(no_other_leader_has_committed);
	writer->commit_known = cluster->last_commit = cluster->commits->len + 2;
	cluster->met[MET_NEW_LEADER] +=
		cluster->last_writer != NULL && cluster->last_writer != writer;
	cluster->last_writer = writer;
}

/* Serials leap after a restore, past all that were lost, and at no other time. */
static void check_serials(const struct cluster *cluster, const struct leader *writer)
{
	uint64_t next_serial = cluster->world->ledger->server.next_lease;

	if (cluster->restored_at == 0)
		require(next_serial < UINT32_MAX);
	else if (writer->claimed_at >= cluster->restored_at)
		require(next_serial >= cluster->world->lost_serial);
}

GBytes *read_chunk(const struct cluster *cluster, int64_t number)
{
	g_autofree char *key = g_strdup_printf(PREFIX "log/%016" PRIx64, number);
	g_autoptr(GBytes) value = etcd_model_value(cluster->etcd, key);

	require(value != NULL);
	return etcd_log_chunk_of(value);
}

bool commits_follow(struct cluster *cluster, struct leader *writer)
{
	g_autoptr(GBytes) text = etcd_model_value(cluster->etcd, PREFIX "head");
	json_auto_t *head = text != NULL ? json_loadb(g_bytes_get_data(text, NULL),
	                                              g_bytes_get_size(text), 0, NULL)
	                                 : NULL;
	int64_t next = json_integer_value(json_object_get(head, "next"));
	unsigned format = json_integer_value(json_object_get(head, "format"));

	if (next == cluster->next_chunk)
		return false;
	check_one_leader(cluster, writer);
	require(next > cluster->next_chunk && format >= cluster->format);
	cluster->met[format == 1 ? MET_VERSION_1 : MET_VERSION_2]++;
	cluster->met[MET_UPGRADE] += cluster->format == 1 && format > 1;
	cluster->format = format;

	GByteArray *items = g_byte_array_new();

	for (; cluster->next_chunk < next; cluster->next_chunk++) {
		g_autoptr(GBytes) chunk = read_chunk(cluster, cluster->next_chunk);

		g_byte_array_append(items, g_bytes_get_data(chunk, NULL), g_bytes_get_size(chunk));
	}
	g_array_append_vals(cluster->commits, &(struct stored_commit){items, next, format}, 1);
	enter_items(cluster, items);
	check_serials(cluster, writer);
	return true;
}

void commits_go_back(struct cluster *cluster, uint64_t commit)
{
	ledger_destroy(cluster->world->ledger);
	cluster->world->ledger = ledger_create();
	g_hash_table_remove_all(cluster->records);
	for (guint i = 0; i + 2 <= commit; i++) {
		const struct stored_commit *stored =
			&g_array_index(cluster->commits, struct stored_commit, i);

		cluster->next_chunk = stored->next_chunk;
		cluster->format = stored->format;
		enter_items(cluster, stored->items);
	}
	cluster->last_commit = commit;
	cluster->is_at_rest = false;
	if (cluster->last_writer->commit_published <= commit)
		cluster->last_writer->may_repeat = true;
}
