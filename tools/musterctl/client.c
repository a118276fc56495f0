#include "tools/musterctl/client.h"

#include <curl/curl.h>
#include <errno.h>
#include <unistd.h>

#include "sched/api/http/tokens.h"
#include "tools/formats/address.h"
#include "tools/musterctl/output.h"

/* Time enough for a musterd that was started just before. */
#define CONNECT_TRIES 10
#define CONNECT_PAUSE_US 100000

/* One request may meet several takeovers in a row. */
#define TAKEOVER_TRIES 10

#define OUTAGE_PAUSE_US 200000

#define CONNECT_TIMEOUT_SECONDS 10L

/* Longer than any call asks the server to wait. */
#define CALL_TIMEOUT_SECONDS 60L

/* The server sends nothing of a backup until it has made all of it. */
#define DOWNLOAD_SILENCE_SECONDS 3600L

enum http_status {
	HTTP_OK = 200,
	HTTP_CREATED = 201,
	HTTP_BAD_REQUEST = 400,
	HTTP_NOT_FOUND = 404,
	HTTP_CONFLICT = 409,
	HTTP_TOO_LARGE = 413,
	HTTP_URI_TOO_LONG = 414,
	HTTP_UNPROCESSABLE = 422,
	HTTP_BAD_GATEWAY = 502,
	HTTP_UNAVAILABLE = 503,
	HTTP_GATEWAY_TIMEOUT = 504,
};

struct client {
	CURL *curl;
	struct curl_slist *headers;
	bool tls;
	char *address;
	FILE *download;       /* takes a success in place of `response` */
	int download_failure; /* an errno */
	GString *response;
	long status;
	bool has_answered; /* ever, and as musterd does */
	bool is_out;       /* the latest call met an outage */
	bool has_told_of_outage;
};

static size_t keep_response(char *bytes, G_GNUC_UNUSED size_t one, size_t count, void *context)
{
	struct client *client = context;

	curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &client->status);
	if (client->download == NULL || client->status != HTTP_OK)
		g_string_append_len(client->response, bytes, (gssize)count);
	else if (fwrite(bytes, 1, count, client->download) != count)
		client->download_failure = errno;
	return client->download_failure == 0 ? count : 0;
}

static void set_options(struct client *client, bool loopback)
{
	CURL *curl = client->curl;

	client->headers = curl_slist_append(NULL, "Content-Type: application/json");
	curl_easy_setopt(curl, CURLOPT_HTTPHEADER, client->headers);
	curl_easy_setopt(curl, CURLOPT_USERAGENT, "musterctl/" MUSTER_VERSION);
	curl_easy_setopt(curl, CURLOPT_WRITEFUNCTION, keep_response);
	curl_easy_setopt(curl, CURLOPT_WRITEDATA, client);
	curl_easy_setopt(curl, CURLOPT_CONNECTTIMEOUT, CONNECT_TIMEOUT_SECONDS);
	curl_easy_setopt(curl, CURLOPT_TIMEOUT, CALL_TIMEOUT_SECONDS);
	/* A proxy's loopback is not ours. */
	if (loopback)
		curl_easy_setopt(curl, CURLOPT_PROXY, "");
}

/* HOST:PORT, as a new string. */
static char *bare_address(const char *address, bool tls)
{
	bool is_url = tls || g_str_has_prefix(address, "http://");
	g_autofree char *bare = g_strdup(is_url ? strstr(address, "//") + 2 : address);

	if (g_str_has_suffix(bare, "/"))
		bare[strlen(bare) - 1] = '\0';
	if (tls && (strchr(bare, ':') == NULL || g_str_has_suffix(bare, "]")))
		return g_strconcat(bare, ":443", NULL);
	return g_steal_pointer(&bare);
}

struct client *client_create(const char *address, GError **error)
{
	bool tls = g_str_has_prefix(address, "https://");
	g_autofree char *bare = bare_address(address, tls);
	struct sockaddr_storage resolved;

	if (!address_parse(bare, &resolved, error))
		return NULL;

	CURL *curl = curl_easy_init();

