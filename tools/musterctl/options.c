#include "tools/musterctl/options.h"

#include <getopt.h>
#include <string.h>

#include "sched/spec/wording.h"
#include "shm/base/invariant.h"

const struct option_spec option_specs[OPTION_COUNT] = {
	[OPTION_DEMAND] = {"--demand", "N", "results wanted in this round"},
	[OPTION_PAYLOAD] = {"--payload", "TEXT", "for this round, in place of the job's"},
	[OPTION_PAYLOADS] = {"--payloads", "FILE", "a line for each seat, which sets the demand"},
	[OPTION_ENDPOINT] = {"--endpoint", "TEXT", "for this round, in place of the job's"},
	[OPTION_ROUND] = {"--round", "N", "this round, from 1, and not the latest"},
	[OPTION_UNTIL] = {"--until", "STATE", "filled, or closed (the default)"},
	[OPTION_WAIT] = {"--wait", NULL, "until no offer is out and no holder is served here"},
	[OPTION_TIMEOUT] = {"--timeout", "TIME", "give up after this long, such as 90 or 10m"},
	[OPTION_FAILED] = {"--failed", NULL,
                           "the result was bad: take the seat back, and fill it again"},
	[OPTION_ATTEMPT] = {"--attempt", "N", "the attempt that you judged; by default the latest"},
	[OPTION_IGNORE_UNKNOWN] = {"--ignore-unknown", NULL, "warn of unknown keys, and go on"},
	[OPTION_CHECK] = {"--check", NULL, "only read the files; needs no server"},
	[OPTION_DURATION] = {"--duration", "TIME", "stop after this long, and not only at Ctrl-C"},
	[OPTION_NUMBER] = {"--number", "N",
                           "the key's number, from 1 to 255; by default a random one"},
	[OPTION_FROM] = {"--from", "FILE", "a private file with the key; by default a random one"},
	[OPTION_FLEET_KEY] = {"--fleet-key", "FILE", "the fleet key to derive it from"},
	[OPTION_ID] = {"--id", "ID", "the device: a UUID or a decimal number"},
	[OPTION_NAME] = {"--name", "NAME", "what the audit trail calls the token"},
	[OPTION_JOB] = {"--job", "JOB", "only about jobs of this name, and their rounds"},
	[OPTION_SERIES] = {"--series", "NAME", "only about this series"},
	[OPTION_DEVICE] = {"--device", "ID", "only about this device"},
	[OPTION_NODE] = {"--node", "NAME", "only about this node of the cluster"},
	[OPTION_TENANT] = {"--tenant", "NAME",
                           "whose; for a series, by default the token's or \"default\""},
	[OPTION_BY] = {"--by", "NAME", "only by tokens of this name"},
	[OPTION_ACTION] = {"--action", "ACTION",
                           "only such as job.finish, or job for all of those"},
	[OPTION_SINCE] = {"--since", "WHEN", "a date or time in UTC, or how long ago, such as 2h"},
	[OPTION_BEFORE] = {"--before", "WHEN", "as for --since"},
	[OPTION_KIND] = {"--kind", "KIND", "only looping, failing, silent, ignoring or lying"},
	[OPTION_LIMIT] = {"--limit", "N", "only the first N, from 1 to 10000"},
	[OPTION_ALL] = {"--all", NULL, "every entry, however many"},
	[OPTION_INTERVAL] = {"--interval", "TIME", "between readings; by default 1s"},
	[OPTION_ONCE] = {"--once", NULL, "print one frame, as it does when not on a terminal"},
	[OPTION_ATTR] = {"--attr", "NAME=VALUE", "a public attribute; repeatable"},
	[OPTION_PRIVATE] = {"--private", "NAME=VALUE",
                            "an attribute that is never sent; repeatable"},
	[OPTION_RUNTIME] = {"--runtime", "NAME", "a runtime that it has; repeatable"},
	[OPTION_CURSOR] = {"--cursor", "N", "see the jobs after an earlier offer's"},
	[OPTION_TICKET] = {"--ticket", "TICKET", "from an offer"},
	[OPTION_LEASE] = {"--lease", "LEASE", "from accept or join"},
	[OPTION_TOOK] = {"--took", "TIME", "how long the task took"},
	[OPTION_RESULT] = {"--result", "TEXT", "up to 256 bytes for the job's owner"},
	[OPTION_STAY] = {"--stay", "TIME", "how long it can wait; by default any time"},
	[OPTION_SERVER] = {"--server", "HOST:PORT", "by default $MUSTER_SERVER, or 127.0.0.1:7420"},
	[OPTION_KEY] = {"--key", "KEY", "the id's key, or a file with it; by default $MUSTER_KEY"},
	[OPTION_ENCRYPT] = {"--encrypt", NULL, "encrypt requests and replies; it needs the key"},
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

static bool asks_for_help(const char *word, bool for_device)
{
	return strcmp(word, "-h") == 0 ||
	       (for_device && (strcmp(word, "-?") == 0 || strcmp(word, "--help-all") == 0));
}

/* Reads the option at `optind`, and moves that past it. */
static bool read_option(struct command_line *line, int argc, char **argv, bool for_device,
                        GError **error)
{
	static const char *const truths[] = {"1", "on", "true", "yes", NULL};
	g_autofree char *name = g_strndup(argv[optind], strcspn(argv[optind], "="));
	struct option known[OPTION_COUNT + 1] = {0};
	const char *names[OPTION_COUNT + 1] = {NULL};

	for (int i = 0; i < OPTION_COUNT; i++) {
		names[i] = option_specs[i].name;
		known[i] = (struct option){names[i] + strlen("--"),
		                           option_specs[i].value != NULL ? required_argument
		                                                         : optional_argument,
		                           NULL, i};
	}
	/* getopt_long() takes abbreviations, which any new option might break in a script. */
	if (!g_strv_contains(names, name))
		return refuse_unknown(error, "option", name, names);

	int option = getopt_long(argc, argv, "+:", known, NULL);

	if (option == ':')
		return refuse(error, PROBLEM_INVALID, "%s needs a value: %s %s", name, name,
		              option_specs[optopt].value);
	assert(option >= 0 && option < OPTION_COUNT);
	/* After `device`, a flag may be spelt as in --failed=true. */
	if (option_specs[option].value == NULL && optarg != NULL &&
	    !(for_device && g_strv_contains(truths, optarg)))
		return refuse(error, PROBLEM_INVALID, "%s takes no value", name);
	line->options[option] = optarg != NULL ? optarg : "";
	g_array_append_val(line->repeats[option], line->options[option]);
	return true;
}

bool command_line_parse(struct command_line *line, int argc, char **argv, GError **error)
{
	bool only_words = false;
	bool for_device = false;
	const char *aliased[OPTION_COUNT] = {NULL};

	*line = (struct command_line){.words = g_array_new(TRUE, FALSE, sizeof(char *))};
	for (int i = 0; i < OPTION_COUNT; i++)
		line->repeats[i] = g_array_new(TRUE, FALSE, sizeof(char *));
	for (optind = 1; optind < argc;) {
		const char *word = argv[optind];
		bool first = line->words->len == 0;

		if ((first && strcmp(word, "help") == 0) ||
		    (!only_words && asks_for_help(word, for_device))) {
			line->options[OPTION_HELP] = "";
		} else if (only_words || !is_option(word)) {
			g_array_append_val(line->words, word);
		} else if (strcmp(word, "--") == 0) {
			only_words = true;
		} else if (read_option(line, argc, argv, for_device, error)) {
			continue;
		} else {
			return false;
		}
		/* An alias may put the API's options before `device`, where only `show` needs them.
		 */
		if (first && strcmp(word, DEVICE_GROUP) == 0) {
			for (int i = OPTION_API; i <= OPTION_CACERT; i++)
				aliased[i] = g_steal_pointer(&line->options[i]);
			for_device = true;
			only_words = false;
		}
		optind++;
	}
	if (for_device && g_strcmp0(g_array_index(line->words, char *, 1), "show") == 0)
		for (int i = OPTION_API; i <= OPTION_CACERT; i++)
			line->options[i] = line->options[i] ?: aliased[i];
	return true;
}

void command_line_clear(struct command_line *line)
{
	for (int i = 0; i < OPTION_COUNT; i++)
		g_array_unref(line->repeats[i]);
	g_array_unref(line->words);
}
