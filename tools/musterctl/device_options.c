#include "tools/musterctl/device_options.h"

#include <stdio.h>

#include "sched/spec/device_id.h"
#include "sched/spec/number.h"
#include "tools/formats/duration.h"
#include "tools/formats/secret_file.h"
#include "tools/musterctl/device_strings.h"

#define DEFAULT_SERVER "127.0.0.1:7420"
#define DEFAULT_TIMEOUT_MS 5000
#define DEFAULT_JOIN_TIMEOUT_MS 60000
#define KEY_FILE_MAX 4096

static const struct {
	const char *name;
	const char *summary;
	const char *flags; /* those that not every verb takes, between spaces */
} verbs[] = {
	[VERB_CHECKIN] = {"checkin", "Ask whether there is work", " attr runtime stay cursor "},
	[VERB_ACCEPT] = {"accept", "Take the seat that a ticket offers", " ticket "},
	[VERB_PING] = {"ping", "Keep a lease alive, and see how it stands", " lease "},
	[VERB_REPORT] = {"report", "Say that a task is done, or failed",
                         " lease failed took stay "},
	[VERB_LEAVE] = {"leave", "Give up a lease, or stop waiting", " lease "},
	[VERB_JOIN] = {"join", "Check in and accept until assigned", " attr private runtime stay "},
};

void device_print_usage(void)
{
	printf("Usage: musterctl device COMMAND [OPTION...]\n\n"
	       "Speaks the device protocol over UDP.\n\nCommands:\n");
	for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++)
		printf("  %-9s %s\n", verbs[i].name, verbs[i].summary);
	printf("\n`musterctl device COMMAND --help` lists a command's options.\n");
}

static bool find_verb(const char *name, enum device_verb *verb, GError **error)
{
	for (size_t i = 0; i < G_N_ELEMENTS(verbs); i++) {
		*verb = i;
		if (g_strcmp0(name, verbs[i].name) == 0)
			return true;
	}
	return refuse(error, PROBLEM_INVALID,
	              "expected checkin, accept, ping, report, leave or join after 'device'");
}

/* GLib passes a file name on byte for byte, where it would convert a string from the locale. */
static GOptionEntry flag(const char *name, GOptionArg kind, void *value, const char *placeholder,
                         const char *help)
{
	return (GOptionEntry){name, 0, 0, kind, value, help, placeholder};
}

#define ONE G_OPTION_ARG_FILENAME
#define MANY G_OPTION_ARG_FILENAME_ARRAY

static void add_own_flags(GOptionContext *context, enum device_verb verb, struct device_flags *to)
{
	const GOptionEntry all[] = {
		flag("attr", MANY, &to->attributes, "NAME=VALUE", "A public attribute; repeatable"),
		flag("private", MANY, &to->private_attributes, "NAME=VALUE",
	             "An attribute that is never sent; repeatable"),
		flag("runtime", MANY, &to->runtimes, "NAME", "A runtime that it has; repeatable"),
		flag("cursor", ONE, &to->cursor, "N", "See the jobs after an earlier offer's"),
		flag("ticket", ONE, &to->ticket, "TICKET", "From an offer"),
		flag("lease", ONE, &to->lease, "LEASE", "From accept or join"),
		flag("failed", G_OPTION_ARG_NONE, &to->failed, NULL, "The task failed"),
		flag("took", ONE, &to->took, "TIME", "How long the task took"),
		flag("stay", ONE, &to->stay, "TIME", "How long it can wait (default: any time)"),
	};

	for (size_t i = 0; i < G_N_ELEMENTS(all); i++) {
		g_autofree char *word = g_strdup_printf(" %s ", all[i].long_name);

		if (strstr(verbs[verb].flags, word) != NULL)
			g_option_context_add_main_entries(context, (GOptionEntry[]){all[i], {0}},
			                                  NULL);
	}
}

static void add_common_flags(GOptionContext *context, struct device_flags *to)
{
	const GOptionEntry common[] = {
		flag("server", ONE, &to->server, "HOST:PORT",
	             "Default: $MUSTER_SERVER, or " DEFAULT_SERVER),
		flag("id", ONE, &to->id, "ID",
	             "A UUID or a number (checkin and join can make one up)"),
		flag("key", ONE, &to->key, "KEY",
	             "The id's key, or a file that holds it. Default: $MUSTER_KEY"),
		flag("timeout", ONE, &to->timeout, "TIME", "Default: 5s, and 60s for join"),
		flag("json", G_OPTION_ARG_NONE, &to->json, NULL, "Print the reply as JSON"),
		{0},
	};

	g_option_context_add_main_entries(context, common, NULL);
}

