/* The table of routes, and the code that finds a route and runs its handlers. */
#include "sched/api/routes/routes.h"

#include "sched/spec/wording.h"
#include "shm/base/invariant.h"

#define ROUND_PATH "/v1/jobs/JOB/rounds/ROUND"

#define OWNER .roles = 1U << ROLE_TENANT
#define READER .roles = 1U << ROLE_READ
#define ANY_ROLE .roles = (1U << ROLE_TENANT | 1U << ROLE_READ)
#define LONG(handler) .show = (handler), .is_long = true
#define AUDIT(action, thing) .audit = {(action), describe_##thing, .is_routine = false}
#define ROUTINE(action, thing) .audit = {(action), describe_##thing, .is_routine = true}

/* A new route needs a line here, its handlers, and its description in openapi.yaml. One that
 * acts must say how the audit trail records it. */
static const struct route routes[] = {
	{"GET", "/v1/jobs", LONG(list_jobs), ANY_ROLE, .parameters = {"from", "limit", "state"}},
	{"POST", "/v1/jobs", submit_job, .show = show_submitted_job, OWNER, .takes_document = true,
         AUDIT("job.submit", new_job)},
	{"GET", "/v1/jobs/JOB", .show = show_job, ANY_ROLE},
	{"PATCH", "/v1/jobs/JOB", update_job, .show = show_submitted_job, OWNER,
         .takes_document = true, AUDIT("job.update", job)},
	{"DELETE", "/v1/jobs/JOB", finish_job, .show = show_job, OWNER, .parameters = {"purge"},
         AUDIT("job.finish", job)},
	{"GET", "/v1/jobs/JOB/explain", LONG(explain_job), ANY_ROLE},
	{"GET", "/v1/jobs/JOB/key", .show = show_job_key, OWNER},
	{"PUT", "/v1/jobs/JOB/key", replace_job_key, .show = show_job_key, OWNER, .keys = {"key"},
         .novelty = "rotating a job's key", AUDIT("job.rotate_key", job_key)},
	{"GET", "/v1/jobs/JOB/rounds", LONG(list_rounds), ANY_ROLE,
         .parameters = {"from", "limit"}},
	{"GET", ROUND_PATH, .show = show_round, ANY_ROLE, .parameters = {"wait", "timeout"}},
	{"PUT", ROUND_PATH, put_round, .show = show_round, OWNER, .takes_input = true,
         .keys = {"demand", "endpoint", "payload", "payloads"}, ROUTINE("round.open", round)},
	{"PATCH", ROUND_PATH, change_round, .show = show_round, OWNER, .keys = {"demand", "sealed"},
         ROUTINE("round.update", round)},
	{"DELETE", ROUND_PATH, end_round, .show = show_round, OWNER, ROUTINE("round.end", round)},
	{"GET", ROUND_PATH "/changes", LONG(list_changes), ANY_ROLE, .wait = WAIT_FOR_CHANGES,
         .parameters = {"after", "limit", "timeout"}},
	{"GET", ROUND_PATH "/seats", LONG(list_seats), ANY_ROLE, .parameters = {"from", "limit"}},
	{"GET", ROUND_PATH "/seats/SEAT", .show = show_seat, ANY_ROLE},
	{"PUT", ROUND_PATH "/seats/SEAT", confirm_seat, .show = show_confirmed_seat, OWNER,
         .keys = {"failed", "attempt"}, ROUTINE("seat.confirm", seat)},
	{"GET", "/v1/jobs/JOB/participants", LONG(list_participants), ANY_ROLE,
         .parameters = {"from", "limit"}},
	{"GET", "/v1/series/SERIES", .show = show_series, ANY_ROLE, .parameters = {"tenant"}},
	{"DELETE", "/v1/series/SERIES", delete_series, .show = show_deleted_series, OWNER,
         .parameters = {"tenant"}, AUDIT("series.delete", series)},
	{"GET", "/v1/series/SERIES/participants", LONG(list_participants), ANY_ROLE,
         .parameters = {"tenant", "from", "limit"}},
	{"GET", "/v1/revocations", LONG(list_revocations), .parameters = {"from", "limit"}},
	{"GET", "/v1/revocations/DEVICE", .show = show_revocation},
	{"PUT", "/v1/revocations/DEVICE", revoke_device, .show = show_revocation,
         AUDIT("device.revoke", revocation)},
	{"DELETE", "/v1/revocations/DEVICE", reinstate_device, .show = show_revocation,
         AUDIT("device.reinstate", revocation)},
	{"GET", "/v1/devices/DEVICE", LONG(show_device), .novelty = "showing a device",
         .parameters = {"attributes", "runtimes", "from", "limit"}},
	{"GET", "/v1/offenders", LONG(list_offenders), .parameters = {"kind", "limit"}},
	{"GET", "/v1/audit", LONG(list_audit), ANY_ROLE, .reads_query = true,
         .novelty = "the audit trail",
         .parameters = {"job", "series", "device", "node", "tenant", "token", "action", "since",
                        "before", "order", "from", "limit"}},
	{"GET", "/v1/plan", LONG(show_plan), READER, .parameters = {"from", "limit"}},
	{"PUT", "/v1/plan", instruct_policies, LONG(show_plan), .takes_document = true,
         .takes_plan = true, .parameters = {"limit"},
         .audit = {"plan.set", describe_nothing, .is_routine = true, .records_success = true}},
	{"GET", "/v1/supply", .show = show_supply, ANY_ROLE, .parameters = {"condition"}},
	{"GET", "/v1/trace", .show = show_trace, READER, .parameters = {"from"}},
	{"GET", "/v1/stats", LONG(show_stats), ANY_ROLE, .parameters = {"period"}},
	{"GET", "/v1/cluster", .show = show_cluster, ANY_ROLE, .needs_no_core = true},
	{"POST", "/v1/cluster/secret", rotate_secret, .show = show_secret,
         .novelty = "rotating the secret", AUDIT("cluster.rotate_secret", secret)},
	{"GET", "/v1/drain", .show = show_drain, READER, .needs_no_core = true},
	{"PUT", "/v1/drain", start_drain, .show = show_drain, .needs_no_core = true,
         AUDIT("drain", drain)},
	{"DELETE", "/v1/drain", end_drain, .show = show_drain, .needs_no_core = true,
         AUDIT("undrain", drain)},
	{"POST", "/v1/reload", reload_settings, .show = show_reloaded,
         .audit = {"reload", describe_settings, .records_success = true}},
	{"GET", "/v1/backup", .copies_store = true, .needs_no_core = true},
	{"GET", "/v1/openapi.json", .show = show_description, ANY_ROLE, .needs_no_core = true},
	{"GET", "/healthz", .show = show_health, ANY_ROLE, .open = true, .needs_no_core = true},
	{"GET", "/metrics", LONG(show_metrics), ANY_ROLE, .needs_no_core = true},
};

