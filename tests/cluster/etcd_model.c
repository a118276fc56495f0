#include "tests/cluster/etcd_model.h"

#include <string.h>

/* With etcd's default election timeout. */
#define TTL_MIN 2

/* Raft's log begins with those that make the members known, and their leader. */
#define FIRST_ENTRIES 4

enum {
	NOT_FOUND = 5,
	OUT_OF_RANGE = 11,
};

/* A key as of one revision. */
struct version {
	int64_t changed;
	int64_t created; /* 0: it was deleted */
	int64_t number;
	int64_t lease;
	json_t *value; /* in base64, or NULL */
};

struct lease {
	int64_t id;
	int64_t ttl; /* seconds */
	int64_t expires;
};

struct etcd_model {
	GTree *keys; /* each with a GArray of its versions, oldest first */
	GArray *leases;
	int64_t cluster_id;
	int64_t revision;
	int64_t compacted;
	int64_t raft_index;
	int64_t quota;
	int64_t used; /* roughly: the bytes that were put since the last compaction */
	int64_t now;
	bool has_written; /* in the present request, which has taken the next revision */
};

static int compare_keys(const void *a, const void *b, void *context G_GNUC_UNUSED)
{
	return strcmp(a, b);
}

static void clear_version(void *version)
{
	json_decref(((struct version *)version)->value);
}

struct etcd_model *etcd_model_create(int64_t quota)
{
	struct etcd_model *model = g_new(struct etcd_model, 1);

	*model = (struct etcd_model){
		.keys = g_tree_new_full(compare_keys, NULL, g_free, (GDestroyNotify)g_array_unref),
		.leases = g_array_new(FALSE, FALSE, sizeof(struct lease)),
		.cluster_id = 1,
		.revision = 1,
		.raft_index = FIRST_ENTRIES,
		.quota = quota,
	};
	return model;
}

void etcd_model_destroy(struct etcd_model *model)
{
	g_tree_unref(model->keys);
	g_array_unref(model->leases);
	g_free(model);
}

static GArray *add_key(struct etcd_model *model, const char *key)
{
	GArray *history = g_array_new(FALSE, FALSE, sizeof(struct version));

	g_array_set_clear_func(history, clear_version);
	g_tree_insert(model->keys, g_strdup(key), history);
	return history;
}

struct etcd_model *etcd_model_snapshot(const struct etcd_model *model)
{
	struct etcd_model *copy = etcd_model_create(model->quota);

	for (GTreeNode *node = g_tree_node_first(model->keys); node != NULL;
	     node = g_tree_node_next(node)) {
		const GArray *history = g_tree_node_value(node);

		g_array_append_vals(add_key(copy, g_tree_node_key(node)), history->data,
		                    history->len);
		for (guint i = 0; i < history->len; i++)
			json_incref(g_array_index(history, struct version, i).value);
	}
	g_array_append_vals(copy->leases, model->leases->data, model->leases->len);
	copy->revision = model->revision;
	copy->compacted = model->compacted;
	copy->used = model->used;
	return copy;
}

void etcd_model_restore(struct etcd_model *snapshot, bool has_new_id, int64_t now)
{
	snapshot->cluster_id += has_new_id;
	etcd_model_renew_leases(snapshot, now);
}

char *etcd_model_page(const struct etcd_model *model, const char *path)
{
	if (g_str_equal(path, "/version"))
		return g_strdup("{\"etcdserver\":\"3.4.23\"}");
	if (!g_str_equal(path, "/metrics"))
		g_error("the model of etcd lacks %s", path);
	return g_strdup_printf("\netcd_server_quota_backend_bytes %" G_GINT64_FORMAT "\n",
	                       model->quota);
}

/* A request with a key that is not named here would be answered wrongly. */
static void know_only(const json_t *request, const char *const *known)
{
	const char *name;
	json_t *value;

	json_object_foreach((json_t *)request, name, value)
		if (!g_strv_contains(known, name))
			g_error("the model of etcd lacks \"%s\"", name);
}

#define KNOW_ONLY(request, ...) know_only(request, (const char *const[]){__VA_ARGS__, NULL})

static char *read_text(const json_t *request, const char *name)
{
	char *text = g_strdup(json_string_value(json_object_get(request, name)) ?: "");
	gsize size = 0;

	if (text[0] != '\0')
		g_base64_decode_inplace(text, &size);
	text[size] = '\0';
	return text;
}

