/* The `round` commands. */
#include <inttypes.h>
#include <unistd.h>

#include "sched/spec/duration.h"
#include "sched/spec/job_spec.h"
#include "sched/spec/value.h"
#include "shm/base/xxh.h"
#include "tools/formats/payload_file.h"
#include "tools/libmuster/muster.h"
#include "tools/musterctl/commands.h"

#define ROUND_PATH "/v1/jobs/%s/rounds/%" PRId64

/* A long wait is made of short ones, so that a server that has gone is noticed. */
#define WAIT_STEP_MS 30000
#define PROGRESS_STEP_MS 250

#define CLEAR_LINE "\r\033[K"

enum until {
	UNTIL_FILLED,
	UNTIL_CLOSED
};

static const char *const until_words[] = {"filled", "closed", NULL};

static const struct table_column round_columns[] = {
	{"ROUND", "number", ALIGN_RIGHT},           {"STATE", "state", ALIGN_LEFT},
	{"DEMAND", "demand", ALIGN_RIGHT},          {"SEATS", "seats", ALIGN_RIGHT},
	{"BINDING", "binding", ALIGN_RIGHT},        {"HELD", "held", ALIGN_RIGHT},
	{"RUNNING", "running", ALIGN_RIGHT},        {"REPORTED", "reported", ALIGN_RIGHT},
	{"FAILED", "failed", ALIGN_RIGHT | IF_ANY}, {0},
};

static const struct table_column seat_columns[] = {
	{"SEAT", "seat", ALIGN_RIGHT},
	{"STATE", "state", ALIGN_LEFT},
	{"ATTEMPT", "attempt", ALIGN_RIGHT},
	{"GANG", "gang", ALIGN_RIGHT},
	{"RANK", "rank", ALIGN_RIGHT},
	{"TOOK", "took", ALIGN_RIGHT},
	{"CONFIRMED", "confirmed", ALIGN_LEFT},
	{"DEVICE", "device", ALIGN_LEFT},
	{"PAYLOAD", "payload", ALIGN_LEFT | IF_ANY},
	{"RESULT", "result", ALIGN_LEFT | IF_ANY},
	{"REASON", "reason", ALIGN_LEFT | IF_ANY},
	{0},
};

/* Puts an option, if it was given, into a request's body under its own name. */
static bool pass_count(const struct invocation *call, enum option_id option, int64_t most,
                       json_t *body, GError **error)
{
	const char *name = option_specs[option].name;
	int64_t count = 0;

	if (call->options[option] == NULL)
		return true;
	if (!read_integer(name, call->options[option], 1, most, &count, error))
		return false;
	json_object_set_new(body, name + strlen("--"), json_integer(count));
	return true;
}

static bool pass_text(const struct invocation *call, enum option_id option, json_t *body,
                      GError **error)
{
	const char *name = option_specs[option].name;

	return call->options[option] == NULL ||
	       json_object_set_new(body, name + strlen("--"), json_string(call->options[option])) ==
	               0 ||
	       refuse(error, PROBLEM_INVALID, "%s must be UTF-8", name);
}

static bool pass_payloads(const struct invocation *call, json_t *body, GError **error)
{
	const char *path = call->options[OPTION_PAYLOADS];

	return path == NULL ||
	       json_object_set_new(body, "payloads", payload_file_read(path, error)) == 0;
}

/* That of --round, or else the latest; with `opening`, the one after a latest that has closed. */
static bool choose_round(const struct invocation *call, bool opening, int64_t *number,
                         GError **error)
{
	if (call->options[OPTION_ROUND] != NULL)
		return read_integer("--round", call->options[OPTION_ROUND], 1, UINT32_MAX, number,
		                    error);

	json_auto_t *job =
		client_call(call->client, "GET", NULL, error, "/v1/jobs/%s", call->arguments[0]);
	json_t *latest = json_object_get(job, "round");

	if (job == NULL)
		return false;
	*number = count_at(latest, "number") + (opening && !has_state(latest, "open"));
	return *number > 0 ||
	       refuse(error, PROBLEM_NOT_FOUND,
	              "job \"%s\" has no round yet; open one with: musterctl round open %s",
	              call->arguments[0], call->arguments[0]);
}