static bool parse_flags(struct device_options *options, int argc, char **argv, GError **error)
{
	g_autofree char *program =
		g_strconcat("musterctl device ", verbs[options->verb].name, NULL);
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_autoptr(GError) problem = NULL;

	g_set_prgname(program);
	g_option_context_set_summary(context, verbs[options->verb].summary);
	add_own_flags(context, options->verb, &options->flags);
	add_common_flags(context, &options->flags);
	if (!g_option_context_parse(context, &argc, &argv, &problem))
		return refuse(error, PROBLEM_INVALID, "%s; see `%s --help`", problem->message,
		              program);
	if (argc > 1)
		return refuse(error, PROBLEM_INVALID,
		              "unexpected '%s'; each value needs an option of its own before it",
		              argv[1]);
	return true;
}

static bool blame(const char *name, GError **error)
{
	g_prefix_error(error, "%s: ", name);
	return false;
}

static bool read_time(const char *name, const char *text, int64_t *milliseconds, GError **error)
{
	return text == NULL || duration_parse(text, milliseconds, error) || blame(name, error);
}

static bool read_times(struct device_options *options, GError **error)
{
	int64_t stay = STAY_UNLIMITED;
	int64_t took = 0;

	options->timeout_ms =
		options->verb == VERB_JOIN ? DEFAULT_JOIN_TIMEOUT_MS : DEFAULT_TIMEOUT_MS;
	if (!read_time("--timeout", options->flags.timeout, &options->timeout_ms, error) ||
	    !read_time("--stay", options->flags.stay, &stay, error) ||
	    !read_time("--took", options->flags.took, &took, error))
		return false;
	options->stay_ms = MIN(stay, STAY_UNLIMITED);
	options->took_ms = MIN(took, UINT32_MAX);
	return options->timeout_ms > 0 ||
	       refuse(error, PROBLEM_INVALID, "--timeout must be above 0");
}

static bool read_id(struct device_options *options, GError **error)
{
	g_autofree char *random = g_uuid_string_random();
	const char *text = options->flags.id;

	if (text == NULL && options->verb != VERB_CHECKIN && options->verb != VERB_JOIN)
		return refuse(error, PROBLEM_INVALID, "--id is needed: the one that checked in");
	return device_id_parse(text != NULL ? text : random, &options->id, error) ||
	       blame("--id", error);
}

/* The text is never quoted, since a mistyped key is still nearly a secret. */
static bool read_key(struct device_options *options, GError **error)
{
	const char *given =
		options->flags.key != NULL ? options->flags.key : g_getenv("MUSTER_KEY");
	const char *source = options->flags.key != NULL ? "--key" : "MUSTER_KEY";

	if (given == NULL || (options->flags.key == NULL && *given == '\0'))
		return true;
	if (options->flags.id == NULL)
		return refuse(error, PROBLEM_INVALID, "%s needs --id: a key is for one device",
		              source);

	char *text = g_file_test(given, G_FILE_TEST_EXISTS)
	                     ? secret_file_read(given, KEY_FILE_MAX, error)
	                     : g_strdup(given);

	if (text == NULL)
		return blame(source, error);

	bool good = device_key_parse(&options->key, text);

	secret_free(text);
	return good || refuse(error, PROBLEM_INVALID,
	                      "%s: not a device's key, or a file with one; `musterctl key device` "
	                      "prints it",
	                      source);
}

static bool read_cursor(struct device_options *options, GError **error)
{
	const char *text = options->flags.cursor;
	guint64 cursor = 0;

	if (text != NULL && !g_ascii_string_to_unsigned(text, 10, 0, UINT32_MAX, &cursor, NULL))
		return refuse(error, PROBLEM_INVALID, "--cursor: '%s' is not from an offer", text);
	options->cursor = cursor;
	return true;
}

static bool read_credentials(struct device_options *options, GError **error)
{
	const struct device_flags *flags = &options->flags;

	if (options->verb == VERB_ACCEPT && flags->ticket == NULL)
		return refuse(error, PROBLEM_INVALID, "--ticket is needed; checkin prints it");
	if ((options->verb == VERB_PING || options->verb == VERB_REPORT) && flags->lease == NULL)
		return refuse(error, PROBLEM_INVALID,
		              "--lease is needed; accept and join print it");
	if (flags->ticket != NULL && !ticket_unpack(flags->ticket, options))
		return refuse(error, PROBLEM_INVALID,
		              "--ticket: not a ticket as checkin prints it");
	if (flags->lease != NULL && !lease_parse(flags->lease, options->lease))
		return refuse(error, PROBLEM_INVALID, "--lease: not a lease as accept prints it");
	return true;
}

