/* A fleet's check-ins, built ahead, so that sending one is a copy and two patches. */
#pragma once

#include "tools/fleet/fleet.h"
#include "tools/gen/transport.h"

struct checkins {
	const struct fleet_file *fleet;
	const struct fleet_key *fleet_key; /* or NULL */
	uint32_t clock;                    /* the server's, for signed check-ins to echo */
	bool encrypts;
	uint64_t seed;
	uint64_t device_count;
	uint64_t next_device;
	size_t next_row;
	size_t row_count;
	size_t signed_size; /* of its header and body */
	size_t size;        /* of each datagram */
	size_t stride;      /* from one row's datagram to the next */
	uint8_t *datagrams;
	uint16_t *sums;
};

void checkins_init(struct checkins *checkins, const struct fleet_file *fleet,
                   const struct options *options);
void checkins_clear(struct checkins *checkins);

/* Builds them anew for a server's list, padded to at least `pad_to` bytes. */
void checkins_build(struct checkins *checkins, const struct attribute_list *list, size_t pad_to);

/* Writes the check-ins of the next devices in turn, numbered from `serial`. */
void checkins_write(struct checkins *checkins, struct packet *packets, size_t count,
                    uint32_t serial);

/* Makes this device the next. */
void checkins_seek(struct checkins *checkins, uint64_t device);
