/*
 * A device's id, address and attributes, and the boxes that conditions on them compile to. The SDK
 * includes this folder, so its headers are plain data with no library behind them.
 */
#pragma once

#include <math.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#define DEVICE_ATTRIBUTES_MAX 16
#define ATTRIBUTE_NAME_MAX 31

/* The most tags that a device has, in all its public attributes together. */
#define DEVICE_TAGS_MAX 32

/* A lease keeps its device's values, and after them its tags. */
#define LEASE_VALUES_MAX (DEVICE_ATTRIBUTES_MAX + DEVICE_TAGS_MAX)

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

/* The protocol, the link and the store carry these numbers. */
enum attribute_type {
	ATTRIBUTE_NUMBER,
	ATTRIBUTE_VERSION, /* its value is a number that keeps the versions' order */
	ATTRIBUTE_TEXT,    /* its value is a hash, as a finite number */
	ATTRIBUTE_TAGS, /* its value is always missing: the hashes are among the profile's tags */
};

#define ATTRIBUTE_TYPES (ATTRIBUTE_TAGS + 1)

/* What conditions are tested against. */
struct device_profile {
	double values[DEVICE_VALUES]; /* by position in the attribute list, then DEVICE_SPEED */
	uint64_t runtimes;            /* a bit for each of the plan's runtimes that it has */
	/* In any order. A tag's hash covers its attribute's name, so all can share one array. */
	uint64_t tag_count;
	double tags[DEVICE_TAGS_MAX];
};

/* The public attributes, in the order that they travel in. */
struct attribute_list {
	/* A hash of the names and types, never 0: every server with this list agrees on it. */
	uint32_t id;
	uint32_t count;
	/* The id and length of the list of its numbers alone, which a device gets if it knows no
	 * types. They equal the two above if every attribute is a number. */
	uint32_t numbers_id;
	uint32_t number_count;
	uint8_t types[DEVICE_ATTRIBUTES_MAX];                      /* enum attribute_type */
	char names[DEVICE_ATTRIBUTES_MAX][ATTRIBUTE_NAME_MAX + 1]; /* lower case */
};

/* Hashes of texts or tags: at least one, ascending, and no two alike. Boxes may share a set. */
struct hash_set {
	size_t count;
	double hashes[];
};

/* The device has one of the set as that attribute's text or among its tags; or it has none. */
struct set_test {
	const struct hash_set *set;
	uint8_t attribute; /* its position in the list */
	bool is_tags;
	bool is_negated; /* "none of", which a device without the attribute passes */
};

/*
 * In order of attribute. A text has one test at most. Tags may have several of "one of", and after
 * those at most one of "none of".
 */
struct set_tests {
	size_t count;
	struct set_test each[];
};

/* The devices that a job's `percent` takes; see draw_range_has(). Zeroed, it takes them all. */
struct draw_range {
	uint64_t multiplier;
	uint64_t below; /* how many of the 2^64 draws it leaves out at each end */
	uint64_t above;
};

/*
 * A box is an AND of closed ranges, one for each value, and of tests on text and tags, whose own
 * ranges are endless. A condition is an OR of boxes.
 */
struct box {
	double low[DEVICE_VALUES];
	double high[DEVICE_VALUES];
	uint64_t runtimes; /* the device needs all of these */
	/* NULL if there are none. They belong to whoever made the box, so an index copies them. */
	const struct set_tests *tests;
	/* Only a plan's boxes have this. It needs the device's id, so box_holds() leaves it out. */
	struct draw_range draws;
};

static inline bool device_id_equal(const struct device_id *a, const struct device_id *b)
{
	return memcmp(a, b, sizeof(*a)) == 0;
}

static inline bool attribute_list_is_typed(const struct attribute_list *list)
{
	return list->number_count < list->count;
}

static inline bool attribute_list_has_tags(const struct attribute_list *list)
{
	return memchr(list->types, ATTRIBUTE_TAGS, list->count) != NULL;
}

/* Most of a profile is room for tags, so a copy takes only these first bytes. */
static inline size_t profile_size(const struct device_profile *profile)
{
	return offsetof(struct device_profile, tags) + profile->tag_count * sizeof(double);
}

static inline bool hash_set_has(const struct hash_set *set, double hash)
{
	const double *first = set->hashes;

	for (size_t left = set->count; left > 1; left -= left / 2)
		first += first[left / 2] <= hash ? left / 2 : 0;
	return *first == hash;
}

static inline bool set_test_holds(const struct set_test *test, const struct device_profile *profile)
{
	if (!test->is_tags)
		return hash_set_has(test->set, profile->values[test->attribute]) !=
		       test->is_negated;
	for (size_t i = 0; i < profile->tag_count; i++)
		if (hash_set_has(test->set, profile->tags[i]))
			return !test->is_negated;
	return test->is_negated;
}

static inline bool set_tests_hold(const struct set_tests *tests,
                                  const struct device_profile *profile)
{
	for (size_t i = 0; tests != NULL && i < tests->count; i++)
		if (!set_test_holds(&tests->each[i], profile))
			return false;
	return true;
}

static inline bool box_holds(const struct box *box, const struct device_profile *profile)
{
	for (int i = 0; i < DEVICE_VALUES; i++)
		if (profile->values[i] < box->low[i] || profile->values[i] > box->high[i])
			return false;
	return (box->runtimes & ~profile->runtimes) == 0 && set_tests_hold(box->tests, profile);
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
