/* Times noted under hashes, and forgotten in bulk: a generation at a time, so none needs a timer.
 */
#pragma once

#include <glib.h>
#include <stdint.h>

struct memo {
	GHashTable *young;
	GHashTable *old;
	int64_t born; /* when `young` was begun */
};

void memo_init(struct memo *memo);
void memo_free(struct memo *memo);

void memo_note(struct memo *memo, uint64_t hash, int64_t time);

/* 0 if there is none. */
int64_t memo_time(const struct memo *memo, uint64_t hash);

/* Keeps a note for one to two spans, or less when notes come by the million. */
void memo_age(struct memo *memo, int64_t now, int64_t span);
