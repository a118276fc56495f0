/* Completes the user's EAL arguments with defaults, and starts DPDK with them. */
#include "dataplane/io/dpdk/eal.h"

#include <glob.h>
#include <pthread.h>
#include <rte_dev.h>
#include <rte_devargs.h>
#include <rte_eal.h>
#include <rte_errno.h>
#include <rte_kvargs.h>
#include <rte_log.h>
#include <stdio.h>
#include <unistd.h>

/* Each queue's share of the packet buffers. */
#define QUEUE_MEGABYTES 16

/* How the value of a bond's --vdev starts, as a regular expression. */
#define BOND "^(net_bonding|eth_bond)"

/* Whether any argument starts with any of the prefixes. Both lists end with NULL. */
static bool mentions(char *const *arguments, const char *const *prefixes)
{
	for (; *arguments != NULL; arguments++)
		for (const char *const *prefix = prefixes; *prefix != NULL; prefix++)
			if (g_str_has_prefix(*arguments, *prefix))
				return true;
	return false;
}

#define MENTIONS(arguments, ...) mentions(arguments, (const char *const[]){__VA_ARGS__, NULL})

/* /proc/meminfo counts only those of the default size. */
uint64_t eal_hugepages(const char *which)
{
	g_autofree char *pattern = g_strdup_printf("/sys/kernel/mm/hugepages/*/%s_hugepages",
	                                           strcmp(which, "Free") == 0 ? "free" : "nr");
	glob_t sizes = {0};
	uint64_t count = 0;

	glob(pattern, 0, NULL, &sizes);
	for (size_t i = 0; i < sizes.gl_pathc; i++) {
		g_autofree char *text = NULL;

		if (g_file_get_contents(sizes.gl_pathv[i], &text, NULL, NULL))
			count += g_ascii_strtoull(text, NULL, 10);
	}
	globfree(&sizes);
	return count;
}

GStrv eal_cards_in(const char *vdev)
{
	g_autoptr(GRegex) card = g_regex_new(
		",(?:slave=|member=|dev\\()((?:[[:xdigit:]]+:){1,2}[[:xdigit:]]+\\.[0-7])", 0, 0,
		NULL);
	g_autoptr(GStrvBuilder) cards = g_strv_builder_new();
	g_autoptr(GMatchInfo) found = NULL;

	for (g_regex_match(card, vdev, 0, &found); g_match_info_matches(found);
	     g_match_info_next(found, NULL)) {
		g_autofree char *address = g_match_info_fetch(found, 1);

		g_strv_builder_add(cards, address);
	}
	return g_strv_builder_end(cards);
}

/* Returns the value if the argument is a --vdev, in either of its forms. */
static const char *vdev_at(char *const *argument)
{
	if (g_str_has_prefix(*argument, "--vdev="))
		return *argument + strlen("--vdev=");
	return strcmp(*argument, "--vdev") == 0 ? argument[1] : NULL;
}

static bool matches(const char *vdev, const char *pattern)
{
	return vdev != NULL && g_regex_match_simple(pattern, vdev, 0, 0);
}

/* Whoever names a virtual port does not want cards taken over, but for those that it is made of. */
static void add_card_defaults(GStrvBuilder *builder, char *const *given)
{
	g_autoptr(GPtrArray) members = g_ptr_array_new_with_free_func(g_free);
	bool probes_later = false;

	if (!MENTIONS(given, "--vdev") ||
	    MENTIONS(given, "-a", "--allow", "-b", "--block", "--no-pci"))
		return;
	for (char *const *argument = given; *argument != NULL; argument++) {
		const char *vdev = vdev_at(argument);
		g_auto(GStrv) cards = eal_cards_in(vdev != NULL ? vdev : "");

		/* A member that is given by its port's number could be any card. */
		if (matches(vdev, BOND ".*,(slave|member)=[0-9]+(,|$)"))
			return;
		if (matches(vdev, BOND))
			for (char **card = cards; *card != NULL; card++)
				g_ptr_array_add(members, g_strdup(*card));
		else if (*cards != NULL || matches(vdev, "^net_vdev_netvsc|,(exec|fd)\\("))
			probes_later = true;
	}
	for (unsigned i = 0; i < members->len; i++)
		g_strv_builder_add_many(builder, "-a", members->pdata[i], NULL);
	/* failsafe probes its own cards, with their arguments. Allowing only the host bridge, which
	 * no driver takes, keeps the bus for that and leaves every other card alone. */
	if (members->len == 0 && probes_later)
		g_strv_builder_add_many(builder, "-a", "0000:00:00.0", NULL);
	else if (members->len == 0)
		g_strv_builder_add(builder, "--no-pci");
}

/* Such a bond sends its LACP frames only along with others, so an idle one would lose its link. */
static bool check_bonds(char *const *given, GError **error)
{
	for (; *given != NULL; given++) {
		if (matches(vdev_at(given), BOND ".*,mode=4(,|$)")) {
			g_set_error(error, PORT_ERROR, ENOTSUP,
			            "a DPDK bond in mode 4 (LACP) is not supported; use mode=1 or "
			            "mode=2, or the kernel's bond with dataplane.interface");
			return false;
		}
	}
	return true;
}

/*
 * The pollers are threads of our own, so EAL gets one lcore, which spans their CPUs. It keeps its
 * helper threads off the CPUs of its lcores wherever there are others.
 */