static char *name_of(const char *pair)
{
	return g_ascii_strdown(pair, (gssize)strcspn(pair, "="));
}

static bool read_attribute(struct muster_profile *profile, const char *pair, bool public,
                           GHashTable *names, GError **error)
{
	const char *equals = strchr(pair, '=');
	g_autofree char *name = name_of(pair);
	double value;

	if (equals == NULL)
		return refuse(error, PROBLEM_INVALID, "write NAME=VALUE, as in ram=8");
	if (!number_parse(equals + 1, &value, error))
		return false;
	if (!g_hash_table_add(names, g_strdup(name)))
		return refuse(error, PROBLEM_INVALID, "'%s' is given twice", name);
	if ((public ? muster_profile_set_public : muster_profile_set_private)(profile, name,
	                                                                      value) != 0)
		return refuse(error, PROBLEM_INVALID, "a name has 1 to %d characters",
		              ATTRIBUTE_NAME_MAX);
	return true;
}

static bool read_attributes(struct muster_profile *profile, char **pairs, bool public,
                            GHashTable *names, GError **error)
{
	for (; pairs != NULL && *pairs != NULL; pairs++) {
		if (!read_attribute(profile, *pairs, public, names, error)) {
			g_prefix_error(error, "%s %s: ", public ? "--attr" : "--private", *pairs);
			return false;
		}
	}
	return true;
}

static bool read_profile(struct device_options *options, GError **error)
{
	g_autoptr(GHashTable) names = g_hash_table_new_full(g_str_hash, g_str_equal, g_free, NULL);
	const struct device_flags *flags = &options->flags;

	options->profile = muster_profile_new();
	if (options->profile == NULL)
		return refuse(error, PROBLEM_FAILED, "out of memory");
	for (char **runtime = flags->runtimes; runtime != NULL && *runtime != NULL; runtime++)
		if (muster_profile_add_runtime(options->profile, *runtime) != 0)
			return refuse(error, PROBLEM_INVALID,
			              "--runtime: give up to 64 names, none empty");
	return read_attributes(options->profile, flags->attributes, true, names, error) &&
	       read_attributes(options->profile, flags->private_attributes, false, names, error);
}

bool device_options_parse(struct device_options *options, int argc, char **argv, GError **error)
{
	const char *from_environment = g_getenv("MUSTER_SERVER");

	*options = (struct device_options){.server = DEFAULT_SERVER};
	if (!find_verb(argc > 0 ? argv[0] : NULL, &options->verb, error) ||
	    !parse_flags(options, argc, argv, error))
		return false;
	if (options->flags.server != NULL)
		options->server = options->flags.server;
	else if (from_environment != NULL && *from_environment != '\0')
		options->server = from_environment;
	return read_credentials(options, error) && read_id(options, error) &&
	       read_key(options, error) && read_times(options, error) &&
	       read_cursor(options, error) && read_profile(options, error);
}

void device_options_clear(struct device_options *options)
{
	struct device_flags *flags = &options->flags;
	char *texts[] = {flags->server, flags->id,     flags->key,   flags->timeout, flags->stay,
	                 flags->cursor, flags->ticket, flags->lease, flags->took};

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		g_free(texts[i]);
	g_strfreev(flags->attributes);
	g_strfreev(flags->private_attributes);
	g_strfreev(flags->runtimes);
	g_bytes_unref(options->ticket);
	muster_profile_free(options->profile);
}

bool device_options_check_listed(const struct device_options *options, const char *const *listed,
                                 GError **error)
{
	g_autofree char *all = g_strjoinv(", ", (char **)listed);

	for (char **pair = options->flags.attributes; pair != NULL && *pair != NULL; pair++) {
		g_autofree char *name = name_of(*pair);

		if (!g_strv_contains(listed, name)) {
			g_autofree char *printable = g_strescape(all, NULL);

			return refuse(
				error, PROBLEM_INVALID,
				"--attr %s: the server has no public attribute '%s'; it lists %s",
				*pair, name, *listed != NULL ? printable : "none");
		}
	}
	return true;
}
