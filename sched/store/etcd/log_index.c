/* A record costs two pointers here, since its bytes stay in the chunk that they came in. */
#include "sched/store/etcd/log_index.h"

#include "shm/base/device_hash.h"
#include "shm/base/invariant.h"
#include "shm/base/pages.h"

/* About what etcd keeps for a key besides its value. */
#define CHUNK_OVERHEAD 256

/* An erasure is a tenth the size of the record that it kills, so cleaning must be able to read
 * this much more than it copies to keep up. */
#define READ_PER_COPIED 16

#define PAGE_WORDS (256 / 64)

/* Records that have changed lie all over the log, so a load fetches them this far ahead. */
#define ITEMS_AHEAD 8

struct chunk {
	int64_t number;
	size_t cost;
	size_t live;   /* how many of its items are */
	GBytes *bytes; /* NULL once none is */
};

/* A live item. It starts with its key's size, in one byte, and then the key. */
struct place {
	const uint8_t *item;
	struct chunk *chunk;
};

/* Keys are numbers that count up, but for those of revocations, so most pages are well filled. */
struct page {
	uint64_t present[PAGE_WORDS]; /* a bit for each value of a key's last byte */
	struct place *places;         /* in the order of those bits */
	unsigned count;
	unsigned capacity;
	uint8_t key[]; /* the start of an item that it has had */
};

static int compare_pages(const void *first, const void *second, void *unused G_GNUC_UNUSED)
{
	const uint8_t *a = first;
	const uint8_t *b = second;
	int order = memcmp(a + 1, b + 1, MIN(a[0], b[0]) - 1);

	return order != 0 ? order : a[0] - b[0];
}

static void free_page(void *page)
{
	g_free(((struct page *)page)->places);
	g_free(page);
}

static uint64_t bit_of(const uint8_t *item)
{
	return UINT64_C(1) << item[item[0]] % 64;
}

static unsigned word_of(const uint8_t *item)
{
	return item[item[0]] / 64;
}

/* Where in the page an item with this key is, or would be. */
static unsigned position_of(const struct page *page, const uint8_t *item)
{
	unsigned position = __builtin_popcountll(page->present[word_of(item)] & (bit_of(item) - 1));

	for (unsigned word = 0; word < word_of(item); word++)
		position += __builtin_popcountll(page->present[word]);
	return position;
}

/* NULL if there is no page, or it has no item with this key. */
static struct place *find_place(const struct page *page, const uint8_t *item)
{
	if (page == NULL || (page->present[word_of(item)] & bit_of(item)) == 0)
		return NULL;
	return &page->places[position_of(page, item)];
}

static void set_capacity(struct page *page, unsigned capacity)
{
	page->capacity = capacity;
	page->places = g_renew(struct place, page->places, capacity);
}

static void add_place(struct log_index *index, struct page *page, struct place added)
{
	if (page == NULL) {
		page = g_malloc0(sizeof(*page) + 1 + added.item[0]);
		memcpy(page->key, added.item, 1 + added.item[0]);
		g_tree_insert(index->pages, page->key, page);
	}
	if (page->count == page->capacity)
		set_capacity(page, MAX(2 * page->capacity, 1));

	unsigned at = position_of(page, added.item);

	memmove(&page->places[at + 1], &page->places[at], (page->count++ - at) * sizeof(added));
	page->places[at] = added;
	index->leases += added.item[1] == RECORD_LEASE;
	page->present[word_of(added.item)] |= bit_of(added.item);
}

static void remove_place(struct log_index *index, struct page *page, const uint8_t *item)
{
	unsigned at = position_of(page, item);

	memmove(&page->places[at], &page->places[at + 1],
	        (--page->count - at) * sizeof(struct place));
	page->present[word_of(item)] &= ~bit_of(item);
	index->leases -= item[1] == RECORD_LEASE;
	if (page->count == 0)
		g_tree_remove(index->pages, item);
	else if (page->count <= page->capacity / 4)
		set_capacity(page, page->capacity / 2);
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
	*index = (struct log_index){.pages = g_tree_new_full(compare_pages, NULL, NULL, free_page)};
}

void log_index_free(struct log_index *index)
{
	g_tree_unref(index->pages);
	g_queue_clear_full(&index->chunks, free_chunk);
}

