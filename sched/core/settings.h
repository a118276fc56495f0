/* The part of the configuration that the core follows. All of it can change on a reload. */
#pragma once

#include <jansson.h>

#include "shm/device.h"
#include "shm/fleet_keys.h"

enum mode {
	MODE_ONLINE,
	MODE_OFFLINE,
};

/* Times are milliseconds. */
struct settings {
	struct attribute_list attributes;
	struct fleet_keys fleet_keys;
	enum mode mode;
	/* An array of objects: {"name": NAME, option: value, ...} or {"load": PATH, ...}. */
	json_t *policies;
	int64_t tick;
	/* For simulations: if longer, the time between ticks while no round opens, fills or closes.
	 */
	int64_t quiet_tick;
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
		int64_t seats; /* how long a closed round's seats can be read */
		int64_t jobs;  /* how long a finished job can */
	} keep;
};

/* The defaults. The caller owns a reference to `policies`. */
void settings_init(struct settings *settings);
void settings_clear(struct settings *settings);
