/* Requests to etcd through libcurl, with failover between endpoints and a login on demand. */
#include "sched/store/etcd/client.h"

#include <curl/curl.h>

#include "sched/spec/problem.h"
#include "shm/base/invariant.h"

#define CONNECT_TIMEOUT_MS 1000

struct etcd {
	const struct etcd_access *access;
	CURL *curl;
	guint endpoint; /* the index of the one in use */
	char *token;    /* from the login, or NULL */
	GString *received;
	char detail[CURL_ERROR_SIZE];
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

struct etcd *etcd_open(const struct etcd_access *access)
{
	struct etcd *etcd = g_new0(struct etcd, 1);
	CURL *curl = curl_easy_init();

	if (curl == NULL)
		g_error("cannot start libcurl");
	assert(access->endpoints != NULL && access->endpoints[0] != NULL);
	etcd->access = access;
	etcd->curl = curl;
	etcd->received = g_string_new(NULL);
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
	return etcd;
}

void etcd_close(struct etcd *etcd)
{
	curl_easy_cleanup(etcd->curl);
	g_string_free(etcd->received, TRUE);
	g_free(etcd->token);
	g_free(etcd);
}

static CURLcode post(struct etcd *etcd, const char *path, const char *body, int64_t timeout_ms)
{
	g_autofree char *url =
		g_strdup_printf("%s/v3/%s", etcd->access->endpoints[etcd->endpoint], path);
	g_autofree char *authorization = g_strconcat("Authorization: ", etcd->token, NULL);
	struct curl_slist *headers = curl_slist_append(NULL, "Content-Type: application/json");

	/* With this header, a member that is cut off from its quorum refuses at once. */
	headers = curl_slist_append(headers, "Grpc-Metadata-hasleader: true");
	headers = curl_slist_append(headers, "Expect:");
	if (etcd->token != NULL)
		headers = curl_slist_append(headers, authorization);
	curl_easy_setopt(etcd->curl, CURLOPT_URL, url);
	curl_easy_setopt(etcd->curl, CURLOPT_HTTPHEADER, headers);
	curl_easy_setopt(etcd->curl, CURLOPT_POSTFIELDS, body);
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
	else if (!json_is_object(response))
		refuse(error, PROBLEM_FAILED, "this is no answer of etcd's JSON gateway: %.200s",
		       g_strstrip(etcd->received->str));
	else
		return g_steal_pointer(&response);
	return NULL;
}

static void use_next_endpoint(struct etcd *etcd)
{
	etcd->endpoint = (etcd->endpoint + 1) % g_strv_length(etcd->access->endpoints);
}

static json_t *send_once(struct etcd *etcd, const char *path, const json_t *request,
                         int64_t timeout_ms, GError **error)
{
	g_autofree char *body = json_dumps(request, JSON_COMPACT);
	guint others = g_strv_length(etcd->access->endpoints) - 1;
	json_t *response = NULL;
	CURLcode outcome;

	while ((outcome = post(etcd, path, body, timeout_ms)) == CURLE_COULDNT_CONNECT &&
	       others-- > 0)
		use_next_endpoint(etcd);
	if (outcome == CURLE_OK)
		response = read_response(etcd, path, error);
	else
		refuse(error, PROBLEM_FAILED, "%s",
		       etcd->detail[0] != '\0' ? etcd->detail : curl_easy_strerror(outcome));
	if (response == NULL) {
		g_prefix_error(error, "etcd at %s: ", etcd->access->endpoints[etcd->endpoint]);
		use_next_endpoint(etcd);
	}
	return response;
}

static bool log_in(struct etcd *etcd, int64_t timeout_ms, GError **error)
{
	const struct etcd_access *access = etcd->access;

	if (access->user == NULL || etcd->token != NULL)
		return true;

	json_auto_t *request =
		json_pack("{ss ss?}", "name", access->user, "password", access->password);
	json_auto_t *response = send_once(etcd, "auth/authenticate", request, timeout_ms, error);

	etcd->token = g_strdup(json_string_value(json_object_get(response, "token")));
	return response != NULL;
}

json_t *etcd_call(struct etcd *etcd, const char *path, json_t *request, int64_t timeout_ms,
                  GError **error)
{
	json_auto_t *owned = request;
	GError *failure = NULL;

	/* A request that was refused for an expired token had no effect, so it is sent again. */
	for (bool has_token = etcd->token != NULL;; has_token = false) {
		json_t *response = log_in(etcd, timeout_ms, &failure)
		                           ? send_once(etcd, path, owned, timeout_ms, &failure)
		                           : NULL;

		if (response != NULL)
			return response;
		if (!has_token || !g_error_matches(failure, ETCD_REFUSAL, ETCD_UNAUTHENTICATED))
			break;
		g_clear_error(&failure);
		g_free(g_steal_pointer(&etcd->token));
	}
	g_propagate_error(error, failure);
	return NULL;
}

json_t *etcd_ask(struct etcd *etcd, const char *path, json_t *request, int64_t timeout_ms,
                 GError **error)
{
	json_auto_t *owned = request;
	json_t *response = NULL;

	for (guint left = g_strv_length(etcd->access->endpoints); left > 0 && response == NULL;
	     left--)
		response = etcd_call(etcd, path, json_incref(owned), timeout_ms,
		                     left == 1 ? error : NULL);
	return response;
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

bool etcd_succeeded(const json_t *response)
{
	return json_is_true(json_object_get(response, "succeeded"));
}

int64_t etcd_revision(const json_t *response)
{
	return etcd_read_integer(json_object_get(response, "header"), "revision");
}

const json_t *etcd_got(const json_t *response, size_t index)
{
	const json_t *operation = json_array_get(json_object_get(response, "responses"), index);

	return json_array_get(json_object_get(json_object_get(operation, "response_range"), "kvs"),
	                      0);
}
