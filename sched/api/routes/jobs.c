#include "sched/api/routes/handlers.h"

/* NULL if it may see them all. */
static const char *tenant_of(const struct command *command)
{
	return command->grant.role == ROLE_TENANT ? command->grant.tenant : NULL;
}

/* Another tenant's job is as none. */
struct job *command_job(const struct api_context *context, const struct command *command,
                        GError **error)
{
	struct job *job = core_find_job(context->core, command->job);

	if (job != NULL && !job_belongs_to(job, tenant_of(command)))
		job = NULL;
	if (job == NULL)
		refuse(error, PROBLEM_NOT_FOUND, "there is no job \"%s\"", command->job);
	return job;
}

static bool claim_for_tenant(struct job_spec *spec, const char *tenant, GError **error)
{
	if (tenant == NULL || g_str_equal(spec->tenant, tenant))
		return true;
	if (g_str_equal(spec->tenant, JOB_DEFAULT_TENANT)) {
		g_strlcpy(spec->tenant, tenant, sizeof(spec->tenant));
		return true;
	}
	g_set_error(error, COMMAND_STATUS, MHD_HTTP_FORBIDDEN,
	            "tenant: this token is for \"%s\", not \"%s\"; leave the key out", tenant,
	            spec->tenant);
	return false;
}

bool submit_job(const struct api_context *context, struct command *command, GError **error)
{
	struct job_spec *spec = job_spec_from_json(command->body, NULL, error);
	bool created = false;

	if (spec == NULL)
		return false;
	if (!claim_for_tenant(spec, tenant_of(command), error)) {
		job_spec_free(spec);
		return false;
	}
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
	struct job_filter filter = {tenant_of(command), command->state};

	return view_jobs(context->core, filter, command->from, command->limit);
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
