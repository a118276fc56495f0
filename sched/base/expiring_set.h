/* Hashes, each with a time. They expire a generation at once, so that none needs a timer. */
#pragma once

#include <glib.h>
#include <stdint.h>

/* A hash table grows and is emptied all at once, so a large set needs many small ones. */
#define EXPIRING_SET_SHARDS 64

struct expiring_set {
	struct expiring_shard {
		GHashTable *young; /* each is NULL while empty */
		GHashTable *old;
	} shards[EXPIRING_SET_SHARDS];
	int64_t young_since;
	size_t added;    /* since then */
	unsigned unaged; /* how many shards have yet to begin that generation */
};

void expiring_set_init(struct expiring_set *set);
void expiring_set_free(struct expiring_set *set);

void expiring_set_add(struct expiring_set *set, uint64_t hash, int64_t time);

/* The time that the hash was added with, or 0. */
int64_t expiring_set_time(const struct expiring_set *set, uint64_t hash);

/* Keeps a hash for one to two spans, or less when hashes come by the million. A call frees
 * only so many, and leaves the rest to the next. */
void expiring_set_age(struct expiring_set *set, int64_t now, int64_t span);
