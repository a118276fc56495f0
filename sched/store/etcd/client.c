/* Requests to etcd through libcurl, with failover between endpoints and a login on demand. */
#include "sched/store/etcd/client.h"

#include <curl/curl.h>
#include <stdatomic.h>

#include "sched/spec/problem.h"
#include "shm/base/invariant.h"

#define CONNECT_TIMEOUT_MS 1000

/* With JWT each change to users or roles spoils every token, and such changes come in runs. */
#define LOGINS_MAX 4

struct etcd {
	const struct etcd_access *access;
	struct etcd_shared *shared;
	CURL *curl;
	unsigned reloads; /* the shared count, when `curl` was made */
	char *token;      /* from the login, or NULL */
	GString *received;
	char detail[CURL_ERROR_SIZE];

	guint endpoint;   /* the index of the one in use */
	bool is_fixed;    /* it uses no other, and takes any etcd there */
	bool is_verified; /* the endpoint has answered as the right etcd, and not failed since */
	bool is_astray;   /* the latest exchange did not reach the right etcd */
	int stranger;     /* an endpoint that was of another etcd since the last success, or -1 */
	uint64_t strangers_id;
};

static size_t receive(char *bytes, size_t size, size_t count, void *received)
{
	g_string_append_len(received, bytes, (gssize)(size * count));
	return size * count;
}

static int check_giving_up(void *flag, curl_off_t to_get G_GNUC_UNUSED,
                           curl_off_t got G_GNUC_UNUSED, curl_off_t to_send G_GNUC_UNUSED,
                           curl_off_t sent G_GNUC_UNUSED)
{
	return *(const _Atomic bool *)flag;
}

/* A new handle has no connection, no TLS session and no certificate from before. */
static void make_handle(struct etcd *etcd)
{
	const struct etcd_access *access = etcd->access;
	CURL *curl = curl_easy_init();

	if (curl == NULL)
		g_error("cannot start libcurl");
	curl_easy_cleanup(etcd->curl);
	etcd->curl = curl;
	etcd->reloads = etcd->shared->reloads;
	curl_easy_setopt(curl, CURLOPT_PROXY, "");
	curl_easy_setopt(curl, CURLOPT_NOSIGNAL, 1L);
	curl_easy_setopt(curl, CURLOPT_HTTP_VERSION, (long)CURL_HTTP_VERSION_1_1);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT_MS, (long)CONNECT_TIMEOUT_MS);
	curl_easy_setopt(curl, CURLOPT_ERRORBUFFER, etcd->detail);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, receive);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, etcd->received);
	curl_easy_setopt(curl, CURLOPT_SSLCERT, access->certificate);
	curl_easy_setopt(curl, CURLOPT_SSLKEY, access->key);
	if (access->gives_up != NULL) {
		curl_easy_setopt(curl, CURLOPT_NOPROGRESS, 0L);
		curl_easy_setopt(curl, CURLOPT_XFERINFOFUNCTION, check_giving_up);
		curl_easy_setopt(curl, CURLOPT_XFERINFODATA, access->gives_up);
	}
	if (access->ca != NULL) {
		curl_easy_setopt(curl, CURLOPT_CAINFO, access->ca);
		curl_easy_setopt(curl, CURLOPT_CAPATH, NULL);
	}
}

struct etcd *etcd_open(const struct etcd_access *access)
{
	struct etcd *etcd = g_new0(struct etcd, 1);

	assert(access->endpoints != NULL && access->endpoints[0] != NULL);
	etcd->access = access;
	etcd->shared = access->shared ?: etcd_shared_create(access->password);
	etcd->received = g_string_new(NULL);
	etcd->endpoint = etcd->shared->endpoint;
	etcd->stranger = -1;
	make_handle(etcd);
	return etcd;
}

struct etcd *etcd_open_endpoint(const struct etcd_access *access, unsigned endpoint)
{
	struct etcd *etcd = etcd_open(access);

	assert(endpoint < g_strv_length(access->endpoints));
	etcd->endpoint = endpoint;
	etcd->is_fixed = true;
	return etcd;
}

void etcd_close(struct etcd *etcd)
{
	curl_easy_cleanup(etcd->curl);
	if (etcd->access->shared == NULL)
		etcd_shared_destroy(etcd->shared);
	g_string_free(etcd->received, TRUE);
	g_free(etcd->token);
	g_free(etcd);
}

