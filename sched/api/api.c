/* The API's queues of commands, the commands that wait on a round, and the backup thread. */
#include "sched/api/api_state.h"
#include "sched/api/http/listener.h"
#include "shm/base/invariant.h"

/* Waiters are reviewed this often for their timeouts, when nothing is committed. */
#define WAITERS_REVIEW (50 * G_TIME_SPAN_MILLISECOND)

/* Microseconds between reviews for each waiter, so that thousands do not slow every commit. */
#define REVIEW_PAUSE_PER_WAITER 5

/* The leader needs no tight limit, since each node has its own. */
#define LEADER_WAITERS_MAX 100000

/* Trouble that passes within this time costs a client only the delay. */
#define TROUBLE_PATIENCE G_TIME_SPAN_SECOND

static struct api *create(struct command_source source, const struct api_context *context,
                          unsigned waiters_max)
{
	struct api *api = g_new0(struct api, 1);

	api->owner = pthread_self();
	api->context = *context;
	api->context.unrecorded = &api->unrecorded;
	api->source = source;
	api->waiters_max = waiters_max;
	return api;
}

struct api *api_start(const struct api_options *options, const struct api_context *context,
                      GError **error)
{
	assert(context->kind != API_LEADER &&
	       (context->core == NULL) == (context->kind == API_NODE));

	struct listener *listener = listener_start(options->socket, options->connections,
	                                           options->tokens, options->tls, error);

	if (listener == NULL)
		return NULL;

	struct api *api = create(listener_source(listener), context, options->connections / 2);

	api->listener = listener;
	api->copier = options->copier;
	return api;
}

struct api *api_start_leader(const struct command_source *source, const struct api_context *context)
{
	struct api *api = create(*source, context, LEADER_WAITERS_MAX);

	assert(context->core != NULL);
	api->context.kind = API_LEADER;
	return api;
}

void api_set_credentials(struct api *api, struct tokens *tokens, struct tls_identity *tls)
{
	assert(api->context.kind != API_LEADER);
	listener_set_credentials(api->listener, tokens, tls);
}

void api_hand_over(struct api *api)
{
	assert(api->context.kind != API_LEADER);
	listener_hand_over(api->listener);
}

void api_give_back(struct api *api, struct command *command)
{
	assert(command->status != 0 &&
	       (command->response != NULL || command->printed != NULL || command->file >= 0));
	api->source.give_back(api->source.owner, command);
}

void api_turn_away(struct api *api, struct command *command, const char *format, ...)
{
	va_list arguments;

	va_start(arguments, format);
	g_autofree char *why = g_strdup_vprintf(format, arguments);
	va_end(arguments);

	command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE, "%s", why);
	api_give_back(api, command);
}

static void refuse_all(struct api *api, GQueue *commands)
{
	for (struct command *command; (command = g_queue_pop_head(commands)) != NULL;)
		api_turn_away(api, command, "musterd is stopping");
}

void api_stop(struct api *api)
{
	api->source.close(api->source.owner);
	api_collect(api);
	long_responses_stop(&api->long_responses, &api->collected);
	refuse_all(api, &api->collected);
	refuse_all(api, &api->acted);
	refuse_all(api, &api->waiting);
	refuse_all(api, &api->woken);
	if (api->unrecorded.length > 0)
		g_warning(
			"the audit trail may lack this server's last %u entries, which were still "
			"waiting to be stored",
			api->unrecorded.length);
	g_queue_clear_full(&api->unrecorded, (GDestroyNotify)json_decref);
	g_clear_pointer(&api->backup_thread, g_thread_join);
	if (api->context.kind != API_LEADER)
		listener_stop(api->listener);
	g_free(api);
}

int api_wake_descriptor(const struct api *api)
{
	return api->source.descriptor;
}

void api_collect(struct api *api)
{
	assert(on_thread(api->owner));
	api->source.take(api->source.owner, &api->collected);
}

