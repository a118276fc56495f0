/* Proofs: with its job's key, a job's own server checks that a device has its seat. */
#pragma once

#include "dataplane/wire/message.h"

#define PROOF_VERSION 1
#define PROOF_KEY_SIZE 32

struct WIRE_LAYOUT proof_claim {
	uint8_t version;
	uint32_t job;
	uint32_t round;
	uint32_t seat;
	uint32_t attempt;
	struct device_id device;
};

struct WIRE_LAYOUT proof {
	struct proof_claim claim;
	uint8_t mac[32]; /* HMAC-SHA-256 of the claim */
};

/* Fills in the version and the MAC. */
void proof_sign(struct proof *proof, const uint8_t key[PROOF_KEY_SIZE]);
