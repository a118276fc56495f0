#include "sched/store/etcd/log.h"

#include "sched/spec/problem.h"

#define FORMAT 1

/* Short, so that a silent member is soon passed over. A large write gets longer. */
#define WRITE_TIMEOUT_MS 2000
#define WRITE_BYTES_PER_MS 50
#define READ_TIMEOUT_MS 30000

/* A page is a number of entries, which grows while they are small. */
#define PAGE_BYTES (8 << 20)
#define PAGE_LEAST (PAGE_BYTES / LOG_ENTRY_BYTES)
#define PAGE_MOST 256

void etcd_log_init(struct etcd_log *log, const struct etcd_access *access, const char *prefix,
                   struct etcd_fence fence)
{
	*log = (struct etcd_log){
		.etcd = etcd_open(access),
		.prefix = g_strdup(prefix),
		.fence_key = g_strdup(fence.key),
		.fence_revision = fence.revision,
	};
}

void etcd_log_free(struct etcd_log *log)
{
	etcd_close(log->etcd);
	g_free(log->prefix);
	g_free(log->fence_key);
}

static char *key_named(const struct etcd_log *log, const char *name)
{
	return g_strconcat(log->prefix, name, NULL);
}

static char *entry_key(const struct etcd_log *log, int64_t number)
{
	return g_strdup_printf("%slog/%016" G_GINT64_MODIFIER "x", log->prefix, number);
}

static bool is_fenced_out(const json_t *response, GError **error)
{
	return response == NULL ||
	       (!etcd_succeeded(response) &&
	        !refuse(error, PROBLEM_CONFLICT, "another node has taken over the state in etcd"));
}

static bool read_head(struct etcd_log *log, const json_t *found, GError **error)
{
	g_autoptr(GBytes) value = etcd_read_bytes(found, "value");
	json_auto_t *head =
		json_loadb(g_bytes_get_data(value, NULL), g_bytes_get_size(value), 0, NULL);
	json_int_t format = json_integer_value(json_object_get(head, "format"));

	if (found != NULL && format < 1)
		return refuse(error, PROBLEM_FAILED, "%shead in etcd is not muster's", log->prefix);
	if (format > FORMAT)
		return refuse(
			error, PROBLEM_FAILED,
			"the state under %s in etcd has format %lld, and this muster reads up "
			"to %d; run a newer one",
			log->prefix, format, FORMAT);
	log->head_revision = etcd_read_integer(found, "mod_revision");
	log->first = json_integer_value(json_object_get(head, "first"));
	log->next = json_integer_value(json_object_get(head, "next"));
	return true;
}

bool etcd_log_claim(struct etcd_log *log, GError **error)
{
	g_autofree char *head = key_named(log, "head");
	g_autofree char *writer = key_named(log, "writer");
	json_auto_t *before =
		etcd_ask(log->etcd, "kv/txn", json_pack("{s[o]}", "success", etcd_get(head)),
	                 WRITE_TIMEOUT_MS, error);

	if (before == NULL || !read_head(log, etcd_got(before, 0), error))
		return false;

	/* A late copy of this only makes the next append fail, and so brings another claim. */
	json_t *claim = json_pack("{s[o] s[oo]}", "compare",
	                          etcd_if_created_at(log->fence_key, log->fence_revision),
	                          "success", etcd_get(head), etcd_put(writer, etcd_text(""), 0));
	json_auto_t *response = etcd_ask(log->etcd, "kv/txn", claim, WRITE_TIMEOUT_MS, error);

	if (is_fenced_out(response, error))
		return false;
	log->writer_revision = etcd_revision(response);
	return read_head(log, etcd_got(response, 0), error);
}

/* Only the writer changes these entries, so pages need no common revision that could be compacted
 * away between them. */