static json_t *call_round(const struct invocation *call, const char *method, json_t *body,
                          GError **error)
{
	int64_t number = 0;

	if (!choose_round(call, strcmp(method, "PUT") == 0, &number, error))
		return NULL;
	return client_call(call->client, method, body, error, ROUND_PATH, call->arguments[0],
	                   number);
}

static void print_summary(json_t *round)
{
	bool stopped = has_state(round, "failed") || has_state(round, "ended");

	output_sentence(round,
	                stopped ? "Round {number} has {state}" : "Round {number} is {state}");
	if (json_is_string(json_object_get(round, "failure")))
		output_sentence(round, " ({failure})");
	if (has_state(round, "open") && json_is_true(json_object_get(round, "sealed")))
		fputs(" and sealed", stdout);
	output_sentence(round,
	                ": demand {demand}, seats {seats}, running {running}, reported {reported}");
	output_sentence(round, count_at(round, "failed") > 0 ? ", failed {failed}.\n" : ".\n");
}

bool round_open(const struct invocation *call, GError **error)
{
	json_auto_t *body = json_object();

	return pass_count(call, OPTION_DEMAND, ROUND_SEATS_MAX, body, error) &&
	       pass_text(call, OPTION_PAYLOAD, body, error) &&
	       pass_text(call, OPTION_ENDPOINT, body, error) && pass_payloads(call, body, error) &&
	       show_answer(call, call_round(call, "PUT", body, error), print_summary);
}

bool round_resize(const struct invocation *call, GError **error)
{
	json_auto_t *body = json_object();

	if (call->options[OPTION_DEMAND] == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "--demand is missing; usage: musterctl round resize JOB --demand N");
	return pass_count(call, OPTION_DEMAND, ROUND_SEATS_MAX, body, error) &&
	       show_answer(call, call_round(call, "PATCH", body, error), print_summary);
}

bool round_seal(const struct invocation *call, GError **error)
{
	json_auto_t *body = json_pack("{sb}", "sealed", true);

	return show_answer(call, call_round(call, "PATCH", body, error), print_summary);
}

bool round_end(const struct invocation *call, GError **error)
{
	return show_answer(call, call_round(call, "DELETE", NULL, error), print_summary);
}

bool round_show(const struct invocation *call, GError **error)
{
	return show_answer(call, call_round(call, "GET", NULL, error), output_record);
}

static bool has_reached(json_t *round, enum until until)
{
	return !has_state(round, "open") ||
	       (until == UNTIL_FILLED && json_is_true(json_object_get(round, "filled")));
}

static void show_progress(json_t *round, int64_t number)
{
	g_autofree char *progress = output_progress(round);

	fprintf(stderr, "Round %" PRId64 " %s", number, progress);
}

/* The round as it stands once it has got there, or at the deadline. The first request does not
 * wait, since only a server that has answered is waited for. */
static json_t *await_round(const struct invocation *call, int64_t number, enum until until,
                           int64_t deadline, GError **error)
{
	bool watched = isatty(STDERR_FILENO);

	for (int64_t step = 0;; step = watched ? PROGRESS_STEP_MS : WAIT_STEP_MS) {
		int64_t left = deadline - muster_now();
		json_t *round =
			client_call(call->client, "GET", NULL, error,
		                    ROUND_PATH "?wait=%s&timeout=%" PRId64 "ms", call->arguments[0],
		                    number, until_words[until], CLAMP(left, 0, step));
		bool is_late = muster_now() >= deadline;

		if (watched)
			fputs(CLEAR_LINE, stderr);
		if (round == NULL && is_late && step > 0)
			g_prefix_error(error, "timed out: ");
		if (round == NULL && !is_late && client_waits_out(call->client, error))
			continue;
		if (round == NULL || has_reached(round, until) || is_late)
			return round;
		if (watched)
			show_progress(round, number);
		json_decref(round);
	}
}

static bool check_not_failed(const struct invocation *call, json_t *round, int64_t number,
                             GError **error)
{
	return !has_state(round, "failed") ||
	       refuse(error, PROBLEM_FAILED, "round %" PRId64 " of \"%s\" failed", number,
	              call->arguments[0]);
}

