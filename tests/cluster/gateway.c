/*
 * What libcurl does for the etcd client: a request's way to a member of the model, and the reply's
 * way back. Either may be lost, and a request may take effect long after its sender has given up.
 */
#define CURL_DISABLE_TYPECHECK
#include <curl/curl.h>

#include "shm/base/xxh.h"
#include "tests/cluster/cluster.h"

/* Of an endpoint's URL: the one that tells the members apart. */
#define HOST_DIGIT (sizeof("http://127.0.0.") - 1)

#define POLL_BYTES_MAX 256
#define RESEND (200 * MS)
#define LATEST (8000 * MS)

struct handle {
	char *url;
	const char *body; /* NULL for a GET */
	int64_t timeout;
	curl_write_callback receive;
	void *receiver;
	curl_xferinfo_callback gives_up; /* or NULL */
	void *giver;
	char address[16];
	GHashTable *polls; /* short requests by their text, so that each is parsed once */
};

/* Its sender and the network each have a reference. */
struct call {
	struct process *sender;
	struct leader *leader;       /* the sender's latest term, as it was sent */
	unsigned member;             /* its host */
	const struct handle *handle; /* while its sender waits */
	char *path;
	json_t *request; /* NULL for a GET */
	int64_t sent_at;
	bool is_commit;
	bool loses_reply;
	bool is_abandoned;
	int64_t expires; /* a partition holds it up until then, at most */

	char *reply;
	int64_t reply_arrives;
};

WRAPS(curl_easy_init);
CURL *__wrap_curl_easy_init(void)
{
	struct handle *handle = g_new0(struct handle, 1);

	g_snprintf(handle->address, sizeof(handle->address), "127.0.0.%u",
	           this_process()->host + 1);
	handle->polls =
		g_hash_table_new_full(g_str_hash, g_str_equal, g_free, (GDestroyNotify)json_decref);
	return handle;
}

WRAPS(curl_easy_cleanup);
void __wrap_curl_easy_cleanup(CURL *curl)
{
	struct handle *handle = curl;

	if (handle == NULL)
		return;
	g_free(handle->url);
	g_hash_table_unref(handle->polls);
	g_free(handle);
}

WRAPS(curl_easy_setopt);
CURLcode __wrap_curl_easy_setopt(CURL *curl, CURLoption option, ...)
{
	struct handle *handle = curl;
	va_list value;

	va_start(value, option);
	if (option == CURLOPT_URL) {
		g_free(handle->url);
		handle->url = g_strdup(va_arg(value, const char *));
	} else if (option == CURLOPT_POSTFIELDS) {
		handle->body = va_arg(value, const char *);
	} else if (option == CURLOPT_HTTPGET) {
		handle->body = NULL;
	} else if (option == CURLOPT_TIMEOUT_MS) {
		handle->timeout = va_arg(value, long) * MS;
	} else if (option == CURLOPT_WRITEFUNCTION) {
		handle->receive = va_arg(value, curl_write_callback);
	} else if (option == CURLOPT_WRITEDATA) {
		handle->receiver = va_arg(value, void *);
	} else if (option == CURLOPT_XFERINFOFUNCTION) {
		handle->gives_up = va_arg(value, curl_xferinfo_callback);
	} else if (option == CURLOPT_XFERINFODATA) {
		handle->giver = va_arg(value, void *);
	}
	va_end(value);
	return CURLE_OK;
}

WRAPS(curl_easy_getinfo);
CURLcode __wrap_curl_easy_getinfo(CURL *curl, CURLINFO info, ...)
{
	va_list place;

	assert(info == CURLINFO_LOCAL_IP);
	va_start(place, info);
	*va_arg(place, char **) = ((struct handle *)curl)->address;
	va_end(place);
	return CURLE_OK;
}

static void clear_call(void *data)
{
	struct call *call = data;

	g_free(call->path);
	json_decref(call->request);
	g_free(call->reply);
}

static bool names(const json_t *object, const char *key)
{
	json_auto_t *encoded = etcd_text(key);

	return json_equal(json_object_get(object, "key"), encoded);
}

