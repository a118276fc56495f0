/*
 * musterctl: the table of commands, and their help. It finds the command, checks how it was called,
 * and turns its outcome into a status.
 */
#include <errno.h>
#include <stdlib.h>

#include "sched/spec/job_spec.h"
#include "sched/spec/wording.h"
#include "tools/musterctl/commands.h"

#define DEFAULT_API "127.0.0.1:7421"
#define EXIT_USAGE 2
#define HELP_LINE "  %-28s %s\n"

#define ROUND TAKES(OPTION_ROUND)
#define DEMAND TAKES(OPTION_DEMAND)
#define LEASE TAKES(OPTION_LEASE)
#define PROFILE (TAKES(OPTION_ATTR) | TAKES(OPTION_RUNTIME) | TAKES(OPTION_STAY))
#define AUDIT_FILTERS (TAKES(OPTION_BEFORE + 1) - TAKES(OPTION_JOB))
#define DEVICE_OPTIONS                                                                         \
	(TAKES(OPTION_SERVER) | TAKES(OPTION_ID) | TAKES(OPTION_KEY) | TAKES(OPTION_TIMEOUT) | \
	 TAKES(OPTION_ENCRYPT) | TAKES(OPTION_JSON) | TAKES(OPTION_HELP))

struct command {
	const char *group; /* NULL for a command of one word */
	const char *name;
	const char *arguments; /* for the help, and to count them: "JOB SEAT", or "FILE..." */
	uint64_t options;      /* TAKES() bits, besides the common ones or DEVICE_OPTIONS */
	bool (*run)(const struct invocation *call, GError **error);
	const char *summary;
};

