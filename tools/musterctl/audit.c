/* The `audit` command. */
#include "sched/spec/wording.h"
#include "tools/musterctl/commands.h"

#define LIMIT_DEFAULT 50
#define LIMIT_MAX 10000

static const struct table_column columns[] = {
	{"ID", "id", ALIGN_RIGHT},
	{"TIME", "time", ALIGN_LEFT},
	{"BY", "token", ALIGN_LEFT},
	{"ROLE", "role", ALIGN_LEFT},
	{"ACTION", "action", ALIGN_LEFT},
	{"TENANT", "tenant", ALIGN_LEFT | IF_ANY},
	{"WHAT", "what", ALIGN_LEFT | IF_ANY},
	{"CHANGES", "told", ALIGN_LEFT},
	{0},
};

static const struct {
	enum option_id option;
	const char *parameter;
} filters[] = {
	{OPTION_JOB, "job"},       {OPTION_SERIES, "series"}, {OPTION_DEVICE, "device"},
	{OPTION_NODE, "node"},     {OPTION_TENANT, "tenant"}, {OPTION_BY, "token"},
	{OPTION_ACTION, "action"}, {OPTION_SINCE, "since"},   {OPTION_BEFORE, "before"},
};

static bool has(json_t *entry, const char *key)
{
	return member_at(entry, key) != NULL && !json_is_null(member_at(entry, key));
}

/* NULL if the entry is about the whole server. */
static char *tell_subject(json_t *entry)
{
	static const char *const sentences[][2] = {
		{"seat", "{job} round {round} seat {seat}"},
		{"round", "{job} round {round}"},
		{"job", "{job}"},
		{"series", "{series}"},
		{"device", "{device}"},
		{"node", "node {node}"},
	};

	for (size_t i = 0; i < G_N_ELEMENTS(sentences); i++)
		if (has(entry, sentences[i][0]))
			return output_fill(entry, sentences[i][1]);
	return NULL;
}

/* The key decides how a number is shown, and may have dots that are no path. */
static void tell_value(GString *text, const char *key, json_t *value)
{
	g_autofree char *plain = g_strdelimit(g_strdup(key), ".", '_');
	json_auto_t *holder = json_pack("{sO?}", plain, value);
	const char *sentence = has(value, "begins")  ? "{begins}... ({bytes} bytes)"
	                       : has(value, "bytes") ? "({bytes} bytes)"
	                                             : NULL;
	g_autofree char *told =
		sentence != NULL ? output_fill(value, sentence) : output_text(holder, plain);

	g_string_append(text, told);
}

static char *tell_changes(json_t *entry)
{
	GString *text = g_string_new(NULL);
	const char *key;
	json_t *change;

	json_object_foreach(json_object_get(entry, "changes"), key, change) {
		g_autofree char *name = wording_escape(key);

		g_string_append_printf(text, "%s%s: ", text->len > 0 ? "; " : "", name);
		if (has(change, "from")) {
			tell_value(text, key, json_object_get(change, "from"));
			g_string_append(text, " -> ");
		}
		tell_value(text, key, json_object_get(change, "to"));
	}
	if (count_at(entry, "omitted") > 0)
		g_string_append_printf(text, "; and %" JSON_INTEGER_FORMAT " more",
		                       count_at(entry, "omitted"));
	return g_string_free(text, FALSE);
}

static void add_entries(struct table *table, json_t *page, bool json)
{
	size_t index;
	json_t *entry;

	json_array_foreach(json ? NULL : json_object_get(page, "entries"), index, entry) {
		g_autofree char *what = tell_subject(entry);
		g_autofree char *told = tell_changes(entry);

		json_object_update_new(entry, json_pack("{ss? ss}", "what", what, "told", told));
	}
	table_add_list(table, page);
}

static char *path_for(const struct invocation *call, int64_t limit)
{
	GString *path = g_string_new(NULL);

	g_string_printf(path, "/v1/audit?limit=%d", (int)limit);
	for (size_t i = 0; i < G_N_ELEMENTS(filters); i++) {
		if (call->options[filters[i].option] == NULL)
			continue;
		g_string_append_printf(path, "&%s=", filters[i].parameter);
		g_string_append_uri_escaped(path, call->options[filters[i].option], NULL, FALSE);
	}
	return g_string_free(path, FALSE);
}

bool server_audit(const struct invocation *call, GError **error)
{
	const char *given = call->options[OPTION_LIMIT];
	bool wants_all = call->options[OPTION_ALL] != NULL;
	int64_t limit = wants_all ? LIMIT_MAX : LIMIT_DEFAULT;

	if (given != NULL && wants_all)
		return refuse(error, PROBLEM_INVALID, "give --limit or --all, not both");
	if (given != NULL && !read_integer("--limit", given, 1, LIMIT_MAX, &limit, error))
		return false;

	g_autofree char *path = path_for(call, limit);
	json_auto_t *page = client_call(call->client, "GET", NULL, error, "%s", path);

	if (call->json && !wants_all)
		return show_answer(call, g_steal_pointer(&page), NULL);

	struct table *table = table_create("entries", columns, call->json);

	while (page != NULL) {
		json_int_t next = count_at(page, "next");

		add_entries(table, page, call->json);
		if (!wants_all || !has(page, "next")) {
			table_print(table);
			break;
		}
		json_decref(page);
		page = client_call(call->client, "GET", NULL, error,
		                   "%s&from=%" JSON_INTEGER_FORMAT, path, next);
	}
	table_destroy(table);
	if (has(page, "next") && fflush(stdout) == 0)
		fputs("There are older entries; raise --limit, or give --all.\n", stderr);
	return page != NULL;
}