static bool puts_key(const json_t *request, const char *key)
{
	const json_t *operation;
	size_t i;

	json_array_foreach(json_object_get(request, "success"), i, operation)
		if (json_object_get(operation, "request_put") != NULL &&
		    names(json_object_get(operation, "request_put"), key))
			return true;
	return false;
}

/* Only a campaign still asks who leads. */
static void remove_fence(json_t *request)
{
	json_t *comparisons = json_object_get(request, "compare");

	for (size_t i = json_array_size(comparisons); i > 0; i--)
		if (names(json_array_get(comparisons, i - 1), PREFIX "leader") &&
		    !puts_key(request, PREFIX "leader"))
			json_array_remove(comparisons, i - 1);
}

static json_t *serve(struct cluster *cluster, const struct call *call)
{
	if (cluster->now < cluster->no_quorum_until)
		return json_pack("{ss si}", "message", "etcdserver: no leader", "code", 14);

	json_t *response = etcd_model_serve(cluster->etcd, call->path, call->request, cluster->now);

	/* A term's core follows from the log as it was when the term claimed it. */
	if (call->leader != NULL && call->leader->turn == NULL && etcd_succeeded(response) &&
	    puts_key(call->request, PREFIX "writer")) {
		call->leader->commit_known = cluster->last_commit;
		call->leader->claimed_at = cluster->now;
	}
	cluster->met[MET_COMPACTION] += g_str_equal(call->path, "kv/compaction");
	if (!call->is_commit)
		return response;

	bool is_stored = commits_follow(cluster, call->leader);

	cluster->met[is_stored ? MET_LATE_COMMIT_STORED : MET_LATE_COMMIT_REFUSED] +=
		call->is_abandoned;
	cluster->met[MET_LOST_REPLY_TO_COMMIT] += is_stored && call->loses_reply;
	cluster->met[MET_DEPOSED_COMMIT] += call->leader != cluster->last_writer && !is_stored;
	return response;
}

/* Jansson's own takes three times as long. No text of the model's needs an escape. */
static void print(GString *text, json_t *value)
{
	const char *name;
	json_t *member;
	size_t i = 0;

	if (json_is_string(value)) {
		g_string_append_c(text, '"');
		g_string_append_len(text, json_string_value(value),
		                    (gssize)json_string_length(value));
		g_string_append_c(text, '"');
	} else if (json_is_object(value)) {
		g_string_append_c(text, '{');
		json_object_foreach(value, name, member) {
			g_string_append(text, i++ > 0 ? ",\"" : "\"");
			g_string_append(g_string_append(text, name), "\":");
			print(text, member);
		}
		g_string_append_c(text, '}');
	} else if (json_is_array(value)) {
		g_string_append_c(text, '[');
		json_array_foreach(value, i, member)
			print(g_string_append(text, i > 0 ? "," : ""), member);
		g_string_append_c(text, ']');
	} else if (json_is_true(value)) {
		g_string_append(text, "true");
	} else {
		g_string_append_printf(text, "%lld", json_integer_value(value));
	}
}

static char *reply_to(struct cluster *cluster, const struct call *call)
{
	if (call->request == NULL)
		return etcd_model_page(cluster->etcd, call->path);

	json_auto_t *response = serve(cluster, call);
	GString *text = g_string_sized_new(1024);

	print(text, response);
	return g_string_free(text, FALSE);
}

static int64_t draw_delay(struct world *world)
{
	return draw(world, mishap(world, 300) ? 1000 * MS : mishap(world, 10) ? 40 * MS : 2 * MS);
}

static void arrive(void *data)
{
	struct call *call = data;
	struct cluster *cluster = call->sender->cluster;
	bool is_held_up = !reaches(cluster, call->sender->host, call->member);

	if (is_held_up && cluster->now < call->expires) {
		call_at(cluster->now + RESEND, arrive, call);
		return;
	}
	/* A member that goes down closes its connections. */
	if (!is_held_up && call->sent_at >= cluster->hosts[call->member].down_until) {
		cluster->met[MET_LATE_REQUEST] += call->is_abandoned;
		call->reply = reply_to(cluster, call);
		call->reply_arrives =
			cluster->now + (call->is_commit ? draw_delay(cluster->world) : 0);
		call_at(call->reply_arrives, NULL, NULL);
	}
	g_rc_box_release_full(call, clear_call);
}

