/* Reads and checks the flags, and the configuration that they name. */
#include "tools/sim/options.h"

#include <stdio.h>

#include "sched/spec/duration.h"
#include "sched/spec/number.h"
#include "sched/spec/wording.h"
#include "tools/sim/stack_text.h"

#define JOBS_MAX 100000

/* The flags as they were typed. */
struct words {
	char *config, *mode, *seed, *threads, *count, *scale, *untold, *rate, *stay, *dropout;
	GStrv policies;
	gboolean json, every_tick, version;
};

#define FLAG(name, value, target, help)                                \
	{                                                              \
		name, 0, 0, G_OPTION_ARG_FILENAME, target, help, value \
	}
#define SWITCH(name, target, help)                                \
	{                                                         \
		name, 0, 0, G_OPTION_ARG_NONE, target, help, NULL \
	}

static bool read_words(struct options *options, struct words *words, char **argv, GError **error)
{
	const GOptionEntry entries[] = {
		FLAG("jobs", "FILE", &options->jobs,
	             "A job file; jobs also take arrival, work and rounds"),
		FLAG("shapes", "FILE", &options->shapes,
	             "Draw the jobs from this CSV of shapes instead"),
		FLAG("workload", "NAME", &options->workload,
	             "With --shapes: those of this workload"),
		FLAG("count", "N", &words->count, "With --shapes: how many jobs (50)"),
		FLAG("untold", "P", &words->untold,
	             "With --shapes: the share that give no total_round (0)"),
		FLAG("scale", "X", &words->scale,
	             "Shrink the day, and drawn jobs' rounds and gaps (1)"),
		FLAG("devices", "FILE", &options->devices,
	             "A CSV file of devices (a synthetic fleet)"),
		FLAG("rate", "N", &words->rate, "Arrivals a second, over day and night"),
		FLAG("stay", "TIME", &words->stay, "How long each device keeps checking in (0)"),
		FLAG("trace", "FILE", &options->trace, "Replay these arrivals instead"),
		FLAG("dropout", "P", &words->dropout,
	             "Chance that a device vanishes with its task (0)"),
		{"policies", 0, 0, G_OPTION_ARG_FILENAME_ARRAY, &words->policies,
	         "A stack, such as irs:scope=round,gang; repeat to compare", "STACK"},
		FLAG("mode", "MODE", &words->mode, "online or offline (the configuration's)"),
		FLAG("config", "FILE", &words->config, "musterd's configuration (the defaults)"),
		FLAG("seed", "N", &words->seed, "Sets every random choice (0)"),
		FLAG("threads", "N", &words->threads, "Stacks to run at once (one for each CPU)"),
		SWITCH("every-tick", &words->every_tick,
	               "Tick as often as the server, however slow"),
		SWITCH("json", &words->json, "Print the results as JSON"),
		SWITCH("version", &words->version, "Print the version and exit"),
		G_OPTION_ENTRY_NULL,
	};
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_auto(GStrv) rest = g_strdupv(argv);
	g_autoptr(GError) misuse = NULL;

	g_option_context_set_summary(
		context,
		"Runs muster's own scheduler in virtual time, and compares policy stacks.\n\n"
		"  muster-sim --jobs jobs.yaml --rate 4 --policies fifo --policies thrift");
	g_option_context_add_main_entries(context, entries, NULL);
	if (!g_option_context_parse_strv(context, &rest, &misuse))
		return refuse(error, PROBLEM_INVALID, "%s; see muster-sim --help", misuse->message);
	if (rest[1] != NULL)
		return refuse_text(error, rest[1], "is no flag; see muster-sim --help");
	if (words->version) {
		puts("muster-sim " MUSTER_VERSION);
		exit(EXIT_SUCCESS);
	}
	return true;
}

static void words_clear(struct words *words)
{
	char *texts[] = {words->config, words->mode,   words->seed, words->threads, words->count,
	                 words->scale,  words->untold, words->rate, words->stay,    words->dropout};

	for (size_t i = 0; i < G_N_ELEMENTS(texts); i++)
		g_free(texts[i]);
	g_strfreev(words->policies);
}

static bool blame(const char *flag, GError **error)
{
	g_prefix_error(error, "%s: ", flag);
	return false;
}

/* Each of these leaves the value as it is if the flag was not given. */
static bool read_number(const char *flag, const char *text, double least, double most,
                        double *number, GError **error)
{
	if (text == NULL)
		return true;
	if (!number_parse(text, number, error))
		return blame(flag, error);
	if (*number < least || *number > most)
		return refuse(error, PROBLEM_INVALID, "%s: %s is not from %g to %g", flag, text,
		              least, most);
	return true;
}

