/* muster-gen's command line. */
#pragma once

#include <glib.h>
#include <stdbool.h>

#include "dataplane/net/net.h"
#include "shm/types/fleet_keys.h"
#include "tools/emulator/habits.h"

#define QUEUES_MAX NET_ENDPOINTS_MAX
#define ANY_CPU UINT64_MAX
#define UNTIL_STOPPED INT64_MAX

enum gen_mode {
	GEN_FLOOD,
	GEN_FLEET,
};

struct options {
	enum gen_mode mode;
	bool json;
	struct sockaddr_storage server;
	char *devices; /* NULL: the synthetic fleet */
	uint64_t count;
	int64_t duration_ms; /* or UNTIL_STOPPED */
	uint64_t seed;
	uint64_t cpu;
	uint64_t queues;
	struct fleet_key fleet_key; /* number 0: none */
	bool encrypts;

	char *eal; /* NULL: sockets */
	struct device_address source;
	bool server_mac_given;
	struct mac server_mac;

	/* flood */
	double rate; /* 0: as fast as it is answered */
	bool skips_pauses;
	bool echo;
	uint64_t size;

	/* fleet */
	int64_t work_ms;
	double dropout;
	double failure;
	double loss;
	double duplicate;
	char *log;
	struct habits habits;
};

/* `argv[0]` is the mode's name. Prints the help and exits if it is asked for. */
bool options_parse(struct options *options, enum gen_mode mode, char **argv, GError **error);
void options_clear(struct options *options);

/* Says that the server never answered, and which flags to check. */
void refuse_silence(const struct options *options, GError **error);
