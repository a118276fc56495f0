/* The `job` commands. */
#include "sched/spec/attributes.h"
#include "tools/formats/job_file.h"
#include "tools/formats/text_file.h"
#include "tools/musterctl/commands.h"

static const struct table_column job_columns[] = {
	{"ID", "id", ALIGN_RIGHT},
	{"JOB", "name", ALIGN_LEFT},
	{"TENANT", "tenant", ALIGN_LEFT},
	{"STATE", "state", ALIGN_LEFT},
	{"DEMAND", "demand", ALIGN_RIGHT},
	{"ROUNDS DONE", "rounds_done", ALIGN_RIGHT},
	{"OF", "total_round", ALIGN_RIGHT},
	{"ROUND", "round.number", ALIGN_RIGHT},
	{"RUNNING", "round.running", ALIGN_RIGHT},
	{"REPORTED", "round.reported", ALIGN_RIGHT},
	{"TIME LEFT", "estimate.remaining_time", ALIGN_RIGHT},
	{0},
};

static const struct table_column checked_columns[] = {
	{"JOB", "name", ALIGN_LEFT},
	{"DEMAND", "demand", ALIGN_RIGHT},
	{"ROUNDS", "total_round", ALIGN_RIGHT},
	{"PUBLIC", "public_constraint", ALIGN_LEFT},
	{"PRIVATE", "private_constraint", ALIGN_LEFT},
	{0},
};

static const struct table_column submitted_columns[] = {
	{"ID", "id", ALIGN_RIGHT},
	{"JOB", "name", ALIGN_LEFT},
	{"STATE", "state", ALIGN_LEFT},
	{"NEW", "created", ALIGN_LEFT},
	{0},
};

static bool read_files(struct job_files *files, char **paths, GError **error)
{
	bool read = true;

	for (; read && *paths != NULL; paths++)
		read = job_files_read(files, *paths, error);
	for (guint i = 0; i < files->warnings->len; i++)
		output_complaint("warning: ", g_ptr_array_index(files->warnings, i));
	return read;
}

static void show_checked(const struct job_files *files, bool json)
{
	struct table *table = table_create("jobs", checked_columns, json);

	for (guint i = 0; i < files->definitions->len; i++) {
		const struct job_definition *definition = g_ptr_array_index(files->definitions, i);
		json_auto_t *spec = job_spec_to_json(definition->spec);

		table_add(table, spec);
	}
	table_print(table);
	table_destroy(table);
}

static bool fetch_attributes(struct client *client, struct attribute_list *attributes,
                             GError **error)
{
	json_auto_t *stats = client_call(client, "GET", NULL, error, "/v1/stats");

	return stats != NULL && attribute_list_from_json(stats, attributes, error);
}

/* The server would refuse these too, but only after taking the jobs before them. */
static bool check_constraints(struct client *client, const struct job_files *files, GError **error)
{
	struct attribute_list attributes;

	if (!fetch_attributes(client, &attributes, error))
		return false;
	for (guint i = 0; i < files->definitions->len; i++) {
		const struct job_definition *definition = g_ptr_array_index(files->definitions, i);
		device_set_auto_t *set =
			condition_expand(definition->spec->public_constraint, &attributes, error);

		if (set == NULL) {
			g_prefix_error(error, "public_constraint: ");
			return text_file_blame(definition->path, definition->constraint_line,
			                       error);
		}
	}
	return true;
}

static bool send_job(struct client *client, const struct job_definition *definition,
                     struct table *table, GError **error)
{
	json_auto_t *spec = job_spec_to_portable_json(definition->spec);
	json_auto_t *job = client_call(client, "POST", spec, error, "/v1/jobs");

	if (job == NULL)
		return text_file_blame(definition->path, definition->line, error);
	json_object_set_new(job, "created", json_boolean(client_created(client)));
	table_add(table, job);
	return true;
}