static char *core_list(const struct eal_options *options, const cpu_set_t *allowed)
{
	GString *list = g_string_new("--lcores=0@(");

	for (unsigned i = 0; i < options->cpu_count; i++)
		g_string_append_printf(list, "%u,", options->cpus[i]);
	for (unsigned cpu = 0; options->cpu_count == 0 && cpu < RTE_MAX_LCORE; cpu++)
		if (CPU_ISSET(cpu, allowed))
			g_string_append_printf(list, "%u,", cpu);
	list->str[list->len - 1] = ')';
	return g_string_free(list, false);
}

static void add_memory_defaults(GStrvBuilder *builder, char *const *given, unsigned queues)
{
	bool huge = !MENTIONS(given, "--no-huge") &&
	            (MENTIONS(given, "--huge", "--socket-mem") || eal_hugepages("Free") > 0);
	g_autofree char *size =
		g_strdup_printf("-m%u", EAL_BASE_MEGABYTES + QUEUE_MEGABYTES * queues);

	if (!huge && !MENTIONS(given, "--no-huge")) {
		g_debug("no hugepages are free, so DPDK runs on ordinary memory");
		g_strv_builder_add(builder, "--no-huge");
	}
	if (!huge && !MENTIONS(given, "-m"))
		g_strv_builder_add(builder, size);
	/* Either way no file is left behind, and several processes can run side by side. */
	if (!MENTIONS(given, "--in-memory", "--no-shconf", "--file-prefix", "--huge",
	              "--legacy-mem"))
		g_strv_builder_add(builder, huge ? "--in-memory" : "--no-shconf");
}

static GStrv complete_arguments(char *const *given, const struct eal_options *options,
                                const cpu_set_t *allowed)
{
	g_autoptr(GStrvBuilder) builder = g_strv_builder_new();
	g_autofree char *cores = core_list(options, allowed);

	g_strv_builder_add(builder, program_invocation_short_name);
	if (!MENTIONS(given, "--log-level"))
		g_strv_builder_add(builder, "--log-level=*:warning");
	if (!MENTIONS(given, "-l", "-c", "--lcores"))
		g_strv_builder_add(builder, cores);
	if (!MENTIONS(given, "--telemetry", "--no-telemetry"))
		g_strv_builder_add(builder, "--no-telemetry");
	add_card_defaults(builder, given);
	add_memory_defaults(builder, given, options->queues);
	g_strv_builder_addv(builder, (const char **)given);
	return g_strv_builder_end(builder);
}

bool eal_split_arguments(const char *text, GStrv *arguments, GError **error)
{
	if (text == NULL || text[strspn(text, " \t\n")] == '\0') {
		*arguments = g_new0(char *, 1);
		return true;
	}
	if (g_shell_parse_argv(text, NULL, arguments, error))
		return true;
	g_prefix_error(error, "cannot split the EAL arguments: ");
	return false;
}

/* Drivers report as an error that they can't serve secondary processes, which muster never has. */
static ssize_t write_log(G_GNUC_UNUSED void *cookie, const char *text, size_t size)
{
	if (g_strstr_len(text, (gssize)size, "Failed to register mp action callback") == NULL)
		fwrite(text, 1, size, stderr);
	return (ssize_t)size;
}

bool eal_start(const struct eal_options *options, GError **error)
{
	g_auto(GStrv) given = NULL;
	cpu_set_t allowed;

	if (!eal_split_arguments(options->arguments, &given, error) || !check_bonds(given, error))
		return false;
	rte_openlog_stream(fopencookie(NULL, "w", (cookie_io_functions_t){.write = write_log}));
	pthread_getaffinity_np(pthread_self(), sizeof(allowed), &allowed);

	g_auto(GStrv) arguments = complete_arguments(given, options, &allowed);
	int count = (int)g_strv_length(arguments);
	/* EAL overwrites elements of the list that it is given. */
	g_autofree char **scratch = g_memdup2(arguments, (count + 1) * sizeof(*arguments));
	int used = rte_eal_init(count, scratch);

	/* EAL pins its caller, and every thread started later would inherit that. */
	pthread_setaffinity_np(pthread_self(), sizeof(allowed), &allowed);
	if (used >= 0 && used + 1 < count) {
		g_set_error(error, PORT_ERROR, EINVAL, "\"%s\" is not an EAL argument",
		            scratch[used + 1]);
		return false;
	}
	if (used < 0) {
		g_autofree char *line = g_strjoinv(" ", arguments + 1);

		g_set_error(error, PORT_ERROR, rte_errno,
		            "DPDK did not start (%s) with the EAL arguments: %s\n"
		            "Its messages above say more. If it lacks hugepages, reserve some with "
		            "`dpdk-hugepages.py --setup 1G`, or add --no-huge.",
		            rte_strerror(rte_errno), line);
	}
	return used >= 0;
}

char *eal_device_argument(const struct rte_device *device, const char *key)
{
	const struct rte_devargs *given = rte_dev_devargs(device);
	struct rte_kvargs *arguments =
		given != NULL && given->args != NULL ? rte_kvargs_parse(given->args, NULL) : NULL;
	char *value = g_strdup(rte_kvargs_get(arguments, key));

	rte_kvargs_free(arguments);
	return value;
}
