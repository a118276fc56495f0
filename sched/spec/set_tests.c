#include "sched/spec/set_tests.h"

#include <stdlib.h>

#include "shm/base/invariant.h"

/* For `work`: a search in a set, and an allocation. */
#define SEARCH_WORK 8
#define ALLOCATION_WORK 50

/* Which hashes a merge of two sets keeps. */
enum kept {
	KEEP_FIRST_ALONE = 1,
	KEEP_SECOND_ALONE = 2,
	KEEP_SHARED = 4,
};

/* Tests in the making, in any order. Each has a reference to its set. */
struct draft {
	struct set_test each[2 * SET_TESTS_MAX];
	size_t count;
	uint64_t *work;
};

struct hash_set *hash_set_create(size_t count)
{
	struct hash_set *set = g_atomic_rc_box_alloc(sizeof(*set) + count * sizeof(double));

	assert(count > 0);
	set->count = count;
	return set;
}

const struct hash_set *hash_set_ref(const struct hash_set *set)
{
	return g_atomic_rc_box_acquire((struct hash_set *)set);
}

void hash_set_unref(const struct hash_set *set)
{
	if (set != NULL)
		g_atomic_rc_box_release((void *)set);
}

static bool is_subset(const struct hash_set *part, const struct hash_set *whole, uint64_t *work)
{
	if (part == whole || part->count > whole->count)
		return part == whole;
	for (size_t i = 0; i < part->count; i++) {
		*work += SEARCH_WORK;
		if (!hash_set_has(whole, part->hashes[i]))
			return false;
	}
	return true;
}

static const struct hash_set *copy_hashes(const double *hashes, size_t count)
{
	struct hash_set *set = hash_set_create(count);

	memcpy(set->hashes, hashes, count * sizeof(double));
	return set;
}

/* NULL if nothing is kept. A result that equals either set is that set, so that boxes share it. */
static const struct hash_set *merge(const struct hash_set *a, const struct hash_set *b,
                                    unsigned kept, uint64_t *work)
{
	double *hashes = g_new(double, a->count + b->count);
	size_t count = 0;

	*work += ALLOCATION_WORK + 4 * (a->count + b->count);
	for (size_t i = 0, j = 0; i < a->count || j < b->count;) {
		double first = i < a->count ? a->hashes[i] : INFINITY;
		double second = j < b->count ? b->hashes[j] : INFINITY;
		unsigned place = first < second ? KEEP_FIRST_ALONE : KEEP_SECOND_ALONE;

		hashes[count] = MIN(first, second);
		count += (kept & (first == second ? KEEP_SHARED : place)) != 0;
		i += first <= second;
		j += second <= first;
	}

	const struct hash_set *set = NULL;

	if (count == a->count)
		set = hash_set_ref(a);
	else if (count == b->count && (kept & KEEP_SHARED) != 0)
		set = hash_set_ref(b);
	else if (count > 0)
		set = copy_hashes(hashes, count);
	g_free(hashes);
	return set;
}

const struct set_tests *set_tests_create(const struct set_test *each, size_t count)
{
	if (count == 0)
		return NULL;

	struct set_tests *tests = g_atomic_rc_box_alloc(sizeof(*tests) + count * sizeof(*each));

	assert(count <= SET_TESTS_MAX);
	tests->count = count;
	for (size_t i = 0; i < count; i++) {
		tests->each[i] = each[i];
		hash_set_ref(each[i].set);
	}
	return tests;
}

const struct set_tests *set_tests_ref(const struct set_tests *tests)
{
	return tests != NULL ? g_atomic_rc_box_acquire((struct set_tests *)tests) : NULL;
}

static void release_sets(void *memory)
{
	const struct set_tests *tests = memory;

	for (size_t i = 0; i < tests->count; i++)
		hash_set_unref(tests->each[i].set);
}

void set_tests_unref(const struct set_tests *tests)
{
	if (tests != NULL)
		g_atomic_rc_box_release_full((void *)tests, release_sets);
}

static void drop_tests(void *tests)
{
	set_tests_unref(tests);
}

GPtrArray *set_tests_array(void)
{
	return g_ptr_array_new_with_free_func(drop_tests);
}

size_t set_tests_size(const struct set_tests *tests)
{
	size_t size = 0;

	for (size_t i = 0; tests != NULL && i < tests->count; i++)
		size += tests->each[i].set->count;
	return size;
}