/* In the order of the help. The last has no name. */
static const struct command commands[] = {
	{"job", "submit", "FILE...", TAKES(OPTION_IGNORE_UNKNOWN) | TAKES(OPTION_CHECK), job_submit,
         "Register the jobs in YAML or JSON files; - is standard input"},
	{"job", "apply", "FILE...", TAKES(OPTION_IGNORE_UNKNOWN), job_apply,
         "Submit those jobs, or update them, and print what differs"},
	{"job", "update", "JOB KEY=VALUE...", 0, job_update,
         "Change a job's keys while it runs; KEY= gives the default"},
	{"job", "pause", "JOB", 0, job_pause, "Give out no new seats, and let leases run on"},
	{"job", "resume", "JOB", 0, job_resume, "Go on after a pause, or after max_failures"},
	{"job", "list", "", 0, job_list, "List the jobs"},
	{"job", "show", "JOB", 0, job_show, "Show a job's spec, progress and estimates"},
	{"job", "explain", "JOB", 0, job_explain, "Say why a job waits, and for how long"},
	{"job", "finish", "JOB", 0, job_finish, "Finish a job, and end its open round"},
	{"job", "delete", "JOB", 0, job_delete, "Finish a job, forget it, and free its name"},
	{"job", "key", "JOB", 0, job_key, "Print the key that checks a device's proof"},
	{"job", "rotate-key", "JOB", TAKES(OPTION_FROM), job_rotate_key,
         "Sign a job's proofs with a new key, and print it"},
	{"job", "participants", "JOB", 0, job_participants,
         "List the devices that have served a job's series"},
	{"series", "show", "NAME", TAKES(OPTION_TENANT), series_show,
         "Show a series' rounds, participants and memory"},
	{"series", "participants", "NAME", TAKES(OPTION_TENANT), series_participants,
         "List the devices that have served a series"},
	{"series", "delete", "NAME", TAKES(OPTION_TENANT), series_forget,
         "Forget who has served a series"},
	{"round", "open", "JOB",
         ROUND | DEMAND | TAKES(OPTION_PAYLOAD) | TAKES(OPTION_PAYLOADS) | TAKES(OPTION_ENDPOINT),
         round_open, "Open the next round, unless one is open"},
	{"round", "list", "JOB", 0, round_list, "List a job's rounds"},
	{"round", "show", "JOB", ROUND, round_show, "Show a round"},
	{"round", "wait", "JOB", ROUND | TAKES(OPTION_UNTIL) | TAKES(OPTION_TIMEOUT), round_wait,
         "Wait for a round; exit with 1 if it fails or time runs out"},
	{"round", "follow", "JOB", ROUND, round_follow,
         "Print each seat as it changes, until the round closes"},
	{"round", "seats", "JOB", ROUND, round_seats, "List a round's seats and their devices"},
	{"round", "confirm", "JOB SEAT", ROUND | TAKES(OPTION_FAILED) | TAKES(OPTION_ATTEMPT),
         round_confirm, "Count a seat's result, or reject it"},
	{"round", "resize", "JOB", ROUND | DEMAND, round_resize,
         "Change a round's demand to --demand"},
	{"round", "seal", "JOB", ROUND, round_seal,
         "Give out no more seats, and let leases run on"},
	{"round", "end", "JOB", ROUND, round_end, "End a round now"},
	{"key", "new", "FILE", TAKES(OPTION_NUMBER), key_new, "Make a fleet key"},
	{"key", "show", "FILE", 0, key_show, "Print a fleet key's number, which is no secret"},
	{"key", "device", "", TAKES(OPTION_FLEET_KEY) | TAKES(OPTION_ID), key_device,
         "Print the key of the device --id, under --fleet-key"},
	{"key", "revoke", "ID", 0, key_revoke, "Shut a device out, and take its seat away"},
	{"key", "reinstate", "ID", 0, key_reinstate, "Let a revoked device in again"},
	{"key", "revoked", "", 0, key_revoked, "List the revoked devices"},
	{"token", "new", "FILE ROLE", TAKES(OPTION_NAME), token_new,
         "Add a token to musterd's file: admin, read or tenant:NAME"},
	{"trace", "record", "FOLDER", TAKES(OPTION_DURATION), trace_record,
         "Save a sample of the arrivals, and the jobs, for muster-sim"},
	{NULL, "plan", "", TAKES(OPTION_LIMIT), server_plan,
         "Show the open rounds, best first, and the job groups"},
	{NULL, "supply", "CONDITION", 0, server_supply,
         "Estimate how many devices meet a condition"},
	{NULL, "offenders", "", TAKES(OPTION_KIND) | TAKES(OPTION_LIMIT), server_offenders,
         "List the devices that misbehave most, 20 by default"},
	{NULL, "audit", "", AUDIT_FILTERS | TAKES(OPTION_LIMIT) | TAKES(OPTION_ALL), server_audit,
         "List who changed what, newest first, 50 by default"},
	{NULL, "stats", "", 0, server_stats, "Show the server's counters"},
	{NULL, "top", "", TAKES(OPTION_INTERVAL) | TAKES(OPTION_ONCE), server_top,
         "Watch rates, workers, drops and open rounds"},
	{NULL, "cluster", "", 0, server_cluster, "Show the leader, the nodes and each plan's age"},
	{NULL, "rotate-secret", "", 0, server_rotate_secret,
         "Replace the secret that lets a node join the cluster"},
	{NULL, "drain", "", TAKES(OPTION_WAIT) | TAKES(OPTION_TIMEOUT), server_drain,
         "Make no new offers at this server, and fail its /healthz"},
	{NULL, "undrain", "", 0, server_undrain, "Make offers at this server again"},
	{NULL, "reload", "", 0, server_reload, "Make musterd read its configuration again"},
	{NULL, "backup", "FILE", 0, server_backup, "Save a copy of the running server's state"},
	{DEVICE_GROUP, "show", "ID",
         TAKES(OPTION_ATTR) | TAKES(OPTION_RUNTIME) | TAKES(OPTION_LIMIT), device_show,
         "Ask the API why a device gets work, or none"},
	{DEVICE_GROUP, "checkin", "", PROFILE | TAKES(OPTION_CURSOR), device_send,
         "Ask whether there is work"},
	{DEVICE_GROUP, "accept", "", TAKES(OPTION_TICKET), device_send,
         "Take the seat that a ticket offers"},
	{DEVICE_GROUP, "ping", "", LEASE, device_send, "Keep a lease alive, and see how it stands"},
	{DEVICE_GROUP, "report", "",
         LEASE | TAKES(OPTION_FAILED) | TAKES(OPTION_TOOK) | TAKES(OPTION_RESULT) |
                 TAKES(OPTION_STAY),
         device_send, "Say that a task is done, or failed"},
	{DEVICE_GROUP, "leave", "", LEASE, device_send, "Give up a lease, or stop waiting"},
	{DEVICE_GROUP, "join", "", PROFILE | TAKES(OPTION_PRIVATE), device_join,
         "Check in and accept until assigned"},
	{0},
};

static bool is_device(const char *group)
{
	return g_strcmp0(group, DEVICE_GROUP) == 0;
}

static bool speaks_udp(const struct command *command)
{
	return is_device(command->group) && command->run != device_show;
}

static uint64_t options_of(const struct command *command)
{
	return command->options | (speaks_udp(command) ? DEVICE_OPTIONS : COMMON_OPTIONS);
}

/* Such as "round confirm JOB SEAT". The caller frees it. */
static char *synopsis_of(const struct command *command)
{
	return g_strstrip(g_strjoin(" ", command->group == NULL ? "" : command->group,
	                            command->name, command->arguments, NULL));
}

