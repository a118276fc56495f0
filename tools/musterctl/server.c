/* The commands that concern the whole server. */
#include "sched/spec/condition.h"
#include "tools/musterctl/commands.h"
#include "tools/musterctl/output.h"
#include "tools/musterctl/table.h"

static const struct table_column score_columns[] = {
	{"JOB", "name", ALIGN_LEFT},
	{"ROUND", "round", ALIGN_RIGHT},
	{"FREE", "free", ALIGN_RIGHT},
	{"BUDGET", "budget", ALIGN_RIGHT},
	{"SCORES", "scores", ALIGN_LEFT},
	{"CONDITION", "condition", ALIGN_LEFT},
	{0},
};

static const struct table_column group_columns[] = {
	{"GROUP", "condition", ALIGN_LEFT},
	{"JOBS", "names", ALIGN_LEFT},
	{0},
};

static const struct table_column worker_columns[] = {
	{"WORKER", "worker", ALIGN_RIGHT},
	{"RECEIVED", "received", ALIGN_RIGHT},
	{"SENT", "sent", ALIGN_RIGHT},
	{"CHECK-INS", "checkins", ALIGN_RIGHT},
	{0},
};

static const struct table_column node_columns[] = {
	{"NODE", "name", ALIGN_LEFT},
	{"STATE", "state", ALIGN_LEFT},
	{"PLAN AGE", "plan_age", ALIGN_RIGHT},
	{"CHECK-INS", "checkins", ALIGN_RIGHT},
	{"WAITING", "waiting", ALIGN_RIGHT},
	{"SAME SETTINGS", "same_settings", ALIGN_LEFT},
	{0},
};

/* An empty list prints nothing. */
static void print_list(json_t *container, const char *key, const struct table_column *columns)
{
	if (json_array_size(json_object_get(container, key)) == 0)
		return;

	struct table *table = table_create(key, columns, false);

	table_add_list(table, container);
	putchar('\n');
	table_print(table);
	table_destroy(table);
}

static void print_plan(json_t *plan)
{
	json_auto_t *heading = json_copy(plan);

	json_object_del(heading, "jobs");
	json_object_del(heading, "groups");
	output_record(heading);
	if (json_array_size(json_object_get(plan, "jobs")) == 0)
		puts("\nNo round is open.");
	print_list(plan, "jobs", score_columns);
	print_list(plan, "groups", group_columns);
}

bool server_plan(const struct invocation *call, GError **error)
{
	return show_answer(call, client_call(call->client, "GET", NULL, error, "/v1/plan"),
	                   print_plan);
}

/* There are many reasons for a drop, and most never happen. */
static void hide_zeros(json_t *counts)
{
	const char *key;
	json_t *count;
	void *next;

	json_object_foreach_safe(counts, next, key, count)
	{
		if (json_number_value(count) == 0)
			json_object_del(counts, key);
	}
}

static void print_stats(json_t *stats)
{
	json_auto_t *totals = json_copy(stats);
	size_t index;
	json_t *worker;

	json_object_del(totals, "workers");
	hide_zeros(json_object_get(totals, "dropped"));
	output_record(totals);
	json_array_foreach(json_object_get(stats, "workers"), index, worker)
		json_object_set_new(worker, "worker", json_integer((json_int_t)index));
	print_list(stats, "workers", worker_columns);
}

bool server_stats(const struct invocation *call, GError **error)
{
	return show_answer(call, client_call(call->client, "GET", NULL, error, "/v1/stats"),
	                   print_stats);
}

static void print_cluster(json_t *cluster)
{
	json_auto_t *heading = json_copy(cluster);

	json_object_del(heading, "nodes");
	output_record(heading);
	print_list(cluster, "nodes", node_columns);
}

bool server_cluster(const struct invocation *call, GError **error)
{
	return show_answer(call, client_call(call->client, "GET", NULL, error, "/v1/cluster"),
	                   print_cluster);
}

static void print_supply(json_t *supply)
{
	if (json_integer_value(json_object_get(supply, "sample")) == 0) {
		puts("No device has checked in yet, so there is nothing to estimate from.");
		return;
	}
	output_value("Condition:     ", supply, "condition", "\n");
	output_value("Share:         ", supply, "share", " of the fleet, ");
	output_value("in a sample of ", supply, "sample", "\n");
	output_value("Arrivals:      ", supply, "rate", " a second\n");
	output_value("Live devices:  ", supply, "devices", "\n");
}

bool server_supply(const struct invocation *call, GError **error)
{
	struct condition *condition = condition_parse(call->arguments[0], error);

	if (condition == NULL) {
		g_prefix_error(error, "CONDITION: ");
		return false;
	}

	g_autofree char *query = g_uri_escape_string(condition_text(condition), NULL, FALSE);

	condition_free(condition);
	return show_answer(
		call,
		client_call(call->client, "GET", NULL, error, "/v1/supply?condition=%s", query),
		print_supply);
}

static void print_reloaded(G_GNUC_UNUSED json_t *answer)
{
	puts("The configuration is reloaded, and live.");
}

bool server_reload(const struct invocation *call, GError **error)
{
	return show_answer(call, client_call(call->client, "POST", NULL, error, "/v1/reload"),
	                   print_reloaded);
}
