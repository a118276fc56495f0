#include "sched/core/place/batch.h"

#define BLOCK 64

void batch_init(struct batch *batch, size_t set_words)
{
	*batch = (struct batch){
		.candidates = g_array_new(FALSE, FALSE, sizeof(struct candidate)),
		.set_words = set_words,
		.unspent = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
		.matches = g_array_new(FALSE, TRUE, sizeof(uint64_t)),
	};
}

void batch_free(struct batch *batch)
{
	g_array_unref(batch->candidates);
	g_array_unref(batch->unspent);
	g_array_unref(batch->matches);
}

void batch_empty(struct batch *batch)
{
	g_array_set_size(batch->candidates, 0);
	g_array_set_size(batch->unspent, 0);
	g_array_set_size(batch->matches, 0);
}

static uint64_t *block_words(const struct batch *batch, size_t block)
{
	return &g_array_index(batch->matches, uint64_t, block * batch->set_words * BLOCK);
}

/* Each word of the candidate's set is a row of a square of 64 by 64 bits, which its block shares.
 */
void batch_add(struct batch *batch, const struct candidate *candidate, const uint64_t *boxes)
{
	size_t block = batch->candidates->len / BLOCK;
	size_t row = batch->candidates->len % BLOCK;

	if (row == 0) {
		g_array_set_size(batch->unspent, block + 1);
		g_array_set_size(batch->matches, (block + 1) * batch->set_words * BLOCK);
	}
	g_array_append_vals(batch->candidates, candidate, 1);
	g_array_index(batch->unspent, uint64_t, block) |= UINT64_C(1) << row;

	uint64_t *squares = block_words(batch, block);

	for (size_t word = 0; word < batch->set_words; word++)
		squares[word * BLOCK + row] = boxes[word];
}

/* Swaps the square's two off-diagonal quarters, then those of each quarter, and so on down. */
static void transpose(uint64_t square[BLOCK])
{
	uint64_t low_halves = UINT32_MAX;

	for (size_t half = BLOCK / 2; half > 0; half /= 2, low_halves ^= low_halves << half) {
		for (size_t top = 0; top < BLOCK; top += 2 * half) {
			for (size_t row = top; row < top + half; row++) {
				uint64_t differing =
					(square[row] >> half ^ square[row + half]) & low_halves;

				square[row] ^= differing << half;
				square[row + half] ^= differing;
			}
		}
	}
}

void batch_seal(struct batch *batch, size_t block)
{
	for (size_t word = 0; word < batch->set_words; word++)
		transpose(block_words(batch, block) + word * BLOCK);
}

struct candidate *batch_next(struct batch *batch, uint32_t start, uint32_t end, uint32_t *index)
{
	uint64_t ahead = UINT64_MAX << *index % BLOCK;

	for (size_t block = *index / BLOCK; block < batch->unspent->len; block++) {
		uint64_t *unspent = &g_array_index(batch->unspent, uint64_t, block);
		uint64_t bits = 0;

		for (uint32_t box = start; box < end && *unspent != 0; box++)
			bits |= block_words(batch, block)[box];
		for (bits &= *unspent & ahead; bits != 0; bits &= bits - 1) {
			*index = block * BLOCK + __builtin_ctzll(bits);

			struct candidate *candidate =
				&g_array_index(batch->candidates, struct candidate, *index);

			if (candidate->count > 0)
				return candidate;
			*unspent &= ~(UINT64_C(1) << *index % BLOCK);
		}
		ahead = UINT64_MAX;
	}
	*index = batch->unspent->len * BLOCK;
	return NULL;
}