bool route_is_open(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(routes); i++)
		if (routes[i].open && g_str_equal(routes[i].path, path))
			return true;
	return false;
}

static void add_action(GPtrArray *actions, const char *action)
{
	g_autofree char *group = g_strndup(action, strcspn(action, "."));

	if (!g_ptr_array_find_with_equal_func(actions, group, g_str_equal, NULL))
		g_ptr_array_add(actions, g_steal_pointer(&group));
	if (strchr(action, '.') != NULL)
		g_ptr_array_add(actions, g_strdup(action));
}

/* Each action of the audit trail, and each word before a dot in one. NULL ends them. */
static GPtrArray *list_actions(void)
{
	GPtrArray *actions = g_ptr_array_new_with_free_func(g_free);

	for (size_t i = 0; i < G_N_ELEMENTS(routes); i++) {
		assert((routes[i].act != NULL) == (routes[i].audit.describe != NULL));
		if (routes[i].act != NULL)
			add_action(actions, routes[i].audit.action);
	}
	add_action(actions, ACTION_DELETE_JOB);
	add_action(actions, ACTION_FAIL_SEAT);
	g_ptr_array_add(actions, NULL);
	return actions;
}

/* A mistyped action is refused, or it would look as if nobody had done it. */
json_t *list_audit(const struct route_args *args)
{
	const char *action = json_string_value(json_object_get(args->command->query, "action"));
	g_autoptr(GPtrArray) actions = list_actions();
	const char *const *known = (const char *const *)actions->pdata;

	if (action == NULL || g_strv_contains(known, action))
		return audit_list(args);
	refuse_unknown(args->error, "action", action, known);
	return NULL;
}

static bool path_fits(char **pattern, char **segments)
{
	for (; *pattern != NULL && *segments != NULL; pattern++, segments++) {
		bool variable = g_ascii_isupper(**pattern);

		if (variable ? **segments == '\0' : !g_str_equal(*pattern, *segments))
			return false;
	}
	return *pattern == NULL && *segments == NULL;
}

static bool read_variables(struct command *command, char **pattern, char **segments)
{
	for (; *pattern != NULL; pattern++, segments++)
		if (g_ascii_isupper(**pattern) &&
		    !command_read_variable(command, *pattern, *segments))
			return false;
	return true;
}

