/* The log's keys in etcd, and the transactions that read and write them. */
#include "sched/store/etcd/log.h"

#include <zstd.h>

#include "sched/spec/problem.h"
#include "shm/base/invariant.h"

/* A write's timeout grows with its size. It is short, so a silent member is soon passed over. */
#define WRITE_TIMEOUT_MS 2000
#define WRITE_BYTES_PER_MS 50

/* So is a page's at first. Its size is not known, so that grows while no member answers in time. */
#define READ_TIMEOUT_LEAST_MS 2000
#define READ_TIMEOUT_MOST_MS 32000
#define READ_TIMEOUT_GROWTH 4

/* A page is a number of chunks, which grows while they are small. */
#define PAGE_BYTES (8 << 20)
#define PAGE_LEAST (PAGE_BYTES / LOG_CHUNK_BYTES)
#define PAGE_MOST 256

/* Most of etcd's work for a large commit is its gateway's, on each byte of the request. */
#define COMPRESSED_BYTES_MIN 1024
#define COMPRESSION_LEVEL 1

/* Far more than a chunk and its last record, so only damage asks for it. */
#define EXPANDED_BYTES_MAX (16 * LOG_CHUNK_BYTES)

void etcd_log_init(struct etcd_log *log, const struct etcd_access *access, const char *prefix,
                   struct etcd_fence fence)
{
	assert(g_str_has_suffix(prefix, "/"));
	*log = (struct etcd_log){
		.etcd = etcd_open(access),
		.prefix = g_strdup(prefix),
		.head_key = g_strconcat(prefix, "head", NULL),
		.writer_key = g_strconcat(prefix, "writer", NULL),
		.fence_key = g_strdup(fence.key),
		.fence_revision = fence.revision,
		.page_most = PAGE_MOST,
	};
}

void etcd_log_free(struct etcd_log *log)
{
	etcd_close(log->etcd);
	g_free(log->prefix);
	g_free(log->head_key);
	g_free(log->writer_key);
	g_free(log->fence_key);
}

static char *chunk_key(const struct etcd_log *log, int64_t number)
{
	return g_strdup_printf("%slog/%016" G_GINT64_MODIFIER "x", log->prefix, number);
}

/* `response` is NULL if the call itself failed, which has set the error. */
static bool passed_fence(const json_t *response, GError **error)
{
	return response != NULL &&
	       (etcd_succeeded(response) ||
	        refuse(error, PROBLEM_CONFLICT, "another node has taken over the state in etcd"));
}

static bool read_head(struct etcd_log *log, const json_t *found, GError **error)
{
	json_auto_t *head = etcd_read_json(found);
	json_int_t format = json_integer_value(json_object_get(head, "format"));
	bool is_damaged = found != NULL && format < 1;

	if (is_damaged && !log->is_discarded)
		return refuse(error, PROBLEM_FAILED, "%shead in etcd is not muster's", log->prefix);
	if (format > LOG_FORMAT)
		return refuse(
			error, PROBLEM_FAILED,
			"the state under %s in etcd has format %lld, and this muster reads up "
			"to %d; run a newer one",
			log->prefix, format, LOG_FORMAT);
	log->format = found != NULL ? format : LOG_FORMAT;
	log->head_revision = etcd_read_integer(found, "mod_revision");
	/* Each chunk took a revision, so a head's own is past them all. */
	log->first = is_damaged ? 0 : json_integer_value(json_object_get(head, "first"));
	log->next =
		is_damaged ? log->head_revision : json_integer_value(json_object_get(head, "next"));
	return true;
}

bool etcd_log_look(struct etcd_log *log, GError **error)
{
	json_auto_t *response = etcd_ask_key(log->etcd, log->head_key, WRITE_TIMEOUT_MS, error);

	log->is_unanswered = response == NULL;
	if (response == NULL)
		return false;
	log->read_revision = etcd_revision(response);
	return read_head(log, etcd_got(response, 0), error);
}

