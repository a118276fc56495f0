/* Expands a condition into boxes, and combines sets of them. */
#include "sched/spec/condition_tree.h"
#include "sched/spec/set_tests.h"
#include "sched/spec/wording.h"

/* In simple operations of about a nanosecond: comparing two boxes, and the most for one result. */
#define BOX_WORK 16
#define WORK_MAX 10000000

/* The making of one result. */
struct effort {
	uint64_t work;
	/* What release 0.1.0 could expand is bounded by its length, and must not be refused now. */
	bool is_limited;
	GError **error;
};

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

struct device_set *device_set_copy(const struct device_set *set)
{
	for (uint32_t i = 0; i < set->count; i++)
		set_tests_ref(set->boxes[i].tests);
	return g_memdup2(set, set_size(set->count));
}

void device_set_free(struct device_set *set)
{
	for (uint32_t i = 0; set != NULL && i < set->count; i++)
		set_tests_unref(set->boxes[i].tests);
	g_free(set);
}

size_t device_set_hashes(const struct device_set *set)
{
	size_t hashes = 0;

	for (uint32_t i = 0; i < set->count; i++)
		hashes += set_tests_size(set->boxes[i].tests);
	return hashes;
}

static bool box_contains(const struct box *outer, const struct box *inner, struct effort *effort)
{
	effort->work += BOX_WORK;
	for (int i = 0; i < DEVICE_VALUES; i++)
		if (inner->low[i] < outer->low[i] || inner->high[i] > outer->high[i])
			return false;
	return (outer->runtimes & ~inner->runtimes) == 0 &&
	       set_tests_contain(outer->tests, inner->tests, &effort->work);
}

/* Leaves tests aside. False if the ranges share no device. */
static bool intersect_ranges(const struct box *a, const struct box *b, struct box *shared)
{
	for (int i = 0; i < DEVICE_VALUES; i++) {
		shared->low[i] = MAX(a->low[i], b->low[i]);
		shared->high[i] = MIN(a->high[i], b->high[i]);
		if (shared->low[i] > shared->high[i])
			return false;
	}
	shared->runtimes = a->runtimes | b->runtimes;
	return true;
}

static bool is_affordable(const struct effort *effort)
{
	return !effort->is_limited || effort->work <= WORK_MAX ||
	       refuse(effort->error, PROBLEM_INVALID,
	              "the condition is too complex: it takes too long to multiply out; put an "
	              "attribute's values in one list, and use fewer \"|\" and \"-\"");
}

/* Adds a copy of the box, and keeps none that lies within another. */
static bool set_add(struct device_set **set, const struct box *box, struct effort *effort)
{
	struct box *boxes = (*set)->boxes;
	uint32_t kept = 0;

	assert((*set)->count <= CONDITION_BOXES_MAX);
	for (uint32_t i = 0; i < (*set)->count; i++)
		if (box_contains(&boxes[i], box, effort))
			return is_affordable(effort);
	for (uint32_t i = 0; i < (*set)->count; i++) {
		if (box_contains(box, &boxes[i], effort))
			set_tests_unref(boxes[i].tests);
		else
			boxes[kept++] = boxes[i];
	}
	if (kept == CONDITION_BOXES_MAX)
		return refuse(effort->error, PROBLEM_INVALID,
		              "the condition is too complex: it multiplies out to more than %d "
		              "alternatives; use fewer \"|\" and \"-\" outside braces",
		              CONDITION_BOXES_MAX);
	*set = g_realloc(*set, set_size(kept + 1));
	(*set)->boxes[kept] = *box;
	(*set)->count = kept + 1;
	set_tests_ref(box->tests);
	return is_affordable(effort);
}

struct device_set *device_set_all(uint64_t runtimes)
{
	struct device_set *set = g_malloc0(set_size(1));

	set->count = 1;
	set->boxes[0] = box_all(runtimes);
	return set;
}

static bool add_shared(struct device_set **set, const struct box *a, const struct box *b,
                       struct effort *effort)
{
	struct box shared = {0};

	effort->work += BOX_WORK;
	if (!intersect_ranges(a, b, &shared))
		return is_affordable(effort);

	enum tests_outcome outcome =
		set_tests_join(a->tests, b->tests, &shared.tests, &effort->work);

	if (outcome == TESTS_CONTRADICT)
		return is_affordable(effort);
	if (outcome == TESTS_TOO_MANY)
		return refuse(
			effort->error, PROBLEM_INVALID,
			"the condition is too complex: a device would have to meet more than %d "
			"lists at once",
			SET_TESTS_MAX);

	bool is_added = set_add(set, &shared, effort);

	set_tests_unref(shared.tests);
	return is_added;
}

static struct device_set *set_intersect(const struct device_set *a, const struct device_set *b,
                                        struct effort *effort)
{
	device_set_auto_t *set = set_empty();

