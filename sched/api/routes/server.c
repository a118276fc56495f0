#include "sched/api/routes/handlers.h"

/* Made from openapi.yaml. */
extern const char openapi_text[];

bool instruct_policies(const struct api_context *context, struct command *command, GError **error)
{
	/* A policy may keep it, and the command's own is freed on the HTTP thread. */
	json_auto_t *document = g_steal_pointer(&command->body);

	return core_instruct(context->core, document, error);
}

bool reload_settings(const struct api_context *context, struct command *command G_GNUC_UNUSED,
                     GError **error)
{
	return context->reloader.reload(context->reloader.owner, context->core, error);
}

json_t *show_plan(const struct api_context *context, const struct command *command G_GNUC_UNUSED,
                  GError **error G_GNUC_UNUSED)
{
	return view_plan(context->core);
}

json_t *show_supply(const struct api_context *context, const struct command *command,
                    GError **error)
{
	return view_supply(context->core, command->condition != NULL ? command->condition : "*",
	                   error);
}

json_t *show_trace(const struct api_context *context, const struct command *command,
                   GError **error G_GNUC_UNUSED)
{
	return view_trace(context->core, command->from);
}

json_t *show_cluster(const struct api_context *context, const struct command *command G_GNUC_UNUSED,
                     GError **error)
{
	if (context->cluster.describe != NULL)
		return context->cluster.describe(context->cluster.owner);
	refuse(error, PROBLEM_NOT_FOUND, "this musterd is not a node of a cluster");
	return NULL;
}

json_t *show_reloaded(const struct api_context *context G_GNUC_UNUSED,
                      const struct command *command G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	return json_pack("{sb}", "reloaded", true);
}

json_t *show_description(const struct api_context *context G_GNUC_UNUSED,
                         const struct command *command G_GNUC_UNUSED, GError **error G_GNUC_UNUSED)
{
	return json_loads(openapi_text, 0, NULL);
}

json_t *show_health(const struct api_context *context, const struct command *command G_GNUC_UNUSED,
                    GError **error)
{
	if (context->status->trouble == NULL)
		return json_pack("{ss}", "status", "ok");
	g_set_error_literal(error, COMMAND_STATUS, MHD_HTTP_SERVICE_UNAVAILABLE,
	                    context->status->trouble);
	return NULL;
}
