/* The commands that concern the whole server, but for `top`. */
#include <errno.h>
#include <fcntl.h>
#include <unistd.h>

#include "sched/spec/condition.h"
#include "tools/musterctl/commands.h"

#define PAGE_MAX 10000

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

static const struct table_column tenant_columns[] = {
	{"TENANT", "name", ALIGN_LEFT},
	{"JOBS", "jobs", ALIGN_RIGHT},
	{"MAX JOBS", "max_jobs", ALIGN_RIGHT},
	{"LEASES", "leases", ALIGN_RIGHT},
	{"MAX LEASES", "max_leases", ALIGN_RIGHT},
	{"FREE SEATS", "free_seats", ALIGN_RIGHT},
	{"MAX PRIORITY", "max_priority", ALIGN_RIGHT},
	{"REFUSALS", "refusals", ALIGN_RIGHT},
	{0},
};

static const struct table_column node_columns[] = {
	{"NODE", "name", ALIGN_LEFT},
	{"STATE", "state", ALIGN_LEFT},
	{"PLAN AGE", "plan_age", ALIGN_RIGHT},
	{"CHECK-INS", "checkins", ALIGN_RIGHT},
	{"WAITING", "waiting", ALIGN_RIGHT},
	{"SAME SETTINGS", "same_settings", ALIGN_LEFT},
	{"VERSION", "version", ALIGN_RIGHT},
	{"CUT OFF", "cut_off", ALIGN_LEFT},
	{"DRAINED", "drained", ALIGN_LEFT},
	{"STANDBY LAG", "standby_lag", ALIGN_RIGHT},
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
	json_object_del(heading, "next");
	output_record(heading);
	if (json_array_size(json_object_get(plan, "jobs")) == 0)
		puts("\nNo round is open.");
	print_list(plan, "jobs", score_columns);
	print_list(plan, "groups", group_columns);
	if (json_is_integer(json_object_get(plan, "next")))
		puts("\nThere is more; leave out --limit to see it.");
}

