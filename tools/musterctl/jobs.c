/* The `job` commands. */
#include "sched/spec/attributes.h"
#include "sched/spec/value.h"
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

static void warn_of_job(const char *name, const char *warning)
{
	if (warning == NULL)
		return;

	g_autofree char *line = g_strdup_printf("%s: %s", name, warning);

	output_complaint("warning: ", line);
}

/* Passes the server's warning on. Returns the job, which may be NULL. */
static json_t *heed(json_t *job)
{
	warn_of_job(json_string_value(json_object_get(job, "name")),
	            json_string_value(json_object_get(job, "warning")));
	return job;
}

static void show_checked(const struct job_files *files, bool json)
{
	struct table *table = table_create("jobs", checked_columns, json);

	for (guint i = 0; i < files->definitions->len; i++) {
		const struct job_definition *definition = g_ptr_array_index(files->definitions, i);
		json_auto_t *spec = job_spec_to_json(definition->spec);

		warn_of_job(definition->spec->name, job_spec_warning(definition->spec));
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

static json_t *submit_job(struct client *client, const struct job_definition *definition,
                          GError **error)
{
	json_auto_t *spec = job_spec_to_portable_json(definition->spec);
	json_t *job = heed(client_call(client, "POST", spec, error, "/v1/jobs"));

	json_object_set_new(job, "created", json_boolean(client_created(client)));
	return job;
}

/* Returns the job, with "changes": {KEY: {"from", "to"}}. Those are in the server's spelling. */
static json_t *change_job(struct client *client, const char *name, json_t *before, json_t *keys,
                          GError **error)
{
	json_t *job = heed(client_call(client, "PATCH", keys, error, "/v1/jobs/%s", name));
	json_t *changes = json_object();
	const char *key;
	const char *given;
	json_t *value;
	json_t *unused;

	json_object_foreach(job, key, value)
		json_object_foreach(keys, given, unused)
			if (key_matches(given, key) &&
			    !json_equal(value, json_object_get(before, key)))
				json_object_set_new(changes, key,
				                    json_pack("{sO? sO}", "from",
				                              json_object_get(before, key), "to",
				                              value));
	json_object_set_new(job, "changes", changes);
	return job;
}

/* A key that the file leaves out goes back to its default, but a pause is not lifted by the way. */
static json_t *keys_to_apply(const struct job_definition *definition)
{
	json_t *keys = job_spec_to_json(definition->spec);

	json_object_update_new(keys, job_spec_to_portable_json(definition->spec));
	if (!definition->gives_paused)
		json_object_del(keys, "paused");
	return keys;
}

static json_t *apply_job(struct client *client, const struct job_definition *definition,
                         GError **error)
{
	const char *name = definition->spec->name;
	g_autoptr(GError) cause = NULL;
	json_auto_t *before = client_call(client, "GET", NULL, &cause, "/v1/jobs/%s", name);
	json_auto_t *keys = keys_to_apply(definition);
	json_t *job = NULL;

	if (before != NULL) {
		job = change_job(client, name, before, keys, error);
		json_object_set_new(job, "created", json_false());
	} else if (g_error_matches(cause, PROBLEM, PROBLEM_NOT_FOUND)) {
		job = submit_job(client, definition, error);
		json_object_set_new(job, "changes", json_object());
	} else {
		g_propagate_error(error, g_steal_pointer(&cause));
	}
	return job;
}

static void print_changes(json_t *job)
{
	json_t *changes = json_object_get(job, "changes");
	const char *key;
	json_t *change;

	if (json_is_true(json_object_get(job, "created")))
		output_sentence(job, "{name} is new.\n");
	else
		output_sentence(job, json_object_size(changes) > 0 ? "{name} has changed:\n"
		                                                   : "{name} is unchanged.\n");
	json_object_foreach(changes, key, change) {
		json_auto_t *before = json_pack("{sO}", key, json_object_get(change, "from"));
		g_autofree char *from = output_text(before, key);
		g_autofree char *to = output_text(job, key);

		printf("  %s: %s -> %s\n", key, from, to);
	}
}

static void print_applied(json_t *jobs, bool json)
{
	size_t index;
	json_t *job;

	if (json) {
		json_auto_t *list = json_pack("{sO}", "jobs", jobs);

		output_json(list, false);
		return;
	}
	json_array_foreach(jobs, index, job)
		print_changes(job);
}

static void print_submitted(json_t *jobs, bool json)
{
	struct table *table = table_create("jobs", submitted_columns, json);
	size_t index;
	json_t *job;

	json_array_foreach(jobs, index, job)
		table_add(table, job);
	table_print(table);
	table_destroy(table);
}

/* Someone new would wait for such a job to start. */
static void explain_idle_jobs(json_t *jobs)
{
	size_t index;
	json_t *job;

	json_array_foreach(jobs, index, job) {
		if (has_state(job, "idle")) {
			output_sentence(job, "\nWithout \"auto: true\", each round waits for: "
			                     "musterctl round open {name}\n");
			return;
		}
	}
}

static bool send_jobs(const struct invocation *call, const struct job_files *files, bool applies,
                      GError **error)
{
	json_auto_t *jobs = json_array();
	guint sent = 0;

	for (; sent < files->definitions->len; sent++) {
		const struct job_definition *definition = files->definitions->pdata[sent];
		json_t *job = (applies ? apply_job : submit_job)(call->client, definition, error);

		if (job == NULL) {
			text_file_blame(definition->path, definition->line, error);
			break;
		}
		json_array_append_new(jobs, job);
	}
	if (sent > 0)
		(applies ? print_applied : print_submitted)(jobs, call->json);
	if (sent == files->definitions->len && !call->json)
		explain_idle_jobs(jobs);
	if (sent > 0 && sent < files->definitions->len) {
		g_autofree char *note = g_strdup_printf(
			"stopped after %u of %u jobs; %s those again is harmless", sent,
			files->definitions->len, applies ? "applying" : "submitting");

		output_complaint("", note);
	}
	return sent == files->definitions->len;
}

/* Reads and checks every job, and only then sends them, in their order. */
static bool send_files(const struct invocation *call, bool applies, GError **error)
{
	struct job_files *files = job_files_new(call->options[OPTION_IGNORE_UNKNOWN] != NULL);
	bool succeeded = read_files(files, call->arguments, error);

	if (succeeded && call->options[OPTION_CHECK] != NULL)
		show_checked(files, call->json);
	else if (succeeded)
		succeeded = check_constraints(call->client, files, error) &&
		            send_jobs(call, files, applies, error);
	job_files_free(files);
	return succeeded;
}

bool job_submit(const struct invocation *call, GError **error)
{
	return send_files(call, false, error);
}

bool job_apply(const struct invocation *call, GError **error)
{
	return send_files(call, true, error);
}

static json_t *call_job(const struct invocation *call, const char *method, const char *below,
                        GError **error)
{
	return client_call(call->client, method, NULL, error, "/v1/jobs/%s%s", call->arguments[0],
	                   below);
}

bool job_update(const struct invocation *call, GError **error)
{
	json_auto_t *keys = json_object();

	for (char **assignment = call->arguments + 1; *assignment != NULL; assignment++)
		if (!job_change_read(keys, *assignment, error))
			return false;

	json_auto_t *before = call_job(call, "GET", "", error);

	return before != NULL &&
	       show_answer(call, change_job(call->client, call->arguments[0], before, keys, error),
	                   print_changes);
}

static json_t *set_paused(const struct invocation *call, bool paused, GError **error)
{
	json_auto_t *keys = json_pack("{sb}", "paused", paused);

	return client_call(call->client, "PATCH", keys, error, "/v1/jobs/%s", call->arguments[0]);
}

bool job_pause(const struct invocation *call, GError **error)
{
	return show_sentence(call, set_paused(call, true, error),
	                     "{name} is paused. Its leases run on.\n");
}

bool job_resume(const struct invocation *call, GError **error)
{
	return show_sentence(call, heed(set_paused(call, false, error)), "{name} is not paused.\n");
}

bool job_delete(const struct invocation *call, GError **error)
{
	json_t *job = call_job(call, "DELETE", "?purge=true", error);
	bool has_history = json_is_string(json_object_get(job, "series")) ||
	                   json_is_number(json_object_get(job, "max_participation")) ||
	                   json_is_number(json_object_get(job, "min_separation"));

	if (!has_history)
		return show_sentence(call, job, "{name} is deleted, and its name is free.\n");
	return show_sentence(call, job,
	                     "{name} is deleted, and its name is free.\n"
	                     "Its series keeps its history, until `musterctl series delete`.\n");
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