	if (curl == NULL) {
		refuse(error, PROBLEM_FAILED, "libcurl cannot start");
		return NULL;
	}

	struct client *client = g_new0(struct client, 1);

	client->curl = curl;
	client->tls = tls;
	client->response = g_string_new(NULL);
	client->address = g_steal_pointer(&bare);
	set_options(client, address_is_loopback(&resolved));
	return client;
}

bool client_use_token(struct client *client, const char *token, GError **error)
{
	g_autofree char *bare = g_strstrip(g_strdup(token));
	g_autofree char *header = g_strconcat("Authorization: Bearer ", bare, NULL);

	if (!token_check_characters(bare, error))
		return false;
	client->headers = curl_slist_append(client->headers, header);
	return true;
}

bool client_trust(struct client *client, const char *path, GError **error)
{
	if (!client->tls)
		return refuse(error, PROBLEM_INVALID,
		              "nothing would be checked without TLS; give the API as https://%s",
		              client->address);
	if (access(path, R_OK) != 0)
		return refuse(error, PROBLEM_INVALID, "%s: %s", path, g_strerror(errno));
	curl_easy_setopt(client->curl, CURLOPT_CAINFO, path);
	curl_easy_setopt(client->curl, CURLOPT_CAPATH, NULL);
	return true;
}

void client_destroy(struct client *client)
{
	if (client == NULL)
		return;
	curl_easy_cleanup(client->curl);
	curl_slist_free_all(client->headers);
	g_string_free(client->response, TRUE);
	g_free(client->address);
	g_free(client);
}

static const char *advice_on(const struct client *client, CURLcode result)
{
	if (result == CURLE_PEER_FAILED_VERIFICATION)
		return "; use a name that its certificate has, and if this machine does not trust "
		       "the issuer, give --cacert FILE or MUSTER_CACERT";
	if (result == CURLE_SSL_CONNECT_ERROR ||
	    (client->tls && result == CURLE_OPERATION_TIMEDOUT))
		return "; if it has no api_tls, leave out https://";
	if (!client->tls && (result == CURLE_GOT_NOTHING || result == CURLE_RECV_ERROR))
		return "; if it has api_tls, put https:// before its address";
	return "";
}

static bool exchange_once(struct client *client, const char *method, const char *path, json_t *body,
                          GError **error)
{
	g_autofree char *url =
		g_strconcat(client->tls ? "https://" : "http://", client->address, path, NULL);
	g_autofree char *text = body == NULL ? NULL : json_dumps(body, JSON_COMPACT);

	g_string_truncate(client->response, 0);
	curl_easy_setopt(client->curl, CURLOPT_URL, url);
	curl_easy_setopt(client->curl, CURLOPT_CUSTOMREQUEST, method);
	if (text == NULL)
		curl_easy_setopt(client->curl, CURLOPT_HTTPGET, 1L);
	else
		curl_easy_setopt(client->curl, CURLOPT_POSTFIELDS, text);

	CURLcode result;

	for (int tries = 1; (result = curl_easy_perform(client->curl)) == CURLE_COULDNT_CONNECT &&
	                    tries < CONNECT_TRIES;
	     tries++)
		g_usleep(CONNECT_PAUSE_US);
	curl_easy_getinfo(client->curl, CURLINFO_RESPONSE_CODE, &client->status);
	/* No wait mends a certificate that is not trusted. */
	client->is_out = result != CURLE_OK ? result != CURLE_PEER_FAILED_VERIFICATION
	                                    : client->status >= HTTP_BAD_GATEWAY &&
	                                              client->status <= HTTP_GATEWAY_TIMEOUT;
	client->has_told_of_outage &= client->is_out;
	if (client->download_failure != 0)
		return refuse(error, PROBLEM_FAILED, "cannot write it: %s",
		              g_strerror(client->download_failure));
	if (result == CURLE_COULDNT_CONNECT) {
		return refuse(error, PROBLEM_FAILED,
		              "cannot connect to %s; start musterd, or give its address with --api "
		              "or MUSTER_API",
		              client->address);
	}
	return result == CURLE_OK ||
	       refuse(error, PROBLEM_FAILED, "no answer from %s: %s%s", client->address,
	              curl_easy_strerror(result), advice_on(client, result));
}

