/*
 * DPDK's rte_acl, holding the same boxes as a match index. Any failure ends the program.
 *
 * Its tries take a step for each byte of a key, and multiply with overlapping ranges: one context
 * refuses 1,000 of the benchmark's boxes, even with fields of two bytes. So each run of boxes has a
 * context, and a device goes on to the next only if it found nothing. A double is given as its rank
 * among the run's bounds, which is exact and takes one byte.
 */
#pragma once

#include "shm/match/match_index.h"

#define ACL_ATTRIBUTES 4
#define ACL_BURST_MAX 256

/* So many boxes have no more ranks than a byte. */
#define ACL_RUN_MAX 127

/* A device's ranks among the bounds of all the boxes. A table gives those within a run. */
struct acl_key {
	uint16_t ranks[ACL_ATTRIBUTES];
};

struct acl_peer;

/* Starts DPDK, with no device. Call it once, before the rest. */
void acl_start(void);

/* The boxes may bound only the first ACL_ATTRIBUTES values. */
struct acl_peer *acl_build(const struct box *boxes, uint32_t count, uint32_t run_length);
void acl_free(struct acl_peer *peer);

/* The size of the tries, without the rules that they were built from or the tables of ranks. */
size_t acl_bytes(const struct acl_peer *peer);

/* rte_acl's ways of classifying are numbered from 0. Returns NULL past the last. */
const char *acl_method_name(size_t method);

/* Returns false if the processor lacks the method. */
bool acl_use_method(struct acl_peer *peer, size_t method);

void acl_make_keys(const struct acl_peer *peer, const struct device_profile *profiles, size_t count,
                   struct acl_key *keys);

/* Gives each key's first box, or MATCH_NONE. */
void acl_classify(const struct acl_peer *peer, const struct acl_key *keys, size_t count,
                  uint32_t *boxes);
