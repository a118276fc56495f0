/* Decides which commands a node answers and which it forwards, and keeps those under way. */
#include "sched/api/forwarder.h"

#include "sched/api/api_state.h"
#include "shm/base/invariant.h"

/* A response that the leader has printed comes between this and a brace, so that a node can pass it
 * on unparsed. It is still the JSON that a node of any version reads. */
#define PRINTED_HEAD "{\"printed\":true,\"status\":200,\"response\":"

struct forwarder {
	struct api *api;
	int64_t patience;
	request_writer *write;
	void *context;
	GHashTable *forwarded; /* the commands that are with the leader, by number */
	uint64_t last_number;
	unsigned version; /* of the link */

	/* About the first of the API's `unrecorded` entries. */
	uint64_t entry_number; /* under which it is with the leader, or 0 */
	bool entry_was_sent;   /* before, with an unknown outcome */
};

struct forwarder *forwarder_create(struct api *api, int64_t patience, request_writer *write,
                                   void *context)
{
	struct forwarder *forwarder = g_new(struct forwarder, 1);

	assert(api->context.kind == API_NODE);
	*forwarder = (struct forwarder){api, patience, write, context,
	                                .forwarded = g_hash_table_new(NULL, NULL)};
	return forwarder;
}

void forwarder_destroy(struct forwarder *forwarder)
{
	forwarder_link_lost(forwarder);
	g_hash_table_unref(forwarder->forwarded);
	g_free(forwarder);
}

/* The scheduler's metrics are at the leader alone, so that a sum over the nodes is right. */
static bool is_local(const struct api *api, const struct route *route, bool leads)
{
	if (route->show == show_metrics)
		return !leads || api->context.status->trouble != NULL;
	return route->needs_no_core;
}

static bool may_wait_for_link(const struct forwarder *forwarder, const struct command *command)
{
	int64_t timeout =
		command->wait != WAIT_FOR_NOTHING ? command->timeout * G_TIME_SPAN_MILLISECOND : 0;

	return g_get_monotonic_time() - command->received < MAX(forwarder->patience, timeout) &&
	       !forwarder->api->source.client_left(command);
}

/* Version 1 has no audit trail. */
static void send_entry(struct forwarder *forwarder)
{
	GQueue *entries = &forwarder->api->unrecorded;

	if (forwarder->version == 1)
		g_queue_clear_full(entries, (GDestroyNotify)json_decref);
	if (forwarder->version == 0 || forwarder->entry_number != 0 || g_queue_is_empty(entries))
		return;

	json_auto_t *request = json_pack("{sO sb}", "entry", g_queue_peek_head(entries), "again",
	                                 forwarder->entry_was_sent);
	g_autofree char *text = json_dumps(request, JSON_COMPACT);

	forwarder->entry_number = ++forwarder->last_number;
	forwarder->entry_was_sent = true;
	forwarder->write(forwarder->context, forwarder->entry_number, text, strlen(text));
}

/* Returns whether the command is with the leader now, or waits for its next try. Else it has
 * failed. */
static bool forward(struct forwarder *forwarder, struct command *command, bool leads)
{
	/* Each node reloads its own file. The leader's control thread reloads the leader's. */
	if (command->route->act == reload_settings && !leads) {
		route_act(&forwarder->api->context, command);
		if (command->acts_later) {
			g_queue_push_tail(&forwarder->api->waiting, command);
			return true;
		}
	}
	if (command_failed(command))
		return false;
	/* The entry of this node's reload goes before that of the leader's. */
	send_entry(forwarder);
	/* A leader of the release would not know what to make of it. */
	if (forwarder->version == 1 && (command->input != NULL || command->route->novelty != NULL))
		return command_refuse(command, MHD_HTTP_CONFLICT,
		                      "%s needs every node of the cluster to be newer than release "
		                      "0.1.0; `musterctl cluster` shows their versions",
		                      command->input != NULL ? "a round's own payload or endpoint"
		                                             : command->route->novelty);

	/* The leader has no waiting room to look in. */
	if (command->route->show == show_device && forwarder->version > 1)
		json_object_set_new(
			command->body, "waiting",
			view_waiting_device(forwarder->api->context.shm, &command->device));

	json_auto_t *request =
		json_pack("{ss ss sO sO si ss sI}", "method", command->route->method, "path",
	                  command->path, "query", command->query, "body", command->body, "role",
	                  command->grant.role, "tenant", command->grant.tenant, "age",
	                  (json_int_t)(g_get_monotonic_time() - command->received));

	if (forwarder->version > 1)
		json_object_set_new(request, "token_name", json_string(command->grant.name));

	g_autofree char *text = json_dumps(request, JSON_COMPACT);

	if (text == NULL)
		return command_refuse(command, MHD_HTTP_BAD_REQUEST,
		                      "the request's target is not UTF-8");

	size_t size = strlen(text);

	if (command->input != NULL) {
		text = g_realloc(text, size + 1 + command->input->size);
		memcpy(text + size + 1, command->input->packed, command->input->size);
		size += 1 + command->input->size;
	}
	forwarder->write(forwarder->context, ++forwarder->last_number, text, size);
	g_hash_table_insert(forwarder->forwarded, GSIZE_TO_POINTER(forwarder->last_number),
	                    command);
	return true;
}

