/* The `offenders` command. */
#include "tools/musterctl/commands.h"

#define LIMIT_DEFAULT 20
#define LIMIT_MAX 10000

static const struct table_column columns[] = {
	{"DEVICE", "device", ALIGN_LEFT},
	{"ADDRESS", "address", ALIGN_LEFT},
	{"KIND", "kind", ALIGN_LEFT},
	{"AGO", "ago", ALIGN_RIGHT},
	{"REVOKED", "revoked", ALIGN_LEFT},
	{"WHAT", "what", ALIGN_LEFT},
	{0},
};

static const struct {
	const char *kind;
	const char *sentence;
} sentences[] = {
	{"looping", "{rate} check-ins a second for {lasted}; told to wait {told}"},
	{"failing", "failed {count} of {out_of} tasks in {lasted}, last for {job}"},
	{"silent", "went silent in {count} of {out_of} seats in {lasted}, last for {job}"},
	{"ignoring", "ignored {count} of {out_of} offers in {lasted}, last for {job}"},
	{"lying", "{count} absurd claims in {lasted}, last {claim}={value}"},
};

/* A later server may know more kinds. */
static const char *sentence_for(const json_t *offender)
{
	for (size_t i = 0; i < G_N_ELEMENTS(sentences); i++)
		if (g_strcmp0(sentences[i].kind, json_string_value(member_at(offender, "kind"))) ==
		    0)
			return sentences[i].sentence;
	return "{count} times in {lasted}";
}

char *offence_describe(json_t *offender)
{
	return output_fill(offender, sentence_for(offender));
}

static void print_offenders(json_t *answer)
{
	struct table *table = table_create("offenders", columns, false);
	json_t *offenders = json_object_get(answer, "offenders");
	json_int_t left_out = count_at(answer, "total") - (json_int_t)json_array_size(offenders);
	size_t index;
	json_t *offender;

	json_array_foreach(offenders, index, offender) {
		g_autofree char *what = offence_describe(offender);

		json_object_set_new(offender, "what", json_string(what));
		table_add(table, offender);
	}
	table_print(table);
	table_destroy(table);
	/* Standard output has only the table, for a script that cuts the ids out of it. */
	if (left_out > 0 && fflush(stdout) == 0)
		fprintf(stderr, "%" JSON_INTEGER_FORMAT " more; raise --limit to see them.\n",
		        left_out);
}

bool server_offenders(const struct invocation *call, GError **error)
{
	const char *text = call->options[OPTION_LIMIT];
	const char *kind = call->options[OPTION_KIND];
	g_autofree char *escaped = g_uri_escape_string(kind ?: "", NULL, FALSE);
	int64_t limit = LIMIT_DEFAULT;

	return (text == NULL || read_integer("--limit", text, 1, LIMIT_MAX, &limit, error)) &&
	       show_answer(call,
	                   client_call(call->client, "GET", NULL, error,
	                               "/v1/offenders?limit=%d%s%s", (int)limit,
	                               kind != NULL ? "&kind=" : "", escaped),
	                   print_offenders);
}
