/* The device's evaluator, against the server's compiler and its plain evaluator. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#include "sched/spec/attributes.h"
#include "sched/spec/condition.h"
#include "shm/types/constraint_code.h"
#include "tools/libmuster/constraint.h"

static const double values[] = {VALUE_MISSING, -1, 0, 1, 2, 8.1, 20261224, 20261225};

static bool met_by(GBytes *code, double a, double b)
{
	struct muster_profile *profile = muster_profile_new();
	struct wire_bytes bytes;
	bool met;

	bytes.data = g_bytes_get_data(code, &bytes.size);
	if (a != VALUE_MISSING)
		assert_int_equal(muster_profile_set_private(profile, "A", a), 0);
	if (b != VALUE_MISSING)
		assert_int_equal(muster_profile_set_public(profile, "b", b), 0);
	met = constraint_met(bytes, profile);
	muster_profile_free(profile);
	return met;
}

static void check_condition(const char *text, const struct attribute_list *list)
{
	struct condition *condition = condition_parse(text, NULL);
	g_autoptr(GBytes) code = condition_code(condition, NULL);
	const size_t count = G_N_ELEMENTS(values);

	for (size_t i = 0; i < count * count; i++) {
		struct device_profile device = {.values = {values[i / count], values[i % count]}};

		if (met_by(code, device.values[0], device.values[1]) !=
		    condition_holds(condition, list, &device))
			fail_msg("%s with a=%g and b=%g", text, device.values[0], device.values[1]);
	}
	condition_free(condition);
}

static void the_device_reads_a_condition_as_the_server_does(void **state)
{
	static const char *const ranges[] = {"[-inf +inf]", "[1 +inf]",  "[-inf 1]",
	                                     "[(0 (2]",     "[8.1 8.1]", "[(20261224 +inf]"};
	static const char *const joints[] = {" ", " | ", " -", " | -"};
	struct attribute_list list;

	(void)state;
	attribute_list_init(&list);
	assert_true(attribute_list_add(&list, "a", NULL) && attribute_list_add(&list, "b", NULL));
	check_condition("*", &list);
	for (size_t a = 0; a < G_N_ELEMENTS(ranges); a++) {
		for (size_t b = 0; b < G_N_ELEMENTS(ranges); b++) {
			for (size_t joint = 0; joint < G_N_ELEMENTS(joints); joint++) {
				g_autofree char *text = g_strconcat("@a:", ranges[a], joints[joint],
				                                    "@B:", ranges[b], NULL);
				g_autofree char *opposite = g_strconcat("-(", text, ")", NULL);

				check_condition(text, &list);
				check_condition(opposite, &list);
			}
		}
	}
}

static bool runs_true(const void *code, size_t size)
{
	g_autoptr(GBytes) exact = g_bytes_new(code, size);

	return met_by(exact, 1, 1);
}

static void a_faulty_or_newer_program_is_never_met(void **state)
{
	static const char *const faulty[] = {"\x02",          "\x01\x03",    "\x01\x04",
	                                     "\x01\x01",      "\x01\x05",    "\x05\x02",
	                                     "\x14\x01z\x02", "\x01\x7f\x04"};
	static const char range[] = "\x13\x01"
				    "a\0\0\0\0\0\0\0\0\0\0\0\0\0\0\0\x40";

	(void)state;
	for (size_t i = 0; i < G_N_ELEMENTS(faulty); i++)
		assert_false(runs_true(faulty[i], strlen(faulty[i])));
	for (size_t size = 1; size < sizeof(range); size++)
		assert_int_equal(runs_true(range, size), size == sizeof(range) - 1);
}

static void the_stack_is_as_deep_as_the_protocol_says(void **state)
{
	uint8_t code[2 * (CONSTRAINT_STACK_MAX + 1)];

	(void)state;
	for (size_t depth = CONSTRAINT_STACK_MAX; depth <= CONSTRAINT_STACK_MAX + 1; depth++) {
		memset(code, CONSTRAINT_TRUE, depth);
		memset(code + depth, CONSTRAINT_AND, depth - 1);
		assert_int_equal(runs_true(code, 2 * depth - 1), depth == CONSTRAINT_STACK_MAX);
	}
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(the_device_reads_a_condition_as_the_server_does),
		cmocka_unit_test(a_faulty_or_newer_program_is_never_met),
		cmocka_unit_test(the_stack_is_as_deep_as_the_protocol_says),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