static bool has_reply(const struct call *call)
{
	const struct cluster *cluster = call->sender->cluster;

	return call->reply != NULL && !call->loses_reply && cluster->now >= call->reply_arrives &&
	       reaches(cluster, call->member, call->sender->host) && !call->sender->is_dead;
}

static bool is_over(const void *subject)
{
	const struct call *call = subject;
	const struct handle *handle = call->handle;

	return has_reply(call) || call->sender->is_dead ||
	       (handle->gives_up != NULL && handle->gives_up(handle->giver, 0, 0, 0, 0) != 0);
}

/* Returns how long its sender waits: the connection may also break at once. */
static int64_t send_call(struct call *call, int64_t timeout)
{
	struct cluster *cluster = call->sender->cluster;
	struct world *world = cluster->world;
	int64_t delay = draw_delay(world);
	int trouble = mishap(world, call->is_commit ? 60 : 200) ? draw(world, 4) : -1;

	if (trouble >= 0)
		tell(world, "node %u: trouble %d with %s", call->sender->host, trouble,
		     call->is_commit ? "a commit" : call->path);
	if (trouble >= 0 && draw(world, 4) > 0)
		timeout = MIN(timeout, draw(world, 20 * MS));
	if (trouble == 0) {
		cluster->met[MET_LOST_REQUEST]++;
		return timeout;
	}
	if (trouble == 1)
		delay = timeout + draw(world, draw(world, 2) == 0 ? 150 * MS : LATEST);
	call->loses_reply = trouble >= 2;
	call->expires = cluster->now + draw(world, LATEST);
	call_at(cluster->now + delay, arrive, g_rc_box_acquire(call));
	return timeout;
}

static json_t *parse_request(const struct handle *handle)
{
	if (handle->body == NULL)
		return NULL;

	json_t *request = json_incref(g_hash_table_lookup(handle->polls, handle->body));

	if (request != NULL)
		return request;
	request = json_loads(handle->body, 0, NULL);
	if (strlen(handle->body) <= POLL_BYTES_MAX)
		g_hash_table_insert(handle->polls, g_strdup(handle->body), json_incref(request));
	return request;
}

WRAPS(curl_easy_perform);
CURLcode __wrap_curl_easy_perform(CURL *curl)
{
	const struct handle *handle = curl;
	struct process *process = this_process();
	struct cluster *cluster = process->cluster;
	struct world *world = cluster->world;
	unsigned member = handle->url[HOST_DIGIT] - '1';

	require(member >= NODES && member < HOSTS);
	if (process->is_dead || cluster->now < cluster->hosts[member].down_until) {
		thread_wait(NULL, NULL, MS);
		return CURLE_COULDNT_CONNECT;
	}

	const char *sent = handle->body ?: handle->url;
	struct call *call = g_rc_box_new(struct call);

	*call = (struct call){process,
	                      process->leader,
	                      member,
	                      handle,
	                      g_strdup(handle->url + HOST_DIGIT + 1 +
	                               (handle->body != NULL ? strlen("/v3/") : 0)),
	                      parse_request(handle),
	                      .sent_at = cluster->now};
	call->is_commit = puts_key(call->request, PREFIX "head");
	world->digest = XXH3_64bits_withSeed(sent, strlen(sent), world->digest + cluster->now);
	if (cluster->defect == DEFECT_NO_FENCE)
		remove_fence(call->request);

	int64_t patience = send_call(call, handle->timeout);

	if (call->is_commit)
		strike_in_commit(process);
	thread_wait(is_over, call, patience);
	call->is_abandoned = !has_reply(call);
	if (!call->is_abandoned)
		handle->receive(call->reply, 1, strlen(call->reply), handle->receiver);

	CURLcode failure = patience < handle->timeout ? CURLE_RECV_ERROR : CURLE_OPERATION_TIMEDOUT;
	CURLcode outcome = call->is_abandoned ? failure : CURLE_OK;

	g_rc_box_release_full(call, clear_call);
	return outcome;
}
