/* A condition's tree, for this folder alone. Its constructors keep it in canonical form. */
#pragma once

#include "sched/spec/condition.h"
#include "shm/base/invariant.h"

/* The tightest binding first. Operands are sorted in this order, and stored texts depend on it. */
enum condition_kind {
	CONDITION_ALL,
	CONDITION_RANGE,
	CONDITION_ONE_OF,
	CONDITION_NOT,
	CONDITION_AND,
	CONDITION_OR,
};

/* A bound as a number and as a version. It is NaN as what it cannot be read as. */
struct bound {
	double number;
	double version;
	bool excluded;
	const char *digits; /* as typed, if the number's own spelling would be another version */
};

/* Both ends are included, and only an endless one holds VALUE_MISSING. */
struct interval {
	double low;
	double high;
};

struct listed_text {
	char *text;
	double hash;
};

struct condition {
	enum condition_kind kind;
	bool keeps_digits;  /* a range's text has a bound as it was typed */
	bool has_separator; /* one of a list's texts could not be a tag */
	char *text;
	/* Of a leaf, which is a range or a list. */
	char *attribute;
	/* Of a range. */
	struct bound low;
	struct bound high;
	struct condition *as_text; /* in a map, what it means if the attribute is text or tags */
	/* Of a list. */
	GArray *texts; /* of struct listed_text */
	const struct hash_set *set;
	/* Of NOT, AND and OR. */
	GPtrArray *operands;
	/* Of a whole condition that was a map, until it is settled. */
	json_t *map;
};

static inline struct condition *condition_new(enum condition_kind kind)
{
	struct condition *condition = g_new0(struct condition, 1);

	condition->kind = kind;
	return condition;
}

/* condition.c */

struct condition *condition_all(void);

/* Frees each operand, and the array. */
void condition_free_all(GPtrArray *operands);
bool condition_check_length(const char *text, GError **error);

/* These take over their operands. `operands` has at least one, and frees none itself. */
struct condition *condition_not(struct condition *operand);
struct condition *condition_join(enum condition_kind kind, GPtrArray *operands);

/* Where a profile keeps this attribute, or -1. */
int condition_value_index(const struct attribute_list *attributes, const char *name);

/* The type of what a profile keeps there. Speed is a number, and so is the unknown. */
static inline enum attribute_type value_type(const struct attribute_list *attributes, int index)
{
	return index >= 0 && index != DEVICE_SPEED ? attributes->types[index] : ATTRIBUTE_NUMBER;
}

/* condition_leaf.c */

/* Leaves `excluded` alone. The bound may point to `word`. */
bool bound_read(const char *word, struct bound *bound, GError **error);

/* The bound as it would be read from its spelling as a number, or as a version. */
struct bound bound_as(struct bound bound, enum attribute_type type);

/* Whether both can be numbers, or both versions. Only then do they make a range. */
bool bounds_agree(const struct bound *low, const struct bound *high);
struct condition *condition_range(const char *attribute, struct bound low, struct bound high);

/* For a number or a version. A range that cannot be read as that type is empty. */
struct interval range_interval(const struct condition *range, enum attribute_type type);
bool range_is_empty(const struct condition *range, enum attribute_type type);
bool refuse_empty_range(const struct condition *range, enum attribute_type type, GError **error);

/* The texts of a list, which needs at least one. It sorts them, and takes a reference. */
GArray *texts_create(void);
bool texts_add(GArray *texts, const char *attribute, const char *text, GError **error);
struct condition *condition_one_of(const char *attribute, GArray *texts);

/* What the leaf means for an attribute of this type, and whether that result fits the type. */
const struct condition *leaf_for_type(const struct condition *leaf, enum attribute_type type);
bool leaf_check(const struct condition *leaf, enum attribute_type type, GError **error);

/* A range's type where none is declared. */
static inline enum attribute_type range_own_type(const struct condition *range)
{
	return isnan(range->low.number) ? ATTRIBUTE_VERSION : ATTRIBUTE_NUMBER;
}

static inline struct set_test list_test(const struct condition *list,
                                        const struct attribute_list *attributes, int index)
{
	return (struct set_test){list->set, index, attributes->types[index] == ATTRIBUTE_TAGS,
	                         false};
}

static inline const struct condition *condition_operand(const struct condition *condition,
                                                        size_t index)
{
	assert(index < condition->operands->len);
	return g_ptr_array_index(condition->operands, index);
}
