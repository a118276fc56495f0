/*
 * The API, from a request's line, headers and body to the core and back. An input is a byte that
 * chooses whether the server has tokens, and then requests, each ending in a NUL.
 */
#include "sched/api/api.h"
#include "tests/fuzz/connection.h"
#include "tests/fuzz/fuzz.h"
#include "tests/fuzz/scene.h"

#define WITH_TOKENS 1
#define REQUESTS_MAX 4

#define ADMIN "admin-0123456789abcdef"
#define READER "reader-0123456789abcdef"
#define TENANT "tenant-0123456789abcdef"

static bool reload(void *owner G_GNUC_UNUSED, int64_t asked G_GNUC_UNUSED,
                   struct core *core G_GNUC_UNUSED, GError **error)
{
	refuse(error, PROBLEM_CONFLICT, "there is no file");
	return true;
}

static int copy(void *owner G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	fuzz_fail("no backup is asked for", __FILE__, __LINE__);
}

static void check_response(const struct MHD_Connection *connection)
{
	REQUIRE(connection->status >= MHD_HTTP_OK);
	REQUIRE(connection->status != MHD_HTTP_INTERNAL_SERVER_ERROR);
	REQUIRE(g_utf8_validate(connection->response, -1, NULL));
	if (!connection->is_json) {
		REQUIRE(connection->status == MHD_HTTP_OK);
		return;
	}

	json_auto_t *body = json_loads(connection->response, JSON_REJECT_DUPLICATES, NULL);

	REQUIRE(json_is_object(body));
	REQUIRE(connection->status < MHD_HTTP_BAD_REQUEST ||
	        json_string_length(json_object_get(body, "error")) > 0);
}

/* Here only requests change anything, so a commit has an entry of the audit trail or is empty. */
static void check_audit(const struct commit *commit)
{
	size_t entries = 0;

	for (size_t i = 0; i < commit->count; i++)
		entries += commit->changes[i].kind == RECORD_AUDIT;
	REQUIRE(entries == (commit->count > 0));
}

/* Returns whether it changed anything that is stored. */
static bool serve(struct scene *scene, struct api *api, struct MHD_Connection *connection,
                  const char *request)
{
	connection_open(connection, request);
	api_collect(api);
	api_act(api);
	turn_decide(&scene->turn);

	bool changed = turn_seal(&scene->turn);

	check_audit(&scene->turn.commit);
	api_review(api, changed);
	REQUIRE(turn_settle(&scene->turn, NULL));
	do
		api_respond(api);
	while (api_is_busy(api));
	return changed;
}

static void check_access(const char *request, const struct MHD_Connection *connection, bool changed)
{
	bool may_write = strstr(request, ADMIN) != NULL || strstr(request, TENANT) != NULL;

	REQUIRE(may_write || !changed);
	REQUIRE(may_write || strstr(request, READER) != NULL ||
	        connection->status >= MHD_HTTP_BAD_REQUEST ||
	        g_str_equal(connection->path, "/healthz"));
}

static struct api *start_api(struct scene *scene, bool with_tokens)
{
	static const char tokens[] = "admin " ADMIN "\nread " READER "\ntenant:t " TENANT "\n";
	static const struct control_status status;
	struct api_context context = {.kind = API_SINGLE_SERVER,
	                              .core = scene->turn.core,
	                              .shm = scene->shm,
	                              .status = &status,
	                              .reloader.try_reload = reload};
	struct api_options options = {.socket = -1, .connections = 4, .copier = {copy, NULL}};
	size_t line;

	if (with_tokens)
		REQUIRE((options.tokens = tokens_parse(tokens, &line, NULL)) != NULL);
	return api_start(&options, &context, NULL);
}

static void start_scene(struct scene *scene)
{
	struct settings settings;

	settings_init(&settings);
	json_array_append_new(settings.policies, json_pack("{ss}", "name", "external"));
	json_array_append_new(settings.policies, json_pack("{ss}", "name", "drf"));
	scene_start(scene, &settings);
	settings_clear(&settings);
}

static void discard(const char *domain G_GNUC_UNUSED, GLogLevelFlags level G_GNUC_UNUSED,
                    const char *message, void *unused G_GNUC_UNUSED)
{
	REQUIRE(strstr(message, ADMIN) == NULL);
}

void fuzz_try(const uint8_t *data, size_t size)
{
	/* A backup starts a thread, and reads nothing of its request. */
	if (size == 0 || memmem(data, size, "backup", strlen("backup")) != NULL)
		return;

	g_autoptr(GString) input = g_string_new_len((const char *)data + 1, (gssize)size - 1);
	const char *text = input->str;
	struct MHD_Connection connections[REQUESTS_MAX];
	size_t count = 0;
	struct scene scene;

	/* Here a warning is the server's log of a bad request. */
	g_log_set_always_fatal(G_LOG_LEVEL_CRITICAL);
	g_log_set_default_handler(discard, NULL);
	start_scene(&scene);

	struct api *api = start_api(&scene, data[0] & WITH_TOKENS);

	for (const char *at = text; at < text + size && count < REQUESTS_MAX;
	     at += strlen(at) + 1) {
		struct MHD_Connection *connection = &connections[count++];
		bool changed = serve(&scene, api, connection, at);

		REQUIRE(!changed || connection->status < MHD_HTTP_BAD_REQUEST);
		if (data[0] & WITH_TOKENS)
			check_access(at, connection, changed);
	}
	/* This answers those that still wait. */
	api_stop(api);
	for (size_t i = 0; i < count; i++) {
		check_response(&connections[i]);
		connection_clear(&connections[i]);
	}
	scene_stop(&scene);
}

