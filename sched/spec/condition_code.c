/* Compiles a private constraint into the program that a device runs. */
#include <endian.h>

#include "sched/spec/condition_tree.h"
#include "shm/types/constraint_code.h"

/* Each pair of brackets holds at most an OR's and an AND's left side on the stack. */
G_STATIC_ASSERT(2 * (CONDITION_DEPTH_MAX + 1) + 1 <= CONSTRAINT_STACK_MAX);

static void emit_byte(GByteArray *code, uint8_t byte)
{
	g_byte_array_append(code, &byte, 1);
}

static void emit_value(GByteArray *code, double value)
{
	uint64_t bits;

	memcpy(&bits, &value, sizeof(bits));
	bits = htole64(bits);
	g_byte_array_append(code, (const uint8_t *)&bits, sizeof(bits));
}

static void emit_leaf_head(GByteArray *code, uint8_t opcode, const struct condition *leaf)
{
	size_t length = strlen(leaf->attribute);

	assert(length <= ATTRIBUTE_NAME_MAX);
	emit_byte(code, opcode);
	emit_byte(code, length);
	g_byte_array_append(code, (const uint8_t *)leaf->attribute, length);
}

static bool emit_range(GByteArray *code, const struct condition *range, GError **error)
{
	enum attribute_type type = range_own_type(range);
	struct interval interval = range_interval(range, type);
	bool has_high = interval.high < INFINITY;
	/* A high bound already keeps out a device that lacks the attribute. */
	bool has_low = interval.low > (has_high ? -G_MAXDOUBLE : -INFINITY);

	emit_leaf_head(code,
	               (type == ATTRIBUTE_VERSION ? CONSTRAINT_VERSION_RANGE : CONSTRAINT_RANGE) |
	                       (has_low ? CONSTRAINT_HAS_LOW : 0) |
	                       (has_high ? CONSTRAINT_HAS_HIGH : 0),
	               range);
	if (has_low)
		emit_value(code, interval.low);
	if (has_high)
		emit_value(code, interval.high);
	return leaf_check(range, type, error);
}

static void emit_list(GByteArray *code, const struct condition *list)
{
	static_assert(CONSTRAINT_CODE_MAX / sizeof(double) <= UINT8_MAX,
	              "a list whose count does not fit a byte is refused for its size");
	emit_leaf_head(code, CONSTRAINT_ONE_OF, list);
	emit_byte(code, list->set->count);
	for (size_t i = 0; i < list->set->count; i++)
		emit_value(code, list->set->hashes[i]);
}

static bool emit(GByteArray *code, const struct condition *condition, GError **error)
{
	if (condition->kind == CONDITION_RANGE)
		return emit_range(code, condition, error);
	if (condition->kind == CONDITION_ONE_OF)
		emit_list(code, condition);
	if (condition->kind == CONDITION_ALL)
		emit_byte(code, CONSTRAINT_TRUE);
	for (guint i = 0; condition->operands != NULL && i < condition->operands->len; i++) {
		if (!emit(code, condition_operand(condition, i), error))
			return false;
		if (condition->kind == CONDITION_NOT)
			emit_byte(code, CONSTRAINT_NOT);
		else if (i > 0)
			emit_byte(code, condition->kind == CONDITION_AND ? CONSTRAINT_AND
			                                                 : CONSTRAINT_OR);
	}
	return true;
}

GBytes *condition_code(const struct condition *condition, GError **error)
{
	g_autoptr(GByteArray) code = g_byte_array_new();

	if (condition->kind != CONDITION_ALL && !emit(code, condition, error))
		return NULL;
	if (code->len > CONSTRAINT_CODE_MAX) {
		refuse(error, PROBLEM_INVALID,
		       "the condition compiles to %u bytes, and only %d fit an offer; use fewer "
		       "ranges or values",
		       code->len, CONSTRAINT_CODE_MAX);
		return NULL;
	}
	return g_byte_array_free_to_bytes(g_steal_pointer(&code));
}
