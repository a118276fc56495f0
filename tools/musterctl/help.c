#include "tools/musterctl/help.h"

#define ENTRY "  %-24s %s\n"

char *help_synopsis(const struct command *command)
{
	return g_strstrip(g_strjoin(" ", command->group == NULL ? "" : command->group,
	                            command->name, command->arguments, NULL));
}

static void list_options(FILE *stream, unsigned options)
{
	fputs("\nOptions:\n", stream);
	for (int i = 0; i < OPTION_COUNT; i++) {
		const struct option_spec *spec = &option_specs[i];
		g_autofree char *usage = g_strjoin(" ", spec->name, spec->value, NULL);

		if ((options & TAKES(i)) != 0 && spec->help != NULL)
			fprintf(stream, ENTRY, usage, spec->help);
	}
}

void help_commands(FILE *stream, const char *group)
{
	fprintf(stream, "Usage: musterctl %s%sCOMMAND [OPTION...]\n\nCommands:\n",
	        group == NULL ? "" : group, group == NULL ? "" : " ");
	for (const struct command *command = commands; command->name != NULL; command++) {
		g_autofree char *synopsis = help_synopsis(command);

		if (group == NULL || g_strcmp0(group, command->group) == 0)
			fprintf(stream, ENTRY, synopsis, command->summary);
	}
	if (group == NULL)
		fprintf(stream, ENTRY, "device COMMAND", "Speak the UDP protocol as a device does");
	list_options(stream, COMMON_OPTIONS);
	fputs("\nFor a command's own options, add --help to it.\n"
	      "Exit status: 0 success, 1 failure, 2 wrong usage or input.\n",
	      stream);
}

void help_command(const struct command *command)
{
	g_autofree char *synopsis = help_synopsis(command);

	printf("Usage: musterctl %s [OPTION...]\n\n%s.\n", synopsis, command->summary);
	list_options(stdout, command->options | COMMON_OPTIONS);
}
