/* A stack machine for the code of a private constraint. */
#include "tools/libmuster/constraint.h"

#include "dataplane/wire/codec.h"
#include "shm/types/constraint_code.h"

#define RANGE_FLAGS (CONSTRAINT_HAS_LOW | CONSTRAINT_HAS_HIGH)

struct stack {
	bool values[CONSTRAINT_STACK_MAX];
	size_t depth;
};

static bool push(struct stack *stack, bool value)
{
	if (stack->depth == CONSTRAINT_STACK_MAX)
		return false;
	stack->values[stack->depth++] = value;
	return true;
}

static bool pop(struct stack *stack, bool *value)
{
	if (stack->depth == 0)
		return false;
	*value = stack->values[--stack->depth];
	return true;
}

/* An instruction that tests an attribute. */
struct test {
	enum attribute_type type; /* text for "one of" */
	struct wire_bytes name;
	struct wire_bytes hashes;
	double low;
	double high;
	bool has_bounds;
};

/* Reads the operands that follow `opcode`. False if they are cut short, or it is no test. */
static bool take_test(uint8_t opcode, struct wire_bytes *code, struct test *test)
{
	uint8_t flags = opcode & RANGE_FLAGS;
	uint8_t count;

	*test = (struct test){.low = -INFINITY, .high = INFINITY, .has_bounds = flags != 0};
	if (!take_counted(code, &test->name, 1))
		return false;
	if (opcode == CONSTRAINT_ONE_OF) {
		test->type = ATTRIBUTE_TEXT;
		return take(code, &count, sizeof(count)) &&
		       take_span(code, &test->hashes, count * sizeof(double));
	}
	test->type = opcode - flags == CONSTRAINT_RANGE ? ATTRIBUTE_NUMBER : ATTRIBUTE_VERSION;
	return (opcode - flags == CONSTRAINT_RANGE || opcode - flags == CONSTRAINT_VERSION_RANGE) &&
	       ((flags & CONSTRAINT_HAS_LOW) == 0 || take(code, &test->low, sizeof(double))) &&
	       ((flags & CONSTRAINT_HAS_HIGH) == 0 || take(code, &test->high, sizeof(double)));
}

static bool has_text_or_tag(const struct readings *readings, double hash)
{
	for (size_t i = 0; i < readings->tag_count; i++)
		if (readings->tags[i] == hash)
			return true;
	return readings->text == hash;
}

static bool passes(struct test test, const struct muster_profile *profile)
{
	const struct readings *readings = profile_readings(profile, test.name);
	double value = test.type == ATTRIBUTE_NUMBER ? readings->number : readings->version;

	if (test.type != ATTRIBUTE_TEXT)
		return !test.has_bounds || (value >= test.low && value <= test.high);
	for (double hash; take(&test.hashes, &hash, sizeof(hash));)
		if (has_text_or_tag(readings, hash))
			return true;
	return false;
}

static bool run(uint8_t opcode, struct wire_bytes *code, const struct muster_profile *profile,
                struct stack *stack)
{
	struct test test;
	bool a;
	bool b;

	switch (opcode) {
	case CONSTRAINT_TRUE:
		return push(stack, true);
	case CONSTRAINT_NOT:
		return pop(stack, &a) && push(stack, !a);
	case CONSTRAINT_AND:
		return pop(stack, &a) && pop(stack, &b) && push(stack, a && b);
	case CONSTRAINT_OR:
		return pop(stack, &a) && pop(stack, &b) && push(stack, a || b);
	default:
		return take_test(opcode, code, &test) && push(stack, passes(test, profile));
	}
}

bool constraint_met(struct wire_bytes code, const struct muster_profile *profile)
{
	struct stack stack = {.depth = 0};
	uint8_t opcode;

	if (code.size == 0)
		return true;
	while (take(&code, &opcode, sizeof(opcode)))
		if (!run(opcode, &code, profile, &stack))
			return false;
	return stack.depth == 1 && stack.values[0];
}

bool constraint_next_attribute(struct wire_bytes *code, char name[ATTRIBUTE_NAME_MAX + 1],
                               enum attribute_type *type)
{
	struct test test;
	uint8_t opcode;

	do {
		if (!take(code, &opcode, sizeof(opcode)))
			return false;
	} while (opcode >= CONSTRAINT_TRUE && opcode <= CONSTRAINT_OR);
	if (!take_test(opcode, code, &test) || test.name.size > ATTRIBUTE_NAME_MAX)
		return false;
	memcpy(name, test.name.data, test.name.size);
	name[test.name.size] = '\0';
	*type = test.type;
	return true;
}