struct etcd_shared *etcd_shared_of(const struct etcd *etcd)
{
	return etcd->shared;
}

/* The one HTTP exchange: a POST, or without a body a GET. The response is left in `received`. */
static CURLcode exchange(struct etcd *etcd, const char *path, const char *body, int64_t timeout_ms)
{
	g_autofree char *url = g_strconcat(etcd->access->endpoints[etcd->endpoint], path, NULL);
	g_autofree char *authorization = g_strconcat("Authorization: ", etcd->token, NULL);
	struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");

	if (etcd->reloads != etcd->shared->reloads)
		make_handle(etcd);
	/* With this header, a member that is cut off from its quorum refuses at once. */
	headers = curl_slist_append(headers, "Grpc-Metadata-hasleader: true");
	headers = curl_slist_append(headers, "Expect:");
	if (etcd->token != NULL)
		headers = curl_slist_append(headers, authorization);
	curl_easy_setopt(etcd->curl, CURLOPT_URL, url);
	curl_easy_setopt(etcd->curl, CURLOPT_HTTPHEADER, headers);
	if (body != NULL)
		curl_easy_setopt(etcd->curl, CURLOPT_POSTFIELDS, body);
	else
		curl_easy_setopt(etcd->curl, CURLOPT_HTTPGET, 1L);
	curl_easy_setopt(etcd->curl, CURLOPT_TIMEOUT_MS, (long)timeout_ms);
	g_string_truncate(etcd->received, 0);
	etcd->detail[0] = '\0';

	CURLcode outcome = curl_easy_perform(etcd->curl);

	curl_slist_free_all(headers);
	if (etcd->access->progress != NULL)
		++*etcd->access->progress;
	return outcome;
}

/*
 * Jansson reads a string a character at a time, which would be most of a new leader's time to load.
 * So it is given a range with each value's index in that value's place. Base64 needs no escapes.
 */
static json_t *parse_range(const GString *text)
{
	static const char opening[] = "\"value\":\"";
	g_autoptr(GString) rest = g_string_new(NULL);
	json_auto_t *values = json_array();
	const char *at = text->str;

	for (const char *found; (found = strstr(at, opening)) != NULL;) {
		const char *value = found + strlen(opening);
		size_t size = strcspn(value, "\"\\");

		if (value[size] != '"')
			break;
		g_string_append_len(rest, at, value - 1 - at);
		g_string_append_printf(rest, "%zu", json_array_size(values));
		json_array_append_new(values, json_stringn_nocheck(value, size));
		at = value + size + 1;
	}
	g_string_append(rest, at);

	json_t *response = json_loadb(rest->str, rest->len, 0, NULL);
	json_t *pair;
	size_t i;

	json_array_foreach(json_object_get(response, "kvs"), i, pair) {
		const json_t *index = json_object_get(pair, "value");

		if (json_is_integer(index))
			json_object_set(pair, "value",
			                json_array_get(values, json_integer_value(index)));
	}
	return response;
}

/* A streaming call has its error one level down. */
static json_t *read_response(const struct etcd *etcd, const char *path, GError **error)
{
	json_auto_t *response =
		g_str_equal(path, "kv/range")
			? parse_range(etcd->received)
			: json_loadb(etcd->received->str, etcd->received->len, 0, NULL);
	const json_t *nested = json_object_get(response, "error");
	const json_t *refusal = json_is_object(nested) ? nested : response;
	const json_t *code =
		json_object_get(refusal, "grpc_code") ?: json_object_get(refusal, "code");
	const char *message = json_string_value(json_object_get(refusal, "message"));

	if (message != NULL)
		g_set_error_literal(error, ETCD_REFUSAL, (int)json_integer_value(code), message);
	else if (g_str_has_prefix(etcd->received->str, "CommonName of client"))
		g_set_error_literal(
			error, ETCD_REFUSAL, ETCD_INVALID,
			"with authentication on, it refuses a client certificate that has "
			"a common name; use one without a CN, and give etcd_user");
	else if (!json_is_object(response))
		refuse(error, PROBLEM_FAILED, "this is no answer of etcd's JSON gateway: %.200s",
		       g_strstrip(etcd->received->str));
	else
		return g_steal_pointer(&response);
	return NULL;
}

static guint count_endpoints(const struct etcd *etcd)
{
	return etcd->is_fixed ? 1 : g_strv_length(etcd->access->endpoints);
}

