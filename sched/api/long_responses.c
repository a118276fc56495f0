#include "sched/api/long_responses.h"

#include "shm/base/invariant.h"

#define BEGUN_MAX 1024

/* What even an empty response costs, as work of a view. */
#define RESPONSE_WORK 20000

/* Returns the work that it took. */
static int64_t make_slice(const struct api_context *context, struct command *command)
{
	command->progress.work_left = VIEW_SLICE_WORK;
	route_show(context, command);
	return VIEW_SLICE_WORK - command->progress.work_left + RESPONSE_WORK;
}

static void finish(struct long_responses *responses, struct command *command, GQueue *done)
{
	bool is_large = command->progress.items_work > VIEW_SLICE_WORK;

	assert(command->response != NULL);
	g_queue_push_tail(is_large ? &responses->unprinted : done, command);
}

/* It waits for the printer, or else responses could pile up faster than they are printed. */
static bool may_go_on(const struct long_responses *responses)
{
	return responses->begun.length > 0 && responses->unprinted.length <= 1;
}

bool long_responses_are_due(const struct long_responses *responses)
{
	return responses->fresh.length > 0 || may_go_on(responses);
}

static void go_on(struct long_responses *responses, const struct api_context *context,
                  const struct command_source *source, GQueue *done)
{
	struct command *command = g_queue_peek_head(&responses->begun);

	if (source->client_left(command))
		command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE, "the client has left");
	else
		make_slice(context, command);
	if (command->response != NULL)
		finish(responses, g_queue_pop_head(&responses->begun), done);
}

void long_responses_make(struct long_responses *responses, const struct api_context *context,
                         const struct command_source *source, GQueue *done)
{
	if (may_go_on(responses))
		go_on(responses, context, source, done);
	for (int64_t work = 0; work < VIEW_SLICE_WORK && responses->fresh.length > 0;) {
		struct command *command = g_queue_pop_head(&responses->fresh);

		work += make_slice(context, command);
		if (command->response == NULL && responses->begun.length == BEGUN_MAX)
			command_refuse(command, MHD_HTTP_SERVICE_UNAVAILABLE,
			               "%d long responses are under way, which is the limit",
			               BEGUN_MAX);
		if (command->response == NULL)
			g_queue_push_tail(&responses->begun, command);
		else
			finish(responses, command, done);
	}
}

/* The printer's thread. It touches only the command, and `has_printed`. */
static void *print(void *argument)
{
	struct long_responses *responses = argument;

	if (command_failed(responses->printing))
		view_progress_clear(&responses->printing->progress);
	else
		command_print(responses->printing);
	responses->has_printed = true;
	return NULL;
}

void long_responses_print(struct long_responses *responses, GQueue *done)
{
	if (responses->printer != NULL && responses->has_printed) {
		g_clear_pointer(&responses->printer, g_thread_join);
		g_queue_push_tail(done, g_queue_pop_head(&responses->unprinted));
	}
	if (responses->printer != NULL || responses->unprinted.length == 0)
		return;
	responses->printing = g_queue_peek_head(&responses->unprinted);
	responses->has_printed = false;
	responses->printer = g_thread_try_new("printer", print, responses, NULL);
	/* Then whoever sends it prints it. */
	if (responses->printer == NULL)
		g_queue_push_tail(done, g_queue_pop_head(&responses->unprinted));
}

void long_responses_stop(struct long_responses *responses, GQueue *left)
{
	GQueue *queues[] = {&responses->fresh, &responses->begun, &responses->unprinted};

	g_clear_pointer(&responses->printer, g_thread_join);
	for (size_t i = 0; i < G_N_ELEMENTS(queues); i++)
		while (queues[i]->length > 0)
			g_queue_push_tail(left, g_queue_pop_head(queues[i]));
}
