/* A condition's tree, for this folder alone. Its constructors keep it in canonical form. */
#pragma once

#include "sched/spec/condition.h"
#include "shm/base/invariant.h"

/* The tightest binding first. Operands are sorted in this order, and stored texts depend on it. */
enum condition_kind {
	CONDITION_ALL,
	CONDITION_RANGE,
	CONDITION_NOT,
	CONDITION_AND,
	CONDITION_OR,
};

struct bound {
	double value;
	bool excluded;
};

struct condition {
	enum condition_kind kind;
	char *text;
	/* Of a range. Both ends are included, and only an endless range holds VALUE_MISSING. */
	char *attribute;
	double low;
	double high;
	/* Of NOT, AND and OR. */
	GPtrArray *operands;
};

struct condition *condition_all(void);

/* `low` is above `high` in the result if no number lies between the bounds. */
struct condition *condition_range(const char *attribute, struct bound low, struct bound high);

/* These take over their operands. `operands` has at least one, and frees none itself. */
struct condition *condition_not(struct condition *operand);
struct condition *condition_join(enum condition_kind kind, GPtrArray *operands);

/* Where a profile keeps this attribute, or -1. */
int condition_value_index(const struct attribute_list *attributes, const char *name);

static inline const struct condition *condition_operand(const struct condition *condition,
                                                        size_t index)
{
	assert(index < condition->operands->len);
	return g_ptr_array_index(condition->operands, index);
}
