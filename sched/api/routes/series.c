/* The handlers of the routes about series and their participants. */
#include "sched/api/routes/routes.h"

#define PARTICIPANT_VIEW_WORK 2500

const char *series_tenant(const struct command *command)
{
	const char *given = json_string_value(json_object_get(command->query, "tenant"));

	return given ?: command_tenant(command) ?: JOB_DEFAULT_TENANT;
}

/* Another tenant's series is reported as missing, as its jobs are. */
static struct series *find_series(const struct route_args *args)
{
	const struct command *command = args->command;
	const char *own = command_tenant(command);
	const char *tenant = series_tenant(command);
	struct series *series = core_find_series(args->core, tenant, command->series);

	if (series != NULL && (own == NULL || g_str_equal(own, tenant)))
		return series;
	refuse(args->error, PROBLEM_NOT_FOUND, "the tenant \"%s\" has no series \"%s\"", tenant,
	       command->series);
	return NULL;
}

json_t *show_series(const struct route_args *args)
{
	const struct series *series = find_series(args);

	return series != NULL ? view_series(args->core, series) : NULL;
}

void delete_series(const struct route_args *args)
{
	struct series *series = find_series(args);

	if (series != NULL)
		core_delete_series(args->core, series, args->error);
}

json_t *show_deleted_series(const struct route_args *args)
{
	return json_pack("{ss sb}", "name", args->command->series, "deleted", true);
}

json_t *list_participants(const struct route_args *args)
{
	const struct series *series =
		args->job != NULL ? job_series(args->core, args->job) : find_series(args);
	struct page page = args->command->page;

	if (series == NULL && args->job != NULL) {
		refuse(args->error, PROBLEM_NOT_FOUND,
		       args->job->record.series != 0
		               ? "the series of job \"%s\" has been deleted"
		               : "job \"%s\" keeps no history: it has none of series, "
		                 "max_participation and min_separation",
		       args->command->job);
	}
	if (series == NULL)
		return NULL;

	struct page part = view_next_part(args->progress, page, PARTICIPANT_VIEW_WORK);

	return view_join_part(args->progress, page, PARTICIPANT_VIEW_WORK, "participants",
	                      view_participants(args->core, series, part.from, part.limit));
}
