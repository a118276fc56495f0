/* A record costs one node of a tree here, since its bytes stay in the chunk that they came in. */
#include "sched/store/etcd/log_index.h"

#include "shm/base/invariant.h"

/* About what etcd keeps for a key besides its value. */
#define CHUNK_OVERHEAD 256

/* An erasure is a tenth the size of the record that it kills, so cleaning must be able to read
 * this much more than it copies to keep up. */
#define READ_PER_COPIED 16

struct chunk {
	int64_t number;
	size_t cost;
	size_t live;   /* how many of its items are */
	GBytes *bytes; /* NULL once none is */
};

/* An item starts with its key's size, in one byte, and then the key. */
static int compare_keys(const void *first, const void *second)
{
	const uint8_t *a = first;
	const uint8_t *b = second;
	int order = memcmp(a + 1, b + 1, MIN(a[0], b[0]));

	return order != 0 ? order : a[0] - b[0];
}

static struct codec read_from(const struct chunk *chunk, const uint8_t *start)
{
	size_t size;
	const uint8_t *bytes = g_bytes_get_data(chunk->bytes, &size);

	return codec_reader(start ?: bytes, bytes + size - (start ?: bytes));
}

static void free_chunk(void *element)
{
	struct chunk *chunk = element;

	g_bytes_unref(chunk->bytes);
	g_free(chunk);
}

void log_index_init(struct log_index *index)
{
	*index = (struct log_index){.items = g_tree_new(compare_keys)};
}

void log_index_free(struct log_index *index)
{
	g_tree_unref(index->items);
	g_queue_clear_full(&index->chunks, free_chunk);
}

size_t log_chunk_cost(GBytes *bytes)
{
	return g_bytes_get_size(bytes) + CHUNK_OVERHEAD;
}

static void release(struct chunk *chunk)
{
	assert(chunk->live > 0);
	if (--chunk->live == 0)
		g_bytes_unref(g_steal_pointer(&chunk->bytes));
}

static void apply_item(struct log_index *index, struct chunk *chunk, struct span item, bool erases)
{
	void *old_item;
	void *old_chunk;
	bool replaces = g_tree_lookup_extended(index->items, item.bytes, &old_item, &old_chunk);

	if (!erases) {
		g_tree_replace(index->items, (void *)item.bytes, chunk);
		index->live_bytes += item.size;
		chunk->live++;
	} else if (replaces) {
		g_tree_remove(index->items, item.bytes);
	}
	if (replaces) {
		struct codec codec = read_from(old_chunk, old_item);

		code_item(&codec, (struct item){0});
		index->live_bytes -= codec.at - (const uint8_t *)old_item;
		release(old_chunk);
	}
}

bool log_index_apply(struct log_index *index, int64_t number, GBytes *bytes)
{
	struct chunk *chunk = g_new(struct chunk, 1);

	/* It counts one item too many, so that its bytes last while they are read. */
	*chunk = (struct chunk){number, log_chunk_cost(bytes), 1, g_bytes_ref(bytes)};
	g_queue_push_tail(&index->chunks, chunk);
	index->log_bytes += chunk->cost;

	struct codec codec = read_from(chunk, NULL);

	while (codec_has_more(&codec)) {
		const uint8_t *start = codec.at;
		struct item item = code_item(&codec, (struct item){0});

		codec.failed |= item.key.size != start[0] || item.key.bytes != start + 1;
		if (!codec.failed)
			apply_item(index, chunk, (struct span){start, codec.at - start},
			           item.value.size == 0);
	}
	release(chunk);
	while ((chunk = g_queue_peek_head(&index->chunks)) != NULL && chunk->live == 0) {
		index->log_bytes -= chunk->cost;
		free_chunk(g_queue_pop_head(&index->chunks));
	}
	return !codec.failed;
}

static void copy_live_items(const struct log_index *index, const struct chunk *chunk,
                            GByteArray *out)
{
	struct codec codec = read_from(chunk, NULL);

	for (size_t left = chunk->live; left > 0;) {
		const uint8_t *start = codec.at;
		void *latest = NULL;

		code_item(&codec, (struct item){0});
		assert(!codec.failed);
		g_tree_lookup_extended(index->items, start, &latest, NULL);
		if (latest != start)
			continue;
		g_byte_array_append(out, start, codec.at - start);
		left--;
	}
}

int64_t log_index_copy_oldest(const struct log_index *index, GByteArray *out, size_t size,
                              int64_t next)
{
	size_t end = out->len + size;
	size_t read = 0;

	for (const GList *node = index->chunks.head; node != NULL; node = node->next) {
		const struct chunk *chunk = node->data;

		if (chunk->live == 0)
			continue;
		if (out->len >= end || read >= READ_PER_COPIED * size)
			return chunk->number;
		copy_live_items(index, chunk, out);
		read += chunk->cost;
	}
	return next;
}

bool log_index_visit(const struct log_index *index, store_visitor *visit, void *context,
                     GError **error)
{
	for (GTreeNode *node = g_tree_node_first(index->items); node != NULL;
	     node = g_tree_node_next(node)) {
		struct codec codec = read_from(g_tree_node_value(node), g_tree_node_key(node));

		if (!visit_item(code_item(&codec, (struct item){0}), visit, context, error))
			return false;
	}
	return true;
}
