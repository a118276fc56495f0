/* Reads and checks the flags of both modes. */
#include "tools/gen/options.h"

#include <netinet/ether.h>
#include <sched.h>

#include "dataplane/wire/message.h"
#include "sched/spec/number.h"
#include "tools/formats/address.h"
#include "tools/formats/duration.h"
#include "tools/formats/key_file.h"

#define DEFAULT_SERVER "127.0.0.1:7420"

static bool parse_whole(const char *text, uint64_t least, uint64_t most, uint64_t *value,
                        GError **error)
{
	return g_ascii_string_to_unsigned(text, 10, least, most, value, NULL) ||
	       refuse(error, PROBLEM_INVALID, "\"%s\" is not a whole number from %lu to %lu", text,
	              least, most);
}

static bool parse_probability(const char *text, double *value, GError **error)
{
	return number_parse(text, value, error) &&
	       ((*value >= 0 && *value <= 1) ||
	        refuse(error, PROBLEM_INVALID, "%s is not a probability from 0 to 1", text));
}

static bool parse_rate(const char *text, double *rate, GError **error)
{
	return number_parse(text, rate, error) &&
	       ((*rate > 0 && *rate <= 1e9) ||
	        refuse(error, PROBLEM_INVALID, "%s is not above 0 and at most 1e9", text));
}

static bool parse_server(const char *text, struct sockaddr_storage *server, GError **error)
{
	return address_parse(text, server, error) &&
	       (address_port(server) != 0 || refuse(error, PROBLEM_INVALID, "the port can't be 0"));
}

static bool parse_source(const char *text, struct device_address *source, GError **error)
{
	struct in_addr ipv4;

	if (inet_pton(AF_INET, text, &ipv4) == 1)
		*source = ip_from_ipv4(&ipv4);
	else if (inet_pton(AF_INET6, text, source->bytes) != 1)
		return refuse(error, PROBLEM_INVALID, "\"%s\" is not an IP address", text);
	return ip_is_unicast(source) ||
	       refuse(error, PROBLEM_INVALID, "%s is not the address of one host", text);
}

static bool parse_mac(const char *text, struct options *options, GError **error)
{
	struct ether_addr mac;

	if (ether_aton_r(text, &mac) == NULL)
		return refuse(error, PROBLEM_INVALID, "\"%s\" is not like 02:00:00:00:00:01", text);
	memcpy(options->server_mac.bytes, &mac, sizeof(mac));
	options->server_mac_given = true;
	return true;
}

static bool parse_whole_flag(struct options *options, const char *flag, const char *text,
                             GError **error)
{
	uint64_t value = 0;
	bool good;

	if (g_str_equal(flag, "--count"))
		return parse_whole(text, 1, UINT32_MAX - 1, &options->count, error);
	if (g_str_equal(flag, "--seed"))
		return parse_whole(text, 0, UINT64_MAX, &options->seed, error);
	if (g_str_equal(flag, "--cpu")) {
		good = parse_whole(text, 0, CPU_SETSIZE - 1, &value, error);
		options->cpu = (int)value;
	} else if (g_str_equal(flag, "--queues")) {
		good = parse_whole(text, 1, QUEUES_MAX, &value, error);
		options->queues = value;
	} else {
		good = parse_whole(text, WIRE_REQUEST_MIN, WIRE_PAYLOAD_MAX, &value, error);
		options->size = value;
	}
	return good;
}

static bool parse_flag(struct options *options, const char *flag, const char *text, GError **error)
{
	if (g_str_equal(flag, "--server"))
		return parse_server(text, &options->server, error);
	if (g_str_equal(flag, "--duration"))
		return duration_parse(text, &options->duration_ms, error);
	if (g_str_equal(flag, "--work"))
		return duration_parse(text, &options->work_ms, error);
	if (g_str_equal(flag, "--rate"))
		return parse_rate(text, &options->rate, error);
	if (g_str_equal(flag, "--dropout"))
		return parse_probability(text, &options->dropout, error);
	if (g_str_equal(flag, "--loss"))
		return parse_probability(text, &options->loss, error);
	if (g_str_equal(flag, "--duplicate"))
		return parse_probability(text, &options->duplicate, error);
	if (g_str_equal(flag, "--source"))
		return parse_source(text, &options->source, error);
	if (g_str_equal(flag, "--server-mac"))
		return parse_mac(text, options, error);
	if (g_str_equal(flag, "--fleet-key"))
		return key_file_read(text, &options->fleet_key, error);
	return parse_whole_flag(options, flag, text, error);
}

static gboolean take_flag(const char *flag, const char *text, void *data, GError **error)
{
	bool good = parse_flag(data, flag, text, error);

	if (!good)
		g_prefix_error(error, "%s: ", flag);
	return good;
}

#define PARSED(name, value, help)                                         \
	{                                                                 \
		name, 0, 0, G_OPTION_ARG_CALLBACK, take_flag, help, value \
	}
#define TEXT(name, value, target, help)                                \
	{                                                              \
		name, 0, 0, G_OPTION_ARG_FILENAME, target, help, value \
	}
