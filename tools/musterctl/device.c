#include "tools/musterctl/device.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>

#include "tools/musterctl/device_output.h"
#include "tools/musterctl/device_query.h"

#define EXIT_USAGE 2

static void run(const struct device_options *options, GError **error)
{
	json_t *reply = options->verb == VERB_JOIN ? device_join(options, error)
	                                           : device_query(options, error);

	if (reply != NULL)
		print_description(reply, options->flags.json);
	json_decref(reply);
	if (fflush(stdout) != 0 && *error == NULL)
		refuse(error, PROBLEM_FAILED, "cannot print the reply: %s", g_strerror(errno));
}

int device_main(int argc, char **argv)
{
	g_autoptr(GError) error = NULL;
	struct device_options options;

	if (argc > 1 && (strcmp(argv[1], "--help") == 0 || strcmp(argv[1], "-h") == 0)) {
		device_print_usage();
		return EXIT_SUCCESS;
	}
	if (device_options_parse(&options, argc - 1, argv + 1, &error))
		run(&options, &error);
	device_options_clear(&options);
	if (error == NULL)
		return EXIT_SUCCESS;
	fprintf(stderr, "musterctl: %s\n", error->message);
	return g_error_matches(error, PROBLEM, PROBLEM_INVALID) ? EXIT_USAGE : EXIT_FAILURE;
}