static bool reach(struct etcd *etcd, const char *path, const char *body, int64_t timeout_ms,
                  GError **error)
{
	CURLcode outcome = exchange(etcd, path, body, timeout_ms);

	etcd->is_astray = outcome == CURLE_COULDNT_CONNECT;
	return outcome == CURLE_OK ||
	       refuse(error, PROBLEM_FAILED, "%s",
	              etcd->detail[0] != '\0' ? etcd->detail : curl_easy_strerror(outcome));
}

void etcd_warn_of_stranger(const struct etcd *etcd, unsigned endpoint)
{
	uint64_t bit = (uint64_t)1 << endpoint % 64;

	if ((atomic_fetch_or(&etcd->shared->strangers, bit) & bit) == 0)
		g_warning("%s is of another etcd than this cluster's, and is passed over",
		          etcd->access->endpoints[endpoint]);
}

/* Unless an etcd has been chosen, the first to answer is. */
static bool check_cluster_id(struct etcd *etcd, uint64_t found, GError **error)
{
	uint64_t chosen = 0;

	if (etcd->is_fixed || found == 0)
		return true;
	etcd->is_verified =
		atomic_compare_exchange_strong(&etcd->shared->cluster_id, &chosen, found) ||
		chosen == found;
	if (etcd->is_verified)
		return true;
	etcd->is_astray = true;
	etcd->stranger = (int)etcd->endpoint;
	etcd->strangers_id = found;
	return refuse(error, PROBLEM_FAILED,
	              "its cluster id is %" G_GINT64_MODIFIER "x, and not %" G_GINT64_MODIFIER "x",
	              found, chosen);
}

static json_t *post(struct etcd *etcd, const char *path, const char *body, int64_t timeout_ms,
                    GError **error)
{
	g_autofree char *whole = g_strconcat("/v3/", path, NULL);
	json_auto_t *response = reach(etcd, whole, body, timeout_ms, error)
	                                ? read_response(etcd, path, error)
	                                : NULL;

	return response != NULL && check_cluster_id(etcd, etcd_cluster_id(response), error)
	               ? g_steal_pointer(&response)
	               : NULL;
}

static bool says(const GError *error, const char *words)
{
	return error != NULL && error->domain == ETCD_REFUSAL &&
	       strstr(error->message, words) != NULL;
}

/* Such a request has had no effect. The second wording is that of early releases of 3.4. */
static bool lacks_good_token(const GError *error)
{
	return g_error_matches(error, ETCD_REFUSAL, ETCD_UNAUTHENTICATED) ||
	       says(error, "revision of auth store is old") ||
	       says(error, "revision in header is old") || says(error, "user name is empty");
}

/* A response tells whose it is only once the request has taken effect, so an empty one goes first.
 * That needs no token, so another etcd gets none. */
static bool verify(struct etcd *etcd, int64_t timeout_ms, GError **error)
{
	if (etcd->is_verified || etcd->is_fixed)
		return true;

	char *token = g_steal_pointer(&etcd->token);
	GError *failure = NULL;

	json_decref(post(etcd, "kv/txn", "{}", timeout_ms, &failure));
	etcd->token = token;
	/* Should etcd want a token even for that, the login's response will tell. */
	if (lacks_good_token(failure)) {
		g_free(g_steal_pointer(&etcd->token));
		g_clear_error(&failure);
	}
	if (failure == NULL)
		return true;
	g_propagate_error(error, failure);
	return false;
}

static bool log_in(struct etcd *etcd, int64_t timeout_ms, GError **error)
{
	if (etcd->access->user == NULL || etcd->token != NULL)
		return true;

	char **passwords = etcd_shared_passwords(etcd->shared);
	GError *failure = NULL;

	for (char **password = passwords; *password != NULL; password++) {
		json_auto_t *request =
			json_pack("{ss ss?}", "name", etcd->access->user, "password", *password);
		g_autofree char *body = json_dumps(request, JSON_COMPACT);

		g_clear_error(&failure);

		json_auto_t *response =
			post(etcd, "auth/authenticate", body ?: "{}", timeout_ms, &failure);

		etcd->token = g_strdup(json_string_value(json_object_get(response, "token")));
		if (response != NULL)
			etcd_shared_note_accepted(etcd->shared, *password);
		if (!g_error_matches(failure, ETCD_REFUSAL, ETCD_INVALID))
			break;
	}
	etcd_passwords_free(passwords);
	if (failure == NULL)
		return true;
	g_propagate_error(error, failure);
	return false;
}

