/* The `job` commands, but for `job submit`. */
#include "tools/musterctl/commands.h"
#include "tools/musterctl/output.h"
#include "tools/musterctl/table.h"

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

static json_t *call_job(const struct invocation *call, const char *method, const char *below,
                        GError **error)
{
	return client_call(call->client, method, NULL, error, "/v1/jobs/%s%s", call->arguments[0],
	                   below);
}

bool job_list(const struct invocation *call, GError **error)
{
	return table_show_pages(call->client, "/v1/jobs", "jobs", job_columns, call->json, error);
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

static void print_finished(json_t *job)
{
	output_value("", job, "name", " is finished. ");
	output_value("Rounds done: ", job, "rounds_done", ".\n");
}

bool job_finish(const struct invocation *call, GError **error)
{
	return show_answer(call, call_job(call, "DELETE", "", error), print_finished);
}

static void print_explanation(json_t *explanation)
{
	bool waiting = json_is_true(json_object_get(explanation, "waiting"));
	size_t index;
	json_t *reason;

	output_value("", explanation, "name",
	             waiting ? " is waiting for devices.\n" : " is not waiting for devices.\n");
	json_array_foreach(json_object_get(explanation, "reasons"), index, reason)
		output_value("  - ", reason, "text", "\n");
	if (!waiting)
		return;
	if (json_array_size(json_object_get(explanation, "ahead")) > 0)
		output_value("Ahead of it:    ", explanation, "ahead", "\n");
	output_value("Supply:         ", explanation, "supply.share", " of the fleet, ");
	output_value("", explanation, "supply.rate", " arrivals a second\n");
	if (json_is_number(json_object_get(explanation, "expected_wait")))
		output_value("Expected wait:  ", explanation, "expected_wait", "\n");
	else
		puts("Expected wait:  unknown");
}

bool job_explain(const struct invocation *call, GError **error)
{
	return show_answer(call, call_job(call, "GET", "/explain", error), print_explanation);
}

static void print_key(json_t *answer)
{
	output_value("", answer, "key", "\n");
}

bool job_key(const struct invocation *call, GError **error)
{
	return show_answer(call, call_job(call, "GET", "/key", error), print_key);
}
