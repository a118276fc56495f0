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

static void emit_bound(GByteArray *code, double bound)
{
	uint64_t bits;

	memcpy(&bits, &bound, sizeof(bits));
	bits = htole64(bits);
	g_byte_array_append(code, (const uint8_t *)&bits, sizeof(bits));
}

static void emit_range(GByteArray *code, const struct condition *range)
{
	bool has_high = range->high < INFINITY;
	/* A high bound already keeps out a device that lacks the attribute. */
	bool has_low = range->low > (has_high ? -G_MAXDOUBLE : -INFINITY);
	size_t length = strlen(range->attribute);

	assert(length <= ATTRIBUTE_NAME_MAX);
	emit_byte(code, CONSTRAINT_RANGE | (has_low ? CONSTRAINT_HAS_LOW : 0) |
	                        (has_high ? CONSTRAINT_HAS_HIGH : 0));
	emit_byte(code, length);
	g_byte_array_append(code, (const uint8_t *)range->attribute, length);
	if (has_low)
		emit_bound(code, range->low);
	if (has_high)
		emit_bound(code, range->high);
}

static void emit(GByteArray *code, const struct condition *condition)
{
	switch (condition->kind) {
	case CONDITION_ALL:
		emit_byte(code, CONSTRAINT_TRUE);
		break;
	case CONDITION_RANGE:
		emit_range(code, condition);
		break;
	case CONDITION_NOT:
		emit(code, condition_operand(condition, 0));
		emit_byte(code, CONSTRAINT_NOT);
		break;
	case CONDITION_AND:
	case CONDITION_OR:
		emit(code, condition_operand(condition, 0));
		for (guint i = 1; i < condition->operands->len; i++) {
			emit(code, condition_operand(condition, i));
			emit_byte(code, condition->kind == CONDITION_AND ? CONSTRAINT_AND
			                                                 : CONSTRAINT_OR);
		}
		break;
	}
}

GBytes *condition_code(const struct condition *condition, GError **error)
{
	g_autoptr(GByteArray) code = g_byte_array_new();

	if (condition->kind != CONDITION_ALL)
		emit(code, condition);
	if (code->len > CONSTRAINT_CODE_MAX) {
		refuse(error, PROBLEM_INVALID,
		       "the condition compiles to %u bytes, and only %d fit an offer; use fewer "
		       "ranges",
		       code->len, CONSTRAINT_CODE_MAX);
		return NULL;
	}
	return g_byte_array_free_to_bytes(g_steal_pointer(&code));
}
