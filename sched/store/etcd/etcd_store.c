/*
 * The store in etcd. A key for each record would meet etcd's limit of 128 operations in a
 * transaction, and a commit could not be atomic. So a commit is appended to a log, and carries some
 * old records along, which lets the log's start be dropped.
 */
#include "sched/store/etcd/etcd_store.h"

#include "sched/store/etcd/packed_record.h"
#include "shm/base/invariant.h"

/* The log may be twice its live records, and this much more. */
#define SLACK_BYTES (1 << 20)
#define CLEANING_BYTES_MIN (64 << 10)

#define COPY_TRIES 10

struct etcd_store {
	struct store store;
	struct etcd_log log;
	_Atomic unsigned format; /* the least that a commit writes */
	bool in_doubt;           /* an append has failed since the last claim */

	struct log_index *index; /* the next member, or one that is borrowed */
	struct log_index own_index;
	size_t bulk_items; /* that a copy has read */
};

static bool index_chunk(void *context, int64_t number, GBytes *chunk, GError **error)
{
	struct etcd_store *self = context;

	enum chunk_outcome outcome = log_index_add(self->index, number, chunk);

	if (outcome == CHUNK_DAMAGED)
		refuse_chunk(self->log.prefix, number, error);
	return outcome == CHUNK_TAKEN;
}

/* Brings the index up to the head that was last read. */
static bool read_log(struct etcd_store *self, chunk_visitor *visit, GError **error)
{
	struct etcd_log *log = &self->log;
	GError *failure = NULL;

	/* Only an index of another log fails without an error, and is empty the second time. */
	while (!etcd_log_read(log, log_index_resume(self->index, log->first, log->next), visit,
	                      self, &failure)) {
		if (failure != NULL) {
			g_propagate_error(error, failure);
			return false;
		}
	}
	return true;
}

/* Catches up with whatever the log has, which may be an append that seemed to fail. */
static bool catch_up(struct etcd_store *self, GError **error)
{
	if (self->in_doubt)
		self->in_doubt =
			!etcd_log_claim(&self->log, error) || !read_log(self, index_chunk, error);
	return !self->in_doubt;
}

static bool load(struct store *store, store_visitor *visit, void *context, GError **error)
{
	struct etcd_store *self = (struct etcd_store *)store;

	return catch_up(self, error) && log_index_visit(self->index, visit, context, error);
}

/* Cuts the items into chunks, never within an item. */
static void add_chunks(GPtrArray *chunks, const GByteArray *items)
{
	struct codec codec = codec_reader(items->data, items->len);

	while (codec_has_more(&codec)) {
		const uint8_t *start = codec.at;

		while (codec_has_more(&codec) && codec.at - start < LOG_CHUNK_BYTES)
			code_item(&codec, (struct item){0});
		g_ptr_array_add(chunks, g_bytes_new(start, codec.at - start));
	}
}

/* Returns the number of the first chunk that the log still needs once these are appended. */
static int64_t pack_chunks(const struct etcd_store *self, const struct change *changes,
                           size_t count, GPtrArray *chunks)
{
	g_autoptr(GByteArray) items = g_byte_array_new();
	g_autoptr(GByteArray) changed = g_byte_array_new();
	bool is_long = self->index->log_bytes > 2 * self->index->live_bytes + SLACK_BYTES;

	for (size_t i = 0; i < count; i++)
		pack_change(changed, &changes[i]);

	/* The old records go first, so that a change to one of them stands. */
	int64_t first = log_index_copy_oldest(
		self->index, items, is_long ? MAX(2 * changed->len, CLEANING_BYTES_MIN) : 0,
		self->log.next);

	g_byte_array_append(items, changed->data, changed->len);
	add_chunks(chunks, items);
	return first;
}

static enum commit_outcome fail(GError *failure, GError **error)
{
	refuse(error, PROBLEM_FAILED, "%s", failure->message);
	g_error_free(failure);
	return COMMIT_UNKNOWN;
}

static enum commit_outcome commit(struct store *store, const struct change *changes, size_t count,
                                  GError **error)
{
	struct etcd_store *self = (struct etcd_store *)store;
	g_autoptr(GPtrArray) chunks = g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
	GError *failure = NULL;

	if (count == 0)
		return COMMIT_STORED;
	if (!catch_up(self, &failure))
		return fail(failure, error);

	int64_t first = pack_chunks(self, changes, count, chunks);

	self->log.format = MAX(self->log.format, self->format);
	self->in_doubt = !etcd_log_append(&self->log, chunks, first, &failure);
	if (self->in_doubt)
		return fail(failure, error);
	for (guint i = 0; i < chunks->len; i++)
		index_chunk(self, self->index->next, chunks->pdata[i], NULL);
	return COMMIT_STORED;
}