void api_act(struct api *api)
{
	assert(on_thread(api->owner) && api->context.kind != API_NODE);
	while (!g_queue_is_empty(&api->unrecorded)) {
		json_auto_t *entry = g_queue_pop_head(&api->unrecorded);

		audit_record_entry(api->context.core, entry, false);
	}
	for (guint left = api->collected.length; left > 0; left--) {
		struct command *command = g_queue_pop_head(&api->collected);

		route_act(&api->context, command);
		g_queue_push_tail(command->acts_later ? &api->collected : &api->acted, command);
	}
}

bool api_reload(struct api *api, int64_t asked, const char *cause)
{
	assert(on_thread(api->owner) && api->context.kind == API_NODE);
	return route_reload(&api->context, asked, cause);
}

/* The backup thread. Of the API it touches only the copier, the source and `backup`. */
static void *copy_store(void *argument)
{
	struct api *api = argument;
	struct command *command = api->backup;
	g_autoptr(GError) error = NULL;

	command->file = api->copier.copy(api->copier.owner, &error);
	command->status = MHD_HTTP_OK;
	if (command->file < 0) {
		g_warning("no backup was made: %s", error->message);
		command_fail(command, error);
	}
	/* This comes first, since the client may ask for its next backup at once. */
	api->backup = NULL;
	api_give_back(api, command);
	return NULL;
}

/* Returns whether the backup thread has the command now. Else the command is refused. */
static bool start_backup(struct api *api, struct command *command)
{
	g_autoptr(GError) error = NULL;

	/* A node makes its own backups, and never forwards the request. */
	if (api->context.kind == API_LEADER)
		return command_refuse(command, MHD_HTTP_CONFLICT, "ask a node for a backup");
	if (api->backup != NULL)
		return command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE,
		                      "another backup is being made; try again later");
	g_clear_pointer(&api->backup_thread, g_thread_join);
	api->backup = command;
	api->backup_thread = g_thread_try_new("backup", copy_store, api, &error);
	if (api->backup_thread != NULL)
		return true;
	api->backup = NULL;
	return command_fail(command, error);
}

void api_answer(struct api *api, struct command *command)
{
	assert(on_thread(api->owner));
	if (command->route->is_long && !command_failed(command) &&
	    context_may_read_core(&api->context)) {
		g_queue_push_tail(&api->long_responses.fresh, command);
		return;
	}
	if (!command->route->copies_store)
		route_show(&api->context, command);
	else if (start_backup(api, command))
		return;
	api_give_back(api, command);
}

static bool has_timed_out(const struct command *command, int64_t now)
{
	return now - command->received >= command->timeout * G_TIME_SPAN_MILLISECOND;
}

typedef bool command_test(const struct api *api, struct command *command, int64_t now);

/* Moves each command that passes the test to `done`, and keeps the others in their order. */
static void move_if(const struct api *api, GQueue *commands, GQueue *done, int64_t now,
                    command_test *is_done)
{
	for (GList *node = commands->head, *next; node != NULL; node = next) {
		next = node->next;
		if (is_done(api, node->data, now)) {
			g_queue_unlink(commands, node);
			g_queue_push_tail_link(done, node);
		}
	}
}

static void answer_all(struct api *api, GQueue *commands)
{
	for (struct command *command; (command = g_queue_pop_head(commands)) != NULL;)
		api_answer(api, command);
}

static bool wait_is_over(const struct api *api, struct command *command, int64_t now)
{
	return has_timed_out(command, now) || !route_keeps_waiting(&api->context, command);
}

static bool client_left(const struct api *api, struct command *command, int64_t now G_GNUC_UNUSED)
{
	return api->source.client_left(command);
}

bool api_review(struct api *api, bool changed)
{
	int64_t now = g_get_monotonic_time();

	assert(on_thread(api->owner) && g_queue_is_empty(&api->woken));
	api->changed |= changed;

	int64_t pause =
		api->changed ? REVIEW_PAUSE_PER_WAITER * api->waiting.length : WAITERS_REVIEW;

	if (now - api->waiters_reviewed >= pause) {
		move_if(api, &api->waiting, &api->woken, now, wait_is_over);
		api->changed = false;
		api->waiters_reviewed = now;
	}
	if (now - api->clients_reviewed >= CLIENTS_REVIEW) {
		move_if(api, &api->waiting, &api->woken, now, client_left);
		api->clients_reviewed = now;
	}
	api->reads_core = api->woken.length > 0 || api->acted.length > 0 || api_is_busy(api);
	return api->reads_core;
}

