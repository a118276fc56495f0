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

static bool run_range(uint8_t flags, struct wire_bytes *code, const struct muster_profile *profile,
                      struct stack *stack)
{
	struct wire_bytes name;
	double low = -INFINITY;
	double high = INFINITY;
	double value;

	if (!take_counted(code, &name, 1) ||
	    ((flags & CONSTRAINT_HAS_LOW) != 0 && !take(code, &low, sizeof(low))) ||
	    ((flags & CONSTRAINT_HAS_HIGH) != 0 && !take(code, &high, sizeof(high))))
		return false;
	value = profile_value(profile, name);
	return push(stack, flags == 0 || (value >= low && value <= high));
}

static bool run(uint8_t opcode, struct wire_bytes *code, const struct muster_profile *profile,
                struct stack *stack)
{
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
		return (opcode & ~RANGE_FLAGS) == CONSTRAINT_RANGE &&
		       run_range(opcode & RANGE_FLAGS, code, profile, stack);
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
