/* Expands a condition into boxes, and combines sets of them. */
#include "sched/spec/condition_tree.h"
#include "sched/spec/wording.h"

static size_t set_size(uint32_t boxes)
{
	return sizeof(struct device_set) + boxes * sizeof(struct box);
}

static struct device_set *set_empty(void)
{
	return g_malloc0(set_size(0));
}

static struct box box_all(uint64_t runtimes)
{
	struct box box = {.runtimes = runtimes};

	for (int i = 0; i < DEVICE_VALUES; i++) {
		box.low[i] = -INFINITY;
		box.high[i] = INFINITY;
	}
	return box;
}

static bool box_contains(const struct box *outer, const struct box *inner)
{
	for (int i = 0; i < DEVICE_VALUES; i++)
		if (inner->low[i] < outer->low[i] || inner->high[i] > outer->high[i])
			return false;
	return (outer->runtimes & ~inner->runtimes) == 0;
}

/* False if they share no device. */
static bool box_intersect(const struct box *a, const struct box *b, struct box *shared)
{
	for (int i = 0; i < DEVICE_VALUES; i++) {
		shared->low[i] = MAX(a->low[i], b->low[i]);
		shared->high[i] = MIN(a->high[i], b->high[i]);
		if (shared->low[i] > shared->high[i])
			return false;
	}
	shared->runtimes = a->runtimes | b->runtimes;
	shared->tests = NULL;
	return true;
}

/* Adds a box, and keeps none that lies within another. Past the limit it frees the set, and leaves
 * NULL. */
static bool set_add(struct device_set **set, const struct box *box, GError **error)
{
	struct box *boxes = (*set)->boxes;
	uint32_t kept = 0;

	assert((*set)->count <= CONDITION_BOXES_MAX);
	for (uint32_t i = 0; i < (*set)->count; i++)
		if (box_contains(&boxes[i], box))
			return true;
	for (uint32_t i = 0; i < (*set)->count; i++)
		if (!box_contains(box, &boxes[i]))
			boxes[kept++] = boxes[i];
	if (kept == CONDITION_BOXES_MAX) {
		g_clear_pointer(set, g_free);
		refuse(error, PROBLEM_INVALID,
		       "the condition is too complex: it multiplies out to more than %d "
		       "alternatives; use fewer \"|\" and \"-\"",
		       CONDITION_BOXES_MAX);
		return false;
	}
	*set = g_realloc(*set, set_size(kept + 1));
	(*set)->boxes[kept] = *box;
	(*set)->count = kept + 1;
	return true;
}

struct device_set *device_set_all(uint64_t runtimes)
{
	struct device_set *set = g_malloc0(set_size(1));

	set->count = 1;
	set->boxes[0] = box_all(runtimes);
	return set;
}

struct device_set *device_set_intersect(const struct device_set *a, const struct device_set *b,
                                        GError **error)
{
	struct device_set *set = set_empty();
	struct box shared;

	for (uint32_t i = 0; i < a->count; i++) {
		for (uint32_t j = 0; j < b->count; j++)
			if (box_intersect(&a->boxes[i], &b->boxes[j], &shared) &&
			    !set_add(&set, &shared, error))
				return NULL;
	}
	return set;
}

static struct device_set *set_unite(const struct device_set *a, const struct device_set *b,
                                    GError **error)
{
	struct device_set *set = g_memdup2(a, set_size(a->count));

	for (uint32_t i = 0; i < b->count; i++)
		if (!set_add(&set, &b->boxes[i], error))
			return NULL;
	return set;
}

bool device_set_overlaps(const struct device_set *a, const struct device_set *b)
{
	struct box shared;

	for (uint32_t i = 0; i < a->count; i++)
		for (uint32_t j = 0; j < b->count; j++)
			if (box_intersect(&a->boxes[i], &b->boxes[j], &shared))
				return true;
	return false;
}

bool device_set_holds(const struct device_set *set, const struct device_profile *profile)
{
	for (uint32_t i = 0; i < set->count; i++)
		if (box_holds(&set->boxes[i], profile))
			return true;
	return false;
}

static void append_interval(struct device_set **set, int index, double low, double high)
{
	uint32_t count = (*set)->count;

	assert(index < DEVICE_VALUES);
	*set = g_realloc(*set, set_size(count + 1));
	(*set)->boxes[count] = box_all(0);
	(*set)->boxes[count].low[index] = low;
	(*set)->boxes[count].high[index] = high;
	(*set)->count++;
}

static void refuse_attribute(const char *name, const struct attribute_list *attributes,
                             GError **error)
{
	const char *names[DEVICE_ATTRIBUTES_MAX + 1] = {NULL};

	for (uint32_t i = 0; i < attributes->count; i++)
		names[i] = attributes->names[i];
	refuse_unknown(error, "public attribute", name, names);
}

static struct device_set *expand_range(const struct condition *range, bool negated,
                                       const struct attribute_list *attributes, GError **error)
{
	int index = condition_value_index(attributes, range->attribute);

	if (index < 0) {
		refuse_attribute(range->attribute, attributes, error);
		return NULL;
	}

	struct device_set *set = set_empty();

	if (!negated)
		append_interval(&set, index, range->low, range->high);
	if (negated && range->low > VALUE_MISSING)
		append_interval(&set, index, VALUE_MISSING, nextafter(range->low, -INFINITY));
	if (negated && range->high < INFINITY)
		append_interval(&set, index, nextafter(range->high, INFINITY), INFINITY);
	return set;
}

/* The usual condition is an AND of ranges. A reload expands every job's, so that takes a short cut:
 * each range narrows the one box in place. False if this is no such case. */
static bool narrow_in_place(struct device_set *set, const struct condition *range,
                            const struct attribute_list *attributes)
{
	if (set->count != 1 || range->kind != CONDITION_RANGE)
		return false;

	struct box *box = &set->boxes[0];
	int index = condition_value_index(attributes, range->attribute);

	if (index < 0)
		return false;
	box->low[index] = MAX(box->low[index], range->low);
	box->high[index] = MIN(box->high[index], range->high);
	set->count = box->low[index] <= box->high[index];
	return true;
}

/* NOT is carried down to the ranges, and swaps AND and OR on its way. */
static struct device_set *expand(const struct condition *condition, bool negated,
                                 const struct attribute_list *attributes, GError **error)
{
	if (condition->kind == CONDITION_ALL)
		return negated ? set_empty() : device_set_all(0);
	if (condition->kind == CONDITION_RANGE)
		return expand_range(condition, negated, attributes, error);
	if (condition->kind == CONDITION_NOT)
		return expand(condition_operand(condition, 0), !negated, attributes, error);

	bool intersects = (condition->kind == CONDITION_AND) != negated;
	struct device_set *set = intersects ? device_set_all(0) : set_empty();

	for (guint i = 0; set != NULL && i < condition->operands->len; i++) {
		const struct condition *operand = condition_operand(condition, i);

		if (intersects && !negated && narrow_in_place(set, operand, attributes))
			continue;

		struct device_set *so_far = set;
		struct device_set *next = expand(operand, negated, attributes, error);

		set = next == NULL ? NULL
		                   : (intersects ? device_set_intersect : set_unite)(so_far, next,
		                                                                     error);
		g_free(so_far);
		g_free(next);
	}
	return set;
}

struct device_set *condition_expand(const struct condition *condition,
                                    const struct attribute_list *attributes, GError **error)
{
	return expand(condition, false, attributes, error);
}
