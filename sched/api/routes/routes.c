#include "sched/api/routes/routes.h"

#include "sched/api/routes/handlers.h"
#include "sched/api/routes/request.h"
#include "sched/spec/device_id.h"

#define ROUND_PATH "/v1/jobs/JOB/rounds/ROUND"

#define OWNER .roles = 1U << ROLE_TENANT
#define READER .roles = 1U << ROLE_READ
#define ANY_ROLE .roles = (1U << ROLE_TENANT | 1U << ROLE_READ)

static const struct route routes[] = {
	{"GET", "/v1/jobs", .view = list_jobs, ANY_ROLE, .parameters = {"from", "limit", "state"}},
	{"POST", "/v1/jobs", submit_job, .view = show_job, OWNER, .takes_document = true},
	{"GET", "/v1/jobs/JOB", .view = show_job, ANY_ROLE},
	{"DELETE", "/v1/jobs/JOB", finish_job, .view = show_job, OWNER},
	{"GET", "/v1/jobs/JOB/explain", .view = explain_job, ANY_ROLE},
	{"GET", "/v1/jobs/JOB/key", .view = show_job_key, OWNER},
	{"GET", "/v1/jobs/JOB/rounds", .view = list_rounds, ANY_ROLE},
	{"GET", ROUND_PATH, .view = show_round, ANY_ROLE, .parameters = {"wait", "timeout"}},
	{"PUT", ROUND_PATH, open_round, .view = show_round, OWNER, .keys = {"demand"}},
	{"PATCH", ROUND_PATH, change_round, .view = show_round, OWNER,
         .keys = {"demand", "sealed"}},
	{"DELETE", ROUND_PATH, end_round, .view = show_round, OWNER},
	{"GET", ROUND_PATH "/changes", .view = list_changes, ANY_ROLE, .wait = WAIT_FOR_CHANGES,
         .parameters = {"after", "limit", "timeout"}},
	{"GET", ROUND_PATH "/seats", .view = list_seats, ANY_ROLE, .parameters = {"from", "limit"}},
	{"GET", ROUND_PATH "/seats/SEAT", .view = show_seat, ANY_ROLE},
	{"PUT", ROUND_PATH "/seats/SEAT", confirm_seat, .view = show_confirmed_seat, OWNER,
         .keys = {"failed", "attempt"}},
	{"GET", "/v1/revocations", .view = list_revocations, .parameters = {"from", "limit"}},
	{"GET", "/v1/revocations/DEVICE", .view = show_revocation},
	{"PUT", "/v1/revocations/DEVICE", revoke_device, .view = show_revocation},
	{"DELETE", "/v1/revocations/DEVICE", reinstate_device, .view = show_revocation},
	{"GET", "/v1/plan", .view = show_plan, READER},
	{"PUT", "/v1/plan", instruct_policies, .view = show_plan, .takes_document = true},
	{"GET", "/v1/supply", .view = show_supply, ANY_ROLE, .parameters = {"condition"}},
	{"GET", "/v1/trace", .view = show_trace, READER, .parameters = {"from"}},
	{"GET", "/v1/stats", .view = show_stats, ANY_ROLE},
	{"GET", "/v1/cluster", .view = show_cluster, ANY_ROLE, .despite_trouble = true},
	{"POST", "/v1/reload", reload_settings, .view = show_reloaded},
	{"GET", "/v1/backup", .copies_store = true, .despite_trouble = true},
	{"GET", "/v1/openapi.json", .view = show_description, ANY_ROLE, .despite_trouble = true},
	{"GET", "/healthz", .view = show_health, ANY_ROLE, .open = true, .despite_trouble = true},
	{"GET", "/metrics", .view = show_metrics, ANY_ROLE, .despite_trouble = true},
};

bool route_is_open(const char *path)
{
	for (size_t i = 0; i < G_N_ELEMENTS(routes); i++)
		if (routes[i].open && g_str_equal(routes[i].path, path))
			return true;
	return false;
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

static bool read_device(struct command *command, const char *text)
{
	g_autoptr(GError) error = NULL;

	return device_id_parse(text, &command->device, &error) || command_fail(command, error);
}

static bool read_variable(struct command *command, const char *name, const char *segment)
{
	g_autofree char *text = request_decode(command, segment);

	if (text == NULL)
		return false;
	if (g_str_equal(name, "ROUND"))
		return request_number(command, "the round", text, 1, UINT32_MAX, &command->round);
	if (g_str_equal(name, "SEAT"))
		return request_number(command, "the seat", text, 0, UINT32_MAX, &command->seat);
	if (g_str_equal(name, "DEVICE"))
		return read_device(command, text);
	command->job = g_steal_pointer(&text);
	return true;
}

static bool read_variables(struct command *command, char **pattern, char **segments)
{
	for (; *pattern != NULL; pattern++, segments++)
		if (g_ascii_isupper(**pattern) && !read_variable(command, *pattern, *segments))
			return false;
	return true;
}

bool route_command(struct command *command, const char *method, const char *path)
{
	g_auto(GStrv) segments = g_strsplit(path, "/", -1);
	g_autoptr(GString) others = g_string_new(NULL);

	for (const struct route *route = routes; route < routes + G_N_ELEMENTS(routes); route++) {
		g_auto(GStrv) pattern = g_strsplit(route->path, "/", -1);

		if (!path_fits(pattern, segments))
			continue;
		if (g_str_equal(route->method, g_str_equal(method, "HEAD") ? "GET" : method)) {
			command->route = route;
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