bool api_is_busy(const struct api *api)
{
	return long_responses_are_due(&api->long_responses);
}

static void park(struct api *api, struct command *command)
{
	if (api->waiting.length < api->waiters_max) {
		g_queue_push_tail(&api->waiting, command);
		return;
	}
	api_turn_away(api, command, "%u requests are waiting already, which is the limit",
	              api->waiters_max);
}

static void give_back_printed(struct api *api, GQueue *done)
{
	long_responses_print(&api->long_responses, done);
	for (struct command *command; (command = g_queue_pop_head(done)) != NULL;)
		api_give_back(api, command);
}

void api_respond(struct api *api)
{
	GQueue done = G_QUEUE_INIT;
	int64_t now = g_get_monotonic_time();

	assert(on_thread(api->owner) && api->context.status->trouble == NULL);
	answer_all(api, &api->woken);
	for (struct command *command; (command = g_queue_pop_head(&api->acted)) != NULL;) {
		if (command->wait == WAIT_FOR_NOTHING || wait_is_over(api, command, now))
			api_answer(api, command);
		else
			park(api, command);
	}
	if (api->reads_core)
		long_responses_make(&api->long_responses, &api->context, &api->source, &done);
	give_back_printed(api, &done);
}

/* Whether the command is to be answered although the trouble lasts. It may refuse it for that. */
static bool ends_in_trouble(const struct api *api, struct command *command, int64_t now,
                            const char *advice)
{
	if (command->route->needs_no_core)
		return true;
	if (now - command->received < TROUBLE_PATIENCE ||
	    (command->wait != WAIT_FOR_NOTHING && !has_timed_out(command, now)))
		return false;
	command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE, "%s; %s",
	               api->context.status->trouble, advice);
	return true;
}

static bool untried_ends(const struct api *api, struct command *command, int64_t now)
{
	return ends_in_trouble(api, command, now, "try again later");
}

static bool acted_ends(const struct api *api, struct command *command, int64_t now)
{
	if (command->route->act == NULL)
		return untried_ends(api, command, now);
	return ends_in_trouble(api, command, now,
	                       "the request may yet take effect, and is safe to repeat");
}

void api_respond_in_trouble(struct api *api)
{
	GQueue ended = G_QUEUE_INIT;
	int64_t now = g_get_monotonic_time();

	assert(on_thread(api->owner) && api->context.status->trouble != NULL);
	move_if(api, &api->collected, &ended, now, untried_ends);
	move_if(api, &api->acted, &ended, now, acted_ends);
	move_if(api, &api->waiting, &ended, now, untried_ends);
	move_if(api, &api->woken, &ended, now, untried_ends);
	move_if(api, &api->long_responses.fresh, &ended, now, acted_ends);
	move_if(api, &api->long_responses.begun, &ended, now, acted_ends);
	answer_all(api, &ended);
	give_back_printed(api, &ended);
}

static bool ends_in_pause(const struct api *api G_GNUC_UNUSED, struct command *command,
                          int64_t now G_GNUC_UNUSED)
{
	const struct route *route = command->route;

	return route->needs_no_core && route->act == NULL && !route->copies_store;
}

void api_respond_paused(struct api *api)
{
	GQueue ended = G_QUEUE_INIT;

	assert(on_thread(api->owner) && g_queue_is_empty(&api->acted));
	move_if(api, &api->collected, &ended, 0, ends_in_pause);
	answer_all(api, &ended);
	long_responses_make(&api->long_responses, &api->context, &api->source, &ended);
	give_back_printed(api, &ended);
}

bool api_makes_backup(const struct api *api)
{
	return api->backup != NULL;
}