/* About what etcd keeps for a chunk. */
static size_t chunk_cost(GBytes *bytes)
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
	struct page *page = g_tree_lookup(index->pages, item.bytes);
	struct place *place = find_place(page, item.bytes);
	struct place former = place != NULL ? *place : (struct place){0};

	if (!erases) {
		if (place != NULL)
			*place = (struct place){item.bytes, chunk};
		else
			add_place(index, page, (struct place){item.bytes, chunk});
		index->live_bytes += item.size;
		chunk->live++;
	} else if (place != NULL) {
		remove_place(index, page, item.bytes);
	}
	if (former.chunk != NULL) {
		struct codec codec = read_from(former.chunk, former.item);

		code_item(&codec, (struct item){0});
		index->live_bytes -= codec.at - former.item;
		release(former.chunk);
	}
}

static bool is_whole(GBytes *bytes)
{
	struct codec codec = codec_reader(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));

	while (codec_has_more(&codec)) {
		const uint8_t *start = codec.at;
		struct span key = code_item(&codec, (struct item){0}).key;

		codec.failed |= key.size == 0 || key.size > KEY_MAX || key.bytes != start + 1;
	}
	return !codec.failed;
}

static void apply_chunk(struct log_index *index, int64_t number, GBytes *bytes)
{
	struct chunk *chunk = g_new(struct chunk, 1);

	/* It counts one item too many, so that its bytes last while they are read. */
	*chunk = (struct chunk){number, chunk_cost(bytes), 1, g_bytes_ref(bytes)};
	g_queue_push_tail(&index->chunks, chunk);
	index->log_bytes += chunk->cost;

	struct codec codec = read_from(chunk, NULL);

	while (codec_has_more(&codec)) {
		const uint8_t *start = codec.at;
		struct item item = code_item(&codec, (struct item){0});

		apply_item(index, chunk, (struct span){start, codec.at - start},
		           item.value.size == 0);
	}
	release(chunk);
	while ((chunk = g_queue_peek_head(&index->chunks)) != NULL && chunk->live == 0) {
		index->log_bytes -= chunk->cost;
		free_chunk(g_queue_pop_head(&index->chunks));
	}
}

static void begin_at(struct log_index *index, int64_t first)
{
	log_index_free(index);
	log_index_init(index);
	index->first = index->next = first;
}

int64_t log_index_resume(struct log_index *index, int64_t first, int64_t next)
{
	/* Chunks that were dropped unread may have had erasures. Neither end of a log moves back,
	 * unless etcd has been put back. */
	if (index->first <= first && first < index->next && index->next <= next)
		return index->next - 1;
	begin_at(index, first);
	return first;
}

enum chunk_outcome log_index_add(struct log_index *index, int64_t number, GBytes *bytes)
{
	/* Each commit has the clock, so two histories do not come to the same bytes. */
	uint64_t digest = XXH3_64bits(g_bytes_get_data(bytes, NULL), g_bytes_get_size(bytes));

	assert(number == index->next || number == index->next - 1);
	if (number < index->next && digest == index->last_digest)
		return CHUNK_TAKEN;
	if (number < index->next) {
		begin_at(index, 0);
		return CHUNK_FOREIGN;
	}
	if (!is_whole(bytes))
		return CHUNK_DAMAGED;
	apply_chunk(index, number, bytes);
	index->next++;
	index->last_digest = digest;
	return CHUNK_TAKEN;
}

bool refuse_chunk(const char *prefix, int64_t number, GError **error)
{
	return refuse(error, PROBLEM_FAILED,
	              "chunk %" G_GINT64_MODIFIER "x under %slog/ in etcd is damaged", number,
	              prefix);
}

static void copy_live_items(const struct log_index *index, const struct chunk *chunk,
                            GByteArray *out)
{
	struct codec codec = read_from(chunk, NULL);

	for (size_t left = chunk->live; left > 0;) {
		const uint8_t *start = codec.at;

		code_item(&codec, (struct item){0});
		assert(!codec.failed);

		const struct place *latest = find_place(g_tree_lookup(index->pages, start), start);

		if (latest == NULL || latest->item != start)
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

static bool visit_page(const struct page *page, store_visitor *visit, void *context, GError **error)
{
	for (unsigned i = 0; i < page->count; i++) {
		const uint8_t *ahead = page->places[MIN(i + ITEMS_AHEAD, page->count - 1)].item;
		struct codec codec = read_from(page->places[i].chunk, page->places[i].item);

		__builtin_prefetch(ahead);
		__builtin_prefetch(ahead + CACHE_LINE);
		if (!visit_item(code_item(&codec, (struct item){0}), visit, context, error))
			return false;
	}
	return true;
}

bool log_index_visit(const struct log_index *index, store_visitor *visit, void *context,
                     GError **error)
{
	for (GTreeNode *node = g_tree_node_first(index->pages); node != NULL;
	     node = g_tree_node_next(node))
		if (!visit_page(g_tree_node_value(node), visit, context, error))
			return false;
	return true;
}
