/*
 * The generator's emulated devices, and the timers that say whose turn it is. It does no I/O but
 * its log. Times are milliseconds from 0.
 */
#pragma once

#include "tools/fleet/fleet.h"
#include "tools/gen/options.h"
#include "tools/libmuster/muster.h"

struct tally {
	uint64_t devices; /* that the server has answered */
	uint64_t assigned;
	uint64_t reported;
	uint64_t gone;
	uint64_t dropouts;
};

struct population;

struct population *population_new(const struct options *options, const struct fleet_file *fleet,
                                  GError **error);
void population_free(struct population *population);

/* Writes the next datagram that is due and returns its size, or 0 if none is. */
size_t population_send(struct population *population, int64_t now, uint32_t *device,
                       uint8_t datagram[MUSTER_DATAGRAM_MAX]);

/* True if a device was waiting for this datagram. */
bool population_receive(struct population *population, int64_t now, const uint8_t *datagram,
                        size_t size, uint32_t *device);

/* Flushes the log. False if that fails, once the server has refused a device, or once a column with
 * faults has come into use. */
bool population_check(struct population *population, GError **error);

const struct tally *population_tally(const struct population *population);