/* The gateway leaves out what is zero, false or empty. */
static void set_number(json_t *object, const char *name, int64_t number)
{
	char text[24];
	char *start = text + sizeof(text);

	for (; number > 0; number /= 10)
		*--start = (char)('0' + number % 10);
	if (start < text + sizeof(text))
		json_object_set_new_nocheck(
			object, name, json_stringn_nocheck(start, text + sizeof(text) - start));
}

static void set_list(json_t *object, const char *name, json_t *list)
{
	if (json_array_size(list) > 0)
		json_object_set_nocheck(object, name, list);
	json_decref(list);
}

static json_t *refusal(int code, const char *message)
{
	return json_pack("{ss ss si}", "error", message, "message", message, "code", code);
}

/* With revision 0, as it is now. NULL if it did not exist then. */
static const struct version *version_at(const GArray *history, int64_t revision)
{
	for (guint i = history != NULL ? history->len : 0; i > 0; i--) {
		const struct version *version = &g_array_index(history, struct version, i - 1);

		if (revision == 0 || version->changed <= revision)
			return version->created != 0 ? version : NULL;
	}
	return NULL;
}

static const struct version *find(const struct etcd_model *model, const char *key)
{
	return version_at(g_tree_lookup(model->keys, key), 0);
}

GBytes *etcd_model_value(const struct etcd_model *model, const char *key)
{
	const struct version *version = find(model, key);
	gsize size;

	if (version == NULL)
		return NULL;

	guchar *bytes = g_base64_decode(json_string_value(version->value) ?: "", &size);

	return g_bytes_new_take(bytes, size);
}

/* All that one request writes has one revision. */
static int64_t write_revision(struct etcd_model *model)
{
	model->revision += !model->has_written;
	model->raft_index += !model->has_written;
	model->has_written = true;
	return model->revision;
}

static void erase(struct etcd_model *model, GArray *history)
{
	g_array_append_vals(history, &(struct version){.changed = write_revision(model)}, 1);
}

static struct lease *find_lease(const struct etcd_model *model, int64_t id)
{
	for (guint i = 0; i < model->leases->len; i++)
		if (g_array_index(model->leases, struct lease, i).id == id)
			return &g_array_index(model->leases, struct lease, i);
	return NULL;
}

static void end_lease(struct etcd_model *model, const struct lease *lease)
{
	model->has_written = false;
	for (GTreeNode *node = g_tree_node_first(model->keys); node != NULL;
	     node = g_tree_node_next(node)) {
		const struct version *version = version_at(g_tree_node_value(node), 0);

		if (version != NULL && version->lease == lease->id)
			erase(model, g_tree_node_value(node));
	}
	g_array_remove_index(model->leases, lease - (struct lease *)(void *)model->leases->data);
}

static void renew(const struct etcd_model *model, struct lease *lease)
{
	lease->expires = model->now + lease->ttl * G_TIME_SPAN_SECOND;
}

void etcd_model_renew_leases(struct etcd_model *model, int64_t now)
{
	model->now = now;
	for (guint i = 0; i < model->leases->len; i++)
		renew(model, &g_array_index(model->leases, struct lease, i));
}

/* The nodes of the tree that a request's `key` and `range_end` cover. */
static GPtrArray *keys_in_range(const struct etcd_model *model, const json_t *request)
{
	g_autofree char *from = read_text(request, "key");
	g_autofree char *until = read_text(request, "range_end");
	GPtrArray *nodes = g_ptr_array_new();

	for (GTreeNode *node = g_tree_lower_bound(model->keys, from);
	     node != NULL && (until[0] != '\0' ? strcmp(g_tree_node_key(node), until) < 0
	                                       : g_str_equal(g_tree_node_key(node), from));
	     node = g_tree_node_next(node))
		g_ptr_array_add(nodes, node);
	return nodes;
}

static json_t *describe(const char *key, const struct version *version)
{
	json_t *pair = json_object();

	json_object_set_new_nocheck(pair, "key", etcd_text(key));
	set_number(pair, "create_revision", version->created);
	set_number(pair, "mod_revision", version->changed);
	set_number(pair, "version", version->number);
	if (json_string_length(version->value) > 0)
		json_object_set_nocheck(pair, "value", version->value);
	set_number(pair, "lease", version->lease);
	return pair;
}

static json_t *check_revision(const struct etcd_model *model, int64_t revision, int64_t oldest)
{
	if (revision > model->revision)
		return refusal(OUT_OF_RANGE,
		               "etcdserver: mvcc: required revision is a future revision");
	if (revision < oldest)
		return refusal(OUT_OF_RANGE,
		               "etcdserver: mvcc: required revision has been compacted");
	return NULL;
}

