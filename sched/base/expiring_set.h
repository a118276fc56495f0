/* Hashes, each with a time. They expire a generation at once, so that none needs a timer. */
#pragma once

#include <glib.h>
#include <stdint.h>

struct expiring_set {
	GHashTable *young;
	GHashTable *old;
	int64_t young_since;
};

void expiring_set_init(struct expiring_set *set);
void expiring_set_free(struct expiring_set *set);

void expiring_set_add(struct expiring_set *set, uint64_t hash, int64_t time);

/* The time that the hash was added with, or 0. */
int64_t expiring_set_time(const struct expiring_set *set, uint64_t hash);

/* Keeps a hash for one to two spans, or less when hashes come by the million. */
void expiring_set_age(struct expiring_set *set, int64_t now, int64_t span);