static json_t *fence_conditions(const struct etcd_log *log)
{
	return json_pack("[oo*]", etcd_if_created_at(log->fence_key, log->fence_revision),
	                 log->fence_lease != 0 ? etcd_if_leased_to(log->fence_key, log->fence_lease)
	                                       : NULL);
}

/* The fence holds if the snapshot was taken in this writer's term. Then it may never write
 * again, since its core has what the log lacks. */
static bool check_nothing_lost(struct etcd_log *log, GError **error)
{
	if (log->head_revision >= log->acknowledged) {
		log->acknowledged = log->head_revision;
		return true;
	}
	log->acknowledged = INT64_MAX;
	etcd_shared_of(log->etcd)->has_lost_commits = true;
	return refuse(error, PROBLEM_FAILED,
	              "etcd lacks commits that it had, as after a restore from a snapshot");
}

static bool claim(struct etcd_log *log, GError **error)
{
	if (!etcd_log_look(log, error))
		return false;
	/* Nobody else changes the chunks now, so pages need no common revision, which could be
	 * compacted away between them. */
	log->read_revision = 0;

	/* A late copy of this request only makes the next append fail, and claim again. */
	json_t *request = json_pack("{so s[ooo]}", "compare", fence_conditions(log), "success",
	                            etcd_get(log->head_key), etcd_get(log->fence_key),
	                            etcd_put(log->writer_key, etcd_text(""), 0));
	json_auto_t *response = etcd_ask(log->etcd, "kv/txn", request, WRITE_TIMEOUT_MS, error);

	if (!passed_fence(response, error))
		return false;
	log->writer_revision = etcd_revision(response);
	log->fence_lease = etcd_read_integer(etcd_got(response, 1), "lease");
	return read_head(log, etcd_got(response, 0), error) && check_nothing_lost(log, error);
}

static bool count_failure(const struct etcd_log *log)
{
	etcd_shared_of(log->etcd)->figures.commit_failures++;
	return false;
}

bool etcd_log_claim(struct etcd_log *log, GError **error)
{
	return claim(log, error) || count_failure(log);
}

static json_t *chunk_value(const struct etcd_log *log, GBytes *chunk)
{
	size_t size;
	const void *bytes = g_bytes_get_data(chunk, &size);

	if (log->format == 1 || size < COMPRESSED_BYTES_MIN || size > EXPANDED_BYTES_MAX)
		return etcd_bytes(bytes, size);

	g_autofree void *frame = g_malloc(size);
	size_t written = ZSTD_compress(frame, size, bytes, size, COMPRESSION_LEVEL);

	/* It fails if the frame would be the longer. */
	return ZSTD_isError(written) ? etcd_bytes(bytes, size) : etcd_bytes(frame, written);
}

GBytes *etcd_log_chunk_of(GBytes *value)
{
	size_t size;
	const void *frame = g_bytes_get_data(value, &size);
	unsigned long long expanded = ZSTD_getFrameContentSize(frame, size);

	if (expanded == 0 || expanded > EXPANDED_BYTES_MAX)
		return g_bytes_ref(value);

	g_autofree void *bytes = g_malloc(expanded);

	if (ZSTD_decompress(bytes, expanded, frame, size) != expanded)
		return g_bytes_ref(value);
	return g_bytes_new_take(g_steal_pointer(&bytes), expanded);
}

static bool read_page(struct etcd_log *log, int64_t from, int64_t until, int64_t timeout_ms,
                      GPtrArray *chunks, GError **error)
{
	g_autofree char *start = chunk_key(log, from);
	g_autofree char *end = chunk_key(log, until);
	json_t *range = json_pack("{so so so}", "key", etcd_text(start), "range_end",
	                          etcd_text(end), "revision", etcd_integer(log->read_revision));
	json_auto_t *response = etcd_ask(log->etcd, "kv/range", range, timeout_ms, error);
	const json_t *found = json_object_get(response, "kvs");

	log->is_unanswered = response == NULL;
	if (response == NULL)
		return false;
	if ((int64_t)json_array_size(found) != until - from)
		return refuse(error, PROBLEM_FAILED, "chunks from %s on are missing in etcd",
		              start);
	for (size_t i = 0; i < json_array_size(found); i++) {
		g_autoptr(GBytes) value = etcd_read_bytes(json_array_get(found, i), "value");

		g_ptr_array_add(chunks, etcd_log_chunk_of(value));
	}
	return true;
}