static json_t *check_range(const struct etcd_model *model, const json_t *request)
{
	int64_t revision = etcd_read_integer(request, "revision");

	return revision != 0 ? check_revision(model, revision, model->compacted) : NULL;
}

static json_t *range(struct etcd_model *model, const json_t *request)
{
	g_autoptr(GPtrArray) nodes = keys_in_range(model, request);
	int64_t revision = etcd_read_integer(request, "revision");
	json_t *response = json_object();
	json_t *pairs = json_array();

	KNOW_ONLY(request, "key", "range_end", "revision");
	for (guint i = 0; i < nodes->len; i++) {
		const struct version *version =
			version_at(g_tree_node_value(nodes->pdata[i]), revision);

		if (version != NULL)
			json_array_append_new(pairs,
			                      describe(g_tree_node_key(nodes->pdata[i]), version));
	}
	set_number(response, "count", (int64_t)json_array_size(pairs));
	set_list(response, "kvs", pairs);
	return response;
}

static json_t *check_put(const struct etcd_model *model, const json_t *request)
{
	int64_t lease = etcd_read_integer(request, "lease");

	if (lease == 0 || find_lease(model, lease) != NULL)
		return NULL;
	return refusal(NOT_FOUND, "etcdserver: requested lease not found");
}

static json_t *put(struct etcd_model *model, const json_t *request)
{
	g_autofree char *key = read_text(request, "key");
	GArray *history = g_tree_lookup(model->keys, key);
	const struct version *former = version_at(history, 0);
	int64_t revision = write_revision(model);
	struct version version = {revision, former != NULL ? former->created : revision,
	                          former != NULL ? former->number + 1 : 1,
	                          etcd_read_integer(request, "lease"),
	                          json_incref(json_object_get(request, "value"))};

	KNOW_ONLY(request, "key", "value", "lease");
	g_array_append_vals(history ?: add_key(model, key), &version, 1);
	model->used += (int64_t)json_string_length(version.value);
	return json_object();
}

static json_t *delete_range(struct etcd_model *model, const json_t *request)
{
	g_autoptr(GPtrArray) nodes = keys_in_range(model, request);
	json_t *response = json_object();
	int64_t deleted = 0;

	KNOW_ONLY(request, "key", "range_end");
	for (guint i = 0; i < nodes->len; i++) {
		if (version_at(g_tree_node_value(nodes->pdata[i]), 0) != NULL) {
			erase(model, g_tree_node_value(nodes->pdata[i]));
			deleted++;
		}
	}
	set_number(response, "deleted", deleted);
	return response;
}

static bool holds(const struct etcd_model *model, const json_t *comparison)
{
	g_autofree char *key = read_text(comparison, "key");
	const char *target = json_string_value(json_object_get(comparison, "target"));
	const struct version *version = find(model, key) ?: &(struct version){0};

	KNOW_ONLY(comparison, "key", "target", "create_revision", "mod_revision", "lease");
	if (g_strcmp0(target, "LEASE") == 0)
		return version->lease == etcd_read_integer(comparison, "lease");
	if (g_strcmp0(target, "CREATE") == 0)
		return version->created == etcd_read_integer(comparison, "create_revision");
	if (g_strcmp0(target, "MOD") != 0)
		g_error("the model of etcd cannot compare by %s", target);
	return version->changed == etcd_read_integer(comparison, "mod_revision");
}

/* An operation of a transaction has a header too, but the client reads none of those. */
static json_t *operate(struct etcd_model *model, const json_t *operation)
{
	const json_t *request;

	KNOW_ONLY(operation, "request_range", "request_put", "request_delete_range");
	if ((request = json_object_get(operation, "request_range")) != NULL)
		return json_pack("{so}", "response_range", range(model, request));
	if ((request = json_object_get(operation, "request_put")) != NULL)
		return json_pack("{so}", "response_put", put(model, request));
	return json_pack("{so}", "response_delete_range",
	                 delete_range(model, json_object_get(operation, "request_delete_range")));
}

