/* Builds a condition's tree, spells it, and evaluates it plainly. */
#include <float.h>

#include "sched/spec/attributes.h"
#include "sched/spec/condition_tree.h"
#include "sched/spec/number.h"

static struct condition *condition_new(enum condition_kind kind)
{
	struct condition *condition = g_new0(struct condition, 1);

	condition->kind = kind;
	return condition;
}

/* Frees the node but not its operands. */
static void free_node(struct condition *condition)
{
	if (condition->operands != NULL)
		g_ptr_array_unref(condition->operands);
	g_free(condition->attribute);
	g_free(condition->text);
	g_free(condition);
}

void condition_free(struct condition *condition)
{
	if (condition == NULL)
		return;
	for (guint i = 0; condition->operands != NULL && i < condition->operands->len; i++)
		condition_free(g_ptr_array_index(condition->operands, i));
	free_node(condition);
}

struct condition *condition_all(void)
{
	struct condition *all = condition_new(CONDITION_ALL);

	all->text = g_strdup("*");
	return all;
}

static const char *spell_bound(struct bound bound, char text[NUMBER_TEXT_SIZE])
{
	if (isinf(bound.value))
		return bound.value < 0 ? "-inf" : "+inf";
	return number_format(bound.value, text);
}

struct condition *condition_range(const char *attribute, struct bound low, struct bound high)
{
	struct condition *range = condition_new(CONDITION_RANGE);
	char low_text[NUMBER_TEXT_SIZE];
	char high_text[NUMBER_TEXT_SIZE];

	/* Excluding an infinity matters only in an endless range, which then needs some value. */
	if (low.value == -INFINITY)
		low.excluded = high.value == INFINITY && (low.excluded || high.excluded);
	if (high.value == INFINITY)
		high.excluded = false;

	range->attribute = g_ascii_strdown(attribute, -1);
	range->low = low.excluded ? nextafter(low.value, INFINITY) : low.value;
	range->high = high.excluded ? nextafter(high.value, -INFINITY) : high.value;
	if (range->high < INFINITY)
		range->low = fmax(range->low, -DBL_MAX);
	range->text = g_strdup_printf("@%s:[%s%s %s%s]", range->attribute, low.excluded ? "(" : "",
	                              spell_bound(low, low_text), high.excluded ? "(" : "",
	                              spell_bound(high, high_text));
	return range;
}

/* Kinds are listed tightest first, so an operand of a later kind needs brackets. */
static char *spell_operands(const struct condition *condition)
{
	GString *text = g_string_new(condition->kind == CONDITION_NOT ? "-" : "");

	for (guint i = 0; i < condition->operands->len; i++) {
		const struct condition *operand = condition_operand(condition, i);

		if (i > 0)
			g_string_append(text, condition->kind == CONDITION_OR ? " | " : " ");
		g_string_append_printf(text, operand->kind > condition->kind ? "(%s)" : "%s",
		                       operand->text);
	}
	return g_string_free(text, FALSE);
}

/* Frees a node that has one operand, and returns that operand. */
static struct condition *unwrap(struct condition *condition)
{
	struct condition *operand = g_ptr_array_index(condition->operands, 0);

	assert(condition->operands->len == 1);
	free_node(condition);
	return operand;
}

struct condition *condition_not(struct condition *operand)
{
	if (operand->kind == CONDITION_NOT)
		return unwrap(operand);

	struct condition *negation = condition_new(CONDITION_NOT);

	negation->operands = g_ptr_array_new();
	g_ptr_array_add(negation->operands, operand);
	negation->text = spell_operands(negation);
	return negation;
}

static int compare_operands(const void *left, const void *right)
{
	const struct condition *a = *(struct condition *const *)left;
	const struct condition *b = *(struct condition *const *)right;

	return a->kind != b->kind ? (int)a->kind - (int)b->kind : strcmp(a->text, b->text);
}

/* An AND within an AND, or an OR within an OR, hands its operands up. */
static GPtrArray *flatten(enum condition_kind kind, GPtrArray *operands)
{
	GPtrArray *flat = g_ptr_array_sized_new(operands->len);

	for (guint i = 0; i < operands->len; i++) {
		struct condition *operand = g_ptr_array_index(operands, i);

		if (operand->kind == kind) {
			g_ptr_array_extend(flat, operand->operands, NULL, NULL);
			free_node(operand);
		} else {
			g_ptr_array_add(flat, operand);
		}
	}
	g_ptr_array_unref(operands);
	return flat;
}

static void drop_repeats(GPtrArray *sorted)
{
	for (guint i = sorted->len - 1; i > 0; i--)
		if (compare_operands(&sorted->pdata[i], &sorted->pdata[i - 1]) == 0)
			condition_free(g_ptr_array_remove_index(sorted, i));
}

struct condition *condition_join(enum condition_kind kind, GPtrArray *operands)
{
	struct condition *join = condition_new(kind);

	assert((kind == CONDITION_AND || kind == CONDITION_OR) && operands->len > 0);
	join->operands = flatten(kind, operands);
	g_ptr_array_sort(join->operands, compare_operands);
	drop_repeats(join->operands);
	if (kind == CONDITION_AND && join->operands->len > 1 &&
	    condition_operand(join, 0)->kind == CONDITION_ALL)
		condition_free(g_ptr_array_remove_index(join->operands, 0));
	if (join->operands->len == 1)
		return unwrap(join);
	join->text = spell_operands(join);
	return join;
}

const char *condition_text(const struct condition *condition)
{
	return condition->text;
}

size_t condition_clause_count(const struct condition *condition)
{
	return condition->kind == CONDITION_AND ? condition->operands->len : 1;
}

const struct condition *condition_clause(const struct condition *condition, size_t index)
{
	assert(index < condition_clause_count(condition));
	return condition->kind == CONDITION_AND ? condition_operand(condition, index) : condition;
}

int condition_value_index(const struct attribute_list *attributes, const char *name)
{
	if (strcmp(name, CONDITION_SPEED) == 0)
		return DEVICE_SPEED;
	return attribute_list_find(attributes, name);
}

bool condition_holds(const struct condition *condition, const struct attribute_list *attributes,
                     const struct device_profile *profile)
{
	if (condition->kind == CONDITION_ALL)
		return true;
	if (condition->kind == CONDITION_NOT)
		return !condition_holds(condition_operand(condition, 0), attributes, profile);
	if (condition->kind == CONDITION_RANGE) {
		int index = condition_value_index(attributes, condition->attribute);
		double value = index < 0 ? VALUE_MISSING : profile->values[index];

		return value >= condition->low && value <= condition->high;
	}

	bool decisive = condition->kind == CONDITION_OR;

	for (guint i = 0; i < condition->operands->len; i++)
		if (condition_holds(condition_operand(condition, i), attributes, profile) ==
		    decisive)
			return decisive;
	return !decisive;
}
