#include "tools/musterctl/options.h"

#include <string.h>

#include "sched/spec/wording.h"

const struct option_spec option_specs[OPTION_COUNT] = {
	[OPTION_DEMAND] = {"--demand", "N", "results wanted in this round"},
	[OPTION_ROUND] = {"--round", "N", "this round, from 1, and not the latest"},
	[OPTION_UNTIL] = {"--until", "STATE", "filled, or closed (the default)"},
	[OPTION_TIMEOUT] = {"--timeout", "TIME", "give up after this long, such as 90 or 10m"},
	[OPTION_FAILED] = {"--failed", NULL,
                           "the result was bad: take the seat back, and fill it again"},
	[OPTION_ATTEMPT] = {"--attempt", "N", "the attempt that you judged; by default the latest"},
	[OPTION_IGNORE_UNKNOWN] = {"--ignore-unknown", NULL, "warn of unknown keys, and go on"},
	[OPTION_CHECK] = {"--check", NULL, "only read the files; needs no server"},
	[OPTION_DURATION] = {"--duration", "TIME", "stop after this long, and not only at Ctrl-C"},
	[OPTION_NUMBER] = {"--number", "N",
                           "the key's number, from 1 to 255; by default a random one"},
	[OPTION_FLEET_KEY] = {"--fleet-key", "FILE", "the fleet key to derive it from"},
	[OPTION_ID] = {"--id", "ID", "the device: a UUID or a decimal number"},
	[OPTION_INTERVAL] = {"--interval", "TIME", "between readings; by default 1s"},
	[OPTION_ONCE] = {"--once", NULL, "print one frame, as it does when not on a terminal"},
	[OPTION_API] = {"--api", "HOST:PORT",
                        "musterd's API; by default $MUSTER_API, or 127.0.0.1:7421"},
	[OPTION_TOKEN] = {"--token", "TOKEN",
                          "the API's token; by default $MUSTER_TOKEN, which is safer"},
	[OPTION_CACERT] = {"--cacert", "FILE",
                           "for https://, trust this issuer; by default $MUSTER_CACERT"},
	[OPTION_JSON] = {"--json", NULL, "print one JSON value"},
	[OPTION_HELP] = {"--help", NULL, "show this help"},
	[OPTION_VERSION] = {"--version", NULL, "show the version"},
};

/* A lone "-" is standard input, and a condition may start with a NOT such as -@ram:[0 2]. */
static bool is_option(const char *argument)
{
	return argument[0] == '-' && (argument[1] == '-' || g_ascii_isalpha(argument[1]));
}

static int find_option(const char *name, GError **error)
{
	const char *names[OPTION_COUNT + 1] = {NULL};

	if (strcmp(name, "-h") == 0)
		return OPTION_HELP;
	for (int i = 0; i < OPTION_COUNT; i++) {
		names[i] = option_specs[i].name;
		if (strcmp(name, names[i]) == 0)
			return i;
	}
	refuse_unknown(error, "option", name, names);
	return -1;
}

/* Leaves `cursor` on the last argument that it used. */
static bool read_option(struct command_line *line, char ***cursor, GError **error)
{
	const char *equals = strchr(**cursor, '=');
	g_autofree char *name = g_strndup(**cursor, strcspn(**cursor, "="));
	int option = find_option(name, error);

	if (option < 0)
		return false;
	if (option_specs[option].value == NULL) {
		line->options[option] = "";
		return equals == NULL || refuse(error, PROBLEM_INVALID, "%s takes no value", name);
	}
	if (equals == NULL && (*cursor)[1] == NULL) {
		return refuse(error, PROBLEM_INVALID, "%s needs a value: %s %s", name, name,
		              option_specs[option].value);
	}
	line->options[option] = equals != NULL ? equals + 1 : *++*cursor;
	return true;
}

bool command_line_parse(struct command_line *line, char **argv,
                        bool (*owns_options)(const char *word), GError **error)
{
	bool only_words = false;

	*line = (struct command_line){.words = g_ptr_array_new()};
	for (char **cursor = argv + 1; *cursor != NULL; cursor++) {
		if (line->words->len == 0 && strcmp(*cursor, "help") == 0) {
			line->options[OPTION_HELP] = "";
		} else if (only_words || !is_option(*cursor)) {
			only_words |= line->words->len == 0 && owns_options(*cursor);
			g_ptr_array_add(line->words, *cursor);
		} else if (strcmp(*cursor, "--") == 0) {
			only_words = true;
		} else if (!read_option(line, &cursor, error)) {
			return false;
		}
	}
	return true;
}
