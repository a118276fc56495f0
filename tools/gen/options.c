/* Reads and checks the flags of both modes. */
#include "tools/gen/options.h"

#include <netinet/ether.h>
#include <sched.h>
#include <sodium.h>

#include "dataplane/wire/message.h"
#include "sched/spec/number.h"
#include "tools/formats/address.h"
#include "tools/formats/flags.h"
#include "tools/formats/key_file.h"

#define DEFAULT_SERVER "127.0.0.1:7420"

static bool read_rate(const struct flag *flag, const char *text, GError **error)
{
	double *rate = flag->target;

	return number_parse(text, rate, error) &&
	       ((*rate > 0 && *rate <= 1e9) ||
	        refuse(error, PROBLEM_INVALID, "%s is not above 0 and at most 1e9", text));
}

static bool parse_server(const char *text, struct sockaddr_storage *server, GError **error)
{
	return address_parse(text, server, error) &&
	       (address_port(server) != 0 || refuse(error, PROBLEM_INVALID, "the port can't be 0"));
}

static bool read_server(const struct flag *flag, const char *text, GError **error)
{
	return parse_server(text, flag->target, error);
}

static bool read_source(const struct flag *flag, const char *text, GError **error)
{
	struct device_address *source = flag->target;
	struct in_addr ipv4;

	if (inet_pton(AF_INET, text, &ipv4) == 1)
		*source = ip_from_ipv4(&ipv4);
	else if (inet_pton(AF_INET6, text, source->bytes) != 1)
		return refuse(error, PROBLEM_INVALID, "\"%s\" is not an IP address", text);
	return ip_is_unicast(source) ||
	       refuse(error, PROBLEM_INVALID, "%s is not the address of one host", text);
}

static bool read_mac(const struct flag *flag, const char *text, GError **error)
{
	return ether_aton_r(text, flag->target) != NULL ||
	       refuse(error, PROBLEM_INVALID, "\"%s\" is not like 02:00:00:00:00:01", text);
}

static bool read_key(const struct flag *flag, const char *text, GError **error)
{
	return key_file_read(text, flag->target, error);
}

static bool read_flags(struct options *options, char **argv, GError **error)
{
	struct flag common[] = {
		{"server", "HOST:PORT", "Where to send (MUSTER_SERVER, or " DEFAULT_SERVER ")",
	         read_server, .target = &options->server},
		{"devices", "FILE", "A CSV file of devices (a synthetic fleet)", flag_text,
	         .target = &options->devices},
		{"count", "N", "Distinct devices (100000)", flag_whole, .target = &options->count,
	         1, UINT32_MAX - 1},
		{"duration", "TIME", "How long to run (flood: 10s; fleet: until stopped)",
	         flag_duration, .target = &options->duration_ms},
		{"seed", "N", "Sets the devices' ids and every random choice (0)", flag_whole,
	         .target = &options->seed},
		{"fleet-key", "FILE", "Give each device its key under this one (no keys)", read_key,
	         .target = &options->fleet_key},
		{"encrypt", NULL, "With --fleet-key: encrypt requests and replies", flag_switch,
	         .target = &options->encrypts},
		{"cpu", "N", "Run on this CPU", flag_whole, .target = &options->cpu, 0,
	         CPU_SETSIZE - 1},
		{"queues", "N", "Sockets or DPDK queues, to reach several workers (1)", flag_whole,
	         .target = &options->queues, 1, QUEUES_MAX},
		{"eal", "ARGS", "Send through the DPDK port that these name", flag_text,
	         .target = &options->eal},
		{"source", "IP", "With --eal: our address (the one next to the server's)",
	         read_source, .target = &options->source},
		{"server-mac", "MAC", "With --eal: the next hop (asked for on the link)", read_mac,
	         .target = &options->server_mac},
		{"json", NULL, "Print the results as JSON", flag_switch, .target = &options->json},
		{0},
	};
	struct flag flood[] = {
		{"rate", "N", "Check-ins a second (as fast as they are answered)", read_rate,
	         .target = &options->rate},
		{"skip-pauses", NULL, "Count no time in which something else had our core",
	         flag_switch, .target = &options->skips_pauses},
		{"size", "BYTES", "Pad each check-in to this size", flag_whole,
	         .target = &options->size, WIRE_REQUEST_MIN, WIRE_PAYLOAD_MAX},
		{"echo", NULL, "Expect each check-in back unchanged", flag_switch,
	         .target = &options->echo},
		{0},
	};
	struct flag fleet[] = {
		{"work", "TIME", "How long a task takes the median device (100ms)", flag_duration,
	         .target = &options->work_ms},
		{"dropout", "P", "Chance that a device vanishes with its task (0)", flag_number,
	         .target = &options->dropout, 0, 1},
		{"failure", "P", "Chance that a device reports its task as failed (0)", flag_number,
	         .target = &options->failure, 0, 1},
		{"loss", "P", "Chance that a datagram is lost, in each direction (0)", flag_number,
	         .target = &options->loss, 0, 1},
		{"duplicate", "P", "Chance that a datagram comes twice, in each direction (0)",
	         flag_number, .target = &options->duplicate, 0, 1},
		{"log", "FILE", "Write a JSON line for each assignment and report", flag_text,
	         .target = &options->log},
		{0},
	};
	struct flag habits[HABIT_FLAGS];
	bool is_fleet = options->mode == GEN_FLEET;
	struct flag *const flags[] = {common, is_fleet ? fleet : flood, is_fleet ? habits : NULL,
	                              NULL};

	habits_init(&options->habits, habits);
	if (!flags_parse(flags, "Defaults are in brackets.", argv, error))
		return false;
	options->server_mac_given = flag_given(flags, "server-mac");
	if (options->habits.fleet > 0 && flag_given(flags, "count"))
		return refuse(error, PROBLEM_INVALID, "give either --count or --fleet");
	if (options->habits.fleet > 0)
		options->count = options->habits.fleet;
	return habits_settle(&options->habits, habits, options->count, error);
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

static bool settle_encryption(const struct options *options, GError **error)
{
	if (options->encrypts && options->fleet_key.number == 0)
		return refuse(error, PROBLEM_INVALID, "--encrypt needs --fleet-key");
	return !options->encrypts || sodium_init() >= 0 ||
	       refuse(error, PROBLEM_FAILED, "--encrypt: there is no source of randomness");
}

bool options_parse(struct options *options, enum gen_mode mode, char **argv, GError **error)
{
	*options = (struct options){
		.mode = mode,
		.count = 100000,
		.duration_ms = mode == GEN_FLOOD ? 10000 : UNTIL_STOPPED,
		.cpu = ANY_CPU,
		.queues = 1,
		.work_ms = 100,
	};
	g_set_prgname(mode == GEN_FLOOD ? "muster-gen flood" : "muster-gen fleet");
	return read_flags(options, argv, error) && settle_server(options, error) &&
	       settle_source(options, error) && settle_encryption(options, error);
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