	for (uint32_t i = 0; i < a->count; i++)
		for (uint32_t j = 0; j < b->count; j++)
			if (!add_shared(&set, &a->boxes[i], &b->boxes[j], effort))
				return NULL;
	return g_steal_pointer(&set);
}

struct device_set *device_set_intersect(const struct device_set *a, const struct device_set *b,
                                        GError **error)
{
	bool has_tests = device_set_hashes(a) > 0 || device_set_hashes(b) > 0;

	return set_intersect(a, b, &(struct effort){.is_limited = has_tests, .error = error});
}

static struct device_set *set_unite(const struct device_set *a, const struct device_set *b,
                                    struct effort *effort)
{
	struct device_set *set = device_set_copy(a);

	effort->work += (uint64_t)BOX_WORK * a->count;
	for (uint32_t i = 0; set != NULL && i < b->count; i++)
		if (!set_add(&set, &b->boxes[i], effort))
			device_set_clear(&set);
	return set;
}

bool device_set_overlaps(const struct device_set *a, const struct device_set *b)
{
	struct box shared;

	for (uint32_t i = 0; i < a->count; i++)
		for (uint32_t j = 0; j < b->count; j++)
			if (intersect_ranges(&a->boxes[i], &b->boxes[j], &shared))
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

static struct device_set *expand_range(struct interval interval, int index, bool negated)
{
	struct device_set *set = set_empty();

	if (!negated)
		append_interval(&set, index, interval.low, interval.high);
	if (negated && interval.low > VALUE_MISSING)
		append_interval(&set, index, VALUE_MISSING, nextafter(interval.low, -INFINITY));
	if (negated && interval.high < INFINITY)
		append_interval(&set, index, nextafter(interval.high, INFINITY), INFINITY);
	return set;
}

static struct device_set *expand_leaf(const struct condition *written, bool negated,
                                      const struct attribute_list *attributes, GError **error)
{
	int index = condition_value_index(attributes, written->attribute);
	enum attribute_type type = value_type(attributes, index);
	const struct condition *leaf = leaf_for_type(written, type);

	if (index < 0) {
		refuse_attribute(leaf->attribute, attributes, error);
		return NULL;
	}
	if (!leaf_check(leaf, type, error))
		return NULL;
	if (leaf->kind == CONDITION_RANGE)
		return expand_range(range_interval(leaf, type), index, negated);

	struct device_set *set = device_set_all(0);
	struct set_test test = list_test(leaf, attributes, index);

	test.is_negated = negated;
	set->boxes[0].tests = set_tests_create(&test, 1);
	return set;
}

/* The usual condition is an AND of ranges. A reload expands every job's, so that takes a short cut:
 * each range narrows the one box in place. False if this is no such case. */
static bool narrow_in_place(struct device_set *set, const struct condition *range,
                            const struct attribute_list *attributes)
{
	if (set->count != 1 || range->kind != CONDITION_RANGE || set->boxes[0].tests != NULL)
		return false;

	struct box *box = &set->boxes[0];
	int index = condition_value_index(attributes, range->attribute);
	enum attribute_type type = value_type(attributes, index);
	struct interval interval = range_interval(range, type);

	if (index < 0 || type >= ATTRIBUTE_TEXT || range_is_empty(range, type))
		return false;
	box->low[index] = MAX(box->low[index], interval.low);
	box->high[index] = MIN(box->high[index], interval.high);
	set->count = box->low[index] <= box->high[index];
	return true;
}

/* NOT is carried down to the leaves, and swaps AND and OR on its way. */
static struct device_set *expand(const struct condition *condition, bool negated,
                                 const struct attribute_list *attributes, struct effort *effort)
{
	if (condition->kind == CONDITION_ALL)
		return negated ? set_empty() : device_set_all(0);
	if (condition->attribute != NULL)
		return expand_leaf(condition, negated, attributes, effort->error);
	if (condition->kind == CONDITION_NOT)
		return expand(condition_operand(condition, 0), !negated, attributes, effort);

	bool intersects = (condition->kind == CONDITION_AND) != negated;
	struct device_set *set = intersects ? device_set_all(0) : set_empty();

	for (guint i = 0; set != NULL && i < condition->operands->len; i++) {
		const struct condition *operand = condition_operand(condition, i);

		if (intersects && !negated && narrow_in_place(set, operand, attributes))
			continue;

		struct device_set *so_far = set;
		struct device_set *next = expand(operand, negated, attributes, effort);

		set = next == NULL ? NULL
		                   : (intersects ? set_intersect : set_unite)(so_far, next, effort);
		device_set_free(so_far);
		device_set_free(next);
	}
	return set;
}

struct device_set *condition_expand(const struct condition *condition,
                                    const struct attribute_list *attributes, GError **error)
{
	struct effort effort = {.is_limited = !condition_is_released(condition), .error = error};

	return expand(condition, false, attributes, &effort);
}