bool round_wait(const struct invocation *call, GError **error)
{
	json_auto_t *word = json_string_nocheck(call->options[OPTION_UNTIL]);
	int until = word == NULL ? UNTIL_CLOSED : value_choice(word, until_words, error);
	int64_t timeout = DURATION_MAX;
	int64_t number = 0;

	if (until < 0)
		return blame_source("--until", error);
	if (!option_time(call, OPTION_TIMEOUT, &timeout, error) ||
	    !choose_round(call, false, &number, error))
		return false;

	json_auto_t *round = await_round(call, number, until, muster_now() + timeout, error);

	if (!show_answer(call, json_incref(round), print_summary) ||
	    !check_not_failed(call, round, number, error))
		return false;
	return has_reached(round, until) ||
	       refuse(error, PROBLEM_FAILED, "timed out: round %" PRId64 " of \"%s\" is not %s yet",
	              number, call->arguments[0], until_words[until]);
}

static void print_change(json_t *seat)
{
	output_sentence(seat, "seat {seat}  attempt {attempt}  {state}");
	if (json_is_true(json_object_get(seat, "confirmed")))
		fputs(", confirmed", stdout);
	output_sentence(seat, json_is_string(json_object_get(seat, "result"))
	                              ? "  {device}  {result}\n"
	                              : "  {device}\n");
}

/* `printed` has a digest of each seat's last line, since a server that has restarted lists every
 * seat again. */
static bool is_news(GArray *printed, json_t *seat)
{
	g_autofree char *text = json_dumps(seat, JSON_COMPACT);
	uint64_t digest = XXH3_64bits(text, strlen(text));
	guint number = CLAMP(count_at(seat, "seat"), 0, ROUND_SEATS_MAX);

	g_array_set_size(printed, MAX(printed->len, number + 1));

	bool differs = g_array_index(printed, uint64_t, number) != digest;

	g_array_index(printed, uint64_t, number) = digest;
	return differs;
}

static void print_changes(json_t *changes, GArray *printed, bool json)
{
	size_t index;
	json_t *seat;

	json_array_foreach(json_object_get(changes, "seats"), index, seat) {
		if (!is_news(printed, seat))
			continue;
		if (json)
			output_json(seat, true);
		else
			print_change(seat);
	}
}

bool round_follow(const struct invocation *call, GError **error)
{
	g_autoptr(GString) after = g_string_new(NULL);
	g_autoptr(GArray) printed = g_array_new(FALSE, TRUE, sizeof(uint64_t));
	int64_t number = 0;

	if (!choose_round(call, false, &number, error))
		return false;
	for (int step = 0; fflush(stdout) == 0; step = WAIT_STEP_MS) {
		json_auto_t *changes = client_call(call->client, "GET", NULL, error,
		                                   ROUND_PATH "/changes?timeout=%dms%s",
		                                   call->arguments[0], number, step, after->str);
		json_t *round = json_object_get(changes, "round");
		g_autofree char *cursor = output_text(changes, "cursor");

		if (changes == NULL && client_waits_out(call->client, error))
			continue;
		if (changes == NULL)
			return false;
		print_changes(changes, printed, call->json);
		if (!has_state(round, "open") && !json_is_true(json_object_get(changes, "more"))) {
			if (!call->json)
				print_summary(round);
			return check_not_failed(call, round, number, error);
		}
		g_string_printf(after, "&after=%s", cursor);
	}
	return false;
}

bool round_seats(const struct invocation *call, GError **error)
{
	int64_t number = 0;

	if (!choose_round(call, false, &number, error))
		return false;

	g_autofree char *path = g_strdup_printf(ROUND_PATH "/seats", call->arguments[0], number);

	return show_pages(call, path, "seats", seat_columns, error);
}

bool round_confirm(const struct invocation *call, GError **error)
{
	json_auto_t *body = json_pack("{sb}", "failed", call->options[OPTION_FAILED] != NULL);
	int64_t seat = 0;
	int64_t number = 0;

	if (!read_integer("SEAT", call->arguments[1], 0, ROUND_SEATS_MAX - 1, &seat, error) ||
	    !pass_count(call, OPTION_ATTEMPT, UINT32_MAX, body, error) ||
	    !choose_round(call, false, &number, error))
		return false;

	json_t *answer = client_call(call->client, "PUT", body, error, ROUND_PATH "/seats/%" PRId64,
	                             call->arguments[0], number, seat);

	return show_answer(call, answer, output_record);
}

bool round_list(const struct invocation *call, GError **error)
{
	g_autofree char *path = g_strdup_printf("/v1/jobs/%s/rounds", call->arguments[0]);

	return show_pages(call, path, "rounds", round_columns, error);
}
