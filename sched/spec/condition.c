/* Builds a condition's tree, spells it, settles it, and evaluates it plainly. */
#include "sched/spec/attributes.h"
#include "sched/spec/condition_tree.h"
#include "sched/spec/set_tests.h"

#define RELEASED_LENGTH_MAX 4096

/* Frees the node but not its operands. */
static void free_node(struct condition *condition)
{
	if (condition->operands != NULL)
		g_ptr_array_unref(condition->operands);
	if (condition->texts != NULL)
		g_array_unref(condition->texts);
	hash_set_unref(condition->set);
	json_decref(condition->map);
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
	condition_free(condition->as_text);
	free_node(condition);
}

void condition_free_all(GPtrArray *operands)
{
	for (guint i = 0; i < operands->len; i++)
		condition_free(g_ptr_array_index(operands, i));
	g_ptr_array_unref(operands);
}

bool condition_check_length(const char *text, GError **error)
{
	if (strlen(text) <= CONDITION_LENGTH_MAX)
		return true;
	return refuse(error, PROBLEM_INVALID,
	              "the condition is too long: it has %zu bytes, and may have %d", strlen(text),
	              CONDITION_LENGTH_MAX);
}

struct condition *condition_all(void)
{
	struct condition *all = condition_new(CONDITION_ALL);

	all->text = g_strdup("*");
	return all;
}

