/*
 * Request in, reply out. It does no I/O and reads no clock, so a worker, a test and a simulation
 * all run the same code. An answerer belongs to one thread, which is an RCU reader while it calls.
 */
#pragma once

#include "shm/shm.h"

/* No more than a uint32_t has bits. */
#define BURST_MAX 32

/* How to get a reply back to its sender. It means something to the driver alone. */
struct return_path {
	alignas(8) uint8_t bytes[64];
};

/* A request, and then its reply in the same buffer. */
struct datagram {
	uint8_t *payload; /* with room for WIRE_PAYLOAD_MAX bytes */
	uint16_t size;    /* after answering, 0 means that there is nothing to send now */
	struct device_address source;
};

/* Asked only for the few requests that the control thread answers later. */
struct path_source {
	void (*save)(void *context, size_t index, struct return_path *path);
	void *context;
};

struct answerer;

/* `seed` drives the jitter. */
struct answerer *answerer_create(struct shm *shm, unsigned worker, uint64_t seed);
void answerer_destroy(struct answerer *answerer);

/* Answers up to BURST_MAX requests in place, and counts them and those that it drops. Returns the
 * places in the burst, as bits, of those that came from holders of leases. */
uint32_t answer_requests(struct answerer *answerer, struct datagram *burst, size_t count,
                         const struct path_source *paths, int64_t now);

/* Writes out the control thread's next answer. Returns its size, or 0 when there is none. */
size_t answer_next_decided(struct answerer *answerer, uint8_t *payload, struct return_path *path,
                           int64_t now);

/* Whether the control thread owes answers, so that the worker should not sleep for long. */
bool answerer_expects_answers(const struct answerer *answerer);