static void close_store(struct store *store)
{
	struct etcd_store *self = (struct etcd_store *)store;

	etcd_log_free(&self->log);
	log_index_free(&self->own_index);
	g_free(self);
}

/* It has read nothing yet, and uses its own index. */
static struct etcd_store *create(const struct store_operations *operations,
                                 const struct etcd_access *access, const char *prefix,
                                 struct etcd_fence fence)
{
	struct etcd_store *self = g_new0(struct etcd_store, 1);

	self->store.operations = operations;
	etcd_log_init(&self->log, access, prefix, fence);
	log_index_init(&self->own_index);
	self->index = &self->own_index;
	return self;
}

struct store *etcd_store_open_warm(const struct etcd_access *access, const char *prefix,
                                   struct etcd_fence fence, struct log_index *index, GError **error)
{
	static const struct store_operations operations = {load, commit, close_store};
	struct etcd_store *self = create(&operations, access, prefix, fence);

	self->in_doubt = true;
	if (index != NULL)
		self->index = index;
	if (!catch_up(self, error)) {
		close_store(&self->store);
		return NULL;
	}
	self->format = self->log.format;
	return &self->store;
}

struct store *etcd_store_open(const struct etcd_access *access, const char *prefix,
                              struct etcd_fence fence, GError **error)
{
	return etcd_store_open_warm(access, prefix, fence, NULL, error);
}

/* Drops the bulk items of a chunk, from the one that is too many on. What is damaged stays. */
static bool copy_chunk(void *context, int64_t number, GBytes *chunk, GError **error)
{
	struct etcd_store *self = context;
	struct codec codec = codec_reader(g_bytes_get_data(chunk, NULL), g_bytes_get_size(chunk));
	GByteArray *items = g_byte_array_new();

	while (codec_has_more(&codec)) {
		const uint8_t *start = codec.at;
		struct item item = code_item(&codec, (struct item){0});

		assert(item.key.bytes != NULL);

		bool is_bulk = item.key.size > 0 && record_is_bulk(item.key.bytes[0]);

		self->store.lacks_bulk |= is_bulk && ++self->bulk_items > COPY_BULK_MAX;
		if (!codec.failed && !(is_bulk && self->store.lacks_bulk))
			g_byte_array_append(items, start, codec.at - start);
	}

	g_autoptr(GBytes) kept = g_byte_array_free_to_bytes(items);

	return index_chunk(self, number, codec.failed ? chunk : kept, error);
}

struct visit {
	store_visitor *visitor;
	void *context;
};

static bool visit_unless_bulk(void *context, const struct change *record, GError **error)
{
	const struct visit *visit = context;

	return record_is_bulk(record->kind) || visit->visitor(visit->context, record, error);
}

static bool load_copy(struct store *store, store_visitor *visit, void *context, GError **error)
{
	return store->lacks_bulk
	               ? load(store, visit_unless_bulk, &(struct visit){visit, context}, error)
	               : load(store, visit, context, error);
}

/* The revision that is being read may be compacted away. What was read of it still holds. */
static bool read_latest(struct etcd_store *self, chunk_visitor *visit, GError **error)
{
	for (int tries = 1; etcd_log_look(&self->log, error); tries++) {
		GError *failure = NULL;

		self->format = self->log.format;
		if (read_log(self, visit, &failure))
			return true;
		if (tries == COPY_TRIES ||
		    !g_error_matches(failure, ETCD_REFUSAL, ETCD_OUT_OF_RANGE)) {
			g_propagate_error(error, failure);
			break;
		}
		g_error_free(failure);
	}
	return false;
}

struct store *etcd_store_copy(const struct etcd_access *access, const char *prefix, bool is_whole,
                              bool *is_unanswered, GError **error)
{
	static const struct store_operations operations = {load_copy, NULL, close_store};
	struct etcd_store *self = create(&operations, access, prefix, (struct etcd_fence){0});

	if (read_latest(self, is_whole ? index_chunk : copy_chunk, error))
		return &self->store;
	*is_unanswered = self->log.is_unanswered;
	close_store(&self->store);
	return NULL;
}

unsigned etcd_store_format(const struct store *store)
{
	return ((const struct etcd_store *)store)->format;
}

void etcd_store_raise_format(struct store *store, unsigned format)
{
	assert(format >= etcd_store_format(store) && format <= LOG_FORMAT);
	((struct etcd_store *)store)->format = format;
}
