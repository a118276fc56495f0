/*
 * A device's id, address and attributes, and the boxes that conditions on them compile to. The SDK
 * includes this folder, so its headers are plain data with no library behind them.
 */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

#define DEVICE_ATTRIBUTES_MAX 16
#define ATTRIBUTE_NAME_MAX 31

/* Speed follows the attributes, so that a condition can bound it like any of them. */
#define DEVICE_SPEED DEVICE_ATTRIBUTES_MAX
#define DEVICE_VALUES (DEVICE_ATTRIBUTES_MAX + 1)

/* Sent values are finite, so this lies below them all and only an unbounded range holds it. */
#define VALUE_MISSING (-(double)INFINITY)

/* The stay of a device that waits for as long as the server will keep it. */
#define STAY_UNLIMITED UINT32_MAX

/* The bytes are in a UUID's order. A decimal id fills them from the right. */
struct device_id {
	uint8_t bytes[16];
};

/* An IPv6 address, or an IPv4 address mapped into one. */
struct device_address {
	uint8_t bytes[16];
};

/* What conditions are tested against. */
struct device_profile {
	double values[DEVICE_VALUES]; /* by position in the attribute list, then DEVICE_SPEED */
	uint64_t runtimes;            /* a bit for each of the plan's runtimes that it has */
};

/* The public attributes, in the order that they travel in. */
struct attribute_list {
	uint32_t id; /* a hash of the names, never 0: every server with this list agrees on it */
	uint32_t count;
	char names[DEVICE_ATTRIBUTES_MAX][ATTRIBUTE_NAME_MAX + 1]; /* lower case */
};

/* A box is an AND of closed ranges, one for each value. A condition is an OR of boxes. */
struct box {
	double low[DEVICE_VALUES];
	double high[DEVICE_VALUES];
	uint64_t runtimes; /* the device needs all of these */
};

static inline bool device_id_equal(const struct device_id *a, const struct device_id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool box_holds(const struct box *box, const struct device_profile *profile)
{
	for (int i = 0; i < DEVICE_VALUES; i++)
		if (profile->values[i] < box->low[i] || profile->values[i] > box->high[i])
			return false;
	return (box->runtimes & ~profile->runtimes) == 0;
}

/* A runtime's name travels as this code: 32-bit FNV-1a of the name in lower case. */
static inline uint32_t runtime_code(const char *name)
{
	uint32_t code = 2166136261U;

	for (; *name != '\0'; name++) {
		uint8_t letter = *name >= 'A' && *name <= 'Z' ? *name + ('a' - 'A') : *name;

		code = (code ^ letter) * 16777619U;
	}
	return code;
}
