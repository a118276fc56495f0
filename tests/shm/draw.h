/* Seeded random numbers and numbered devices, for the tests of what the planes share. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "shm/base/device_hash.h"

#define SEED 0x5eed

/* How often a test repeats a race. ThreadSanitizer is far slower, and needs no luck to see one. */
#ifdef __SANITIZE_THREAD__
#define RACES(count) ((count) / 20)
#else
#define RACES(count) (count)
#endif

static inline uint64_t draw(uint64_t *state)
{
	++*state;
	return XXH3_64bits(state, sizeof(*state));
}

static inline uint64_t draw_below(uint64_t *state, uint64_t limit)
{
	return draw(state) % limit;
}

static inline struct device_id numbered_id(uint64_t number)
{
	struct device_id id = {0};

	memcpy(&id.bytes[8], &number, sizeof(number));
	return id;
}

static inline uint64_t id_number(const struct device_id *id)
{
	uint64_t number;

	memcpy(&number, &id->bytes[8], sizeof(number));
	return number;
}

static inline uint64_t numbered_hash(uint64_t number)
{
	struct device_id id = numbered_id(number);

	return device_hash(SEED, &id);
}