/* The man page and bash's completion read the help, so they depend on its layout. */
static void list_options(FILE *stream, uint64_t options, bool for_device)
{
	static const char *const device_help[OPTION_COUNT] = {
		[OPTION_TIMEOUT] = "give up after this long; by default 5s, and 60s for join",
		[OPTION_FAILED] = "the task failed",
		[OPTION_ID] = "a UUID or a number; checkin and join can make one up",
	};

	fputs("\nOptions:\n", stream);
	for (int i = 0; i < OPTION_COUNT; i++) {
		const struct option_spec *spec = &option_specs[i];
		g_autofree char *usage = g_strjoin(" ", spec->name, spec->value, NULL);

		if ((options & TAKES(i)) != 0)
			fprintf(stream, HELP_LINE, usage,
			        for_device && device_help[i] != NULL ? device_help[i] : spec->help);
	}
}

static void list_device_commands(FILE *stream)
{
	fputs("Usage: musterctl device COMMAND [OPTION...]\n\n"
	      "All but `show` speak the device protocol over UDP.\n\nCommands:\n",
	      stream);
	for (const struct command *command = commands; command->name != NULL; command++) {
		g_autofree char *usage = g_strjoin(" ", command->name, command->arguments, NULL);

		if (is_device(command->group))
			fprintf(stream, "  %-9s %s\n", usage, command->summary);
	}
	fputs("\n`musterctl device COMMAND --help` lists a command's options.\n", stream);
}

/* The commands of one group, or with NULL all of them. */
static void list_commands(FILE *stream, const char *group)
{
	fprintf(stream, "Usage: musterctl %s%sCOMMAND [OPTION...]\n\nCommands:\n",
	        group == NULL ? "" : group, group == NULL ? "" : " ");
	for (const struct command *command = commands; command->name != NULL; command++) {
		g_autofree char *synopsis = synopsis_of(command);

		if (group == NULL ? !is_device(command->group)
		                  : g_strcmp0(group, command->group) == 0)
			fprintf(stream, HELP_LINE, synopsis, command->summary);
	}
	if (group == NULL)
		fprintf(stream, HELP_LINE, "device COMMAND",
		        "Show a device, or speak the UDP protocol as one does");
	list_options(stream, COMMON_OPTIONS, false);
	fputs("\nFor a command's own options, add --help to it.\n"
	      "Exit status: 0 success, 1 failure, 2 wrong usage or input.\n",
	      stream);
}

static bool is_group(const char *word)
{
	for (const struct command *command = commands; command->name != NULL; command++)
		if (command->group != NULL && g_strcmp0(command->group, word) == 0)
			return true;
	return false;
}

/* For a command that lacks its group, or has the wrong one. */
static bool check_group(const char *name, GError **error)
{
	for (const struct command *command = commands; command->name != NULL; command++) {
		if (strcmp(command->name, name) == 0) {
			g_autofree char *synopsis = synopsis_of(command);

			return refuse_text(error, name,
			                   "is no command here; did you mean \"musterctl %s\"?",
			                   synopsis);
		}
	}
	return true;
}

static const struct command *find_command(const char *group, const char *name, GError **error)
{
	g_autoptr(GPtrArray) known = g_ptr_array_new();

	for (const struct command *command = commands; command->name != NULL; command++) {
		bool in_group = g_strcmp0(command->group, group) == 0;
		const char *word = in_group ? command->name : command->group;

		if (in_group && strcmp(command->name, name) == 0)
			return command;
		if ((in_group || group == NULL) &&
		    !g_ptr_array_find_with_equal_func(known, word, g_str_equal, NULL))
			g_ptr_array_add(known, (char *)word);
	}
	g_ptr_array_add(known, NULL);
	if (check_group(name, error))
		refuse_unknown(error, "command", name, (const char *const *)known->pdata);
	return NULL;
}

static bool check_usage(const struct command *command, const struct invocation *call,
                        GError **error)
{
	g_auto(GStrv) wanted = g_strsplit(command->arguments, " ", -1);
	g_autofree char *synopsis = synopsis_of(command);
	guint count = g_strv_length(call->arguments);

	if (count < g_strv_length(wanted))
		return refuse(error, PROBLEM_INVALID, "%s is missing; usage: musterctl %s",
		              wanted[count], synopsis);
	if (count > 1 && g_strcmp0(wanted[0], "CONDITION") == 0)
		return refuse(error, PROBLEM_INVALID,
		              "put the whole condition in quotes, as in '@ram:[4 +inf]'");
	if (count > g_strv_length(wanted) && !g_str_has_suffix(command->arguments, "..."))
		return refuse_text(error, call->arguments[g_strv_length(wanted)],
		                   "is one word too many; usage: musterctl %s", synopsis);
	if (g_strcmp0(wanted[0], "JOB") == 0 && !job_name_check(call->arguments[0], error))
		return false;
	for (int i = 0; i < OPTION_COUNT; i++)
		if (call->options[i] != NULL && (options_of(command) & TAKES(i)) == 0)
			return refuse(error, PROBLEM_INVALID, "\"%s\" takes no %s", synopsis,
			              option_specs[i].name);
	return true;
}