/* Kinds are listed tightest first, so an operand of a later kind needs brackets. */
static char *spell_operands(const struct condition *condition)
{
	GString *text = g_string_new(condition->kind == CONDITION_NOT ? "-" : "");

	for (guint i = 0; i < condition->operands->len; i++) {
		const struct condition *operand = condition_operand(condition, i);

		if (i > 0)
			g_string_append(text, condition->kind == CONDITION_OR ? " | " : " ");
		if (operand->kind > condition->kind)
			g_string_append_printf(text, "(%s)", operand->text);
		else
			g_string_append(text, operand->text);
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
	guint kept = 1;

	for (guint i = 1; i < sorted->len; i++) {
		if (compare_operands(&sorted->pdata[i], &sorted->pdata[kept - 1]) == 0)
			condition_free(sorted->pdata[i]);
		else
			sorted->pdata[kept++] = sorted->pdata[i];
	}
	g_ptr_array_set_size(sorted, (gint)kept);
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

static enum attribute_type leaf_type(const struct condition *leaf,
                                     const struct attribute_list *attributes)
{
	return attributes != NULL
	               ? value_type(attributes, condition_value_index(attributes, leaf->attribute))
	               : ATTRIBUTE_NUMBER;
}

/* A range that does not fit the type stays as it is, for condition_expand() to refuse. */
static struct condition *settle_range(struct condition *range, enum attribute_type type,
                                      bool *changed)
{
	struct condition *as_text = g_steal_pointer(&range->as_text);
	struct condition *settled = NULL;
	bool has_both = !isnan(range->low.number) && !isnan(range->low.version);

	if (type >= ATTRIBUTE_TEXT)
		settled = g_steal_pointer(&as_text);
	else if (has_both && (type == ATTRIBUTE_VERSION || range->keeps_digits) &&
	         !range_is_empty(range, type))
		settled = condition_range(range->attribute, bound_as(range->low, type),
		                          bound_as(range->high, type));
	condition_free(as_text);
	if (settled == NULL)
		return range;
	condition_free(range);
	*changed = true;
	return settled;
}

/* Takes over the condition. A node is built again only if one of its operands has changed. */
static struct condition *settle(struct condition *condition,
                                const struct attribute_list *attributes, bool *changed)
{
	enum condition_kind kind = condition->kind;
	GPtrArray *operands = condition->operands;
	bool is_stale = false;

	if (kind == CONDITION_RANGE)
		return settle_range(condition, leaf_type(condition, attributes), changed);
	for (guint i = 0; operands != NULL && i < operands->len; i++)
		operands->pdata[i] = settle(operands->pdata[i], attributes, &is_stale);
	if (!is_stale)
		return condition;
	*changed = true;
	if (kind == CONDITION_NOT)
		return condition_not(unwrap(condition));
	condition->operands = NULL;
	free_node(condition);
	return condition_join(kind, operands);
}

bool condition_settle(struct condition **condition, const struct attribute_list *attributes,
                      GError **error)
{
	bool changed = false;

	json_decref(g_steal_pointer(&(*condition)->map));
	*condition = settle(*condition, attributes, &changed);
	return !changed || condition_check_length((*condition)->text, error);
}

bool condition_check_settled(const struct condition *condition,
                             const struct attribute_list *attributes, GError **error)
{
	for (guint i = 0; condition->operands != NULL && i < condition->operands->len; i++)
		if (!condition_check_settled(condition_operand(condition, i), attributes, error))
			return false;
	if (condition->kind != CONDITION_RANGE || range_own_type(condition) == ATTRIBUTE_VERSION ||
	    leaf_type(condition, attributes) != ATTRIBUTE_VERSION ||
	    (condition->low.number == floor(condition->low.number) &&
	     condition->high.number == floor(condition->high.number)))
		return true;
	return refuse(error, PROBLEM_INVALID,
	              "%s was written for a number, and %s is now a version, where 3.1 and 3.10 "
	              "differ; take it out of the job first",
	              condition->text, condition->attribute);
}

static bool has_only_numbers(const struct condition *condition)
{
	for (guint i = 0; condition->operands != NULL && i < condition->operands->len; i++)
		if (!has_only_numbers(condition_operand(condition, i)))
			return false;
	return condition->kind != CONDITION_ONE_OF && range_own_type(condition) == ATTRIBUTE_NUMBER;
}

bool condition_is_released(const struct condition *condition)
{
	return strlen(condition->text) <= RELEASED_LENGTH_MAX && has_only_numbers(condition);
}

void condition_each_text(const struct condition *condition, condition_text_visitor *visit,
                         void *context)
{
	for (guint i = 0; condition->operands != NULL && i < condition->operands->len; i++)
		condition_each_text(condition_operand(condition, i), visit, context);
	for (guint i = 0; condition->texts != NULL && i < condition->texts->len; i++) {
		const struct listed_text *listed =
			&g_array_index(condition->texts, struct listed_text, i);

		visit(condition->attribute, listed->text, listed->hash, context);
	}
}

uint32_t condition_tested_values(const struct condition *condition,
                                 const struct attribute_list *attributes)
{
	int index = condition->attribute != NULL
	                    ? condition_value_index(attributes, condition->attribute)
	                    : -1;
	uint32_t tested = index >= 0 ? 1U << index : 0;

	for (guint i = 0; condition->operands != NULL && i < condition->operands->len; i++)
		tested |= condition_tested_values(condition_operand(condition, i), attributes);
	return tested;
}

static bool leaf_holds(const struct condition *written, const struct attribute_list *attributes,
                       const struct device_profile *profile)
{
	int index = condition_value_index(attributes, written->attribute);
	enum attribute_type type = value_type(attributes, index);
	const struct condition *leaf = leaf_for_type(written, type);

	if (leaf->kind == CONDITION_ONE_OF) {
		if (type < ATTRIBUTE_TEXT)
			return false;

		struct set_test test = list_test(leaf, attributes, index);

		return set_test_holds(&test, profile);
	}

	struct interval interval = range_interval(leaf, type);
	double value = index < 0 ? VALUE_MISSING : profile->values[index];

	return value >= interval.low && value <= interval.high;
}

bool condition_holds(const struct condition *condition, const struct attribute_list *attributes,
                     const struct device_profile *profile)
{
	if (condition->kind == CONDITION_ALL)
		return true;
	if (condition->kind == CONDITION_NOT)
		return !condition_holds(condition_operand(condition, 0), attributes, profile);
	if (condition->attribute != NULL)
		return leaf_holds(condition, attributes, profile);

	bool decisive = condition->kind == CONDITION_OR;

	for (guint i = 0; i < condition->operands->len; i++)
		if (condition_holds(condition_operand(condition, i), attributes, profile) ==
		    decisive)
			return decisive;
	return !decisive;
}
