/*
 * Authentication, on either side of answering. An authentic, fresh and new request is turned into
 * the plain one that it carries, less the room that its reply's MAC will need; any other is left
 * naming a key, so that it is not read. What lies between deals only in plain datagrams.
 */
#pragma once

#include "dataplane/answer/answer.h"
#include "dataplane/wire/auth.h"

/* What is known of one request of the burst. */
struct pass {
	const struct fleet_key *fleet_key; /* NULL unless it is authentic */
	uint8_t mac_key[SIPHASH_KEY_SIZE];
};

struct gate {
	bool on; /* for the requests at hand */
	struct pass passes[BURST_MAX];
	struct mac_batch batch;
	/* Random, then counted up, since drawing each would take a system call. */
	uint8_t nonce[WIRE_NONCE_SIZE];
};

struct exchange;

/* False if there is no source of randomness. */
bool gate_init(struct gate *gate);

void gate_open_burst(struct answerer *answerer, size_t count);
void gate_seal_burst(struct answerer *answerer, size_t count);

/* Answers a request that was left naming a key, whether or not the gate is on. */
void gate_turn_away(struct answerer *answerer, struct exchange *exchange);

/* The number of the key that a request of this burst came under, or 0. */
uint8_t gate_key_number(const struct answerer *answerer, const struct datagram *datagram);

/* For a reply outside a burst. */
void gate_seal(struct gate *gate, const struct fleet_key *fleet_key, struct datagram *datagram);