#define SWITCH(name, target, help)                                \
	{                                                         \
		name, 0, 0, G_OPTION_ARG_NONE, target, help, NULL \
	}

struct switches {
	gboolean json;
	gboolean echo;
};

static GOptionGroup *describe_flags(struct options *options, struct switches *switches)
{
	const GOptionEntry common[] = {
		PARSED("server", "HOST:PORT",
	               "Where to send (MUSTER_SERVER, or " DEFAULT_SERVER ")"),
		TEXT("devices", "FILE", &options->devices,
	             "A CSV file of devices (a synthetic fleet)"),
		PARSED("count", "N", "Distinct devices (100000)"),
		PARSED("duration", "TIME", "How long to run (flood: 10s; fleet: until stopped)"),
		PARSED("seed", "N", "Sets the devices' ids and every random choice (0)"),
		PARSED("fleet-key", "FILE", "Give each device its key under this one (no keys)"),
		PARSED("cpu", "N", "Run on this CPU"),
		PARSED("queues", "N", "Sockets or DPDK queues, to reach several workers (1)"),
		TEXT("eal", "ARGS", &options->eal, "Send through the DPDK port that these name"),
		PARSED("source", "IP", "With --eal: our address (the one next to the server's)"),
		PARSED("server-mac", "MAC", "With --eal: the next hop (asked for on the link)"),
		SWITCH("json", &switches->json, "Print the results as JSON"),
		G_OPTION_ENTRY_NULL,
	};
	const GOptionEntry flood[] = {
		PARSED("rate", "N", "Check-ins a second (as fast as they are answered)"),
		PARSED("size", "BYTES", "Pad each check-in to this size"),
		SWITCH("echo", &switches->echo, "Expect each check-in back unchanged"),
		G_OPTION_ENTRY_NULL,
	};
	const GOptionEntry fleet[] = {
		PARSED("work", "TIME", "How long a task takes the median device (100ms)"),
		PARSED("dropout", "P", "Chance that a device vanishes with its task (0)"),
		PARSED("loss", "P", "Chance that a datagram is lost, in each direction (0)"),
		PARSED("duplicate", "P",
	               "Chance that a datagram comes twice, in each direction (0)"),
		TEXT("log", "FILE", &options->log,
	             "Write a JSON line for each assignment and report"),
		G_OPTION_ENTRY_NULL,
	};
	GOptionGroup *group = g_option_group_new(NULL, NULL, NULL, options, NULL);

	g_option_group_add_entries(group, common);
	g_option_group_add_entries(group, options->mode == MODE_FLOOD ? flood : fleet);
	return group;
}

static bool settle_server(struct options *options, GError **error)
{
	const char *inherited = g_getenv("MUSTER_SERVER");

	if (options->server.ss_family != AF_UNSPEC ||
	    parse_server(inherited != NULL ? inherited : DEFAULT_SERVER, &options->server, error))
		return true;
	g_prefix_error(error, "MUSTER_SERVER: ");
	return false;
}

static bool settle_source(struct options *options, GError **error)
{
	struct device_address server = endpoint_from_socket(&options->server).address;
	bool given = !ip_is_unspecified(&options->source);

	if (options->eal == NULL && (given || options->server_mac_given))
		return refuse(error, PROBLEM_INVALID, "--source and --server-mac need --eal");
	if (!given) {
		options->source = server;
		options->source.bytes[15] += server.bytes[15] < 254 ? 1 : -1;
	}
	return ip_is_ipv4(&options->source) == ip_is_ipv4(&server) ||
	       refuse(error, PROBLEM_INVALID,
	              "--source and --server must both be IPv4 or both IPv6");
}

bool options_parse(struct options *options, enum mode mode, char **argv, GError **error)
{
	g_autoptr(GOptionContext) context = g_option_context_new(NULL);
	g_auto(GStrv) words = g_strdupv(argv);
	struct switches switches = {0};

	*options = (struct options){
		.mode = mode,
		.count = 100000,
		.duration_ms = mode == MODE_FLOOD ? 10000 : UNTIL_STOPPED,
		.cpu = ANY_CPU,
		.queues = 1,
		.work_ms = 100,
	};
	g_set_prgname(mode == MODE_FLOOD ? "muster-gen flood" : "muster-gen fleet");
	g_option_context_set_summary(context, "Defaults are in brackets.");
	g_option_context_set_main_group(context, describe_flags(options, &switches));
	if (!g_option_context_parse_strv(context, &words, error))
		return false;
	if (words[1] != NULL)
		return refuse(error, PROBLEM_INVALID, "unexpected argument \"%s\"", words[1]);
	options->json = switches.json;
	options->echo = switches.echo;
	return settle_server(options, error) && settle_source(options, error);
}

void options_clear(struct options *options)
{
	g_free(options->devices);
	g_free(options->eal);
	g_free(options->log);
}

void refuse_silence(const struct options *options, GError **error)
{
	char text[ADDRESS_TEXT_SIZE];

	refuse(error, PROBLEM_FAILED, "no answer from %s; check that a server listens there%s",
	       address_format(&options->server, text),
	       options->eal == NULL
	               ? ""
	               : ", that --eal names its link, and on memif that --queues is no "
	                 "more than its workers");
}
