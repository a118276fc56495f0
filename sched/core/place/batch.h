/* The devices that a run of cycles shares out, indexed by the plan's boxes that each may meet. */
#pragma once

#include <glib.h>

#include "shm/room/waiting_room.h"

struct candidate {
	struct waiting_device device;
	uint64_t hash;
	uint32_t count; /* how many such devices are left; more than one for a sample's */
};

/* Candidates lie in blocks of 64, so that a word has a bit for each of a block's. */
struct batch {
	GArray *candidates;
	size_t set_words;
	GArray *unspent; /* a word for each block: its candidates whose count may be above 0 */
	GArray *matches; /* once it is sealed, a word for each block and box */
};

/* `set_words` is the length of a set of boxes. */
void batch_init(struct batch *batch, size_t set_words);
void batch_free(struct batch *batch);
void batch_empty(struct batch *batch);

/* `boxes` has every box that the candidate meets, and perhaps others. */
void batch_add(struct batch *batch, const struct candidate *candidate, const uint64_t *boxes);

static inline size_t batch_blocks(const struct batch *batch)
{
	return batch->unspent->len;
}

/* For every block, after the last batch_add() and before the first batch_next(). */
void batch_seal(struct batch *batch, size_t block);

/* Moves `index` on to the first unspent candidate that may meet a box from `start` up to `end`,
 * and returns it, or NULL. */
struct candidate *batch_next(struct batch *batch, uint32_t start, uint32_t end, uint32_t *index);
