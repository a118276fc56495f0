/*
 * Notices that etcd has been put back to a snapshot, so that some of what was acknowledged is lost.
 * The first node to notice deposes the leader, and raises `first_serial` in the key `history`:
 *
 *	first_serial   later leases have no lower serial; 0 if nothing was ever lost
 *	etcd           the id of the etcd in which the key was written
 *	spare_entries  that etcd's Raft index less its revision, at the time
 *
 * A node that has been running knows by the log's head, which never goes back otherwise. One that
 * starts later knows by the last two. Each revision takes a Raft entry, so their difference only
 * grows, until a restore keeps the revision and begins Raft's log anew.
 */
#pragma once

#include "sched/cluster/membership/membership.h"

/* What one read has found. Zeroed, it comes before any other. */
struct history {
	uint64_t cluster_id;
	int64_t revision;
	int64_t head_revision;
	int64_t head_version;

	/* Of the key. */
	int64_t key_revision; /* 0: there is none */
	uint64_t first_serial;
	uint64_t home;
	int64_t spare_entries;
};

/* Adds two reads to a transaction's operations, which history_read() finds from `index` on. */
void history_ask(json_t *operations, const struct cluster_options *options);
struct history history_read(const json_t *response, size_t index);

/* The member `etcd` of the key, which may be NULL, or 0. */
uint64_t history_home(const json_t *key);

/* Marks a loss that the caller has caused, as by putting a backup in the state's place. */
bool history_mark(const struct cluster_options *options, GError **error);

/*
 * Brings `known` up to `found`, unless that shows a restore which no node has marked. Then it marks
 * it, or fails to, and returns false: `found` is out of date, and its leader deposed. With
 * `is_thorough` it asks etcd's Raft index too, and makes the key if there is none.
 */
bool history_follow(struct history *known, const struct history *found, bool is_thorough,
                    struct etcd *etcd, const struct cluster_options *options, GError **error);
