#include "sched/api/forwarder.h"

#include <microhttpd.h>

#include "sched/api/desk.h"
#include "sched/api/routes/handlers.h"

/* The scheduler's metrics are at the leader alone, so that a sum over the nodes is right. */
static bool is_local(const struct api *api, const struct command *command, bool leads)
{
	const struct route *route = command->route;

	if (route->view == show_metrics)
		return !leads || api->context.status->trouble != NULL;
	return route->despite_trouble;
}

static void answer_locally(struct api *api, struct command *command)
{
	if (!command->route->copies_store) {
		api_answer(api, command);
		return;
	}
	command_refuse(command, MHD_HTTP_CONFLICT,
	               "a cluster's state is in etcd; back it up with etcdctl snapshot save");
	api->desk->answer(api->desk, command);
}

/* A node has a file of its own. The leader's control thread reads the leader's. */
static bool reloads_locally(struct api *api, struct command *command, bool leads)
{
	g_autoptr(GError) error = NULL;

	return command->route->act != reload_settings || leads ||
	       reload_settings(&api->context, command, &error) || command_fail(command, error);
}

static void send_on(struct api *api, struct command *command, const struct forwarding *forwarding)
{
	json_auto_t *request =
		json_pack("{ss ss sO sO si ss sI}", "method", command->route->method, "path",
	                  command->path, "query", command->query, "body", command->body, "role",
	                  command->grant.role, "tenant", command->grant.tenant, "age",
	                  (json_int_t)(g_get_monotonic_time() - command->received));
	g_autofree char *text = json_dumps(request, JSON_COMPACT);

	if (text == NULL) {
		command_refuse(command, MHD_HTTP_BAD_REQUEST, "the request's target is not UTF-8");
		api->desk->answer(api->desk, command);
		return;
	}
	forwarding->send(forwarding->context, ++api->forwards, text);
	g_hash_table_insert(api->forwarded, GSIZE_TO_POINTER(api->forwards), command);
}

/* Returns false if it is to wait for a link. */
static bool dispatch(struct api *api, struct command *command, const struct forwarding *forwarding)
{
	bool waits = command->wait != WAIT_FOR_NOTHING;

	if (is_local(api, command, forwarding->leads))
		answer_locally(api, command);
	else if (forwarding->send == NULL &&
	         g_get_monotonic_time() - command->received <
	                 MAX(forwarding->patience,
	                     waits * command->timeout * G_TIME_SPAN_MILLISECOND) &&
	         !api->desk->client_left(command))
		return false;
	else if (forwarding->send == NULL)
		api_put_off(api, command, "%s; try again later", api->context.status->trouble);
	else if (waits && g_hash_table_size(api->forwarded) >= api->waiters_max)
		api_put_off(api, command, "%u requests are waiting already, which is the limit",
		            api->waiters_max);
	else if (reloads_locally(api, command, forwarding->leads))
		send_on(api, command, forwarding);
	else
		api->desk->answer(api->desk, command);
	return true;
}

static void withdraw_abandoned(struct api *api, const struct forwarding *forwarding)
{
	GHashTableIter each;
	void *number;
	void *command;

	g_hash_table_iter_init(&each, api->forwarded);
	while (g_hash_table_iter_next(&each, &number, &command)) {
		if (!api->desk->client_left(command))
			continue;
		forwarding->send(forwarding->context, GPOINTER_TO_SIZE(number), NULL);
		g_hash_table_iter_remove(&each);
		api_put_off(api, command, "the client has left");
	}
}

void api_forward(struct api *api, const struct forwarding *forwarding)
{
	int64_t now = g_get_monotonic_time();
	bool reviews = now - api->clients_reviewed >= CLIENTS_REVIEW;

	/* Those in `waiting` have found no link, and are not looked at in every turn. */
	while ((reviews || forwarding->send != NULL) && !g_queue_is_empty(&api->waiting))
		g_queue_push_tail(&api->collected, g_queue_pop_head(&api->waiting));
	api_collect(api);
	for (struct command *command; (command = g_queue_pop_head(&api->collected)) != NULL;)
		if (!dispatch(api, command, forwarding))
			g_queue_push_tail(&api->waiting, command);
	if (reviews && forwarding->send != NULL)
		withdraw_abandoned(api, forwarding);
	if (reviews)
		api->clients_reviewed = now;
}

void api_hand_back(struct api *api, uint64_t number, const char *response, size_t size)
{
	struct command *command = g_hash_table_lookup(api->forwarded, GSIZE_TO_POINTER(number));
	const struct cluster_view *cluster = &api->context.cluster;
	json_auto_t *document = json_loadb(response, size, 0, NULL);
	g_autoptr(GError) error = NULL;

	if (command == NULL)
		return;
	g_hash_table_remove(api->forwarded, GSIZE_TO_POINTER(number));
	if (json_unpack(document, "{si sO}", "status", &command->status, "response",
	                &command->response) != 0)
		command_refuse(command, MHD_HTTP_BAD_GATEWAY,
		               "the leader's response cannot be read");
	else if (command->status == MHD_HTTP_OK && command->route->view == show_stats)
		stats_add_workers(command->response, api->context.shm);
	else if (command->status == MHD_HTTP_OK && command->route->act == reload_settings &&
	         !cluster->check_agreement(cluster->owner, &error))
		command_fail(command, error);
	api->desk->answer(api->desk, command);
}

static gboolean recall(void *number G_GNUC_UNUSED, void *value, void *context)
{
	struct command *command = value;
	struct api *api = context;

	if (command->route->act == NULL)
		g_queue_push_tail(&api->waiting, command);
	else
		api_put_off(
			api, command,
			"the link to the leader has closed; the request may yet take effect, and "
			"is safe to repeat");
	return TRUE;
}

void api_recall(struct api *api)
{
	g_hash_table_foreach_remove(api->forwarded, recall, api);
}
