/* The handlers of the routes that concern the whole server: revocations, the plan, its health. */
#include "sched/api/routes/routes.h"
#include "sched/core/core.h"

#define REVOCATION_VIEW_WORK 1500

/* The build makes this from openapi.yaml. */
extern const char openapi_text[];

void revoke_device(const struct route_args *args)
{
	core_revoke(args->core, &args->command->device, args->error);
}

void reinstate_device(const struct route_args *args)
{
	core_reinstate(args->core, &args->command->device);
}

json_t *list_revocations(const struct route_args *args)
{
	struct page page = args->command->page;
	struct page part = view_next_part(args->progress, page, REVOCATION_VIEW_WORK);

	return view_join_part(args->progress, page, REVOCATION_VIEW_WORK, "revocations",
	                      view_revocations(args->core, part.from, part.limit));
}

json_t *show_revocation(const struct route_args *args)
{
	return view_revocation(args->core, &args->command->device);
}

json_t *list_offenders(const struct route_args *args)
{
	const struct command *command = args->command;

	return view_offenders(args->progress, args->core,
	                      json_string_value(json_object_get(command->query, "kind")),
	                      command->page.limit);
}

json_t *show_device(const struct route_args *args)
{
	const struct command *command = args->command;
	struct device_question question = {
		command->device, command->attributes,
		json_string_value(json_object_get(command->query, "runtimes")),
		json_object_get(command->body, "waiting")};

	return view_device_standing(args->progress, args->core, &question, command->page,
	                            args->error);
}

void instruct_policies(const struct route_args *args)
{
	g_autofree char *document = json_dumps(args->command->body, JSON_COMPACT | JSON_ENCODE_ANY);

	core_instruct(args->core, document != NULL ? document : "null", args->error);
}

json_t *show_plan(const struct route_args *args)
{
	return view_plan(args->progress, args->core, page_or_all(args->command));
}

json_t *show_supply(const struct route_args *args)
{
	return view_supply(args->core, args->command->condition ?: "*", args->error);
}

json_t *show_trace(const struct route_args *args)
{
	return view_trace(args->core, args->command->page.from);
}

void reload_settings(const struct route_args *args)
{
	const struct reloader *reloader = &args->context->reloader;

	args->command->acts_later = !reloader->try_reload(reloader->owner, args->command->received,
	                                                  args->core, args->error);
}

json_t *show_reloaded(const struct route_args *args G_GNUC_UNUSED)
{
	return json_pack("{sb}", "reloaded", true);
}

json_t *show_cluster(const struct route_args *args)
{
	const struct api_context *context = args->context;

	if (context->kind == API_NODE)
		return context->node.describe_cluster(context->node.owner);
	refuse(args->error, PROBLEM_NOT_FOUND, "this musterd is not a node of a cluster");
	return NULL;
}

void rotate_secret(const struct route_args *args)
{
	const struct secret_keeper *keeper = &args->context->secret;
	g_autoptr(GError) failure = NULL;

	if (args->context->kind != API_LEADER)
		refuse(args->error, PROBLEM_NOT_FOUND, "this musterd is not a node of a cluster");
	else if (!keeper->rotate(keeper->owner, &failure))
		g_set_error(args->error, COMMAND_STATUS, MHD_HTTP_SERVICE_UNAVAILABLE,
		            "%s; the secret may yet change, and this is safe to repeat",
		            failure->message);
}

json_t *show_secret(const struct route_args *args)
{
	const struct secret_keeper *keeper = &args->context->secret;

	return json_pack("{so}", "secret", keeper->name(keeper->owner));
}

json_t *show_description(const struct route_args *args G_GNUC_UNUSED)
{
	return json_loads(openapi_text, 0, NULL);
}

json_t *show_health(const struct route_args *args)
{
	const char *trouble = args->context->status->trouble;
	struct port_condition port = port_status_get(&args->context->shm->port);
	const char *causes[4] = {NULL};
	size_t count = 0;

	if (trouble != NULL)
		causes[count++] = trouble;
	if (port_state_is_down(port.state))
		causes[count++] = port.cause;
	if (shm_is_drained(args->context->shm))
		causes[count++] = "this server is drained, until `musterctl undrain`";
	if (count == 0)
		return json_pack("{ss}", "status", "ok");

	g_autofree char *text = g_strjoinv("; and ", (char **)causes);

	g_set_error_literal(args->error, COMMAND_STATUS, MHD_HTTP_SERVICE_UNAVAILABLE, text);
	return NULL;
}
