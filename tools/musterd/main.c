/* musterd's command line. */
#include <errno.h>
#include <stdio.h>
#include <sys/resource.h>

#include "sched/spec/duration.h"
#include "tools/musterd/daemon.h"
#include "tools/musterd/move_to.h"
#include "tools/service/background.h"
#include "tools/service/log.h"

#define EXIT_USAGE 2
#define TAKEOVER_TIMEOUT "1m"

struct arguments {
	char *config;
	char *move_to;
	char *from;
	char *timeout;
	gboolean replace;
	gboolean check;
	gboolean takeover;
	gboolean detach;
	gboolean version;
};

static bool parse_arguments(struct arguments *arguments, int count, char **words, GError **error)
{
	g_auto(GStrv) configs = NULL;
	const GOptionEntry entries[] = {
		{"config", 'c', 0, G_OPTION_ARG_FILENAME_ARRAY, &configs,
	         "Read the settings from FILE; without one, the defaults hold", "FILE"},
		{"check", 0, 0, G_OPTION_ARG_NONE, &arguments->check,
	         "Check the settings against the stored state, print them and exit", NULL},
		{"move-to", 0, 0, G_OPTION_ARG_STRING, &arguments->move_to,
	         "Move the state to a stopped cluster's etcd, or back to sqlite, and exit",
	         "STORE"},
		{"from", 0, 0, G_OPTION_ARG_FILENAME, &arguments->from,
	         "With --move-to etcd: restore this backup, and leave the file as it is", "FILE"},
		{"replace", 0, 0, G_OPTION_ARG_NONE, &arguments->replace,
	         "With --move-to etcd: discard the state that the cluster has", NULL},
		{"takeover", 0, 0, G_OPTION_ARG_NONE, &arguments->takeover,
	         "Replace the server that runs on the same state, or else just start", NULL},
		{"timeout", 0, 0, G_OPTION_ARG_STRING, &arguments->timeout,
	         "Give up a takeover that is not ready after TIME (" TAKEOVER_TIMEOUT ")", "TIME"},
		{"detach", 0, 0, G_OPTION_ARG_NONE, &arguments->detach,
	         "Return once the takeover is done, and serve in the background", NULL},
		{"version", 0, 0, G_OPTION_ARG_NONE, &arguments->version,
	         "Print the version and exit", NULL},
		{0},
	};
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_autoptr(GError) misuse = NULL;

	g_option_context_set_summary(context, "Answers devices' check-ins, and decides which job "
	                                      "gets which device.");
	g_option_context_set_description(
		context, "By default devices reach it at 127.0.0.1:7420 (UDP), the API is at\n"
			 "127.0.0.1:7421 (HTTP), and its state is in the folder muster-state.\n"
			 "SIGHUP reloads the file. SIGTERM and SIGINT stop it cleanly.\n");
	g_option_context_add_main_entries(context, entries, NULL);
	if (!g_option_context_parse(context, &count, &words, &misuse))
		return refuse(error, PROBLEM_INVALID, "%s; see musterd --help", misuse->message);
	if (count > 1)
		return refuse(error, PROBLEM_INVALID,
		              "unexpected argument \"%s\"; give a file of settings as -c FILE",
		              words[1]);

	guint given = configs != NULL ? g_strv_length(configs) : 0;

	if (given > 1)
		g_warning("--config is given more than once; only the last counts");
	arguments->config = given > 0 ? g_strdup(configs[given - 1]) : NULL;
	return true;
}

static bool serve(const struct arguments *arguments, int *report, GError **error)
{
	struct start_options start = {.takes_over = arguments->takeover, .report = report};

	if (!duration_parse(arguments->timeout ?: TAKEOVER_TIMEOUT, &start.timeout_ms, error)) {
		g_prefix_error(error, "--timeout: ");
		return false;
	}
	if (start.timeout_ms == 0)
		return refuse(error, PROBLEM_INVALID, "--timeout must be more than 0");
	if (arguments->detach && (*report = background_enter(error)) < 0)
		return false;
	return daemon_serve(arguments->config, &start, error);
}

static bool run(const struct arguments *arguments, int *report, GError **error)
{
	if (arguments->version) {
		puts("musterd " MUSTER_VERSION);
		return true;
	}
	if (arguments->move_to != NULL && arguments->check)
		return refuse(error, PROBLEM_INVALID, "give --check or --move-to, not both");
	if (arguments->takeover && (arguments->move_to != NULL || arguments->check))
		return refuse(error, PROBLEM_INVALID, "give --takeover or %s, not both",
		              arguments->check ? "--check" : "--move-to");
	if (!arguments->takeover && (arguments->detach || arguments->timeout != NULL))
		return refuse(error, PROBLEM_INVALID, "%s needs --takeover",
		              arguments->detach ? "--detach" : "--timeout");
	if (arguments->move_to != NULL || arguments->from != NULL || arguments->replace)
		return move_to(arguments->config, arguments->move_to, arguments->from,
		               arguments->replace, error);
	if (!arguments->check)
		return serve(arguments, report, error);

	g_autofree char *settings = NULL;

	if (!daemon_check(arguments->config, &settings, error))
		return false;
	printf("%s%s: ok\n", settings,
	       arguments->config != NULL ? arguments->config : "the defaults");
	return true;
}

/* Whatever part lacked memory, the limit on addresses is a cause that its message cannot know. */
static void mention_address_limit(const GError *error)
{
	struct rlimit limit;

	if (strstr(error->message, g_strerror(ENOMEM)) != NULL &&
	    getrlimit(RLIMIT_AS, &limit) == 0 && limit.rlim_cur != RLIM_INFINITY)
		fprintf(stderr,
		        "musterd: its address space is limited to %llu MiB; raise `ulimit -v`, or "
		        "LimitAS under systemd\n",
		        (unsigned long long)limit.rlim_cur >> 20);
}

int main(int count, char **words)
{
	struct arguments arguments = {0};
	int report = -1;
	g_autoptr(GError) error = NULL;

	g_set_prgname("musterd");
	log_to_standard_error();

	bool succeeded = parse_arguments(&arguments, count, words, &error) &&
	                 run(&arguments, &report, &error);

	g_free(arguments.config);
	g_free(arguments.move_to);
	g_free(arguments.from);
	g_free(arguments.timeout);
	if (succeeded)
		return EXIT_SUCCESS;
	fprintf(stderr, "musterd: %s\n", error->message);
	mention_address_limit(error);

	int status = g_error_matches(error, PROBLEM, PROBLEM_INVALID) ? EXIT_USAGE : EXIT_FAILURE;

	background_report(&report, status);
	return status;
}
