/* The values that stand for versions, texts and tags. */
#include "tests/shm/draw.h"

#include <errno.h>
#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <string.h>

#include "shm/typed/typed_value.h"

#define COUNT(array) (sizeof(array) / sizeof((array)[0]))

static double version(const char *text)
{
	double value = 0;

	if (version_parse(text, &value) != 0 || !isnormal(value) || value < 0)
		fail_msg("%s has no value", text);
	return value;
}

static double text(const char *attribute, const char *given)
{
	double value = 0;

	assert_int_equal(text_hash(attribute, given, strlen(given), &value), 0);
	assert_true(isnormal(value) && value > 0);
	return value;
}

static void real_versions_keep_their_order_and_their_text(void **state)
{
	static const char *const rising[] = {
		"0-pre",
		"0",
		"0.0.0.1",
		"0.0.3",
		"1.2.3.1735689600",
		"1.2.20240101",
		"3.9.999",
		"3.10-pre",
		"3.10",
		"3.10.0.1-pre",
		"3.10.1",
		"8.9",
		"8.10",
		"8.10.2",
		"10.0.19041.20240101",
		"10.0.22631.3007",
		"120.0.6099.109",
		"2024.12.31",
		"2024.12.31.2359",
		"2100000000",
		"20241231235959",
		"35184372088831",
	};
	char written[VERSION_TEXT_SIZE];

	(void)state;
	for (size_t i = 0; i < COUNT(rising); i++) {
		assert_true(i == 0 || version(rising[i - 1]) < version(rising[i]));
		assert_true(version_format(version(rising[i]), written));
		assert_string_equal(written, rising[i]);
	}
	assert_false(version_format(nextafter(version("4"), INFINITY), written));
	assert_false(version_format(0, written));
	assert_false(version_format(-version("4"), written));
	assert_false(version_format(INFINITY, written));
}

static void a_version_has_many_spellings(void **state)
{
	static const char *const same[] = {"3.10.0.0", "v3.10", "V03.010", " 3.10\n", "3.10+a-1.2"};

	(void)state;
	for (size_t i = 0; i < COUNT(same); i++)
		assert_true(version(same[i]) == version("3.10"));
	assert_true(version("3.10-beta") == version("v3.10.0-rc.1+77"));
}

static void what_is_no_version_or_too_long_is_refused(void **state)
{
	static const char *const wrong[] = {"",   "v",  "3.",        ".3",  "3..1", "-3",  "3-",
	                                    "3+", "3a", "1.2.3.4.5", "3,1", "3 1",  "vv3", "3.+1"};
	static const char *const too_long[] = {"35184372088832", "65535.65535.65535.65535",
	                                       "1.99999999999999999999999"};
	double value;

	(void)state;
	for (size_t i = 0; i < COUNT(wrong); i++)
		assert_int_equal(version_parse(wrong[i], &value), -EINVAL);
	for (size_t i = 0; i < COUNT(too_long); i++)
		assert_int_equal(version_parse(too_long[i], &value), -ERANGE);
}

static int parse_parts(const uint64_t *parts, double *value)
{
	char written[4 * 21];

	snprintf(written, sizeof(written), "%" PRIu64 ".%" PRIu64 ".%" PRIu64 ".%" PRIu64, parts[0],
	         parts[1], parts[2], parts[3]);
	return version_parse(written, value);
}

static uint64_t draw_part(uint64_t *random)
{
	uint64_t wide = (uint64_t)draw_below(random, 1 << 23) << 23 | draw_below(random, 1 << 23);

	return wide >> (46 - draw_below(random, draw_below(random, 4) == 0 ? 47 : 10));
}

static void versions_compare_part_by_part(void **state)
{
	uint64_t random = 1;
	int compared = 0;

	(void)state;
	for (int i = 0; i < 20000; i++) {
		uint64_t a[VERSION_PARTS];
		uint64_t b[VERSION_PARTS];
		size_t shared = draw_below(&random, VERSION_PARTS);
		int order = 0;
		double x;
		double y;

		for (size_t part = 0; part < VERSION_PARTS; part++) {
			a[part] = draw_part(&random);
			b[part] = part < shared ? a[part] : draw_part(&random);
			if (order == 0)
				order = (a[part] > b[part]) - (a[part] < b[part]);
		}
		if (parse_parts(a, &x) != 0 || parse_parts(b, &y) != 0)
			continue;
		assert_int_equal((x > y) - (x < y), order);
		compared++;
	}
	assert_true(compared > 10000);
}

static void text_ignores_case_form_and_spaces_around_it(void **state)
{
	double value = text("country", "C\u00f4te d'Ivoire");

	(void)state;
	assert_true(text("Country", " CO\u0302TE\u00a0D'IVOIRE\t") == value);
	assert_true(text("country", "Cote d'Ivoire") != value);
	assert_true(text("region", "C\u00f4te d'Ivoire") != value);
	assert_true(text("street", "Stra\u00dfe") == text("street", "STRASSE"));
	assert_true(text("ab", "c") != text("a", "bc"));
	assert_int_equal(text_hash("country", " \t", 2, &value), -EINVAL);
	assert_int_equal(text_hash("country", "C\xf4te", 4, &value), -EILSEQ);
}

static void tags_are_a_set(void **state)
{
	double tags[2];

	(void)state;
	assert_int_equal(tags_hash("abis", ",x86; arm64-v8a,, ,X86", tags, 2), 2);
	assert_true(tags[0] == text("abis", "x86") && tags[1] == text("abis", "arm64-v8a"));
	assert_int_equal(tags_hash("abis", "", tags, 2), 0);
	assert_int_equal(tags_hash("abis", "a,b,c", tags, 2), -E2BIG);
	assert_int_equal(tags_hash("abis", "a,\xff", tags, 2), -EILSEQ);
}

int main(void)
{
	const struct CMUnitTest tests[] = {
		cmocka_unit_test(real_versions_keep_their_order_and_their_text),
		cmocka_unit_test(a_version_has_many_spellings),
		cmocka_unit_test(what_is_no_version_or_too_long_is_refused),
		cmocka_unit_test(versions_compare_part_by_part),
		cmocka_unit_test(text_ignores_case_form_and_spaces_around_it),
		cmocka_unit_test(tags_are_a_set),
	};

	return cmocka_run_group_tests(tests, NULL, NULL);
}
