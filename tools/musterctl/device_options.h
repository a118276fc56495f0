/* The command line of `musterctl device`. */
#pragma once

#include "dataplane/wire/auth.h"
#include "sched/spec/problem.h"
#include "tools/libmuster/muster.h"

enum device_verb {
	VERB_CHECKIN,
	VERB_ACCEPT,
	VERB_PING,
	VERB_REPORT,
	VERB_LEAVE,
	VERB_JOIN,
};

/* As typed, or NULL. */
struct device_flags {
	char *server;
	char *id;
	char *key;
	char *timeout;
	char **attributes;
	char **private_attributes;
	char **runtimes;
	char *stay;
	char *cursor;
	char *ticket;
	char *lease;
	char *took;
	gboolean failed;
	gboolean json;
};

struct device_options {
	enum device_verb verb;
	struct device_flags flags;
	const char *server;
	struct device_id id;
	struct device_key key;
	int64_t timeout_ms;
	uint32_t stay_ms;
	uint32_t took_ms;
	uint32_t cursor;
	uint8_t lease[MUSTER_LEASE_SIZE];
	struct muster_profile *profile;
	GBytes *ticket; /* with `job` and `round`, unpacked from --ticket */
	uint32_t job;
	uint32_t round;
};

void device_print_usage(void);

/* argv[0] is the verb. Clear the options afterwards, whatever the result. */
bool device_options_parse(struct device_options *options, int argc, char **argv, GError **error);
void device_options_clear(struct device_options *options);

/* Fails if the server does not list one of the attributes that were given as public. */
bool device_options_check_listed(const struct device_options *options, const char *const *listed,
                                 GError **error);