/* A leader that cannot store is sent the entry again. */
static void take_receipt(struct forwarder *forwarder, const char *response, size_t size)
{
	json_auto_t *document = json_loadb(response, size, 0, NULL);

	forwarder->entry_number = 0;
	if (json_integer_value(json_object_get(document, "status")) == MHD_HTTP_SERVICE_UNAVAILABLE)
		return;
	json_decref(g_queue_pop_head(&forwarder->api->unrecorded));
	forwarder->entry_was_sent = false;
}

/* Whoever has drained a node finds that in the audit trail. */
static bool would_miss_entries(const struct api *api, const struct command *command)
{
	return command->route->show == list_audit && api->unrecorded.length > 0;
}

static void dispatch(struct forwarder *forwarder, struct command *command, bool is_linked,
                     bool leads)
{
	struct api *api = forwarder->api;

	if (is_local(api, command->route, leads))
		api_answer(api, command);
	else if ((!is_linked || would_miss_entries(api, command)) &&
	         may_wait_for_link(forwarder, command))
		g_queue_push_tail(&api->waiting, command);
	else if (!is_linked)
		api_turn_away(api, command, "%s; try again later", api->context.status->trouble);
	else if (command->wait != WAIT_FOR_NOTHING &&
	         g_hash_table_size(forwarder->forwarded) >= api->waiters_max)
		api_turn_away(api, command, "%u requests are waiting already, which is the limit",
		              api->waiters_max);
	else if (!forward(forwarder, command, leads))
		api_give_back(api, command);
}

static gboolean withdraw_if_client_left(void *number, void *command, void *context)
{
	const struct forwarder *forwarder = context;

	if (!forwarder->api->source.client_left(command))
		return FALSE;
	forwarder->write(forwarder->context, GPOINTER_TO_SIZE(number), NULL, 0);
	api_turn_away(forwarder->api, command, "the client has left");
	return TRUE;
}

void forwarder_run(struct forwarder *forwarder, unsigned version, bool leads)
{
	bool is_linked = version != 0;
	struct api *api = forwarder->api;
	int64_t now = g_get_monotonic_time();
	bool reviews = now - api->clients_reviewed >= CLIENTS_REVIEW;

	assert(is_linked || g_hash_table_size(forwarder->forwarded) == 0);
	forwarder->version = version;
	/* The commands that wait for a link are not looked at in every turn. */
	while ((reviews || is_linked) && !g_queue_is_empty(&api->waiting))
		g_queue_push_tail(&api->collected, g_queue_pop_head(&api->waiting));
	api_collect(api);
	for (struct command *command; (command = g_queue_pop_head(&api->collected)) != NULL;)
		dispatch(forwarder, command, is_linked, leads);
	send_entry(forwarder);
	if (reviews) {
		g_hash_table_foreach_remove(forwarder->forwarded, withdraw_if_client_left,
		                            forwarder);
		api->clients_reviewed = now;
	}
}

static bool take_printed(struct command *command, const char *response, size_t size)
{
	size_t head = strlen(PRINTED_HEAD);

	if (size <= head || memcmp(response, PRINTED_HEAD, head) != 0)
		return false;
	command->status = MHD_HTTP_OK;
	command->printed = g_string_new_len(response + head, (gssize)(size - head - 1));
	return true;
}

