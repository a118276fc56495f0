/*
 * The writer of a node's device table, which owns the leases and rounds in it. Only the node's main
 * thread calls these. Those that return false found no memory.
 */
#pragma once

#include "sched/cluster/link/messages.h"

/* Of the table's walk, in one table_copy_sweep(). */
#define SWEEP_STEPS 32768

struct table_copy;

struct table_copy *table_copy_create(struct shm *shm);

/* The workers must have stopped. */
void table_copy_destroy(struct table_copy *copy);

/* Sets what the job's leases are given from now on, or with NULL forgets that. */
void table_copy_brief(struct table_copy *copy, uint32_t job, const struct briefing *briefing);

/* Adds or changes a lease, whose serial is not 0. `listing` is its job's, or NULL for a tombstone.
 */
bool table_copy_put(struct table_copy *copy, const struct sent_lease *sent,
                    const struct listing *listing, uint32_t offer_ttl_ms);
void table_copy_remove(struct table_copy *copy, const struct device_id *id, uint64_t serial);

/* Removes the device's leases but these, which are in order of serial. */
void table_copy_keep_only(struct table_copy *copy, const struct device_id *id,
                          const struct sent_lease *kept, size_t count);

/* Points that round of the listing's job to it, if the round has leases here. */
void table_copy_relist(struct table_copy *copy, uint32_t round, const struct listing *listing);

typedef bool listing_test(void *context, uint32_t job, const struct listing *listing);

/* Whether the listing of every live lease passes the test. */
bool table_copy_check_listings(const struct table_copy *copy, listing_test *test, void *context);

void table_copy_close_round(struct table_copy *copy, const struct closed_round *closed);
bool table_copy_revoke(struct table_copy *copy, const struct device_id *id);
void table_copy_reinstate(struct table_copy *copy, const struct device_id *id);

/*
 * A restart makes every lease and revocation stale, until it is put again. Once the leader has sent
 * all that it has, a sweep drops the rest, a slice in each call. It returns whether more is left.
 */
void table_copy_restart(struct table_copy *copy);
void table_copy_start_sweep(struct table_copy *copy);
bool table_copy_sweep(struct table_copy *copy);
bool table_copy_is_stale(const struct table_copy *copy);

/* Whether the present copy is still arriving, and has not brought this lease yet. */
bool table_copy_awaits(const struct table_copy *copy, const struct device_id *id, uint64_t serial);

/* A count of the holders that have turned to this node lately. It starts as all zeros. */
struct holder_count {
	struct table_cursor cursor;
	size_t holders;
};

/* Does a slice of the count, and returns whether it is complete. Any holder may have turned to
 * this node's predecessor until `deaf_until`. */
bool table_copy_count_holders(const struct table_copy *copy, struct holder_count *count,
                              int64_t deaf_until, int64_t now);

void table_copy_report_heartbeats(struct table_copy *copy, GByteArray *frame);