static json_t *call_endpoint(struct etcd *etcd, const char *path, const char *body,
                             int64_t timeout_ms, GError **error)
{
	GError *failure = NULL;

	if (!verify(etcd, timeout_ms, error))
		return NULL;
	for (int logins = 0;; logins++) {
		json_t *response = log_in(etcd, timeout_ms, &failure)
		                           ? post(etcd, path, body, timeout_ms, &failure)
		                           : NULL;

		if (response != NULL)
			return response;
		if (etcd->access->user == NULL || !lacks_good_token(failure) ||
		    logins == LOGINS_MAX)
			break;
		g_clear_error(&failure);
		g_free(g_steal_pointer(&etcd->token));
	}
	/* A later token will do, so this must not pass for a wrong password. */
	if (etcd->access->user != NULL && lacks_good_token(failure))
		failure->code = ETCD_UNAUTHENTICATED;
	else if (lacks_good_token(failure))
		advise(&failure, "give etcd_user and etcd_password, since a client certificate "
		                 "names no user at etcd's gateway");
	else if (says(failure, "database space exceeded"))
		advise(&failure,
		       "free space with etcdctl compact and defrag, then etcdctl alarm disarm");
	/* After a restore, etcd holds a request until Raft reaches a simple token's index. */
	if (failure->domain != ETCD_REFUSAL)
		g_free(g_steal_pointer(&etcd->token));
	g_propagate_error(error, failure);
	return NULL;
}

json_t *etcd_call(struct etcd *etcd, const char *path, json_t *request, int64_t timeout_ms,
                  GError **error)
{
	json_auto_t *owned = request;
	g_autofree char *body = json_dumps(owned, JSON_COMPACT);
	guint count = count_endpoints(etcd);
	GError *failure = NULL;

	for (guint tried = 0; tried < count && (tried == 0 || etcd->is_astray); tried++) {
		g_clear_error(&failure);

		json_t *response = call_endpoint(etcd, path, body, timeout_ms, &failure);

		if (response != NULL) {
			/* After a restore, that etcd has become the right one. */
			if (etcd->stranger >= 0 && etcd->strangers_id != etcd->shared->cluster_id)
				etcd_warn_of_stranger(etcd, etcd->stranger);
			etcd->stranger = -1;
			if (!etcd->is_fixed)
				etcd->shared->endpoint = etcd->endpoint;
			return response;
		}
		g_prefix_error(&failure, "etcd at %s: ", etcd->access->endpoints[etcd->endpoint]);
		etcd->is_verified = false;
		if (!etcd->is_fixed)
			etcd->endpoint = (etcd->endpoint + 1) % count;
	}
	g_propagate_error(error, failure);
	return NULL;
}

/* What is said of the request itself tells more than another endpoint's trouble. */
static bool is_verdict(const GError *error)
{
	return error != NULL && error->domain == ETCD_REFUSAL && error->code != ETCD_UNAVAILABLE;
}

json_t *etcd_ask(struct etcd *etcd, const char *path, json_t *request, int64_t timeout_ms,
                 GError **error)
{
	json_auto_t *owned = request;
	g_autoptr(GError) kept = NULL;

	for (guint left = count_endpoints(etcd); left > 0; left--) {
		GError *failure = NULL;
		json_t *response = etcd_call(etcd, path, json_incref(owned), timeout_ms, &failure);

		if (response != NULL)
			return response;
		if (is_verdict(kept) && !is_verdict(failure)) {
			g_error_free(failure);
			continue;
		}
		g_clear_error(&kept);
		kept = failure;
	}
	g_propagate_error(error, g_steal_pointer(&kept));
	return NULL;
}

json_t *etcd_ask_key(struct etcd *etcd, const char *key, int64_t timeout_ms, GError **error)
{
	return etcd_ask(etcd, "kv/txn", json_pack("{s[o]}", "success", etcd_get(key)), timeout_ms,
	                error);
}

char *etcd_fetch_page(struct etcd *etcd, const char *path, int64_t timeout_ms)
{
	return reach(etcd, path, NULL, timeout_ms, NULL) ? g_strdup(etcd->received->str) : NULL;
}

int64_t etcd_read_metric(const char *page, const char *name)
{
	g_autofree char *start = g_strconcat("\n", name, " ", NULL);
	const char *found = strstr(page ?: "", start);
	double value = found != NULL ? g_ascii_strtod(found + strlen(start), NULL) : 0;

	return value > 0 && value < 1e18 ? (int64_t)value : 0;
}

