#include "sched/core/revocations.h"
#include "sched/api/routes/handlers.h"

bool revoke_device(const struct api_context *context, struct command *command, GError **error)
{
	return core_revoke(context->core, &command->device, error);
}

bool reinstate_device(const struct api_context *context, struct command *command,
                      GError **error G_GNUC_UNUSED)
{
	core_reinstate(context->core, &command->device);
	return true;
}

json_t *list_revocations(const struct api_context *context, const struct command *command,
                         GError **error G_GNUC_UNUSED)
{
	return view_revocations(context->core, command->from, command->limit);
}

json_t *show_revocation(const struct api_context *context, const struct command *command,
                        GError **error G_GNUC_UNUSED)
{
	return view_revocation(context->core, &command->device);
}