bool etcd_log_read(struct etcd_log *log, int64_t from, chunk_visitor *visit, void *context,
                   GError **error)
{
	int64_t timeout_ms = READ_TIMEOUT_LEAST_MS;

	for (int64_t page = PAGE_LEAST; from < log->next;) {
		g_autoptr(GPtrArray) chunks =
			g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
		int64_t count = MIN(MIN(page, log->page_most), log->next - from);
		size_t bytes = 0;
		GError *failure = NULL;

		if (!read_page(log, from, from + count, timeout_ms, chunks, &failure)) {
			/* Before 3.4.17, the gateway passes on no response of over 4 MiB. */
			if (count > 1 && g_error_matches(failure, ETCD_REFUSAL, ETCD_NO_SPACE)) {
				log->page_most = count / 2;
			} else if (log->is_unanswered && failure->domain != ETCD_REFUSAL &&
			           timeout_ms < READ_TIMEOUT_MOST_MS) {
				timeout_ms *= READ_TIMEOUT_GROWTH;
			} else {
				g_propagate_error(error, failure);
				return false;
			}
			g_error_free(failure);
			continue;
		}
		for (guint i = 0; i < chunks->len; i++) {
			if (!visit(context, from++, chunks->pdata[i], error))
				return false;
			bytes += g_bytes_get_size(chunks->pdata[i]);
		}
		page = bytes < PAGE_BYTES / 2 ? MIN(2 * page, PAGE_MOST) : PAGE_LEAST;
	}
	return true;
}

/* Takes over the operations. Returns the new revision, or 0. */
static int64_t write_fenced(struct etcd_log *log, json_t *operations, size_t size, GError **error)
{
	json_t *conditions = fence_conditions(log);

	json_array_append_new(conditions,
	                      etcd_if_changed_at(log->writer_key, log->writer_revision));
	json_array_append_new(conditions, etcd_if_changed_at(log->head_key, log->head_revision));

	json_t *request = json_pack("{so so}", "compare", conditions, "success", operations);
	json_auto_t *response =
		etcd_call(log->etcd, "kv/txn", request,
	                  WRITE_TIMEOUT_MS + (int64_t)size / WRITE_BYTES_PER_MS, error);

	return passed_fence(response, error) ? etcd_revision(response) : 0;
}

static void move_head(const struct etcd_log *log, json_t *operations, int64_t first, int64_t next)
{
	json_auto_t *head = json_pack("{si sI sI}", "format", (int)log->format, "first",
	                              (json_int_t)first, "next", (json_int_t)next);
	g_autofree char *value = json_dumps(head, 0);
	g_autofree char *old_start = chunk_key(log, log->first);
	g_autofree char *new_start = chunk_key(log, first);

	json_array_append_new(operations, etcd_put(log->head_key, etcd_text(value), 0));
	if (first > log->first)
		json_array_append_new(operations, etcd_delete(old_start, new_start));
}

bool etcd_log_append(struct etcd_log *log, const GPtrArray *chunks, int64_t first, GError **error)
{
	int64_t revision = 0;

	assert(chunks->len > 0);
	for (guint i = 0; i < chunks->len; i++) {
		GBytes *chunk = chunks->pdata[i];
		g_autofree char *key = chunk_key(log, log->next + i);
		json_t *operations = json_pack("[o]", etcd_put(key, chunk_value(log, chunk), 0));

		if (i == chunks->len - 1)
			move_head(log, operations, first, log->next + chunks->len);
		revision = write_fenced(log, operations, g_bytes_get_size(chunk), error);
		if (revision == 0)
			return count_failure(log);
	}
	log->head_revision = log->acknowledged = revision;
	log->first = first;
	log->next += chunks->len;
	return true;
}
