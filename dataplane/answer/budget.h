/*
 * One worker's share of the offer budgets. It draws a busy round's budget in chunks, so that
 * workers seldom write the same cache line.
 */
#pragma once

#include "shm/plan/plan.h"

#define BUDGET_CHUNKS 4096

struct budget_chunk {
	uint32_t job;
	uint32_t round;
	uint16_t left;
	uint16_t size;
	uint32_t drawn; /* when, in the low bits of the service clock */
};

/* A job's chunk is at its number modulo BUDGET_CHUNKS. Zeroed chunks hold nothing. */
struct budget_chunks {
	struct budget_chunk chunks[BUDGET_CHUNKS];
};

/* A chunk lapses after this long, so that a budget that is taken back soon stops its offers. */
#define BUDGET_CHUNK_LIFE_MS 20

static inline bool budget_chunk_current(const struct budget_chunk *chunk, uint32_t job,
                                        uint32_t round, int64_t now)
{
	return chunk->job == job && chunk->round == round &&
	       (uint32_t)now - chunk->drawn < BUDGET_CHUNK_LIFE_MS;
}

/*
 * The slow half of budget_draw(): replaces the chunk from the shared budget, and takes one offer.
 */
bool budget_draw_chunk(struct budget_chunk *chunk, struct plan *plan,
                       const struct plan_choice *choice, uint32_t round, int64_t now);

/*
 * Takes one offer for the choice's job. If none is left, it unfunds the choice and returns false.
 */
static inline bool budget_draw(struct budget_chunks *chunks, struct plan *plan,
                               const struct plan_choice *choice, uint32_t round, int64_t now)
{
	uint32_t job = choice->listing->job;
	struct budget_chunk *chunk = &chunks->chunks[job % BUDGET_CHUNKS];

	if (chunk->left == 0 || !budget_chunk_current(chunk, job, round, now))
		return budget_draw_chunk(chunk, plan, choice, round, now);
	chunk->left--;
	return true;
}