static json_t *transact(struct etcd_model *model, const json_t *request)
{
	bool succeeds = true;
	const json_t *each;
	size_t i;

	KNOW_ONLY(request, "compare", "success", "failure");
	json_array_foreach(json_object_get(request, "compare"), i, each)
		succeeds &= holds(model, each);

	const json_t *operations = json_object_get(request, succeeds ? "success" : "failure");

	json_array_foreach(operations, i, each) {
		json_t *refused =
			check_put(model, json_object_get(each, "request_put"))
				?: check_range(model, json_object_get(each, "request_range"));

		if (refused != NULL)
			return refused;
	}

	json_t *response = json_object();
	json_t *responses = json_array();

	json_array_foreach(operations, i, each)
		json_array_append_new(responses, operate(model, each));
	if (succeeds)
		json_object_set_new_nocheck(response, "succeeded", json_true());
	set_list(response, "responses", responses);
	return response;
}

static json_t *serve_range(struct etcd_model *model, const json_t *request)
{
	return check_range(model, request) ?: range(model, request);
}

static json_t *compact(struct etcd_model *model, const json_t *request)
{
	int64_t revision = etcd_read_integer(request, "revision");
	json_t *refused = check_revision(model, revision, model->compacted + 1);

	KNOW_ONLY(request, "revision", "physical");
	model->raft_index++;
	if (refused != NULL)
		return refused;
	model->compacted = revision;
	model->used = 0;
	return json_object();
}

static json_t *tell_status(struct etcd_model *model, const json_t *request G_GNUC_UNUSED)
{
	json_t *response = json_object();

	set_number(response, "raftIndex", model->raft_index);
	set_number(response, "dbSize", 1 + model->used);
	set_number(response, "dbSizeInUse", 1 + model->used);
	return response;
}

static json_t *describe_lease(int64_t id, const struct lease *lease)
{
	json_t *response = json_object();

	set_number(response, "ID", id);
	set_number(response, "TTL", lease != NULL ? lease->ttl : 0);
	return response;
}

static json_t *grant(struct etcd_model *model, const json_t *request)
{
	/* Like etcd's, these ids have the time in them, and so do not come again after a restore.
	 */
	int64_t id = model->now << 16 | ++model->raft_index % 65536;
	struct lease lease = {etcd_read_integer(request, "ID") ?: id,
	                      MAX(etcd_read_integer(request, "TTL"), TTL_MIN), 0};

	KNOW_ONLY(request, "ID", "TTL");
	renew(model, &lease);
	g_array_append_val(model->leases, lease);
	return describe_lease(lease.id, &lease);
}

static json_t *keep_alive(struct etcd_model *model, const json_t *request)
{
	int64_t id = etcd_read_integer(request, "ID");
	struct lease *lease = find_lease(model, id);

	if (lease != NULL)
		renew(model, lease);
	return describe_lease(id, lease);
}

static json_t *revoke_lease(struct etcd_model *model, const json_t *request)
{
	const struct lease *lease = find_lease(model, etcd_read_integer(request, "ID"));

	if (lease == NULL)
		return refusal(NOT_FOUND, "etcdserver: requested lease not found");
	end_lease(model, lease);
	return json_object();
}

static json_t *add_header(const struct etcd_model *model, json_t *response)
{
	json_t *header = json_object();

	set_number(header, "cluster_id", model->cluster_id);
	set_number(header, "revision", model->revision);
	json_object_set_new_nocheck(response, "header", header);
	return response;
}

json_t *etcd_model_serve(struct etcd_model *model, const char *path, const json_t *request,
                         int64_t now)
{
	static const struct {
		const char *path;
		json_t *(*serve)(struct etcd_model *model, const json_t *request);
		bool streams;
	} calls[] = {
		{"kv/txn", transact, false},
		{"lease/keepalive", keep_alive, true},
		{"kv/range", serve_range, false},
		{"kv/compaction", compact, false},
		{"maintenance/status", tell_status, false},
		{"lease/grant", grant, false},
		{"lease/revoke", revoke_lease, false},
	};

	model->now = now;
	for (guint i = model->leases->len; i > 0; i--)
		if (g_array_index(model->leases, struct lease, i - 1).expires <= now)
			end_lease(model, &g_array_index(model->leases, struct lease, i - 1));
	model->has_written = false;
	for (size_t i = 0; i < G_N_ELEMENTS(calls); i++) {
		if (!g_str_equal(path, calls[i].path))
			continue;

		json_t *response = calls[i].serve(model, request);

		if (json_object_get(response, "error") == NULL)
			add_header(model, response);
		return calls[i].streams ? json_pack("{so}", "result", response) : response;
	}
	g_error("the model of etcd lacks %s", path);
}