static bool implies(const struct set_test *strict, const struct set_test *loose, uint64_t *work)
{
	++*work;
	if (strict->attribute != loose->attribute || strict->is_negated != loose->is_negated)
		return false;
	return strict->is_negated ? is_subset(loose->set, strict->set, work)
	                          : is_subset(strict->set, loose->set, work);
}

static bool any_implies(const struct set_test *each, size_t count, const struct set_test *loose,
                        uint64_t *work)
{
	for (size_t i = 0; i < count; i++)
		if (implies(&each[i], loose, work))
			return true;
	return false;
}

bool set_tests_contain(const struct set_tests *outer, const struct set_tests *inner, uint64_t *work)
{
	if (outer == NULL || inner == NULL || outer == inner)
		return outer == NULL || outer == inner;
	for (size_t i = 0; i < outer->count; i++)
		if (!any_implies(inner->each, inner->count, &outer->each[i], work))
			return false;
	return true;
}

/* Makes one test of two. False if no device passes both. */
static bool fold_into(struct set_test *known, const struct set_test *test, uint64_t *work)
{
	const struct hash_set *former = known->set;

	if (known->is_negated && test->is_negated)
		known->set = merge(former, test->set,
		                   KEEP_FIRST_ALONE | KEEP_SECOND_ALONE | KEEP_SHARED, work);
	else if (known->is_negated)
		known->set = merge(test->set, former, KEEP_FIRST_ALONE, work);
	else
		known->set = merge(former, test->set,
		                   test->is_negated ? KEEP_FIRST_ALONE : KEEP_SHARED, work);
	known->is_negated &= test->is_negated;
	hash_set_unref(former);
	return known->set != NULL;
}

/* A device may have a tag from each of two sets, so "one of" tests on tags stay apart. */
static bool add_test(struct draft *draft, const struct set_test *test)
{
	if (any_implies(draft->each, draft->count, test, draft->work))
		return true;
	for (struct set_test *known = draft->each; known < draft->each + draft->count; known++)
		if (known->attribute == test->attribute &&
		    (!test->is_tags || (known->is_negated && test->is_negated)))
			return fold_into(known, test, draft->work);
	draft->each[draft->count++] = *test;
	hash_set_ref(test->set);
	return true;
}

static bool wants_a_barred_tag(const struct draft *draft)
{
	const struct set_test *end = draft->each + draft->count;

	for (const struct set_test *barred = draft->each; barred < end; barred++)
		for (const struct set_test *wanted = draft->each;
		     barred->is_negated && wanted < end; wanted++)
			if (!wanted->is_negated && wanted->attribute == barred->attribute &&
			    is_subset(wanted->set, barred->set, draft->work))
				return true;
	return false;
}

/* The shortest "one of" comes first, since the index goes by that one. */
static int compare_tests(const void *left, const void *right)
{
	const struct set_test *a = left;
	const struct set_test *b = right;

	if (a->attribute != b->attribute)
		return a->attribute - b->attribute;
	if (a->is_negated != b->is_negated)
		return a->is_negated - b->is_negated;
	return (a->set->count > b->set->count) - (a->set->count < b->set->count);
}

static enum tests_outcome join_in(struct draft *draft, const struct set_tests *tests)
{
	for (size_t i = 0; i < tests->count; i++)
		if (!add_test(draft, &tests->each[i]))
			return TESTS_CONTRADICT;
	if (wants_a_barred_tag(draft))
		return TESTS_CONTRADICT;
	return draft->count > SET_TESTS_MAX ? TESTS_TOO_MANY : TESTS_JOINED;
}

enum tests_outcome set_tests_join(const struct set_tests *a, const struct set_tests *b,
                                  const struct set_tests **both, uint64_t *work)
{
	if (a == NULL || b == NULL || a == b) {
		*both = set_tests_ref(a != NULL ? a : b);
		return TESTS_JOINED;
	}

	struct draft draft = {.count = a->count, .work = work};

	for (size_t i = 0; i < a->count; i++) {
		draft.each[i] = a->each[i];
		hash_set_ref(a->each[i].set);
	}

	enum tests_outcome outcome = join_in(&draft, b);

	if (outcome == TESTS_JOINED) {
		qsort(draft.each, draft.count, sizeof(draft.each[0]), compare_tests);
		*both = set_tests_create(draft.each, draft.count);
	}
	for (size_t i = 0; i < draft.count; i++)
		hash_set_unref(draft.each[i].set);
	*work += ALLOCATION_WORK * (draft.count + 1);
	return outcome;
}
