/* muster-gen: load for a muster server. */
#include <locale.h>
#include <sched.h>
#include <stdio.h>
#include <sys/prctl.h>

#include "shm/base/clock.h"
#include "tools/gen/modes.h"
#include "tools/gen/results.h"
#include "tools/gen/run.h"

#define EXIT_USAGE 2

static const char usage[] =
	"Usage: muster-gen MODE [OPTION...]\n"
	"\n"
	"Modes:\n"
	"  flood   Sends check-ins, and measures the rate and latency of the answers\n"
	"  fleet   Emulates whole devices, which check in, accept, work and report\n"
	"\n"
	"`muster-gen MODE --help` lists a mode's options. Ctrl-C ends a run with its results.\n";

static bool pin(uint64_t cpu, GError **error)
{
	cpu_set_t cpus;

	if (cpu == ANY_CPU)
		return true;
	CPU_ZERO(&cpus);
	CPU_SET(cpu, &cpus);
	return sched_setaffinity(0, sizeof(cpus), &cpus) == 0 ||
	       refuse(error, PROBLEM_INVALID, "--cpu: this process can't run on CPU %lu", cpu);
}

static void log_plainly(G_GNUC_UNUSED const char *domain, G_GNUC_UNUSED GLogLevelFlags level,
                        const char *message, G_GNUC_UNUSED void *context)
{
	fprintf(stderr, "muster-gen: %s\n", message);
}

/* Returns the exit status. */
static int generate(const struct options *options, const struct fleet_file *fleet, GError **error)
{
	struct transport *transport = options->eal != NULL ? dpdk_transport_open(options, error)
	                                                   : socket_transport_open(options, error);

	if (transport == NULL)
		return EXIT_FAILURE;

	json_t *results = options->mode == GEN_FLOOD
	                          ? flood_run(options, fleet, transport, error)
	                          : emulation_run(options, fleet, transport, error);

	/* Which columns of the devices file are used, and so its faults, show only during the run.
	 */
	bool is_input_bad = g_error_matches(*error, PROBLEM, PROBLEM_INVALID);

	if (results != NULL && !is_input_bad)
		results_print(results, options->json);
	json_decref(results);
	transport->close(transport);
	if (is_input_bad)
		return EXIT_USAGE;
	return *error == NULL ? EXIT_SUCCESS : EXIT_FAILURE;
}

static int run_mode(enum gen_mode mode, char **argv)
{
	g_autoptr(GError) error = NULL;
	struct options options;
	bool understood = options_parse(&options, mode, argv, &error) && pin(options.cpu, &error);
	struct fleet_file *fleet = understood ? fleet_file_load(options.devices, &error) : NULL;
	int status = EXIT_USAGE;

	if (fleet != NULL) {
		status = generate(&options, fleet, &error);
		fleet_file_free(fleet);
	}
	if (error != NULL)
		fprintf(stderr, "muster-gen: %s\n", error->message);
	options_clear(&options);
	return status;
}

int main(int argc, char **argv)
{
	const char *first = argc > 1 ? argv[1] : "";

	setlocale(LC_CTYPE, "");
	g_log_set_default_handler(log_plainly, NULL);
	run_catch_signals();
	/* By default the kernel may stretch a sleep by 50 us, which would show as latency. */
	prctl(PR_SET_TIMERSLACK, NS_PER_US);
	if (g_strv_contains((const char *const *)argv, "--version")) {
		puts("muster-gen " MUSTER_VERSION);
		return EXIT_SUCCESS;
	}
	if (g_str_equal(first, "flood") || g_str_equal(first, "fleet"))
		return run_mode(g_str_equal(first, "flood") ? GEN_FLOOD : GEN_FLEET, argv + 1);
	if (g_str_equal(first, "--help") || g_str_equal(first, "-h")) {
		fputs(usage, stdout);
		return EXIT_SUCCESS;
	}
	if (argc > 1)
		fprintf(stderr, "muster-gen: \"%s\" is not a mode\n\n", first);
	fputs(usage, stderr);
	return EXIT_USAGE;
}