/* Names the option or the variable that the error is about. */
static bool blame_setting(const struct invocation *call, enum option_id option,
                          const char *variable, GError **error)
{
	return blame_source(call->options[option] != NULL ? option_specs[option].name : variable,
	                    error);
}

static bool open_client(struct invocation *call, GError **error)
{
	const char *address = option_or_variable(call, OPTION_API, "MUSTER_API");
	const char *token = option_or_variable(call, OPTION_TOKEN, "MUSTER_TOKEN");
	const char *issuer = option_or_variable(call, OPTION_CACERT, "MUSTER_CACERT");

	call->client = client_create(address != NULL ? address : DEFAULT_API, error);
	if (call->client == NULL)
		return blame_setting(call, OPTION_API, "MUSTER_API", error);
	if (token != NULL && !client_use_token(call->client, token, error))
		return blame_setting(call, OPTION_TOKEN, "MUSTER_TOKEN", error);
	return issuer == NULL || client_trust(call->client, issuer, error) ||
	       blame_setting(call, OPTION_CACERT, "MUSTER_CACERT", error);
}

/* It is no error, since a script may override its own defaults so. Aliases often do that with the
 * common options, which therefore get no warning. */
static void warn_of_repeats(const struct command_line *line)
{
	uint64_t exempt =
		COMMON_OPTIONS | TAKES(OPTION_ATTR) | TAKES(OPTION_PRIVATE) | TAKES(OPTION_RUNTIME);

	for (int i = 0; i < OPTION_COUNT; i++) {
		if (line->repeats[i]->len < 2 || option_specs[i].value == NULL ||
		    (exempt & TAKES(i)) != 0)
			continue;

		g_autofree char *text =
			g_strconcat(option_specs[i].name,
		                    " is given more than once; only the last counts", NULL);

		output_complaint("warning: ", text);
	}
}

static bool run_command(const struct command *command, const struct command_line *line,
                        char **arguments, GError **error)
{
	struct invocation call = {
		.name = command->name,
		.options = line->options,
		.repeats = line->repeats,
		.arguments = arguments,
		.json = line->options[OPTION_JSON] != NULL,
	};

	warn_of_repeats(line);

	bool succeeded = check_usage(command, &call, error) &&
	                 (speaks_udp(command) || open_client(&call, error)) &&
	                 command->run(&call, error);

	client_destroy(call.client);
	return succeeded;
}

/* An error, if it sets one, decides the status instead. */
static int dispatch(const struct command_line *line, GError **error)
{
	char **words = (char **)line->words->data;
	const char *group = is_group(words[0]) ? *words++ : NULL;
	bool wants_help = line->options[OPTION_HELP] != NULL;

	if (line->options[OPTION_VERSION] != NULL) {
		puts("musterctl " MUSTER_VERSION);
		return EXIT_SUCCESS;
	}
	if (words[0] == NULL) {
		if (is_device(group))
			list_device_commands(wants_help ? stdout : stderr);
		else
			list_commands(wants_help ? stdout : stderr, group);
		return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
	}

	const struct command *command = find_command(group, words[0], error);

	if (command == NULL)
		return EXIT_USAGE;
	if (!wants_help)
		return run_command(command, line, words + 1, error) ? EXIT_SUCCESS : EXIT_FAILURE;

	g_autofree char *synopsis = synopsis_of(command);

	printf("Usage: musterctl %s [OPTION...]\n\n%s.\n", synopsis, command->summary);
	list_options(stdout, options_of(command), speaks_udp(command));
	return EXIT_SUCCESS;
}

int main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	struct command_line line;
	int status = command_line_parse(&line, argc, argv, &error) ? dispatch(&line, &error)
	                                                           : EXIT_USAGE;

	command_line_clear(&line);
	if ((fflush(stdout) != 0 || ferror(stdout)) && error == NULL)
		refuse(&error, PROBLEM_FAILED, "cannot write the output: %s", g_strerror(errno));
	if (error == NULL)
		return status;
	output_complaint("", error->message);
	return error->code == PROBLEM_INVALID || error->code == PROBLEM_LIMIT ? EXIT_USAGE
	                                                                      : EXIT_FAILURE;
}
