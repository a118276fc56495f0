/* The command `device show`, which asks the API why a device gets work or none. */
#include "sched/spec/device_id.h"
#include "sched/spec/wording.h"
#include "tools/musterctl/commands.h"

#define PAGE_MAX 10000
#define LIMIT_DEFAULT 20
#define LEASES_SHOWN 5

static const struct table_column job_columns[] = {
	{"JOB", "name", ALIGN_LEFT},
	{"ID", "job", ALIGN_RIGHT},
	{"OFFERED", "offered", ALIGN_LEFT},
	{"WHY", "text", ALIGN_LEFT},
	{0},
};

static const struct table_column lease_columns[] = {
	{"LEASE IN", "name", ALIGN_LEFT},
	{"ROUND", "round", ALIGN_RIGHT},
	{"SEAT", "seat", ALIGN_RIGHT},
	{"STATE", "state", ALIGN_LEFT},
	{"REASON", "reason", ALIGN_LEFT | IF_ANY},
	{"AGO", "ago", ALIGN_RIGHT},
	{"RESTS FOR", "rest_time", ALIGN_RIGHT | IF_ANY},
	{0},
};

static const struct table_column series_columns[] = {
	{"SERIES", "name", ALIGN_LEFT},   {"TENANT", "tenant", ALIGN_LEFT},
	{"SERVED", "count", ALIGN_RIGHT}, {"LAST ROUND", "last_round", ALIGN_RIGHT},
	{"AGO", "ago", ALIGN_RIGHT},      {0},
};

static void print_rows(json_t *rows, const char *key, const struct table_column *columns,
                       size_t limit)
{
	size_t count = json_array_size(rows);

	if (count == 0)
		return;

	struct table *table = table_create(key, columns, false);

	for (size_t i = 0; i < MIN(count, limit); i++)
		table_add(table, json_array_get(rows, i));
	putchar('\n');
	table_print(table);
	table_destroy(table);
}

static void print_rest(json_t *rows, size_t shown)
{
	if (json_array_size(rows) > shown)
		printf("%zu more; --json lists them.\n", json_array_size(rows) - shown);
}

/* Those that are offered come first, and then the first job for each cause, so that a short table
 * still has every cause. */
static json_t *most_telling_first(json_t *jobs, json_t *counts)
{
	json_t *offered = json_array();
	json_auto_t *firsts = json_array();
	json_auto_t *others = json_array();
	size_t index;
	json_t *job;

	json_array_foreach(jobs, index, job) {
		const char *cause = json_string_value(member_at(job, "cause")) ?: "";
		json_int_t before = json_integer_value(json_object_get(counts, cause));

		json_object_set_new(counts, cause, json_integer(before + 1));
		if (before > 0)
			json_array_append(others, job);
		else
			json_array_append(
				json_is_true(member_at(job, "offered")) ? offered : firsts, job);
	}
	json_array_extend(offered, firsts);
	json_array_extend(offered, others);
	return offered;
}

static void print_jobs(json_t *jobs, size_t limit)
{
	json_auto_t *tally = json_pack("{s{}}", "causes");
	json_auto_t *sorted = most_telling_first(jobs, member_at(tally, "causes"));

	print_rows(sorted, "jobs", job_columns, limit);
	if (json_array_size(sorted) <= limit)
		return;
	printf("%zu more; raise --limit to see them. ", json_array_size(sorted) - limit);
	output_sentence(tally, "All by cause: {causes}\n");
}

static void print_attributes(json_t *attributes)
{
	const char *source = json_string_value(member_at(attributes, "source"));

	if (source == NULL) {
		puts("Attributes: not known. It has not checked in lately, or is outside the "
		     "sample of a large\n"
		     "            fleet. Give them with --attr.");
		return;
	}
	output_sentence(attributes, "Attributes: {values}");
	if (strcmp(source, "given") == 0) {
		puts(" (as given)");
		return;
	}
	if (json_array_size(member_at(attributes, "tags")) > 0)
		printf(", and tags: %zu", json_array_size(member_at(attributes, "tags")));
	fputs(strcmp(source, "lease") == 0    ? " (from its latest lease"
	      : strcmp(source, "sample") == 0 ? " (from the sample of the fleet"
	                                      : " (from the waiting room",
	      stdout);
	output_sentence(attributes,
	                json_is_number(member_at(attributes, "ago")) ? ", {ago} ago)\n" : ")\n");
}