static void seed(const char *line, const char *body)
{
	static const char *const tokens[] = {ADMIN, READER, TENANT};

	for (size_t i = 0; i <= G_N_ELEMENTS(tokens); i++) {
		g_autoptr(GString) text = g_string_new(line);

		if (i > 0)
			g_string_append_printf(text, "\nAuthorization:Bearer %s", tokens[i - 1]);
		g_string_append_printf(text, "\n\n%s%cGET /v1/jobs", body, '\0');
		fuzz_seed_with(i > 0 ? WITH_TOKENS : 0, text->str, text->len);
	}
}

void fuzz_write_seeds(void)
{
	static const char *const seeds[][2] = {
		{"GET /healthz\nHost:[::1]:7421\nOrigin:null", ""},
		{"HEAD /metrics\nHost:127.0.0.1", ""},
		{"GET /v1/stats\nHost:localhost", ""},
		{"GET /v1/trace?from=0", ""},
		{"GET /v1/supply?condition=%40ram%3A[4%208]", ""},
		{"GET /v1/jobs?from=1&limit=2&state=active", ""},
		{"GET /v1/jobs/a/explain", ""},
		{"GET /v1/jobs/%61/key", ""},
		{"DELETE /v1/jobs/a", ""},
		{"DELETE /v1/jobs/a?purge=true", ""},
		{"PATCH /v1/jobs/a", "{\"paused\": true}"},
		{"PATCH /v1/jobs/a", "{\"name\": \"b\", \"gang_size\": 2, \"series\": null}"},
		{"PATCH /v1/jobs/a",
	         "{\"demand\": 1, \"over_selection\": 2, \"confirm\": \"owner\", \"reuse\": true, "
	         "\"cooldown\": \"1h\", \"private_constraint\": {\"n\": 1}, \"max_failures\": 1, "
	         "\"resources\": {\"ram\": 2}, \"runtime\": \"wasm\", \"total_round\": 1}"},
		{"POST /v1/reload", ""},
		{"GET /v1/jobs/a/rounds/1?wait=closed&timeout=1.5s", ""},
		{"GET /v1/jobs/a/rounds/1/seats?limit=2", ""},
		{"GET /v1/jobs/a/rounds/1/changes?after=5f-2&limit=1&timeout=0", ""},
		{"GET /v1/jobs?state=active", ""},
		{"GET /v1/jobs/a/rounds/1/changes?after=5f0e-2&limit=1&timeout=0", ""},
		{"DELETE /v1/jobs/a/rounds/1", ""},
		{"PUT /v1/jobs/a/rounds/2\nContent-Length:13\nExpect:100", "{\"demand\": 2}"},
		{"PUT /v1/jobs/a/rounds/1", "{\"payload\": \"p\", \"endpoint\": \"e:1\"}"},
		{"PUT /v1/jobs/a/rounds/2", "{\"payloads\": [\"a\", 7], \"endpoint\": null}"},
		{"PATCH /v1/jobs/a/rounds/1", "{\"demand\": 1, \"sealed\": true}"},
		{"PUT /v1/jobs/a/rounds/1/seats/0", "{\"failed\": true, \"attempt\": 1}"},
		{"PUT /v1/revocations/00000000-0000-0000-0000-000000000007", ""},
		{"GET /v1/audit?job=a&action=job&since=2026-01-01&before=1h&order=oldest&from=1",
	         ""},
		{"GET /v1/devices/7?attributes=%7B%22ram%22:4%7D&runtimes=wasm", ""},
		{"GET /v1/offenders?kind=failing&limit=2", ""},
		{"PUT /v1/plan", "{\"scores\": {\"a\": 2.5}, \"groups\": "
	                         "[{\"condition\": \"@ram:[8 +inf]\", \"jobs\": [\"a\"]}]}"},
		{"POST /v1/jobs\nContent-Type:application/json; charset=utf-8",
	         "{\"name\": \"b\", \"demand\": 100, \"total_round\": 150, \"auto\": true, "
	         "\"over_selection\": 1.3, \"quorum\": 0.8, \"public_constraint\": \"@ram:[4 8]\", "
	         "\"private_constraint\": {\"n\": 100}, \"endpoint\": \"e:1\", \"payload\": "
	         "\"p\"}"},
		{"POST /v1/jobs",
	         "{\"name\": \"c\", \"demand\": 4, \"sched_timeout\": \"100s\", \"deadline\": 9, "
	         "\"exec_timeout\": \"2h\", \"heartbeat_timeout\": 1.5, \"cooldown\": \"200ms\", "
	         "\"priority\": -1, \"tenant\": \"t\", \"weight\": 2, \"resources\": {\"ram\": 2}, "
	         "\"gang_size\": 2, \"concurrency\": 50, \"runtime\": \"wasm\", \"reuse\": true, "
	         "\"max_attempts\": 5, \"confirm\": \"owner\", \"auto\": true}"},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(seeds); i++)
		seed(seeds[i][0], seeds[i][1]);
}