static bool read_whole(const char *flag, const char *text, uint64_t least, uint64_t most,
                       uint64_t *number, GError **error)
{
	if (text == NULL || g_ascii_string_to_unsigned(text, 10, least, most, number, NULL))
		return true;
	refuse_text(error, text,
	            "is no whole number from %" G_GUINT64_FORMAT " to %" G_GUINT64_FORMAT, least,
	            most);
	return blame(flag, error);
}

static bool read_values(struct options *options, const struct words *words, GError **error)
{
	uint64_t count = 50;
	uint64_t threads = g_get_num_processors();

	if (words->stay != NULL && !duration_parse(words->stay, &options->stay, error))
		return blame("--stay", error);
	if (!read_whole("--seed", words->seed, 0, UINT64_MAX, &options->seed, error) ||
	    !read_whole("--count", words->count, 1, JOBS_MAX, &count, error) ||
	    !read_whole("--threads", words->threads, 1, 1024, &threads, error))
		return false;
	options->count = count;
	options->threads = threads;
	options->json = words->json;
	options->every_tick = words->every_tick;
	return read_number("--scale", words->scale, 1e-4, 100, &options->scale, error) &&
	       read_number("--untold", words->untold, 0, 1, &options->untold, error) &&
	       read_number("--rate", words->rate, 1e-6, 1e7, &options->rate, error) &&
	       read_number("--dropout", words->dropout, 0, 0.99, &options->dropout, error);
}

static bool check_together(const struct options *options, const struct words *words, GError **error)
{
	const char *fault = NULL;

	if ((options->jobs == NULL) == (options->shapes == NULL))
		fault = "give the jobs, by either --jobs FILE or --shapes FILE --workload NAME";
	else if (options->shapes != NULL && options->workload == NULL)
		fault = "--shapes needs --workload NAME";
	else if (options->shapes == NULL &&
	         (options->workload != NULL || words->count != NULL || words->untold != NULL))
		fault = "--workload, --count and --untold need --shapes";
	else if ((options->trace == NULL) == (words->rate == NULL))
		fault = "give the fleet, by either --rate N or --trace FILE";
	else if (options->trace != NULL && (options->devices != NULL || words->stay != NULL))
		fault = "a trace has its own devices and stays; leave out --devices and --stay";
	return fault == NULL || refuse(error, PROBLEM_INVALID, "%s", fault);
}

static bool read_settings(struct options *options, const struct words *words, GError **error)
{
	static const char *const modes[] = {
		[MODE_ONLINE] = "online", [MODE_OFFLINE] = "offline", NULL};

	if (!config_load(&options->config, words->config, error))
		return false;
	if (words->mode == NULL)
		return true;
	for (enum mode mode = MODE_ONLINE; mode <= MODE_OFFLINE; mode++) {
		if (g_ascii_strcasecmp(words->mode, modes[mode]) == 0) {
			options->config.settings.mode = mode;
			return true;
		}
	}
	return refuse_unknown(error, "mode", words->mode, modes);
}

static void add_stack(struct options *options, json_t *policies)
{
	struct stack_choice choice = {stack_to_text(policies), policies};

	g_ptr_array_add(options->stacks, g_memdup2(&choice, sizeof(choice)));
}

static bool read_stacks(struct options *options, char **texts, GError **error)
{
	if (texts == NULL)
		add_stack(options, json_deep_copy(options->config.settings.policies));
	for (; texts != NULL && *texts != NULL; texts++) {
		json_t *policies = stack_from_text(*texts, error);

		if (policies == NULL)
			return blame("--policies", error);
		add_stack(options, policies);
	}
	return true;
}

static void stack_choice_free(void *item)
{
	struct stack_choice *choice = item;

	g_free(choice->text);
	json_decref(choice->policies);
	g_free(choice);
}

bool options_parse(struct options *options, char **argv, GError **error)
{
	struct words words = {0};

	*options = (struct options){.stacks = g_ptr_array_new_with_free_func(stack_choice_free),
	                            .scale = 1};

	bool good = read_words(options, &words, argv, error) &&
	            read_values(options, &words, error) && check_together(options, &words, error) &&
	            read_settings(options, &words, error) &&
	            read_stacks(options, words.policies, error);

	words_clear(&words);
	return good;
}

void options_clear(struct options *options)
{
	if (options->config.state != NULL)
		config_clear(&options->config);
	g_ptr_array_unref(options->stacks);
	g_free(options->jobs);
	g_free(options->shapes);
	g_free(options->workload);
	g_free(options->trace);
	g_free(options->devices);
}
