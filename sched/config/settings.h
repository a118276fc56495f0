/*
 * The part of the configuration that the core follows. All of it can change on a reload, and the
 * nodes of a cluster must agree on it. A new setting is a member here and a row in table.c.
 */
#pragma once

#include <glib.h>
#include <jansson.h>

#include "shm/types/device.h"
#include "shm/types/fleet_keys.h"

enum mode {
	MODE_ONLINE,
	MODE_OFFLINE,
};

enum encryption {
	ENCRYPTION_OPTIONAL,
	ENCRYPTION_REQUIRED,
};

enum quota_kind {
	QUOTA_JOBS,   /* unfinished ones */
	QUOTA_LEASES, /* held or running, and bindings */
	QUOTA_PRIORITY,
	QUOTA_KINDS,
};

/* The keys of a quota, up to a NULL. */
extern const char *const quota_names[];

/* The entry of `tenants` for each tenant that has none of its own. */
#define QUOTA_DEFAULT "default"

#define NO_QUOTA INT64_MAX

struct quota {
	int64_t limits[QUOTA_KINDS]; /* each fits an int32_t, or is NO_QUOTA */
};

/* Times are milliseconds. */
struct settings {
	struct attribute_list attributes;
	struct fleet_keys fleet_keys; /* read from the files that `auth.fleet_key` names */
	enum encryption encryption;
	enum mode mode;
	/* An array of objects: {"name": NAME, option: value, ...} or {"load": PATH, ...}. */
	json_t *policies;
	json_t *tenants; /* {NAME: {one of quota_names: integer, ...}, ...}, or NULL */
	int64_t tick;
	int64_t offer_ttl;
	bool offer_budget;
	int64_t hold_timeout;
	struct {
		size_t capacity;
		int64_t ttl;
	} waiting_room;
	struct {
		int64_t wanted; /* WAIT's mean delay for a device that an open round could use */
		int64_t idle;   /* and for any other */
		uint32_t rate;  /* both grow to keep the fleet under this many check-ins a second */
	} pacing;
	struct {
		int64_t seats;          /* how long a closed round's seats can be read */
		int64_t jobs;           /* how long a finished job can */
		uint32_t finished_jobs; /* the most that are kept for that */
		int64_t audit;          /* how long an entry of the audit trail is kept */
		size_t audit_memory;    /* bytes, for all of them */
	} keep;
	struct {
		size_t max_memory; /* bytes, for the participants of all together */
	} series;
};

/* Sets the defaults. The settings own references to their JSON, which settings_clear() drops. */
void settings_init(struct settings *settings);
void settings_clear(struct settings *settings);

/* The copy shares nothing with the original, so another thread may have it. */
struct settings settings_copy(const struct settings *settings);

struct quota settings_quota(const struct settings *settings, const char *tenant);

/* The first names under `tenants`. They belong to the settings. */
GPtrArray *settings_listed_tenants(const struct settings *settings, guint most);

bool settings_have_same_policies(const struct settings *a, const struct settings *b);

/* The settings that decide a schedule, in the keys of the configuration. Times are seconds. */
json_t *settings_to_json(const struct settings *settings);

/* The settings but `policies` as an array of uint64_t, for a cluster's nodes to hash. */
GArray *settings_to_numbers(const struct settings *settings);

const char *mode_name(enum mode mode);
