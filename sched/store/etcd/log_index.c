/* A hash table of packed records, with a queue that tells which are the oldest. */
#include "sched/store/etcd/log_index.h"

#define XXH_INLINE_ALL
#include <xxhash.h>

#include "shm/base/invariant.h"

struct record {
	struct item item; /* first, so that an item can be looked up as a record */
	GList node;
	int64_t chunk;
	uint8_t bytes[];
};

static guint hash_key(const void *item)
{
	const struct span *key = &((const struct item *)item)->key;

	return XXH3_64bits(key->bytes, key->size);
}

static int compare_keys(const struct item *a, const struct item *b)
{
	int order = memcmp(a->key.bytes, b->key.bytes, MIN(a->key.size, b->key.size));

	return order != 0 ? order : (int)a->key.size - (int)b->key.size;
}

static gboolean same_key(const void *a, const void *b)
{
	return compare_keys(a, b) == 0;
}

void log_index_init(struct log_index *index)
{
	*index = (struct log_index){
		.records = g_hash_table_new_full(hash_key, same_key, g_free, NULL)};
}

void log_index_free(struct log_index *index)
{
	g_hash_table_unref(index->records);
}

static void forget(struct log_index *index, const struct item *item)
{
	struct record *record = g_hash_table_lookup(index->records, item);

	if (record == NULL)
		return;
	assert(index->live_bytes >= record->item.key.size + record->item.value.size);
	index->live_bytes -= record->item.key.size + record->item.value.size;
	g_queue_unlink(&index->by_age, &record->node);
	g_hash_table_remove(index->records, record);
}

static void keep(struct log_index *index, int64_t chunk, struct item item)
{
	size_t size = item.key.size + item.value.size;
	struct record *record = g_malloc(sizeof(*record) + size);

	*record = (struct record){.item = item, .node.data = record, .chunk = chunk};
	record->item.key.bytes = memcpy(record->bytes, item.key.bytes, item.key.size);
	record->item.value.bytes =
		memcpy(record->bytes + item.key.size, item.value.bytes, item.value.size);
	index->live_bytes += size;
	g_queue_push_tail_link(&index->by_age, &record->node);
	g_hash_table_add(index->records, record);
}

bool log_index_apply(struct log_index *index, int64_t number, GBytes *chunk)
{
	struct codec codec = codec_reader(g_bytes_get_data(chunk, NULL), g_bytes_get_size(chunk));

	while (codec_has_more(&codec)) {
		struct item item = code_item(&codec, (struct item){0});

		forget(index, &item);
		if (item.value.size > 0)
			keep(index, number, item);
	}
	assert(index->by_age.length == g_hash_table_size(index->records));
	return !codec.failed;
}

int64_t log_index_copy_oldest(const struct log_index *index, GByteArray *out, size_t size,
                              int64_t next)
{
	struct codec codec = codec_writer(out);
	const GList *node = index->by_age.head;

	for (size_t end = out->len + size; node != NULL && out->len < end; node = node->next)
		code_item(&codec, ((const struct record *)node->data)->item);
	return node != NULL ? ((const struct record *)node->data)->chunk : next;
}

static int lower_key_first(const void *a, const void *b)
{
	return compare_keys(*(struct item *const *)a, *(struct item *const *)b);
}

bool log_index_visit(const struct log_index *index, store_visitor *visit, void *context,
                     GError **error)
{
	guint count;
	g_autofree void **items = g_hash_table_get_keys_as_array(index->records, &count);

	qsort(items, count, sizeof(*items), lower_key_first);
	for (guint i = 0; i < count; i++)
		if (!visit_item(*(const struct item *)items[i], visit, context, error))
			return false;
	return true;
}