static void print_device(json_t *device, size_t limit)
{
	size_t index;
	json_t *offence;

	output_sentence(device, "{summary}\n\nDevice:     {device}\n");
	print_attributes(member_at(device, "attributes"));
	if (json_is_number(member_at(device, "rest_time")))
		output_sentence(device, "Rests:      from every job, for another {rest_time}\n");
	json_array_foreach(member_at(device, "offences"), index, offence) {
		g_autofree char *what = offence_describe(offence);

		printf("Offender:   %s\n", what);
	}
	if (count_at(device, "drained_nodes") > 0)
		output_sentence(
			device,
			"Drained:    {drained_nodes} of the nodes, where it is offered nothing\n");
	print_jobs(member_at(device, "jobs"), limit);
	print_rows(member_at(device, "leases"), "leases", lease_columns, LEASES_SHOWN);
	print_rest(member_at(device, "leases"), LEASES_SHOWN);
	print_rows(member_at(device, "series"), "series", series_columns, limit);
	print_rest(member_at(device, "series"), limit);
}

static bool add_attributes(GString *path, const GArray *given, GError **error)
{
	json_auto_t *attributes = json_object();

	for (char **each = (char **)given->data; *each != NULL; each++) {
		const char *equals = strchr(*each, '=');

		if (equals == NULL || !g_utf8_validate(*each, -1, NULL)) {
			refuse_text(error, *each, "is not NAME=VALUE, in UTF-8");
			return blame_source("--attr", error);
		}
		json_object_setn_new(attributes, *each, equals - *each, json_string(equals + 1));
	}

	g_autofree char *text = json_dumps(attributes, JSON_COMPACT);

	if (given->len > 0)
		g_string_append_uri_escaped(g_string_append(path, "&attributes="), text, NULL,
		                            FALSE);
	return true;
}

/* The first page, with the jobs of them all. */
static json_t *fetch(struct client *client, const char *path, GError **error)
{
	json_auto_t *device = client_call(client, "GET", NULL, error, "%s", path);

	while (json_is_integer(json_object_get(device, "next"))) {
		json_auto_t *page =
			client_call(client, "GET", NULL, error, "%s&from=%" JSON_INTEGER_FORMAT,
		                    path, count_at(device, "next"));

		if (page == NULL)
			return NULL;
		json_array_extend(member_at(device, "jobs"), member_at(page, "jobs"));
		json_object_set(device, "next", member_at(page, "next") ?: json_null());
	}
	return json_incref(device);
}

bool device_show(const struct invocation *call, GError **error)
{
	const char *limit_text = call->options[OPTION_LIMIT];
	g_autofree char *runtimes = g_strjoinv(",", (char **)call->repeats[OPTION_RUNTIME]->data);
	g_autoptr(GString) path = g_string_new("/v1/devices/");
	int64_t limit = LIMIT_DEFAULT;
	struct device_id id;

	if (!device_id_parse(call->arguments[0], &id, error))
		return blame_source("ID", error);
	g_string_append_uri_escaped(path, call->arguments[0], NULL, FALSE);
	g_string_append_printf(path, "?limit=%d", PAGE_MAX);
	if (*runtimes != '\0')
		g_string_append_uri_escaped(g_string_append(path, "&runtimes="), runtimes, NULL,
		                            FALSE);
	if ((limit_text != NULL &&
	     !read_integer("--limit", limit_text, 1, PAGE_MAX, &limit, error)) ||
	    !add_attributes(path, call->repeats[OPTION_ATTR], error))
		return false;

	json_auto_t *device = fetch(call->client, path->str, error);

	if (device != NULL && call->json)
		output_json(device, false);
	else if (device != NULL)
		print_device(device, limit);
	return device != NULL;
}