/* A server that has been taken over says so, and its successor has the port already. */
static bool should_repeat_at_once(const struct client *client)
{
	struct curl_header *header = NULL;

	return client->status == HTTP_UNAVAILABLE &&
	       curl_easy_header(client->curl, "Retry-After", 0, CURLH_HEADER, -1, &header) ==
	               CURLHE_OK &&
	       g_str_equal(header->value, "0");
}

static bool exchange(struct client *client, const char *method, const char *path, json_t *body,
                     GError **error)
{
	for (int tries = 1; exchange_once(client, method, path, body, error); tries++)
		if (tries == TAKEOVER_TRIES || !should_repeat_at_once(client))
			return true;
	return false;
}

static enum problem problem_of(long status)
{
	switch (status) {
	case HTTP_BAD_REQUEST:
	case HTTP_TOO_LARGE:
	case HTTP_URI_TOO_LONG:
		return PROBLEM_INVALID;
	case HTTP_UNPROCESSABLE:
		return PROBLEM_LIMIT;
	case HTTP_NOT_FOUND:
		return PROBLEM_NOT_FOUND;
	case HTTP_CONFLICT:
		return PROBLEM_CONFLICT;
	default:
		return PROBLEM_FAILED;
	}
}

static json_t *read_response(struct client *client, GError **error)
{
	json_auto_t *answer = json_loadb(client->response->str, client->response->len, 0, NULL);
	const char *message = json_string_value(json_object_get(answer, "error"));

	client->has_answered |= json_is_object(answer);
	if (json_is_object(answer) && (client->status == HTTP_OK || client->status == HTTP_CREATED))
		return json_incref(answer);
	if (message != NULL) {
		refuse(error, problem_of(client->status), "%s", message);
	} else if (client->status == HTTP_URI_TOO_LONG) {
		refuse(error, PROBLEM_INVALID,
		       "this is too long for a URL, which may have 30 KiB once it is escaped");
	} else {
		refuse(error, PROBLEM_FAILED,
		       "%s does not answer as musterd does (HTTP status %ld); check --api and "
		       "MUSTER_API",
		       client->address, client->status);
	}
	return NULL;
}

json_t *client_call(struct client *client, const char *method, json_t *body, GError **error,
                    const char *path_format, ...)
{
	g_autofree char *path = NULL;
	va_list arguments;

	va_start(arguments, path_format);
	path = g_strdup_vprintf(path_format, arguments);
	va_end(arguments);
	return exchange(client, method, path, body, error) ? read_response(client, error) : NULL;
}

bool client_download(struct client *client, const char *path, FILE *file, GError **error)
{
	curl_easy_setopt(client->curl, CURLOPT_TIMEOUT, 0L);
	curl_easy_setopt(client->curl, CURLOPT_LOW_SPEED_LIMIT, 1L);
	curl_easy_setopt(client->curl, CURLOPT_LOW_SPEED_TIME, DOWNLOAD_SILENCE_SECONDS);
	client->download = file;

	bool answered = exchange(client, "GET", path, NULL, error);

	client->download = NULL;
	curl_easy_setopt(client->curl, CURLOPT_TIMEOUT, CALL_TIMEOUT_SECONDS);
	if (answered && client->status != HTTP_OK)
		json_decref(read_response(client, error));
	return answered && client->status == HTTP_OK;
}

bool client_created(const struct client *client)
{
	return client->status == HTTP_CREATED;
}

bool client_waits_out(struct client *client, GError **error)
{
	if (!client->is_out || !client->has_answered)
		return false;
	if (!client->has_told_of_outage) {
		g_autofree char *notice = g_strdup_printf(
			"musterd at %s does not serve just now; waiting for it", client->address);

		output_complaint("warning: ", notice);
	}
	client->has_told_of_outage = true;
	g_clear_error(error);
	g_usleep(OUTAGE_PAUSE_US);
	return true;
}