/* The response passes to the HTTP thread, so this keeps no reference to it. */
static void take_json(const struct api_context *context, struct command *command,
                      const char *response, size_t size)
{
	json_auto_t *document = json_loadb(response, size, 0, NULL);
	g_autoptr(GError) error = NULL;

	if (json_unpack(document, "{si sO}", "status", &command->status, "response",
	                &command->response) != 0 ||
	    command->status == 0)
		command_refuse(command, MHD_HTTP_BAD_GATEWAY,
		               "the leader's response cannot be read");
	else if (command->status == MHD_HTTP_OK && command->route->show == show_stats)
		stats_add_workers(command->response, context->shm);
	else if (command->status == MHD_HTTP_OK && command->route->act == reload_settings &&
	         !context->node.check_settings_agree(context->node.owner, &error))
		command_fail(command, error);
}

void forwarder_take_response(struct forwarder *forwarder, uint64_t number, const char *response,
                             size_t size)
{
	struct command *command =
		g_hash_table_lookup(forwarder->forwarded, GSIZE_TO_POINTER(number));

	assert(on_thread(forwarder->api->owner));
	if (number == forwarder->entry_number)
		take_receipt(forwarder, response, size);
	/* It may have been withdrawn while the response was on its way. */
	if (command == NULL)
		return;
	g_hash_table_remove(forwarder->forwarded, GSIZE_TO_POINTER(number));
	if (!take_printed(command, response, size))
		take_json(&forwarder->api->context, command, response, size);
	api_give_back(forwarder->api, command);
}

static gboolean take_back(void *number G_GNUC_UNUSED, void *value, void *context)
{
	struct command *command = value;
	struct api *api = context;

	if (command->route->act == NULL)
		g_queue_push_tail(&api->waiting, command);
	else
		api_turn_away(
			api, command,
			"the link to the leader has closed; the request may yet take effect, and "
			"is safe to repeat");
	return TRUE;
}

void forwarder_link_lost(struct forwarder *forwarder)
{
	assert(on_thread(forwarder->api->owner));
	g_hash_table_foreach_remove(forwarder->forwarded, take_back, forwarder->api);
	forwarder->entry_number = 0;
}

static void record_entry(const struct route_args *args)
{
	json_t *body = args->command->body;

	if (!audit_record_entry(args->core, json_object_get(body, "entry"),
	                        json_is_true(json_object_get(body, "again"))))
		refuse(args->error, PROBLEM_INVALID, "the leader cannot read this entry");
}

static json_t *show_nothing(const struct route_args *args G_GNUC_UNUSED)
{
	return json_object();
}

/* No path leads to it, so only a node can use it. */
static const struct route entry_route = {
	.act = record_entry, .show = show_nothing, .audit.describe = describe_nothing};

/* The node has checked the token and the role, so the leader takes the grant as it comes. */
struct command *forwarded_command_read(const char *request, size_t size)
{
	struct command *command = command_create();
	size_t text_size = strnlen(request, size);
	json_auto_t *document = json_loadb(request, text_size, 0, NULL);
	const char *method;
	const char *path;
	const char *tenant;
	const char *name;
	json_t *query;
	json_t *text;
	int role;
	json_int_t age;

	if (json_object_get(document, "entry") != NULL) {
		command->route = &entry_route;
		command->body = json_incref(document);
		command->received = g_get_monotonic_time();
		return command;
	}
	if (text_size < size)
		command->input =
			round_input_unpack(g_memdup2(request + text_size + 1, size - text_size - 1),
		                           size - text_size - 1);
	if ((text_size < size && command->input == NULL) ||
	    json_unpack(document, "{ss ss so sO si ss sI}", "method", &method, "path", &path,
	                "query", &query, "body", &command->body, "role", &role, "tenant", &tenant,
	                "age", &age) != 0) {
		command_refuse(command, MHD_HTTP_BAD_GATEWAY,
		               "the leader cannot read what this node has forwarded");
		return command;
	}
	command->received = g_get_monotonic_time() - age;
	command->grant.role = role;
	g_strlcpy(command->grant.tenant, tenant, sizeof(command->grant.tenant));
	g_strlcpy(command->grant.name,
	          json_string_value(json_object_get(document, "token_name")) ?: "",
	          sizeof(command->grant.name));
	route_command(command, method, path);
	json_object_foreach(query, name, text)
		if (!command_failed(command))
			command_read_parameter(command, name, json_string_value(text) ?: "");
	return command;
}

char *forwarded_command_response(const struct command *command)
{
	if (command->printed != NULL) {
		assert(command->status == MHD_HTTP_OK);
		return g_strconcat(PRINTED_HEAD, command->printed->str, "}", NULL);
	}

	json_auto_t *response =
		json_pack("{si sO}", "status", command->status, "response", command->response);

	return json_dumps(response, JSON_COMPACT);
}