bool etcd_is_hopeless(const GError *error)
{
	return g_error_matches(error, ETCD_REFUSAL, ETCD_INVALID) ||
	       g_error_matches(error, ETCD_REFUSAL, ETCD_DENIED) ||
	       g_error_matches(error, PROBLEM, PROBLEM_INVALID);
}

bool etcd_has_met_stranger(const struct etcd *etcd)
{
	return etcd->stranger >= 0;
}

const char *etcd_local_address(const struct etcd *etcd)
{
	char *address = NULL;

	curl_easy_getinfo(etcd->curl, CURLINFO_LOCAL_IP, &address);
	return address != NULL ? address : "";
}

json_t *etcd_bytes(const void *bytes, size_t size)
{
	g_autofree char *text = g_base64_encode(bytes, size);

	return json_string_nocheck(text);
}

json_t *etcd_text(const char *text)
{
	return etcd_bytes(text, strlen(text));
}

json_t *etcd_integer(int64_t value)
{
	return json_sprintf("%" G_GINT64_FORMAT, value);
}

GBytes *etcd_read_bytes(const json_t *object, const char *name)
{
	gsize size;
	guchar *bytes =
		g_base64_decode(json_string_value(json_object_get(object, name)) ?: "", &size);

	return g_bytes_new_take(bytes, size);
}

json_t *etcd_read_json(const json_t *pair)
{
	g_autoptr(GBytes) value = etcd_read_bytes(pair, "value");

	return json_loadb(g_bytes_get_data(value, NULL), g_bytes_get_size(value), 0, NULL);
}

int64_t etcd_read_integer(const json_t *object, const char *name)
{
	return g_ascii_strtoll(json_string_value(json_object_get(object, name)) ?: "0", NULL, 10);
}

json_t *etcd_if_created_at(const char *key, int64_t revision)
{
	return json_pack("{so ss so}", "key", etcd_text(key), "target", "CREATE", "create_revision",
	                 etcd_integer(revision));
}

json_t *etcd_if_changed_at(const char *key, int64_t revision)
{
	return json_pack("{so ss so}", "key", etcd_text(key), "target", "MOD", "mod_revision",
	                 etcd_integer(revision));
}

json_t *etcd_if_leased_to(const char *key, int64_t lease)
{
	return json_pack("{so ss so}", "key", etcd_text(key), "target", "LEASE", "lease",
	                 etcd_integer(lease));
}

json_t *etcd_get(const char *key)
{
	return json_pack("{s{so}}", "request_range", "key", etcd_text(key));
}

json_t *etcd_put(const char *key, json_t *value, int64_t lease)
{
	return json_pack("{s{so so so}}", "request_put", "key", etcd_text(key), "value", value,
	                 "lease", etcd_integer(lease));
}

json_t *etcd_delete(const char *from, const char *until)
{
	return json_pack("{s{so so}}", "request_delete_range", "key", etcd_text(from), "range_end",
	                 etcd_text(until));
}

json_t *etcd_put_if_absent(const char *key, json_t *value, int64_t lease)
{
	return json_pack("{s[o] s[oo] s[o]}", "compare", etcd_if_created_at(key, 0), "success",
	                 etcd_put(key, value, lease), etcd_get(key), "failure", etcd_get(key));
}

const json_t *etcd_winning_value(const json_t *response)
{
	return etcd_got(response, etcd_succeeded(response) ? 1 : 0);
}

bool etcd_succeeded(const json_t *response)
{
	return json_is_true(json_object_get(response, "succeeded"));
}

int64_t etcd_revision(const json_t *response)
{
	return etcd_read_integer(json_object_get(response, "header"), "revision");
}

/* A streaming call has its header one level down. */
uint64_t etcd_cluster_id(const json_t *response)
{
	const json_t *header =
		json_object_get(json_object_get(response, "result") ?: response, "header");

	return g_ascii_strtoull(json_string_value(json_object_get(header, "cluster_id")) ?: "0",
	                        NULL, 10);
}

const json_t *etcd_got(const json_t *response, size_t index)
{
	const json_t *operation = json_array_get(json_object_get(response, "responses"), index);

	return json_array_get(json_object_get(json_object_get(operation, "response_range"), "kvs"),
	                      0);
}