bool route_command(struct command *command, const char *method, const char *path)
{
	g_auto(GStrv) segments = g_strsplit(path, "/", -1);
	g_autoptr(GString) others = g_string_new(NULL);

	assert(command->route == NULL);
	for (const struct route *route = routes; route < routes + G_N_ELEMENTS(routes); route++) {
		g_auto(GStrv) pattern = g_strsplit(route->path, "/", -1);

		if (!path_fits(pattern, segments))
			continue;
		if (g_str_equal(route->method, g_str_equal(method, "HEAD") ? "GET" : method)) {
			command->route = route;
			command->wait = route->wait;
			command->path = g_strdup(path);
			return read_variables(command, pattern, segments);
		}
		g_string_append_printf(others, "%s%s%s", others->len > 0 ? ", " : "", route->method,
		                       g_str_equal(route->method, "GET") ? ", HEAD" : "");
	}
	if (others->len == 0)
		return command_refuse(command, MHD_HTTP_NOT_FOUND, "there is no route %s", path);
	command->allow = g_strdup(others->str);
	return command_refuse(command, MHD_HTTP_METHOD_NOT_ALLOWED, "%s takes %s, not %s", path,
	                      command->allow, method);
}

/* Another tenant's job is reported as missing, so that its name gives nothing away. */
static bool find_job_and_round(struct route_args *args, bool needs_round)
{
	struct command *command = args->command;

	assert(args->context->kind != API_NODE || command->route->needs_no_core ||
	       command->route->act == reload_settings);
	if (command->job == NULL)
		return true;
	args->job = command->job_id != 0 ? core_job_by_id(args->core, command->job_id)
	                                 : core_find_job(args->core, command->job);
	if (args->job == NULL || !job_belongs_to(args->job, command_tenant(command)))
		return refuse(args->error, PROBLEM_NOT_FOUND, "there is no job \"%s\"",
		              command->job);
	command->job_id = args->job->record.id;
	if (command->round == 0 || !needs_round)
		return true;
	args->round = job_find_round(args->job, command->round);
	return args->round != NULL ||
	       refuse(args->error, PROBLEM_NOT_FOUND, "job \"%s\" has no round %u", command->job,
	              command->round);
}

void route_act(const struct api_context *context, struct command *command)
{
	route_action *act = command->route->act;
	g_autoptr(GError) error = NULL;
	struct route_args args = {context, context->core, command, .error = &error};

	assert(command->status == 0);
	command->acts_later = false;
	command->has_acted = true;
	if (act != NULL && find_job_and_round(&args, act != put_round)) {
		struct description before = {0};

		assert(command->route->audit.describe != NULL);
		command->route->audit.describe(&args, &before);
		act(&args);
		audit_record_changes(&args, &before);
	}
	if (error != NULL)
		command_fail(command, error);
}

/* The reloader logs its own outcome, and nobody else waits for it. */
bool route_reload(const struct api_context *context, int64_t asked, const char *cause)
{
	struct command *command = command_create();

	command->route = routes;
	while (command->route->act != reload_settings)
		command->route++;
	command->received = asked;
	g_strlcpy(command->grant.name, cause, sizeof(command->grant.name));
	route_act(context, command);

	bool is_done = !command->acts_later;

	command_free(command);
	return is_done;
}

void route_show(const struct api_context *context, struct command *command)
{
	g_autoptr(GError) error = NULL;
	struct route_args args = {context, context->core, command, .progress = &command->progress,
	                          .error = &error};

	/* Neither a node nor a server in trouble has a turn in which to act first. */
	if (command->route->needs_no_core && !command->has_acted && command->status == 0)
		route_act(context, command);
	if (!command_failed(command) && find_job_and_round(&args, true))
		command->response = command->route->show(&args);
	if (error != NULL)
		command_fail(command, error);
	else if (command->response == NULL && !command->route->is_long)
		command_refuse(command, MHD_HTTP_INTERNAL_SERVER_ERROR,
		               "cannot build the response");
	else if (command->response != NULL && command->status == 0)
		command->status = MHD_HTTP_OK;
}

bool route_keeps_waiting(const struct api_context *context, struct command *command)
{
	struct route_args args = {context, context->core, .command = command};

	assert(command->wait != WAIT_FOR_NOTHING && command->job != NULL && command->round != 0);
	if (!find_job_and_round(&args, true))
		return false;
	assert(args.round != NULL);
	if (command->wait == WAIT_FOR_CHANGES &&
	    round_has_changes(args.core, args.round, command->after))
		return false;
	return command->wait == WAIT_FOR_FILLED ? !round_is_filled(args.round)
	                                        : !round_is_closed(args.round);
}
