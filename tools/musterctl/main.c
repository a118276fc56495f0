/* musterctl: finds the command, checks how it was called, and turns its outcome into a status. */
#include <errno.h>
#include <stdlib.h>

#include "sched/spec/job_spec.h"
#include "sched/spec/wording.h"
#include "tools/musterctl/device.h"
#include "tools/musterctl/help.h"
#include "tools/musterctl/output.h"

#define DEFAULT_API "127.0.0.1:7421"
#define EXIT_USAGE 2

static bool owns_options(const char *word)
{
	return strcmp(word, "device") == 0;
}

static const char *word_at(const struct command_line *line, guint index)
{
	return index < line->words->len ? g_ptr_array_index(line->words, index) : NULL;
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
			g_autofree char *synopsis = help_synopsis(command);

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
	if (group == NULL)
		g_ptr_array_add(known, "device");
	g_ptr_array_add(known, NULL);
	if (check_group(name, error))
		refuse_unknown(error, "command", name, (const char *const *)known->pdata);
	return NULL;
}

static bool check_options(const struct command_line *line, unsigned taken, const char *usage,
                          GError **error)
{
	for (int i = 0; i < OPTION_COUNT; i++)
		if (line->options[i] != NULL && ((taken | COMMON_OPTIONS) & TAKES(i)) == 0)
			return refuse(error, PROBLEM_INVALID, "\"%s\" takes no %s", usage,
			              option_specs[i].name);
	return true;
}

static bool check_usage(const struct command *command, const struct command_line *line,
                        char **arguments, GError **error)
{
	g_auto(GStrv) wanted = g_strsplit(command->arguments, " ", -1);
	g_autofree char *synopsis = help_synopsis(command);
	guint count = g_strv_length(arguments);

	if (count < g_strv_length(wanted))
		return refuse(error, PROBLEM_INVALID, "%s is missing; usage: musterctl %s",
		              wanted[count], synopsis);
	if (count > 1 && g_strcmp0(wanted[0], "CONDITION") == 0)
		return refuse(error, PROBLEM_INVALID,
		              "put the whole condition in quotes, as in '@ram:[4 +inf]'");
	if (count > g_strv_length(wanted) && !g_str_has_suffix(command->arguments, "..."))
		return refuse_text(error, arguments[g_strv_length(wanted)],
		                   "is one word too many; usage: musterctl %s", synopsis);
	if (g_strcmp0(wanted[0], "JOB") == 0 && !job_name_check(arguments[0], error))
		return false;
	return check_options(line, command->options, synopsis, error);
}

/* The option if it was given, else the variable unless that is empty, else NULL. */
static const char *setting(const struct command_line *line, enum option option,
                           const char *variable)
{
	const char *inherited = g_getenv(variable);

	if (line->options[option] != NULL)
		return line->options[option];
	return inherited != NULL && *inherited != '\0' ? inherited : NULL;
}

/* Names the option or the variable that the error is about. */
static bool blame_setting(const struct command_line *line, enum option option, const char *variable,
                          GError **error)
{
	g_prefix_error(error, "%s: ",
	               line->options[option] != NULL ? option_specs[option].name : variable);
	return false;
}

static bool apply_setting(struct client *client, const struct command_line *line,
                          enum option option, const char *variable,
                          bool (*apply)(struct client *, const char *, GError **), GError **error)
{
	const char *value = setting(line, option, variable);

	return value == NULL || apply(client, value, error) ||
	       blame_setting(line, option, variable, error);
}

static bool run_command(const struct command *command, const struct command_line *line,
                        char **arguments, GError **error)
{
	const char *address = setting(line, OPTION_API, "MUSTER_API");
	struct invocation call = {NULL, line->options, arguments,
	                          line->options[OPTION_JSON] != NULL};

	if (!check_usage(command, line, arguments, error))
		return false;
	call.client = client_create(address != NULL ? address : DEFAULT_API, error);
	if (call.client == NULL)
		return blame_setting(line, OPTION_API, "MUSTER_API", error);

	bool succeeded = apply_setting(call.client, line, OPTION_TOKEN, "MUSTER_TOKEN",
	                               client_use_token, error) &&
	                 apply_setting(call.client, line, OPTION_CACERT, "MUSTER_CACERT",
	                               client_trust, error) &&
	                 command->run(&call, error);

	client_destroy(call.client);
	return succeeded;
}

static int run_device(const struct command_line *line, GError **error)
{
	static const enum option passed_on[] = {OPTION_JSON, OPTION_HELP};

	if (!check_options(line, 0, "musterctl ... device", error))
		return EXIT_USAGE;
	for (size_t i = 0; i < G_N_ELEMENTS(passed_on); i++)
		if (line->options[passed_on[i]] != NULL)
			g_ptr_array_add(line->words, (char *)option_specs[passed_on[i]].name);
	g_ptr_array_add(line->words, NULL);
	return device_main((int)line->words->len - 1, (char **)line->words->pdata);
}

/* An error, if it sets one, decides the status instead. */
static int dispatch(const struct command_line *line, GError **error)
{
	const char *group = is_group(word_at(line, 0)) ? word_at(line, 0) : NULL;
	guint own_words = group == NULL ? 1 : 2;
	bool wants_help = line->options[OPTION_HELP] != NULL;

	if (line->options[OPTION_VERSION] != NULL) {
		puts("musterctl " MUSTER_VERSION);
		return EXIT_SUCCESS;
	}
	if (g_strcmp0(word_at(line, 0), "device") == 0)
		return run_device(line, error);
	if (line->words->len < own_words) {
		help_commands(wants_help ? stdout : stderr, group);
		return wants_help ? EXIT_SUCCESS : EXIT_USAGE;
	}

	const struct command *command = find_command(group, word_at(line, own_words - 1), error);

	if (command == NULL)
		return EXIT_USAGE;
	if (wants_help) {
		help_command(command);
		return EXIT_SUCCESS;
	}
	g_ptr_array_add(line->words, NULL);
	return run_command(command, line, (char **)line->words->pdata + own_words, error)
	               ? EXIT_SUCCESS
	               : EXIT_FAILURE;
}

int main(G_GNUC_UNUSED int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	struct command_line line;
	int status = command_line_parse(&line, argv, owns_options, &error) ? dispatch(&line, &error)
	                                                                   : EXIT_USAGE;

	g_ptr_array_unref(line.words);
	if ((fflush(stdout) != 0 || ferror(stdout)) && error == NULL)
		refuse(&error, PROBLEM_FAILED, "cannot write the output: %s", g_strerror(errno));
	if (error == NULL)
		return status;
	output_complaint("", error->message);
	return error->code == PROBLEM_INVALID || error->code == PROBLEM_LIMIT ? EXIT_USAGE
	                                                                      : EXIT_FAILURE;
}
