/* The `series` commands, and a job's participants. */
#include "sched/spec/job_spec.h"
#include "tools/musterctl/commands.h"

static const struct table_column participant_columns[] = {
	{"DEVICE", "device", ALIGN_LEFT},      {"TIMES", "count", ALIGN_RIGHT},
	{"LAST JOB", "last_job", ALIGN_RIGHT}, {"LAST ROUND", "last_round", ALIGN_RIGHT},
	{"AGO", "ago", ALIGN_RIGHT},           {0},
};

bool job_participants(const struct invocation *call, GError **error)
{
	g_autofree char *path = g_strdup_printf("/v1/jobs/%s/participants", call->arguments[0]);

	return show_pages(call, path, "participants", participant_columns, error);
}

static char *series_path(const struct invocation *call, const char *rest, GError **error)
{
	const char *tenant = call->options[OPTION_TENANT];

	if (!job_name_check(call->arguments[0], error) ||
	    (tenant != NULL && !job_name_check(tenant, error)))
		return NULL;
	return g_strconcat("/v1/series/", call->arguments[0], rest,
	                   tenant != NULL ? "?tenant=" : NULL, tenant, NULL);
}

static json_t *call_series(const struct invocation *call, const char *method, GError **error)
{
	g_autofree char *path = series_path(call, "", error);

	return path != NULL ? client_call(call->client, method, NULL, error, "%s", path) : NULL;
}

bool series_show(const struct invocation *call, GError **error)
{
	return show_answer(call, call_series(call, "GET", error), output_record);
}

bool series_participants(const struct invocation *call, GError **error)
{
	g_autofree char *path = series_path(call, "/participants", error);

	return path != NULL && show_pages(call, path, "participants", participant_columns, error);
}

bool series_forget(const struct invocation *call, GError **error)
{
	return show_sentence(call, call_series(call, "DELETE", error),
	                     "The series {name} is deleted.\n");
}
