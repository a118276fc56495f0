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

static bool run_range(uint8_t opcode, struct wire_bytes *code, const struct muster_profile *profile,
                      struct stack *stack)
{
	uint8_t flags = opcode & RANGE_FLAGS;
	const struct readings *readings;
	struct wire_bytes name;
	double low = -INFINITY;
	double high = INFINITY;
	double value;

	if (!take_counted(code, &name, 1) ||
	    ((flags & CONSTRAINT_HAS_LOW) != 0 && !take(code, &low, sizeof(low))) ||
	    ((flags & CONSTRAINT_HAS_HIGH) != 0 && !take(code, &high, sizeof(high))))
		return false;
	readings = profile_readings(profile, name);
	value = opcode - flags == CONSTRAINT_RANGE ? readings->number : readings->version;
	return push(stack, flags == 0 || (value >= low && value <= high));
}

static bool has_text_or_tag(const struct readings *readings, double hash)
{
	for (size_t i = 0; i < readings->tag_count; i++)
		if (readings->tags[i] == hash)
			return true;
	return readings->text == hash;
}

static bool run_one_of(struct wire_bytes *code, const struct muster_profile *profile,
                       struct stack *stack)
{
	const struct readings *readings;
	struct wire_bytes name;
	struct wire_bytes hashes;
	uint8_t count;
	bool found = false;

	if (!take_counted(code, &name, 1) || !take(code, &count, sizeof(count)) ||
	    !take_span(code, &hashes, count * sizeof(double)))
		return false;
	readings = profile_readings(profile, name);
	for (double hash; !found && take(&hashes, &hash, sizeof(hash));)
		found = has_text_or_tag(readings, hash);
	return push(stack, found);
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
	case CONSTRAINT_ONE_OF:
		return run_one_of(code, profile, stack);
	default:
		return ((opcode & ~RANGE_FLAGS) == CONSTRAINT_RANGE ||
		        (opcode & ~RANGE_FLAGS) == CONSTRAINT_VERSION_RANGE) &&
		       run_range(opcode, code, profile, stack);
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
