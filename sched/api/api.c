#include "sched/api/api.h"

#include "sched/api/forwarder.h"
#include "sched/api/routes/handlers.h"
#include "sched/api/http/listener.h"

#define WAITERS_REVIEW (50 * G_TIME_SPAN_MILLISECOND)

/* Microseconds between reviews for each waiter, so that thousands do not slow every commit. */
#define REVIEW_PAUSE_PER_WAITER 5

/* Trouble that passes within this time costs a client only the delay. */
#define PATIENCE G_TIME_SPAN_SECOND

struct api *api_create(struct desk *desk, const struct api_context *context, unsigned waiters_max)
{
	struct api *api = g_new0(struct api, 1);

	api->context = *context;
	api->desk = desk;
	api->waiters_max = waiters_max;
	api->forwarded = g_hash_table_new(NULL, NULL);
	return api;
}

struct api *api_start(const struct api_options *options, const struct api_context *context,
                      GError **error)
{
	struct desk *http = http_start(options, error);

	if (http == NULL)
		return NULL;

	struct api *api = api_create(http, context, options->connections / 2);

	api->copier = options->copier;
	return api;
}

void api_set_credentials(struct api *api, struct tokens *tokens, struct tls_identity *tls)
{
	http_set_credentials(api->desk, tokens, tls);
}

void api_put_off(struct api *api, struct command *command, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *why = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why);
	api->desk->answer(api->desk, command);
}

static void refuse_all(struct api *api, GQueue *commands)
{
	for (struct command *command; (command = g_queue_pop_head(commands)) != NULL;)
		api_put_off(api, command, "musterd is stopping");
}

void api_stop(struct api *api)
{
	api->desk->close(api->desk);
	api_collect(api);
	api_recall(api);
	refuse_all(api, &api->collected);
	refuse_all(api, &api->acted);
	refuse_all(api, &api->waiting);
	backup_finish(&api->backup);
	api->desk->stop(api->desk);
	g_hash_table_unref(api->forwarded);
	g_free(api);
}

int api_wake_descriptor(const struct api *api)
{
	return api->desk->descriptor;
}

void api_collect(struct api *api)
{
	api->desk->take(api->desk, &api->collected);
}

void api_act(struct api *api)
{
	for (struct command *command; (command = g_queue_pop_head(&api->collected)) != NULL;) {
		route_action *act = command->route->act;
		g_autoptr(GError) error = NULL;

		if (act != NULL && !act(&api->context, command, &error))
			command_fail(command, error);
		g_queue_push_tail(&api->acted, command);
	}
}

void api_answer(struct api *api, struct command *command)
{
	g_autoptr(GError) error = NULL;

	if (command->route->copies_store) {
		backup_start(&api->backup, api->copier, command);
		return;
	}
	if (!command_failed(command))
		command->response = command->route->view(&api->context, command, &error);
	if (error != NULL)
		command_fail(command, error);
	else if (command->response == NULL)
		command_refuse(command, MHD_HTTP_INTERNAL_SERVER_ERROR,
		               "cannot build the response");
	else if (command->status == 0)
		command->status = MHD_HTTP_OK;
	api->desk->answer(api->desk, command);
}

static bool has_timed_out(const struct command *command, int64_t now)
{
	return now - command->received >= command->timeout * G_TIME_SPAN_MILLISECOND;
}

/* Answers each command for which `settle` says so, and keeps the others in their order. */
static void sift(struct api *api, GQueue *commands, int64_t now,
                 bool (*settle)(const struct api *api, struct command *command, int64_t now))
{
	for (GList *link = commands->head, *next; link != NULL; link = next) {
		struct command *command = link->data;

		next = link->next;
		if (settle(api, command, now)) {
			g_queue_delete_link(commands, link);
			api_answer(api, command);
		}
	}
}

static bool wait_is_over(const struct api *api, struct command *command, int64_t now)
{
	return has_timed_out(command, now) || !round_keeps_waiting(&api->context, command);
}

static bool client_left(const struct api *api, struct command *command, int64_t now G_GNUC_UNUSED)
{
	return api->desk->client_left(command);
}

static void review_waiters(struct api *api, int64_t now)
{
	int64_t pause =
		api->changed ? REVIEW_PAUSE_PER_WAITER * api->waiting.length : WAITERS_REVIEW;

	if (now - api->waiters_reviewed >= pause) {
		sift(api, &api->waiting, now, wait_is_over);
		api->changed = false;
		api->waiters_reviewed = now;
	}
	if (now - api->clients_reviewed >= CLIENTS_REVIEW) {
		sift(api, &api->waiting, now, client_left);
		api->clients_reviewed = now;
	}
}

static void park(struct api *api, struct command *command)
{
	if (api->waiting.length < api->waiters_max) {
		g_queue_push_tail(&api->waiting, command);
		return;
	}
	api_put_off(api, command, "%u requests are waiting already, which is the limit",
	            api->waiters_max);
}

void api_respond(struct api *api, bool changed)
{
	int64_t now = g_get_monotonic_time();

	api->changed |= changed;
	review_waiters(api, now);
	for (struct command *command; (command = g_queue_pop_head(&api->acted)) != NULL;) {
		if (command->wait == WAIT_FOR_NOTHING || wait_is_over(api, command, now))
			api_answer(api, command);
		else
			park(api, command);
	}
}

static bool excuse(const struct api *api, struct command *command, int64_t now, const char *advice)
{
	if (command->route->despite_trouble)
		return true;
	if (now - command->received < PATIENCE ||
	    (command->wait != WAIT_FOR_NOTHING && !has_timed_out(command, now)))
		return false;
	command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE, "%s; %s",
	               api->context.status->trouble, advice);
	return true;
}

static bool excuse_untried(const struct api *api, struct command *command, int64_t now)
{
	return excuse(api, command, now, "try again later");
}

static bool excuse_acted(const struct api *api, struct command *command, int64_t now)
{
	if (command->route->act == NULL)
		return excuse_untried(api, command, now);
	return excuse(api, command, now, "the request may yet take effect, and is safe to repeat");
}

void api_excuse(struct api *api)
{
	int64_t now = g_get_monotonic_time();

	sift(api, &api->collected, now, excuse_untried);
	sift(api, &api->acted, now, excuse_acted);
	sift(api, &api->waiting, now, excuse_untried);
}