bool server_plan(const struct invocation *call, GError **error)
{
	const char *text = call->options[OPTION_LIMIT];
	int64_t limit = 0;

	if (text != NULL && !read_integer("--limit", text, 1, PAGE_MAX, &limit, error))
		return false;

	g_autofree char *query = limit > 0 ? g_strdup_printf("?limit=%d", (int)limit) : NULL;

	return show_answer(call,
	                   client_call(call->client, "GET", NULL, error, "/v1/plan%s", query ?: ""),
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

static void print_tenants(json_t *tenants)
{
	json_auto_t *list = json_pack("{s[]}", "tenants");
	const char *name;
	json_t *tenant;

	json_object_foreach(tenants, name, tenant) {
		json_object_set_new(tenant, "name", json_string(name));
		json_array_append(json_object_get(list, "tenants"), tenant);
	}
	print_list(list, "tenants", tenant_columns);
}

static void print_stats(json_t *stats)
{
	json_auto_t *totals = json_copy(stats);
	size_t index;
	json_t *worker;

	json_object_del(totals, "workers");
	json_object_del(totals, "tenants");
	if (json_object_size(json_object_get(totals, "key_requests")) == 0)
		json_object_del(totals, "key_requests");
	hide_zeros(json_object_get(totals, "dropped"));
	hide_zeros(json_object_get(totals, "port_dropped"));
	hide_zeros(json_object_get(totals, "port_events"));
	output_record(totals);
	json_array_foreach(json_object_get(stats, "workers"), index, worker)
		json_object_set_new(worker, "worker", json_integer((json_int_t)index));
	print_list(stats, "workers", worker_columns);
	print_tenants(json_object_get(stats, "tenants"));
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

bool server_rotate_secret(const struct invocation *call, GError **error)
{
	return show_sentence(call,
	                     client_call(call->client, "POST", NULL, error, "/v1/cluster/secret"),
	                     "The cluster's secret is now {secret}. A link that cannot show it "
	                     "within election_ttl is closed.\n");
}

static void print_supply(json_t *supply)
{
	if (count_at(supply, "sample") == 0) {
		puts("No device has checked in yet, so there is nothing to estimate from.");
		return;
	}
	output_sentence(supply, "Condition:     {condition}\n"
	                        "Share:         {share} of the fleet, in a sample of {sample}\n"
	                        "Arrivals:      {rate} a second\n"
	                        "Live devices:  {devices}\n");
}

bool server_supply(const struct invocation *call, GError **error)
{
	struct condition *condition = condition_parse(call->arguments[0], error);

	if (condition == NULL)
		return blame_source("CONDITION", error);

	g_autofree char *query = g_uri_escape_string(condition_text(condition), NULL, FALSE);

	condition_free(condition);
	return show_answer(
		call,
		client_call(call->client, "GET", NULL, error, "/v1/supply?condition=%s", query),
		print_supply);
}

bool server_reload(const struct invocation *call, GError **error)
{
	return show_sentence(call, client_call(call->client, "POST", NULL, error, "/v1/reload"),
	                     "The configuration is reloaded, and live.\n");
}

static bool system_failed(GError **error)
{
	return refuse(error, PROBLEM_FAILED, "%s", g_strerror(errno));
}

static bool check_is_database(int file, GError **error)
{
	static const char magic[] = "SQLite format 3";
	char start[sizeof(magic)] = "";

	return (pread(file, start, sizeof(start), 0) > 0 &&
	        memcmp(start, magic, sizeof(magic)) == 0) ||
	       refuse(error, PROBLEM_FAILED, "what came is no backup; check --api and MUSTER_API");
}

/* Closes the descriptor. */
static bool download(struct client *client, int descriptor, long *size, GError **error)
{
	FILE *file = fdopen(descriptor, "w");

	if (file == NULL) {
		close(descriptor);
		return system_failed(error);
	}

	bool saved = client_download(client, "/v1/backup", file, error) &&
	             ((fflush(file) == 0 && fsync(descriptor) == 0) || system_failed(error)) &&
	             check_is_database(descriptor, error);

	*size = ftell(file);
	fclose(file);
	return saved;
}

static bool put_in_place(const char *partial, const char *path, GError **error)
{
	g_autofree char *parent = g_path_get_dirname(path);

	if (rename(partial, path) != 0)
		return system_failed(error);

	int folder = open(parent, O_RDONLY | O_DIRECTORY | O_CLOEXEC);

	if (folder >= 0) {
		fsync(folder);
		close(folder);
	}
	return true;
}

static bool save_backup(struct client *client, const char *path, long *size, GError **error)
{
	g_autofree char *partial = g_strconcat(path, ".partial-XXXXXX", NULL);
	int descriptor = g_mkstemp_full(partial, O_RDWR | O_CLOEXEC, 0600);

	if (descriptor < 0)
		return system_failed(error);
	if (download(client, descriptor, size, error) && put_in_place(partial, path, error))
		return true;
	unlink(partial);
	return false;
}

/* The file appears whole and on disk, or not at all. */
bool server_backup(const struct invocation *call, GError **error)
{
	const char *path = call->arguments[0];
	g_autofree char *shown = g_utf8_make_valid(path, -1);
	long size = 0;

	/* It might be the live database, or the last good backup. */
	if (g_file_test(path, G_FILE_TEST_EXISTS))
		return refuse(error, PROBLEM_INVALID, "%s exists already; name a new file", path);
	if (!save_backup(call->client, path, &size, error)) {
		g_prefix_error(error, "%s was not saved: ", path);
		return false;
	}
	return show_sentence(call, json_pack("{ss sI}", "file", shown, "bytes", (json_int_t)size),
	                     "Saved {bytes} bytes to {file}. It holds keys, so keep it private.\n");
}