static bool read_page(struct etcd_log *log, int64_t from, int64_t until, GPtrArray *entries,
                      GError **error)
{
	g_autofree char *start = entry_key(log, from);
	g_autofree char *end = entry_key(log, until);
	json_t *range = json_pack("{so so}", "key", etcd_text(start), "range_end", etcd_text(end));
	json_auto_t *response = etcd_ask(log->etcd, "kv/range", range, READ_TIMEOUT_MS, error);
	const json_t *found = json_object_get(response, "kvs");

	if (response == NULL)
		return false;
	if ((int64_t)json_array_size(found) != until - from)
		return refuse(error, PROBLEM_FAILED, "entries from %s on are missing in etcd",
		              start);
	for (size_t i = 0; i < json_array_size(found); i++)
		g_ptr_array_add(entries, etcd_read_bytes(json_array_get(found, i), "value"));
	return true;
}

bool etcd_log_read(struct etcd_log *log, int64_t from, entry_visitor *visit, void *context,
                   GError **error)
{
	for (int64_t page = PAGE_LEAST; from < log->next;) {
		g_autoptr(GPtrArray) entries =
			g_ptr_array_new_with_free_func((GDestroyNotify)g_bytes_unref);
		size_t bytes = 0;

		if (!read_page(log, from, MIN(from + page, log->next), entries, error))
			return false;
		for (guint i = 0; i < entries->len; i++) {
			if (!visit(context, from++, entries->pdata[i], error))
				return false;
			bytes += g_bytes_get_size(entries->pdata[i]);
		}
		page = bytes < PAGE_BYTES / 2 ? MIN(2 * page, PAGE_MOST) : PAGE_LEAST;
	}
	return true;
}

/* Takes over the operations. Returns the new revision, or 0. */
static int64_t write_fenced(struct etcd_log *log, json_t *operations, size_t size, GError **error)
{
	g_autofree char *head = key_named(log, "head");
	g_autofree char *writer = key_named(log, "writer");
	json_t *request = json_pack(
		"{s[ooo] so}", "compare", etcd_if_created_at(log->fence_key, log->fence_revision),
		etcd_if_changed_at(writer, log->writer_revision),
		etcd_if_changed_at(head, log->head_revision), "success", operations);
	json_auto_t *response =
		etcd_call(log->etcd, "kv/txn", request,
	                  WRITE_TIMEOUT_MS + (int64_t)size / WRITE_BYTES_PER_MS, error);

	return is_fenced_out(response, error) ? 0 : etcd_revision(response);
}

static void move_head(const struct etcd_log *log, json_t *operations, int64_t first, int64_t next)
{
	g_autofree char *head = key_named(log, "head");
	g_autofree char *value = g_strdup_printf("{\"format\": %d, \"first\": %" G_GINT64_FORMAT
	                                         ", \"next\": %" G_GINT64_FORMAT "}",
	                                         FORMAT, first, next);
	g_autofree char *old_start = entry_key(log, log->first);
	g_autofree char *new_start = entry_key(log, first);

	json_array_append_new(operations, etcd_put(head, etcd_text(value), 0));
	if (first > log->first)
		json_array_append_new(operations, etcd_delete(old_start, new_start));
}

bool etcd_log_append(struct etcd_log *log, const GPtrArray *entries, int64_t first, GError **error)
{
	int64_t revision = 0;

	for (guint i = 0; i < entries->len; i++) {
		GBytes *entry = entries->pdata[i];
		g_autofree char *key = entry_key(log, log->next + i);
		json_t *value = etcd_bytes(g_bytes_get_data(entry, NULL), g_bytes_get_size(entry));
		json_t *operations = json_pack("[o]", etcd_put(key, value, 0));

		if (i == entries->len - 1)
			move_head(log, operations, first, log->next + entries->len);
		revision = write_fenced(log, operations, g_bytes_get_size(entry), error);
		if (revision == 0)
			return false;
	}
	log->head_revision = revision;
	log->first = first;
	log->next += entries->len;
	return true;
}