/* Someone new would wait for such a job to start. */
static void explain_idle_jobs(const struct job_files *files)
{
	for (guint i = 0; i < files->definitions->len; i++) {
		const struct job_definition *definition = g_ptr_array_index(files->definitions, i);

		if (!definition->spec->auto_open) {
			printf("\nWithout \"auto: true\", each round waits for: musterctl round "
			       "open %s\n",
			       definition->spec->name);
			return;
		}
	}
}

static bool send_jobs(const struct invocation *call, const struct job_files *files, GError **error)
{
	struct table *table = table_create("jobs", submitted_columns, call->json);
	guint sent = 0;

	while (sent < files->definitions->len &&
	       send_job(call->client, g_ptr_array_index(files->definitions, sent), table, error))
		sent++;
	if (sent > 0)
		table_print(table);
	table_destroy(table);
	if (sent == files->definitions->len && !call->json)
		explain_idle_jobs(files);
	if (sent > 0 && sent < files->definitions->len) {
		g_autofree char *note = g_strdup_printf(
			"stopped after %u of %u jobs; submitting those again is harmless", sent,
			files->definitions->len);

		output_complaint("", note);
	}
	return sent == files->definitions->len;
}

/* Reads and checks every job, and only then sends them, in their order. */
bool job_submit(const struct invocation *call, GError **error)
{
	struct job_files *files = job_files_new(call->options[OPTION_IGNORE_UNKNOWN] != NULL);
	bool succeeded = read_files(files, call->arguments, error);

	if (succeeded && call->options[OPTION_CHECK] != NULL)
		show_checked(files, call->json);
	else if (succeeded)
		succeeded = check_constraints(call->client, files, error) &&
		            send_jobs(call, files, error);
	job_files_free(files);
	return succeeded;
}

static json_t *call_job(const struct invocation *call, const char *method, const char *below,
                        GError **error)
{
	return client_call(call->client, method, NULL, error, "/v1/jobs/%s%s", call->arguments[0],
	                   below);
}

bool job_list(const struct invocation *call, GError **error)
{
	return show_pages(call, "/v1/jobs", "jobs", job_columns, error);
}

static void print_job(json_t *job)
{
	json_auto_t *name_first = json_pack("{sO?}", "name", json_object_get(job, "name"));

	json_object_update(name_first, job);
	output_record(name_first);
}

bool job_show(const struct invocation *call, GError **error)
{
	return show_answer(call, call_job(call, "GET", "", error), print_job);
}

bool job_finish(const struct invocation *call, GError **error)
{
	return show_sentence(call, call_job(call, "DELETE", "", error),
	                     "{name} is finished. Rounds done: {rounds_done}.\n");
}

static void print_explanation(json_t *explanation)
{
	bool waiting = json_is_true(json_object_get(explanation, "waiting"));
	size_t index;
	json_t *reason;

	output_sentence(explanation, waiting ? "{name} is waiting for devices.\n"
	                                     : "{name} is not waiting for devices.\n");
	json_array_foreach(json_object_get(explanation, "reasons"), index, reason)
		output_sentence(reason, "  - {text}\n");
	if (!waiting)
		return;
	if (json_array_size(json_object_get(explanation, "ahead")) > 0)
		output_sentence(explanation, "Ahead of it:    {ahead}\n");
	output_sentence(
		explanation,
		"Supply:         {supply.share} of the fleet, {supply.rate} arrivals a second\n");
	if (json_is_number(json_object_get(explanation, "expected_wait")))
		output_sentence(explanation, "Expected wait:  {expected_wait}\n");
	else
		puts("Expected wait:  unknown");
}

bool job_explain(const struct invocation *call, GError **error)
{
	return show_answer(call, call_job(call, "GET", "/explain", error), print_explanation);
}

bool job_key(const struct invocation *call, GError **error)
{
	return show_sentence(call, call_job(call, "GET", "/key", error), "{key}\n");
}
