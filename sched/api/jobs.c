#include "sched/api/handlers.h"

struct job *command_job(const struct api_context *context, const struct command *command,
                        GError **error)
{
	struct job *job = core_find_job(context->core, command->job);

	if (job == NULL)
		refuse(error, PROBLEM_NOT_FOUND, "there is no job \"%s\"", command->job);
	return job;
}

bool submit_job(const struct api_context *context, struct command *command, GError **error)
{
	struct job_spec *spec = job_spec_from_json(command->body, NULL, error);
	bool created = false;

	if (spec == NULL)
		return false;
	command->job = g_strdup(spec->name);
	if (core_submit(context->core, spec, &created, error) == NULL)
		return false;
	command->status = created ? MHD_HTTP_CREATED : MHD_HTTP_OK;
	return true;
}

bool finish_job(const struct api_context *context, struct command *command, GError **error)
{
	struct job *job = command_job(context, command, error);

	if (job != NULL)
		core_finish_job(context->core, job);
	return job != NULL;
}

json_t *list_jobs(const struct api_context *context, const struct command *command,
                  GError **error G_GNUC_UNUSED)
{
	return view_jobs(context->core, command->from, command->limit);
}

json_t *show_job(const struct api_context *context, const struct command *command, GError **error)
{
	struct job *job = command_job(context, command, error);

	return job != NULL ? view_job(context->core, job) : NULL;
}

json_t *explain_job(const struct api_context *context, const struct command *command,
                    GError **error)
{
	struct job *job = command_job(context, command, error);

	return job != NULL ? view_explanation(context->core, job) : NULL;
}

json_t *show_job_key(const struct api_context *context, const struct command *command,
                     GError **error)
{
	struct job *job = command_job(context, command, error);

	return job != NULL ? view_job_key(job) : NULL;
}
